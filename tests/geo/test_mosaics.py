"""Tiles make one scene, and an area of interest cuts it."""

import os
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio import warp
from rasterio.transform import from_origin

import tuner
from tests.helpers import cli
from tests.scenes import ORIGIN, UTM, bands, box, job, raster, rasterio, read, train, truth, vectors
from tuner.geo.scene.source import Gaps
from tuner.geo.scene.stack import Scene

BANDS = "B02", "B03", "B04", "B08"


def features(image, **data):
    names = tuner.write_features({"data": {"image": image, **data}}, "f.tif")
    return names, read("f.tif")


def at(left, top=0, factor=1):
    return {"transform": ORIGIN @ ORIGIN.translation(left, top) @ ORIGIN.scale(factor)}


@pytest.mark.parametrize(
    "names",
    [
        ["T33TUL_20230612T100601", "T33TVL_20230612T100601"],
        ["LC08_190027_20210814", "LC08_190028_20210814"],
        ["LC08_190027_20210814", "LC08_191027_20210821"],
        ["west", "east"],
        ["export-0000000000-0000000000", "export-0000000000-0000000025"],
    ],
)
@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("width", [30, 35])
def test_neighbouring_tiles_are_joined(names, stacked, width):
    files = []
    for name, left in zip(names, (0, 60 - width), strict=True):
        values = bands()[..., left : left + width]
        parts = {"": values} if stacked else dict(zip(BANDS, values, strict=True))
        files += [raster(f"{name}_{band}.tif", part, **at(left)) for band, part in parts.items()]
    assert np.array_equal(features(files)[1], bands())


def test_in_the_overlap_a_tile_that_saw_nothing_or_a_cloud_gives_way():
    values = np.uint16(bands().clip(1))
    west, quality = values[..., :40].copy(), np.full((60, 40), 4, np.uint8)
    west[:, :10, 30:], west[:, 10:20, 30:], quality[10:20, 30:] = 0, 9000, 9
    files = [raster("west.tif", [*west, quality], [*BANDS, "SCL"])]
    files += [raster("x.tif", [*values[..., 20:], quality * 0 + 4], [*BANDS, "SCL"], **at(20))]
    assert np.array_equal(features(files)[1], values)
    assert np.array_equal(features(files[::-1])[1], values)


def test_masks_and_an_elevation_model_may_be_tiled_in_their_own_way():
    files = [raster(f"{n}.tif", bands()[..., n : n + 30], BANDS, **at(n)) for n in (0, 30)]
    heights, cloudy = np.float32(bands()[0]), np.eye(60, dtype=np.uint8)
    files += [raster(f"dem_{n}.tif", heights[n : n + 20], **at(0, n)) for n in (0, 20, 40)]
    masks = [raster(f"mask_{n}.tif", cloudy[n : n + 30], nodata=255, **at(0, n)) for n in (0, 30)]
    expected = np.where(cloudy, np.nan, [*bands(), heights])
    assert np.array_equal(features(files, mask=masks)[1], expected, equal_nan=True)


def test_tiles_of_two_utm_zones():
    def ground(crs, transform, shape):
        rows, cols = np.indices(shape) + 0.5
        x, y = transform @ (cols.ravel(), rows.ravel())
        return np.reshape(warp.transform(crs, "EPSG:4326", x, y), (2, *shape))

    files = []
    for zone, longitude in (32, 11.990), (33, 11.998):
        (x,), (y,) = warp.transform("EPSG:4326", crs := f"EPSG:326{zone}", [longitude], [46])
        place = from_origin(round(x, -1), round(y, -1), 10, 10)
        values = ground(crs, place, (80, 80))
        files.append(raster(f"T{zone}TQS.tif", values, crs=crs, transform=place))
    found = features(files)[1]
    with rasterio.open("f.tif") as dataset:
        expected = ground(dataset.crs, dataset.transform, dataset.shape)
    assert np.nanmax(np.abs(found - expected)) < 1.1e-4, "which is under a pixel"
    assert np.nanmin(found[0]) < 11.9902 and np.nanmax(found[0]) > 12.008
    assert np.isfinite(found[0]).sum() > 1.7 * 80**2


def test_tiles_at_several_dates_are_a_series_even_if_one_is_missing():
    files = [
        raster(f"{side}_2021-0{month}-01.tif", bands()[..., left : left + 35] + month, **at(left))
        for month in (1, 2, 3)
        for side, left in (("west", 0), ("east", 25))
        if (side, month) != ("east", 2)
    ]
    names, found = features(files)
    assert names[:3] == [f"band1 2021-0{month}-01" for month in (1, 2, 3)]
    assert np.allclose(found[1], bands()[0] + 2, atol=0.06)


def test_a_tile_without_a_band_and_one_far_away_are_refused():
    files = [
        raster(f"{name}_{band}.tif", values[:, :30], **at(left))
        for name, left in (("T33TUL", 0), ("T33TVL", 30))
        for band, values in zip(BANDS, bands(), strict=True)
    ]
    with pytest.raises(tuner.InputError, match=r"T33TVL_B02\.tif lacks the band that T33TUL_B08"):
        features(files[:-1])
    with pytest.raises(tuner.InputError, match="too far for one scene"):
        features([raster("a.tif", bands()), raster("b.tif", bands(), **at(9000, 9000))])


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="open files are counted in /proc")
def test_tiles_that_are_done_with_are_closed():
    files = [Path(raster(f"{n}.tif", np.ones((1, 4, 600)), **at(600 * n))) for n in range(40)]
    scene, before = Scene(files, [], Gaps()), len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    assert all((scene.read(window) == 1).all() for window in scene.grid.windows(4, 500))
    assert len(os.listdir("/proc/self/fd")) < before + 8  # noqa: PTH208


@pytest.mark.parametrize("fill", [0, -9999])
def test_a_coarse_bands_undeclared_fill_is_not_blended_and_its_classes_stay_whole(fill):
    fine, coarse = np.int16(bands().clip(1)), np.int16(1000 + np.arange(900).reshape(30, 30))
    fine[..., :10], coarse[:, :5] = fill, fill
    files = [raster(f"{band}.tif", values) for band, values in zip(BANDS, fine, strict=True)]
    files.append(raster("B11.tif", coarse, **at(0, 0, 2)))
    files.append(raster("soil.tif", np.uint8(truth(30) * 10 + 1), **at(0, 0, 2)))
    found = features(files)[1]
    assert np.isnan(found[:, :, :10]).all() and found[4, :, 10:].min() >= 1000
    assert len(np.unique(found[4])) > 900 and set(found[5, :, 10:].ravel()) == {1, 11, 21}


def test_an_area_of_interest_limits_the_training_and_the_map():
    corners = ORIGIN @ (np.array([10, 50.2, 10]), np.array([5, 5, 45.2]))
    triangle = shapely.Polygon(zip(*warp.transform(UTM, "EPSG:4326", *corners), strict=True))
    area = vectors("aoi.geojson", [(triangle, "")], "urn:ogc:def:crs:OGC:1.3:CRS84")
    inside = np.add.outer(np.arange(40), np.arange(40)) < 40
    pixels = tuner.extract(job(aoi=area))
    assert shapely.contains_xy(
        shapely.Polygon(zip(*corners, strict=True)), pixels.x, pixels.y
    ).all()
    result = train(aoi=area)
    for image in None, raster("later.tif", bands(seed=1)):
        tuner.predict_map(result, image, "map.tif")
        assert np.array_equal(read("map.tif", 1), (truth() + 1)[5:45, 10:50] * inside)
    assert cli("predict", "out", "--aoi", "none", "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1), truth() + 1)
    tuner.predict_map(result, None, "map.tif", aoi=vectors("b.geojson", [(box(54, 0), "")]))
    assert np.array_equal(read("map.tif", 1), (truth() + 1)[:6, 54:])
    tuner.predict_map(result, raster("elsewhere.tif", bands(seed=2), **at(500)), "map.tif")
    assert np.array_equal(read("map.tif", 1), truth() + 1)


def test_only_the_areas_windows_are_read():
    tiled = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    scene = Path(raster("scene.tif", bands(160), nodata=-1, **tiled))
    with rasterio.open(scene) as dataset:
        start = int(dataset.get_tag_item("BLOCK_OFFSET_7_2", "TIFF", 1))
    with scene.open("r+b") as file:
        file.seek(start)
        file.write(bytes(50))
    found = features(scene, aoi=vectors("aoi.geojson", [(box(4, 4, 40), "")]))[1]
    assert np.array_equal(found, bands(160)[:, 4:44, 4:44])
    with pytest.raises(tuner.InputError, match="cannot be read"):
        features(scene)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (box(100, 0), "area of interest .* lies outside the scene: it covers x 501000"),
        (shapely.Point(500_100, 4_999_900), "holds no polygon"),
        (box(3.6, 3.6, 0.2), "too small"),
    ],
)
def test_an_area_that_holds_nothing_of_the_scene(shape, cause):
    with pytest.raises(tuner.InputError, match=cause):
        train(aoi=vectors("aoi.geojson", [(shape, "")]))
