"""Products as they are downloaded give reflectance, with roles and without clouds."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import netcdf_file

import tuner
from tests.geo.downloads import (
    CLEAR,
    SWIR,
    cloud,
    hls,
    item,
    landsat_folder,
    safe,
    saved,
    serving,
    tarred,
    zipped,
)
from tests.geo.products import NDVI, REFLECTANCE, sentinel
from tests.helpers import QUICK_OPTIONS, cli
from tests.scenes import ORIGIN, UTM, box, raster, rasterio, read, squares, train, truth, vectors

CLOUD = cloud(slice(12, 24), slice(6, 18))
ROLES = "blue, green, red, nir, ndvi"
EXPECTED = np.array([*REFLECTANCE, NDVI])
PRODUCTS = {
    "L2A": lambda: safe(cloudy=CLOUD),
    "L2A zip": lambda: zipped(safe(cloudy=CLOUD)),
    "L2A before 2022": lambda: zipped(safe("20210612", "0300", cloudy=CLOUD)),
    "L2A's metadata": lambda: safe(cloudy=CLOUD) / "MTD_MSIL2A.xml",
    "L1C": lambda: zipped(safe(level="1C", cloudy=CLOUD)),
    "L1C before 2022": lambda: safe("20210612", "0300", "1C", cloudy=CLOUD),
    "Landsat": lambda: landsat_folder(cloudy=CLOUD),
    "Landsat tar": lambda: tarred(landsat_folder(cloudy=CLOUD, form="xml")),
    "Landsat's files": lambda: f"{landsat_folder(cloudy=CLOUD)}/*",
    "Landsat's Level 1": lambda: landsat_folder(cloudy=CLOUD, level="L1TP"),
    "HLS S30": lambda: hls(cloudy=CLOUD),
    "HLS L30": lambda: hls("L30", cloudy=CLOUD),
    "STAC 1.0": lambda: saved(item(cloudy=CLOUD)),
    "STAC 1.1": lambda: saved([item(cloudy=CLOUD, form="1.1")]),
    "STAC without scales": lambda: saved(item(cloudy=CLOUD, form="bare")),
}


def features(image, steps=ROLES, **data):
    names = tuner.write_features({"data": {"image": image, "features": steps, **data}}, "f.tif")
    return names, read("f.tif")


def assert_ground(found, cloudy=CLOUD):
    assert np.allclose(found[:4], np.where(cloudy, np.nan, EXPECTED[:4]), atol=2e-5, equal_nan=True)
    assert np.allclose(found[4], np.where(cloudy, np.nan, NDVI), atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("product", PRODUCTS)
def test_each_gives_the_same_reflectance_and_ndvi_without_its_clouds(product):
    image = PRODUCTS[product]()
    before = sorted(Path().rglob("*"))
    assert_ground(features(image)[1])
    assert sorted(Path().rglob("*")) == sorted([*before, Path("f.tif")]), "nothing is unpacked"


def test_plain_files_have_roles_if_their_names_show_the_sensor():
    assert_ground(features(sentinel()[0])[1], CLEAR)
    assert_ground(features(raster("a.tif", REFLECTANCE, ["B02", "B03", "B04", "B08"]))[1], CLEAR)
    counted = raster("b.tif", [*REFLECTANCE] * 2, [f"B0{n}" for n in range(1, 9)])
    with pytest.raises(tuner.InputError, match="Say which bands"):
        features(counted, "ndvi")


@pytest.mark.parametrize("remote", ["item", "assets", "pages"])
def test_stac_over_http(remote):
    with serving() as address:
        content = item(cloudy=CLOUD, base=address if remote == "assets" else ".")
        image = saved(content) if remote == "assets" else f"{address}/{saved(content)}"
        if remote == "pages":
            more = [{"rel": "next", "href": saved([item("b", "2023-07-12")], "next.json")}]
            saved({"type": "FeatureCollection", "features": [content], "links": more})
            assert features(image, "ndvi")[0] == ["ndvi 2023-06-12", "ndvi 2023-07-12"]
            return
        assert_ground(features(image)[1])
        labels = vectors("labels.geojson", squares())
        done = cli("run", "--image", image, "--labels", labels, "--out", "out", *QUICK_OPTIONS)
        assert done.exit_code == 0, done.stderr
        assert cli("predict", "out", "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1), (truth() + 1) * ~CLOUD)
    assert str(image) in Path("out/job.yaml").read_text()


@pytest.mark.parametrize(("flag", "shifted"), [(True, False), (False, False), (False, True)])
def test_an_offset_that_earth_search_has_removed_is_not_removed_again(flag, shifted):
    content = item(shifted=shifted, **{"earthsearch:boa_offset_applied": flag})
    assert_ground(features(saved(content))[1], CLEAR)


def test_stac_keeps_to_http_and_keeps_signatures_out_of_messages():
    with serving() as address:
        local = item(base=Path.cwd().as_uri())
        assert_ground(features(saved(local))[1], CLEAR)
        with pytest.raises(tuner.InputError, match="Assets are read over HTTP"):
            features(f"{address}/item.json")
        local["assets"]["red"]["href"] = f"{address}/gone.tif?sig=SECRET"
        for image in saved(local), f"{address}/item.json?token=SECRET", f"{address}/gone.json":
            with pytest.raises(tuner.InputError, match=r"gone|signature") as refusal:
                features(image)
            assert "SECRET" not in str(refusal.value)


def test_coarser_bands_are_bilinear_and_those_of_the_air_are_left_out():
    product = safe()
    names, found = features(product, "bands")
    assert names == ["B02", "B03", "B04", "B08", "B11"]
    assert np.allclose(found[4, 1:-1, 1:-1], SWIR[1:-1, 1:-1], atol=1e-6)
    assert np.ptp(features(product, "swir1", resampling="nearest")[1][0, :2, :2]) == 0
    assert features(product, "red, coastal")[0] == ["B04", "B01"]


def test_two_tiles_at_three_dates_become_a_masked_map_in_two_commands():
    always, west, east = cloud(slice(48, 60), slice(0, 12)), slice(0, 36), slice(24, 60)
    dates = ("20210512", "0300"), ("20210712", "0500"), ("20210912", "0301")
    for number, date in enumerate(dates):
        zipped(safe(*date, cols=west, cloudy=always | cloud(slice(0, 12 * number), slice(0, 60))))
        zipped(safe(*date, tile="33TVL", cols=east, cloudy=cloud(slice(24, 36), slice(24, 36))))
    area = box(0, 4, 56).difference(box(44, 44, 16))
    files = vectors("labels.geojson", squares()), vectors("aoi.geojson", [(area, "")])
    image = sorted(Path().glob("*.zip"))
    done = cli("run", "--image", *image, "--labels", files[0], "--aoi", files[1], "--out", "out")
    assert done.exit_code == 0, done.stderr
    assert cli("predict", "out", "--out", "map.tif").exit_code == 0
    expected = (truth() + 1) * ~always * ~cloud(slice(44, 60), slice(44, 60))
    assert np.array_equal(read("map.tif", 1), expected[4:, :56])
    assert len(tuner.load("out").model().profile.bands) == 5 * 3
    with rasterio.open("map.tif") as dataset:
        assert dataset.transform == ORIGIN @ ORIGIN.translation(0, 4)


def test_a_folder_of_downloads_is_all_its_products():
    Path("downloads").mkdir()
    for product in zipped(safe(cloudy=CLOUD)), safe("20230712"):
        shutil.move(product, "downloads")
    names, found = features("downloads", "ndvi")
    assert names == ["ndvi 2023-06-12", "ndvi 2023-07-12"]
    assert np.allclose(found, NDVI, atol=1e-6)


def test_the_two_sensors_of_hls_make_one_series():
    files = [*hls(cloudy=CLOUD), *hls("L30", "2023-07-01"), *hls(day="2023-12-31")]
    names, found = features(files, "bands")
    assert names[-3:] == ["nir 2023-06-12", "nir 2023-07-01", "nir 2023-12-31"]
    assert np.allclose(found, REFLECTANCE.repeat(3, axis=0))


def test_a_model_finds_its_bands_on_another_sensor_by_their_roles():
    train(image=landsat_folder())
    assert cli("predict", "out", zipped(safe()), "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1), truth() + 1)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("make", [lambda: zipped(safe()), lambda: tarred(landsat_folder())])
def test_a_truncated_archive(make, share):
    content = (archive := make()).read_bytes().rstrip(b"\0")
    archive.write_bytes(content[: int(share * len(content)) // 512 * 512])
    done = cli("run", "--image", archive, "--labels", vectors("labels.geojson", squares()))
    assert (done.exit_code, "truncated" in done.stderr) == (2, True)


def test_a_missing_band():
    next((product := safe()).rglob("*_B08_10m.jp2")).unlink()
    with pytest.raises(tuner.InputError, match=r"T140000\.SAFE lacks the band 'B08'"):
        features(product)
    next((other := safe("20230712")).rglob("*_SCL_*")).unlink()
    with pytest.raises(tuner.InputError, match=r"20230712.* lacks the band 'SCL', which .*0812"):
        features([other, safe("20230812")])
    content = item()
    Path("a/B04.tif").unlink()
    with pytest.raises(tuner.InputError, match=r"B04\.tif cannot be read"):
        features(saved(content))


def test_mixed_sensors_and_levels():
    with pytest.raises(tuner.InputError, match=r"mix sensors.*Sentinel-2 L2A.*Landsat 8 or 9"):
        features([safe(), landsat_folder()])
    with pytest.raises(tuner.InputError, match=r"Sentinel-2 L2A.*Sentinel-2 L1C"):
        features([safe("20230712"), safe(level="1C")])


def test_what_is_no_product():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(tuner.InputError, match="holds no product"):
        features("a.zip")
    with pytest.raises(tuner.InputError, match="no STAC item"):
        features(saved({"type": "Catalog", "stac_version": "1.0.0"}))
    with pytest.raises(tuner.InputError, match="should hold STAC items"):
        features(saved({"type": "Feature", "stac_version": "1.0.0"}))


def test_a_band_that_is_a_list_of_other_files_is_not_followed():
    rasterio.shutil.copy(raster("secret.tif", REFLECTANCE[0]), "a.vrt", driver="VRT")
    shutil.move("a.vrt", next((product := safe()).rglob("*_B02_10m.jp2")))
    with pytest.raises(tuner.InputError, match=r"B02_10m\.jp2 cannot be read"):
        features(product)


@pytest.mark.parametrize(
    ("units", "steps"),
    [
        ("days since 1990-01-01", [12200, 12230, 12260]),
        ("seconds since 2023-05-28 10:00:00", [0, 30 * 86400, 60 * 86400]),
    ],
)
def test_a_netcdf_cube_is_a_series_of_its_variables(units, steps):
    with netcdf_file("cube.nc", "w") as cube:
        x, y = ORIGIN @ (np.arange(60) + 0.5, np.arange(60) + 0.5)
        for name, values in ("time", steps), ("y", y), ("x", x):
            cube.createDimension(name, len(values))
            (axis := cube.createVariable(name, "d", (name,)))[:] = values
            axis.units = units if name == "time" else "m"
            axis.standard_name = name if name == "time" else f"projection_{name}_coordinate"
        cube.createVariable("crs", "i", ()).spatial_ref = rasterio.CRS.from_string(UTM).to_wkt()
        layers = {"B04": REFLECTANCE[2] * 1e4, "B08": REFLECTANCE[3] * 1e4}
        layers = {name: np.array([values.round()] * 3) for name, values in layers.items()}
        layers["B04"][1, CLOUD], layers["SCL"] = 9000, np.where([CLEAR, CLOUD, CLEAR], 9, 4)
        for name, values in layers.items():
            (variable := cube.createVariable(name, "h", ("time", "y", "x")))[:] = values
            variable.grid_mapping = "crs"
        cube.createDimension("band", 2)
        cube.createVariable("band", "i", ("band",))[:] = [1, 2]
        both = cube.createVariable("both", "h", ("time", "band", "y", "x"))
        both[:], both.grid_mapping = np.stack([layers["B04"], layers["B08"]], axis=1), "crs"
    assert features("cube.nc#both", "bands")[0][2:4] == ["both_1 2023-07-27", "both_2 2023-05-28"]
    names, found = features("cube.nc", "ndvi")
    assert names == ["ndvi 2023-05-28", "ndvi 2023-06-27", "ndvi 2023-07-27"]
    assert np.allclose(found, NDVI, atol=1e-6)
    assert features("cube.nc#B08", "bands")[0][0] == "B08 2023-05-28"
