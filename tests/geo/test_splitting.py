"""What no split divides, what is cut into blocks, and which pixels may test."""

import numpy as np
import pytest
import shapely
from rasterio import warp
from rasterio.transform import Affine

import tuner
from tests.helpers import public, run
from tests.scenes import (
    NAMES,
    ORIGIN,
    UTM,
    bands,
    box,
    job,
    layer,
    raster,
    squares,
    train,
    truth,
    vectors,
)  # fmt: skip
from tuner.geo.io import grid


def _group_sizes(features, **data):
    pixels = tuner.extract(job(labels=vectors("drawn.geojson", features), **data))
    return sorted(pixels.groupby("group").size())


def _dissolved():
    return [
        (shapely.MultiPolygon([s for s, label in squares() if label == name]), name, {"farm": name})
        for name in NAMES
    ]


def test_the_far_apart_parts_of_a_multipolygon_are_polygons():
    result = train(labels=vectors("dissolved.geojson", _dissolved()))
    assert "within" not in result.estimates
    polygons = layer("out/polygons.gpkg")
    assert polygons["source_id"].tolist() == [0] * 12 + [1] * 12 + [2] * 12
    assert set(polygons["pixels"]) == {36}
    assert set(polygons["folds"]) == {1}
    assert set(shapely.area(polygons["shape"])) == {3600}


def test_near_parts_and_named_groups_stay_together():
    across_a_road = shapely.MultiPolygon([box(2, 2, 2, 6), box(6, 2, 2, 6), box(32, 2)])
    assert _group_sizes([(across_a_road, "forest"), *squares(rows=[3])]) == [24] + [36] * 7
    farms = [*_dissolved(), *((box(c, 0, 1), NAMES[c // 2], {"farm": c}) for c in (0, 2, 4))]
    assert _group_sizes(farms, group="farm") == [1] * 3 + [432] * 3


@pytest.mark.parametrize(("shrink", "size"), [(None, 36), ("1px", 8)])
def test_touching_polygons_of_one_class_are_one_group(monkeypatch, shrink, size):
    monkeypatch.setattr(grid, "STRIP_PIXELS", 5 * 60)
    halves = [
        (box(10 * c + 2, 10 * r + top, 6, 3), NAMES[(r + c) % 3])
        for r in range(6)
        for c in range(6)
        for top in (2, 5)
    ]
    assert _group_sizes(halves, shrink=shrink) == [size] * 36


def test_points_on_neighbouring_pixels_are_one_group():
    places = [(1, 1), (2, 2), (3, 2), (5, 2), (59, 8), (0, 9), (30, 30)]
    points = [(shapely.Point(ORIGIN @ (col + 0.5, row + 0.5)), "a") for col, row in places]
    other = [(shapely.Point(ORIGIN @ (col + 0.5, 30.5)), "b") for col in (31, 41, 51)]
    assert _group_sizes(points + other) == [1] * 7 + [3]


def test_a_dominant_polygon_is_cut_and_ordinary_ones_are_not():
    values = bands()
    values[:, 30:] = values[:, :10, :10].repeat(3, 1).repeat(6, 2)
    features = [*squares(rows=range(3)), (box(0, 30, 60, 30), "forest")]
    result = train(values, labels=vectors("wood.geojson", features))
    assert layer("out/polygons.gpkg")["folds"].tolist() == [1] * 18 + [5]
    assert "74% of the pixels" in result.estimates
    equals = [(box(col, row, 20), "ab"[col > 0]) for col in (0, 30) for row in (0, 30)]
    assert _group_sizes(equals) == [400] * 4


def test_blocks_that_cut_polygons_are_said_to():
    assert "cut 36 polygons, so it holds within those" in train(blocks="2px").estimates
    assert "within" not in train(blocks="10px", out="wide").estimates


def test_slovenias_label_raster_scores_as_by_blocks():
    folder = public("slovenia_s2_ndvi")
    data = {"image": "ndvi.tif", "mask": "cloud_mask.tif", "labels": "lulc.tif"}
    data = {key: folder / name for key, name in data.items()} | {"max_samples": 2000}
    default, blocks = (
        run({"data": data | more}).best.test.overall_accuracy for more in ({}, {"blocks": "20px"})
    )
    assert default == pytest.approx(blocks, abs=0.04)


def _regridded(kind):
    values = bands(seed=1)
    if kind == "cropped":
        return raster("t.tif", values[:, 1:, 1:], transform=ORIGIN @ Affine.translation(1, 1))
    if kind == "finer":
        fine = values.repeat(3, 1).repeat(3, 2)
        return raster("t.tif", fine, transform=ORIGIN @ Affine.scale(1 / 3))
    if kind == "coarser":
        return raster("t.tif", values[:, ::5, ::5], transform=ORIGIN @ Affine.scale(5))
    if kind == "shifted":
        return raster("t.tif", values, transform=ORIGIN @ Affine.translation(0.4, 0.6))
    left, bottom, right, top = warp.transform_bounds(UTM, 4326, *box(0, 0, 60).bounds)
    transform = Affine((right - left) / 60, 0, left, 0, (bottom - top) / 60, top)
    return raster("t.tif", values, crs="EPSG:4326", transform=transform)


@pytest.mark.parametrize("kind", ["cropped", "finer", "coarser", "shifted", "degrees"])
@pytest.mark.parametrize("form", ["polygons", "raster"])
def test_no_grid_lets_trained_ground_test(monkeypatch, kind, form):
    monkeypatch.setattr(grid, "STRIP_PIXELS", 1000)
    north, south = squares((1, 2, 3), range(3)), squares((1, 2, 3), range(3, 6))
    labels = vectors("north.geojson", north)
    if form == "raster":
        inner = np.isin(np.arange(60) % 10, range(2, 8))
        labels = raster(
            "north.tif", np.uint8((truth() + 1) * np.outer(inner, inner))[:30], nodata=0
        )
    data = {"labels": labels, "test_image": _regridded(kind), "blocks": "10px"}
    with pytest.raises(tuner.InputError, match=r"leaves no labelled pixel.*training labels cover"):
        train(test=labels, **data)
    alone = tuner.extract(job(image="t.tif", labels=vectors("south.geojson", south)))
    assert train(test=vectors("all.geojson", north + south), **data).n_test == len(alone)


@pytest.mark.parametrize("kind", [None, "finer", "degrees"])
def test_test_pixels_from_among_the_training_pixels_are_refused(kind):
    codes, stripes = np.uint8(truth() + 1), np.arange(60) % 4 == 0
    data = {"labels": raster("a.tif", codes * stripes, nodata=0)}
    data |= {"test": raster("b.tif", codes * np.roll(stripes, 1), nodata=0)}
    data |= {"test_image": _regridded(kind)} if kind else {}
    with pytest.raises(tuner.InputError, match=r"pixels of b\.tif touch a training pixel"):
        train(**data)
    assert "touch a training pixel, which flatters it" in train(split="pixel", **data).estimates


def test_fields_of_other_classes_may_touch():
    codes, even = np.uint8(np.arange(60) // 2 % 3 + 1 + 0 * truth()), np.arange(60) // 2 % 2 == 0
    labels, test = (raster(f"{n}.tif", codes * (even == n), nodata=0) for n in (0, 1))
    assert "touch" not in train(labels=labels, test=test).estimates


def test_labels_beyond_the_training_scene_may_test():
    south = raster("south.tif", bands()[:, 25:], transform=ORIGIN @ Affine.translation(0, 25))
    result = train(bands()[:, :25], test=vectors("all.geojson", squares()), test_image=south)
    assert (result.n_train, result.n_test) == (15 * 36, 21 * 36)


@pytest.mark.parametrize(
    ("kind", "tested"), [("other", 3600), ("copy", 1800), ("rescaled", 1800), ("cut", 1500)]
)
def test_scenes_without_a_place_are_the_same_ground_if_their_pixels_are(kind, tested):
    def plain(name, values, **profile):
        return raster(name, values, crs=None, transform=Affine.identity(), **profile)

    codes, values = np.uint8(truth() + 1), bands()
    others = {"other": bands(seed=1), "rescaled": values * 1.01, "cut": values[:, 7:, 10:]}
    data = {
        "image": plain("a.tif", values),
        "labels": plain("north.tif", codes * (np.arange(60) < 30)[:, None], nodata=0),
        "test_image": plain("b.tif", others.get(kind, values)),
        "test": plain("all.tif", codes[7:, 10:] if kind == "cut" else codes, nodata=0),
    }
    assert train(**data).n_test == tested
