"""Sentinel-2's and Landsat's numbers become reflectance, or tuner asks."""

from pathlib import Path

import numpy as np
import pytest
import rasterio

import tuner
from tests.geo.products import (
    NDVI,
    REFLECTANCE,
    SENTINEL_BANDS,
    landsat,
    sentinel,
    sentinel_metadata,
)
from tests.helpers import cli
from tests.scenes import raster, read, squares, train, truth, vectors

INDEX = "ndvi: {red: 3, nir: 4}"
PRODUCTS = {
    "after 2022": sentinel,
    "before 2022": lambda: sentinel("20210612", "0300"),
    "reprocessed": lambda: sentinel("20190612", "0500"),
    "Level-1C": lambda: sentinel(level="1C"),
    "out of its folders": lambda: sentinel(safe=False),
    "MTL.txt": landsat,
    "MTL.xml": lambda: landsat("xml"),
    "MTL.json": lambda: landsat("json"),
    "Landsat's Level 1": lambda: landsat(level="L1TP"),
}


def features(image, steps=f"bands, {INDEX}"):
    tuner.write_features({"data": {"image": image, "features": steps}}, "features.tif")
    return read("features.tif")


def stacked(name, files, names):
    return raster(name, [read(file, 1) for file in files], names)


@pytest.mark.parametrize("product", PRODUCTS)
def test_the_metadata_gives_reflectance_and_its_indices(product):
    found = features(PRODUCTS[product]()[0], f"bands, {INDEX}, savi: {{red: 3, nir: 4}}")
    red, nir = REFLECTANCE[2:]
    assert np.allclose(found[:4], REFLECTANCE, atol=2e-5)
    assert np.allclose(found[4:], [NDVI, 1.5 * (nir - red) / (nir + red + 0.5)], atol=1e-3)


def test_a_stack_goes_by_its_bands_names():
    files, _ = sentinel(safe=False)
    stack = stacked("20230612/clip.tif", files, ["B2", "B3", "B4", "B8"])
    assert np.allclose(features(stack)[4], NDVI, atol=1e-6)


def virtual(sources, more=""):
    """A VRT with a band for each list of files."""
    source = (
        '<ComplexSource><SourceFilename relativeToVRT="1">{}</SourceFilename>{}</ComplexSource>'
    )
    bands = "".join(
        f'<VRTRasterBand dataType="Float32">{"".join(source.format(f, more) for f in files)}'
        "</VRTRasterBand>"
        for files in sources
    )
    Path("a.vrt").write_text(f'<VRTDataset rasterXSize="60" rasterYSize="60">{bands}</VRTDataset>')
    return "a.vrt"


def test_a_vrt_goes_by_its_sources():
    files, metadata = sentinel()
    stack = [[file] for file in files]
    assert np.allclose(features(virtual(stack))[4], NDVI, atol=1e-6)
    corrected = virtual(stack, "<ScaleOffset>-1000</ScaleOffset><ScaleRatio>1</ScaleRatio>")
    assert np.allclose(features(corrected)[4], NDVI, atol=1e-6)
    with pytest.raises(tuner.InputError, match="products of different offsets"):
        features(virtual(zip(files, sentinel("20210612", "0300")[0], strict=True)))
    metadata.unlink()
    with pytest.raises(tuner.InputError, match="ndvi depends on the bands' offset"):
        features(virtual(stack))


@pytest.mark.parametrize(("make", "offset"), [(sentinel, -1000), (landsat, -7273)])
def test_without_the_metadata_an_index_asks_and_takes_the_answer(make, offset):
    files, metadata = make()
    metadata.unlink()
    done = cli("features", "--image", *files, "--features", INDEX, "--out", "features.tif")
    assert (done.exit_code, f"offset: {offset}" in done.stderr) == (2, True)
    answered = features(files, f"ndvi: {{red: 3, nir: 4, offset: {offset}}}")
    assert np.allclose(answered[0], NDVI, atol=2e-3)
    assert np.array_equal(features(files, "bands")[0], read(files[0], 1))


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("export.tif", ["SR_B2", "SR_B3", "SR_B4", "SR_B5"]),
        ("LC08_L2SP_190027_20200101_20200113_02_T1_stack.tif", None),
        ("S2B_MSIL2A_20230612T100601_N0509_R022_T33TUL.tif", SENTINEL_BANDS),
        ("S2_L2A_june.tif", ["blue", "green", "red", "nir"]),
        ("20230612T100601_20230612T101012_T33TUL.tif", SENTINEL_BANDS),
        ("landsat_L2SP.tif", None),
    ],
)
def test_a_stack_that_is_named_as_a_product_asks_too(name, names):
    with pytest.raises(tuner.InputError, match="ndvi depends on the bands' offset"):
        features(raster(name, np.uint16(REFLECTANCE * 10_000 + 1000), names))


@pytest.mark.parametrize("make", [lambda: sentinel(safe=False), landsat])
def test_so_does_a_nameless_stack_beside_the_metadata(make):
    files, metadata = make()
    with pytest.raises(tuner.InputError, match="does not say which of a product's bands"):
        features(stacked(metadata.with_name("stack.tif"), files, None))
    assert np.allclose(features(raster(metadata.with_name("a.tif"), REFLECTANCE))[4], NDVI)


def test_a_folders_name_shows_the_product_of_renamed_bands():
    files, metadata = landsat()
    (folder := Path(metadata.name.removesuffix("_MTL.txt"))).mkdir()
    files = [Path(file).rename(folder / f"clip_{file[-6:]}") for file in files]
    with pytest.raises(tuner.InputError, match="no MTL file beside it"):
        features(files)
    metadata.rename(folder / metadata.name)
    assert np.allclose(features(files)[4], NDVI, atol=1e-3)


def test_an_old_baseline_in_the_name_needs_no_metadata():
    files, metadata = sentinel("20200612", "0214")
    metadata.unlink()
    assert np.allclose(features(files)[:4], REFLECTANCE)


def test_nothing_is_scaled_twice():
    files, _ = landsat()
    assert np.allclose(features(files, "ndvi: {red: 3, nir: 4, offset: -7273}"), NDVI, atol=1e-3)
    for file in files[:2]:
        with rasterio.open(file, "r+") as dataset:
            dataset.scales, dataset.offsets = [2.75e-5], [-0.2]
    raster(files[2], np.float32(REFLECTANCE[2]))
    raster(files[3], np.float32(read(files[3])))  # the numbers, as a clip saves them
    assert np.allclose(features(files, "bands"), REFLECTANCE, atol=2e-5)
    assert np.allclose(features(files, INDEX), NDVI, atol=1e-3)


def test_the_number_0_is_the_fill():
    files, _ = sentinel()
    raster(files[1], read(files[1]) * (truth() > 0))
    assert np.array_equal(np.isnan(features(files)[1]), truth() == 0)


def test_another_products_metadata_and_a_damaged_one_are_not_taken():
    files, metadata = sentinel(safe=False)
    sentinel_metadata(metadata, "20210101", 0)
    with pytest.raises(tuner.InputError, match=r"no MTD_MSIL2A\.xml"):
        features(files)
    metadata.write_text(metadata.read_text()[:100])
    with pytest.raises(tuner.InputError, match=r"MTD_MSIL2A\.xml should hold the scale"):
        features(files)


def test_a_series_across_2022_is_on_one_scale():
    dates = ("20210612", "0300"), ("20220612", "0400"), ("20230612", "0509")
    products = [sentinel(*date, safe=False) for date in dates]
    files = [file for bands, _ in products for file in bands]
    assert np.allclose(features(files, INDEX), [NDVI] * 3, atol=1e-6)
    products[1][1].unlink()
    with pytest.raises(tuner.InputError, match="differ in scale"):
        features(files, "bands")


def test_a_model_from_before_2022_maps_a_scene_from_after():
    train(image=sentinel("20210612", "0300")[0], features=f"bands, {INDEX}")
    files, metadata = sentinel()
    assert cli("predict", "out", *files, "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1), truth() + 1)
    metadata.unlink()
    done = cli("predict", "out", *files, "--out", "map.tif")
    assert (done.exit_code, "no MTD_MSIL2A.xml" in done.stderr) == (2, True)


def test_a_model_of_raw_numbers_is_given_raw_numbers():
    files, metadata = landsat()
    metadata.unlink()
    result = train(image=files, features="bands, ndvi: {red: 3, nir: 4, offset: -7273}")
    tuner.predict_map(result, landsat(day="20220814")[0], "map.tif")
    assert np.array_equal(read("map.tif", 1), truth() + 1)


def test_a_model_of_reflectance_maps_the_product_and_the_other_way_round():
    plain = raster("plain.tif", np.float32(REFLECTANCE), SENTINEL_BANDS)
    files, _ = sentinel()
    for number, (trained, mapped) in enumerate([(plain, files), (files, plain)]):
        tuner.predict_map(train(image=trained, out=f"out{number}"), mapped, "map.tif")
        assert np.array_equal(read("map.tif", 1), truth() + 1)


def test_a_test_scene_is_scaled_by_its_own_metadata():
    north = vectors("north.geojson", squares(rows=range(3)))
    south = vectors("south.geojson", squares(rows=range(3, 6)))
    old, new = sentinel("20210612", "0300")[0], sentinel()[0]
    result = train(image=old, labels=north, test=south, test_image=new)
    assert result.best.test.overall_accuracy == 1


def test_no_output_replaces_the_metadata():
    files, metadata = landsat()
    content = metadata.read_bytes()
    Path("pixels.csv").symlink_to(metadata)
    done = cli("features", "--image", *files, "--labels", files[0], "--out", "pixels.csv")
    assert (done.exit_code, "input" in done.stderr, metadata.read_bytes()) == (2, True, content)
