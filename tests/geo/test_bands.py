"""What a scene's files say of their bands counts."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp

import tuner
from tests.geo.products import sentinel
from tests.helpers import QUICK_OPTIONS, cli
from tests.scenes import ORIGIN, UTM, bands, job, raster, read, squares, train, truth, vectors
from tuner.geo.io.vectors import write_vectors

BANDS = ["B2", "B3", "B4", "B8"]
CLOUD = np.tile(np.arange(60) < 10, (60, 1))


def features(image, **data):
    names = tuner.write_features({"data": {"image": image, **data}}, "features.tif")
    return names, read("features.tif")


def with_band(name, values, file="stack.tif", **profile):
    return raster(file, np.uint16([*bands().clip(1), values]), [*BANDS, name], **profile)


@pytest.mark.parametrize(
    ("name", "clear", "cloudy"),
    [("SCL", 4, 9), ("QA60", 0, 1024), ("QA_PIXEL", 21824, 22280), ("qa_pixel", 21824, 23888)],
)
def test_a_known_quality_band_masks_clouds_and_is_no_feature(name, clear, cloudy):
    names, values = features(with_band(name, np.where(CLOUD, cloudy, clear)))
    assert (names, np.array_equal(np.isnan(values[0]), CLOUD)) == (BANDS, True)


@pytest.mark.parametrize("name", ["Fmask", "MSK_CLDPRB", "QA_RADSAT", "AOT", "cloud_mask", "BQA"])
def test_another_quality_band_is_left_out_with_a_note(name, caplog):
    names, values = features(with_band(name, truth()))
    assert (names, np.isnan(values).any()) == (BANDS, False)
    assert f"Left out as quality bands: '{name}'. " in " ".join(caplog.messages)


def test_a_products_whole_folder_gives_its_bands():
    files, _ = sentinel()
    stem = str(files[0]).removesuffix("B02_10m.tif")
    coarse = {"transform": ORIGIN @ ORIGIN.scale(2)}
    raster(f"{stem}SCL_20m.tif", np.uint8(np.where(CLOUD, 8, 5)[::2, ::2]), **coarse)
    raster(f"{stem}TCI_10m.tif", np.uint8(bands()[:3] / 16))
    raster(f"{stem}WVP_10m.tif", np.uint16(truth() + 900))
    names, values = features(f"{stem}*")
    assert names == ["B02", "B03", "B04", "B08"]
    assert np.array_equal(np.isnan(values[0]), CLOUD)


@pytest.mark.parametrize("band", ["AOT", 5])
def test_a_band_that_is_named_is_a_feature_after_all(band):
    image = with_band("AOT", truth() * 50)
    assert features(image, features=["bands", band])[0] == [*BANDS, "AOT"]
    result = train(image=image, features=[band])
    tuner.predict_map(result, image, "map.tif")
    assert (result.features, np.array_equal(read("map.tif", 1), truth() + 1)) == (["AOT"], True)


def test_a_scene_maps_with_or_without_the_band_that_was_left_out():
    result = train(image=with_band("Fmask", truth()))
    for names in BANDS, None:
        tuner.predict_map(result, raster("new.tif", bands(seed=1), names), "map.tif")
        assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


@pytest.mark.parametrize("flags", ["1, 0, 1, 1, 1", "1.0,0.0,\n 1.0,1.0,1.0", "1e+0,0e+0,1,1,1"])
def test_the_bad_bands_of_a_header_are_left_out_and_the_rest_keep_their_numbers(flags):
    noise = np.random.default_rng(0).normal(0, 1e4, (60, 60))
    raster("cube.bil", np.insert(bands(), 1, noise, axis=0), driver="ENVI", interleave="bil")
    with Path("cube.hdr").open("a") as header:
        header.write(f"bbl = {{{flags}}}\n")
    names, values = features("cube.bil", features="bands, ratio: [5, 4]")
    assert names[:4] == ["band1", "band3", "band4", "band5"]
    assert np.allclose(values[4], bands()[3] / bands()[2])


@pytest.mark.parametrize(("fill", "nodata"), [(np.nan, None), (-9999, None), (0, 0)])
def test_an_empty_band_is_left_out_but_a_nearly_empty_one_is_not(fill, nodata):
    values = np.insert(bands(), 2, fill, axis=0)
    result = train(image=raster("cube.tif", values, nodata=nodata))
    assert (result.features, result.n_train) == (["band1", "band2", "band4", "band5"], 1296)
    values[2, 59, 59] = 1
    raster("next.tif", values, nodata=nodata)
    assert len(features("next.tif")[0]) == 5
    tuner.predict_map(result, "next.tif", "map.tif")
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


@pytest.mark.parametrize(("place", "tagged"), [(4, True), (4, False), (2, True)])
@pytest.mark.parametrize(("dtype", "opaque"), [(np.float32, 1), (np.uint16, 255)])
def test_an_alpha_band_hides_pixels_wherever_it_stands(place, tagged, dtype, opaque):
    values = np.insert(bands().clip(1), place, opaque * ~CLOUD, axis=0).astype(dtype)
    names = [*BANDS[:place], "" if tagged else "alpha", *BANDS[place:]]
    with rasterio.open(raster("ortho.tif", values, names), "r+") as dataset:
        if tagged:
            dataset.colorinterp = [ColorInterp["undefined" if n else "alpha"] for n in names]
    names, found = features("ortho.tif")
    assert (names, np.array_equal(np.isnan(found[0]), CLOUD)) == (BANDS, True)


@pytest.mark.parametrize("band", ["flags", "FLAGS", "5"])
def test_a_band_of_the_stack_is_the_mask(band):
    image, labels = with_band("flags", 2 * CLOUD), vectors("labels.geojson", squares())
    options = "--labels", labels, "--no-tracking", "--out", "out", *QUICK_OPTIONS
    assert cli("run", "--image", image, "--mask", f"{image}#{band}", *options).exit_code == 0
    assert tuner.load("out").features == BANDS
    assert cli("predict", "out", "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1) == 0, CLOUD)


def test_each_date_has_its_own_band_as_the_mask():
    for day in 1, 2, 3:
        with_band("flags", CLOUD * (day == 2), f"s_2020010{day}.tif")
        with rasterio.open(f"s_2020010{day}.tif", "r+") as dataset:
            dataset.write(np.uint16(np.where(CLOUD & (day == 2), 9000, np.full((60, 60), day))), 1)
    names, values = features("s_*.tif", mask=[f"s_2020010{n}.tif#flags" for n in (3, 1, 2)])
    assert (len(names), np.unique(values[1]).tolist()) == (12, [2])
    with pytest.raises(tuner.InputError, match=r"'flag'.*'flags'"):
        features("s_*.tif", mask="s_20200101.tif#flag")


@pytest.mark.parametrize("cloud", [1, 255])
def test_the_fourth_of_four_masks_is_no_transparency(cloud):
    masks = raster("clouds.tif", np.uint8([0 * CLOUD] * 3 + [cloud * CLOUD]))
    values = features(raster("scene.tif", bands()), mask=masks)[1]
    assert np.array_equal(values[3], np.where(CLOUD, bands()[2], bands()[3]))


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("name", ["dem.tif", "n45_e015_1arc_v3.tif", "Copernicus_DSM_10_N45.tif"])
@pytest.mark.parametrize("layout", ["files", "unknown bands", "stack"])
def test_an_elevation_model_changes_neither_the_bands_names_nor_their_nodata(layout, name, first):
    values = np.uint16(bands().clip(1) * ~CLOUD)
    words = BANDS if layout == "files" else ["VV", "VH", "HH", "HV"]
    files = [raster(f"site_2020_{word}.tif", v) for word, v in zip(words, values, strict=True)]
    files = [raster("site.tif", values)] if layout == "stack" else files
    alone = features(files)[0]
    fine = ORIGIN @ ORIGIN.translation(-5, -5) @ ORIGIN.scale(0.5)
    raster(name, np.full((150, 150), 300, np.int16), transform=fine, nodata=-32767)
    names, found = features([name, *files] if first else [*files, name])
    assert (names[1:] if first else names[:-1]) == alone
    assert np.array_equal(np.isnan(found[1]), CLOUD)


def test_two_dates_that_lie_a_little_apart_are_no_tiles():
    moved = raster("b_20200901.tif", bands(seed=1), transform=ORIGIN @ ORIGIN.translation(3, 2))
    assert len(features([raster("b_20200301.tif", bands()), moved])[0]) == 8


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.bip", {"driver": "ENVI", "interleave": "bip"}),
        ("a.bil", {"driver": "EHdr"}),
        ("a.ers", {"driver": "ERS"}),
        ("a.img", {"driver": "HFA"}),
        ("a.nc", {"driver": "netCDF"}),
        ("a.nc", {"driver": "netCDF", "format": "NC4"}),
        ("a.jp2", {"driver": "JP2OpenJPEG"}),
        ("a.png", {"driver": "PNG"}),
        ("a.rst", {"driver": "RST"}),
        ("a.sdat", {"driver": "SAGA"}),
        ("a.asc", {"driver": "AAIGrid"}),
        ("a.tif", {"driver": "GTiff"}),
        ("a.tif", {"driver": "COG"}),
    ],
)
def test_a_file_that_stops_early_is_refused(name, options):
    whole = raster("whole.tif", np.uint8(bands(200)[0].clip(16) / 16))
    rasterio.shutil.copy(whole, name, **options)
    assert features(name)[1].shape == (1, 200, 200)
    content = Path("a" if options["driver"] == "ERS" else name)
    os.truncate(content, int(content.stat().st_size * 0.9))
    done = cli("features", "--image", name, "--out", "cut.tif")
    assert (done.exit_code, Path("cut.tif").exists()) == (2, False)
    assert f"{name} cannot be read" in done.stderr


@pytest.mark.parametrize("key", ["mask", "labels"])
def test_so_are_masks_and_labels_and_the_sources_of_a_vrt(key):
    raster("a.dat", np.uint8(truth() == 1), driver="ENVI")
    rasterio.shutil.copy("a.dat", "a.vrt", driver="VRT")
    os.truncate("a.dat", 3599)
    for name in "a.dat", "a.vrt":
        with pytest.raises(tuner.InputError, match=r"a\.dat cannot be read to its end"):
            tuner.extract(job(**{key: name}))


def test_so_is_a_shapefile():
    shapes, names = zip(*squares(), strict=True)
    write_vectors(Path("a.shp"), "a", np.array(shapes), CRS.from_string(UTM), {"class": names})
    assert len(tuner.extract(job(labels="a.shp"))) == 1296
    os.truncate("a.shp", Path("a.shp").stat().st_size - 200)
    with pytest.raises(tuner.InputError, match=r"a\.shp cannot be read to its end"):
        tuner.extract(job(labels="a.shp"))


@pytest.mark.parametrize("data", [{"image": "a.hdf"}, {"image": "a.hdf#b01"}, {"labels": "a.hdf"}])
def test_hdf4_is_named_with_a_way_to_convert_it(data):
    Path("a.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(2000))
    with pytest.raises(tuner.InputError, match=r"is HDF4.*gdal_translate -sds a\.hdf"):
        tuner.extract(job(**data))
