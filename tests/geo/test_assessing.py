import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rasterio.transform import Affine

import tuner
from tests.helpers import cli
from tests.scenes import (
    NAMES,
    ORIGIN,
    box,
    layer,
    pixel_of,
    raster,
    read,
    squares,
    train,
    truth,
    vectors,
)  # fmt: skip
from tests.stats.test_areas import AREAS, COUNTS, PIXELS
from tuner.apply import compare_maps as maps
from tuner.geo.io import grid


def _map(name="map.tif", **profile):
    """600 pixels of 1, 60 of 2, 2,340 of 3, and nodata."""
    codes = np.repeat(np.uint8([1, 2, 3, 0]), [600, 60, 2340, 600]).reshape(60, 60)
    return raster(name, codes, nodata=0, **profile)


@pytest.mark.parametrize(
    ("design", "size", "counts"),
    [
        ("equal", 90, [30, 30, 30]),
        ("equal", 300, [120, 60, 120]),
        ("proportional", 100, [20, 2, 78]),
        ("proportional", 20, [4, 2, 14]),
        ("proportional", None, [77, 8, 300]),
    ],
)
def test_random_samples(monkeypatch, design, size, counts):
    points = tuner.sample_map(_map(), design, size)
    assert points["stratum"].value_counts().sort_index().tolist() == counts
    assert points["stratum"].tolist() == read("map.tif", 1)[pixel_of(points)].astype(str).tolist()
    assert not points.duplicated(["x", "y"]).any()
    assert points.groupby("stratum")["area"].first().tolist() == pytest.approx([6, 0.6, 23.4])
    assert not points.equals(tuner.sample_map("map.tif", design, size, seed=1))
    monkeypatch.setattr(grid, "STRIP_PIXELS", 420)
    assert set(pixel_of(tuner.sample_map("map.tif", design, size))[0]) == set(pixel_of(points)[0])


def test_systematic_samples_lie_on_lattices():
    rows, cols = pixel_of(tuner.sample_map(_map(), "systematic", spacing=50))
    assert (len(rows), len(set(rows % 5)), len(set(cols % 5))) == (120, 1, 1)
    assert len(tuner.sample_map("map.tif", "systematic", 300)) == pytest.approx(300, rel=0.1)
    options = "--design", "systematic", "--spacing", "1=20,2=1px,3=30"
    assert cli("sample", "map.tif", *options, "--out", "points.csv").exit_code == 0
    assert pd.read_csv("points.csv")["stratum"].value_counts().to_dict() == {1: 150, 2: 60, 3: 260}


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp", ".csv", ".xlsx"])
def test_a_sample_carries_its_strata_to_the_comparison(suffix):
    arguments = "sample", _map(), "--margin", 0.1, "--out", f"points{suffix}"
    assert cli(*arguments).exit_code == 0
    assert "may hold labels" in cli(*arguments).stderr
    found = tuner.compare_maps("map.tif", f"points{suffix}", label="stratum")
    assert (found.n, found.models["map"].overall_accuracy, found.area_unit) == (97, 1, "ha")
    areas = found.adjusted["map"].areas
    assert [areas[code].value for code in "123"] == pytest.approx([6, 0.6, 23.4])
    with pytest.raises(tuner.InputError, match="no feature with both a geometry and a label"):
        tuner.compare_maps("map.tif", f"points{suffix}")


def test_olofssons_areas_from_a_map_with_nodata():
    sizes = [*(np.array(PIXELS) // 100), 20_000]
    codes = np.repeat(np.uint8([1, 2, 3, 4, 255]), sizes).reshape(300, 400)
    place = Affine(300, 0, 440_000, 0, -300, 5_000_000)
    features = []
    for mapped, row in enumerate(COUNTS):
        labels, own = np.repeat([1, 2, 3, 4], row), np.argwhere(codes == mapped + 1)
        features += [
            (shapely.Point(place @ (c + 0.5, r + 0.5)), int(n))
            for (r, c), n in zip(own, labels, strict=False)
        ]
    arguments = (
        raster("map.tif", codes, transform=place, nodata=255),
        "--labels",
        vectors("p.geojson", features),
    )
    assert json.loads(cli("compare", *arguments, "--json").stdout)["adjusted"] == {}
    found = json.loads(cli("compare", *arguments, "--probability-sample", "--json").stdout)
    areas = found["adjusted"]["map"]["areas"].values()
    assert [(round(a["value"]), round(a["margin"])) for a in areas] == AREAS
    assert "21,158 ± 6,158" in cli("compare", *arguments, "--probability-sample").stdout


def test_polygons_give_no_areas():
    labels = vectors("labels.geojson", squares((1, 2, 3)))
    with pytest.raises(tuner.InputError, match="no probability sample"):
        tuner.compare_maps(_map(), labels, probability_sample=True)


def _zone(south, north):
    """Hectares of the WGS 84 ellipsoid between two latitudes, for each degree of longitude."""
    b, e, s = 6_356_752.3142, 0.0818191908426, np.sin(np.radians([south, north]))
    return np.pi * b**2 / 360 * np.diff(s / (1 - (e * s) ** 2) + np.arctanh(e * s) / e)[0] / 1e4


def test_pixel_areas_are_true_in_degrees_and_in_web_mercator():
    codes = np.repeat(np.uint8([1, 2]), 1800).reshape(60, 60)
    raster("degrees.tif", codes, crs="EPSG:4326", transform=Affine(1, 0, 150, 0, -1, 60))
    areas = tuner.sample_map("degrees.tif").groupby("stratum")["area"].first()
    assert areas.tolist() == pytest.approx([60 * _zone(30, 60), 60 * _zone(0, 30)], rel=1e-3)
    raster("web.tif", codes, crs="EPSG:3857", transform=Affine(10, 0, 0, 0, -10, 8_399_738))
    assert tuner.sample_map("web.tif")["map_area"][0] == pytest.approx(36 / 4, rel=0.01)


def test_both_axes_are_labelled_and_the_accuracies_are_not_swapped():
    points = [(shapely.Point(ORIGIN @ (n + 0.5, 0.5)), label) for n, label in enumerate("AAB")]
    Path("legend.csv").write_text("code,class\n1,A\n2,B\n")
    arguments = raster("map.tif", np.uint8([[1, 2, 2]])), "--labels", vectors("p.geojson", points)
    arguments += "--legend", "legend.csv"
    found = json.loads(cli("compare", *arguments, "--json").stdout)["models"]["map"]
    assert (found["producers_accuracy"], found["users_accuracy"]) == (
        {"A": 0.5, "B": 1},
        {"A": 1, "B": 0.5},
    )
    assert (found["error_matrix"], found["error_matrix_rows"]) == ([[1, 0], [1, 1]], "predicted")
    assert "predicted \\ reference" in cli("compare", *arguments).stdout


def test_maps_of_other_grids_and_legends_are_tested_by_polygon():
    tuner.predict_map(train(), None, "ours.tif")
    codes = np.uint8([10, 20, 30])[truth()]
    codes[:20] = 10
    raster("theirs.tif", codes[::2, ::2], transform=ORIGIN @ ORIGIN.scale(2))
    maps = ["ours.tif", "theirs.tif"]
    with pytest.raises(tuner.InputError, match=r"no class in common.*--legend"):
        tuner.compare_maps(maps, "labels.geojson")
    rows = "".join(f"theirs,{10 * (n + 1)},{name}\n" for n, name in enumerate(NAMES))
    Path("legend.csv").write_text("map,from,to\n" + rows)
    found = tuner.compare_maps(maps, "labels.geojson", legend="legend.csv", agreement="both.tif")
    (test,), (pair,) = found.comparisons, found.agreements
    assert (test.only_a, test.only_b, test.discordant_groups) == (8 * 36, 0, 8)
    assert test.p_value == pytest.approx(2 / 2**8)
    assert (pair.pixels, pair.share) == (3600, pytest.approx(7 / 9))
    assert pair.matrix == [[1200, 0, 0], [400, 800, 0], [400, 0, 800]]
    assert np.array_equal(read("both.tif", 1), 1 + (codes == 10 * truth() + 10))
    assert "agree on 77.78%" in cli("compare", *maps, "--legend", "legend.csv").stdout


def test_a_map_against_a_reference_raster_and_blank_pixels(caplog):
    reference = raster("reference.tif", (truth() + 1).astype(np.uint8))
    found = tuner.compare_maps(_map(), reference, agreement="both.tif")
    assert "Left out 600 of 3,600" in caplog.text
    right = read("map.tif") == read(reference)
    assert found.models["map"].overall_accuracy == pytest.approx(right.sum() / 3000)
    assert np.array_equal(read("both.tif"), (1 + right) * (read("map.tif") > 0))


def test_an_image_is_no_map():
    image = raster("ndvi.tif", np.random.default_rng(0).random((9, 9)))
    assert "ndvi.tif is not a map of classes" in cli("sample", image, "--out", "p.gpkg").stderr
    labels = vectors("labels.geojson", [(box(0, 55, 3), 1)])
    assert "no labelled pixel has a class" in cli("compare", _map(), "--labels", labels).stderr


def test_points_are_at_pixel_centres():
    tuner.sample_map(_map(), out="points.gpkg")
    assert set((shapely.get_coordinates(layer("points.gpkg")["shape"]) % 10).ravel()) == {5}


def test_maps_whose_codes_mean_different_classes_are_not_compared_by_code():
    for name, names in ("a", NAMES), ("b", NAMES[::-1]):
        with rasterio.open(_map(f"{name}.tif"), "r+") as dataset:
            dataset.update_tags(**{f"CLASS_{n + 1}": own for n, own in enumerate(names)})
    labels = vectors("labels.geojson", squares((1, 2, 3)))
    with pytest.raises(tuner.InputError, match=r"1 is 'forest' in a\.tif, and 1 is 'water' in b"):
        tuner.compare_maps(["a.tif", "b.tif"], labels)


def test_class_names_come_from_an_envi_header():
    raster("map.bil", np.uint8(truth() + 1), driver="ENVI")
    with Path("map.hdr").open("a") as header:
        header.write("class names = {Unclassified, forest, urban, water}\n")
    assert set(tuner.sample_map("map.bil")["stratum"]) == set(NAMES)


def test_an_undeclared_background_is_pointed_out(caplog):
    tuner.sample_map(raster("map.tif", np.uint8(truth())))
    assert "0 (33% of it) counts as a class" in caplog.text


def test_a_frame_of_zeros_is_not_taken_for_a_class():
    path = raster("map.tif", np.pad(np.uint8(truth()) + 1, 5))
    for work in lambda: tuner.sample_map(path), lambda: tuner.compare_maps([path, path]):
        with pytest.raises(tuner.InputError, match="0 fills its corners"):
            work()
    subprocess.run([Path(sys.executable).with_name("rio"), "edit-info", "--nodata", "0", path])
    assert set(tuner.sample_map(path)["stratum"]) == {"1", "2", "3"}


def test_maps_are_tested_on_their_area_and_not_on_an_equal_sample():
    # One map has all of a small class wrong, and the other a fifth of the large one.
    right = np.where(np.arange(100 * 100) < 300, 2, 1).astype(np.uint8)
    spotty = np.where((right == 1) & (np.arange(len(right)) % 5 == 0), 2, right).astype(np.uint8)
    strata = raster("strata.tif", right.reshape(100, 100))
    maps = [
        raster("spotty.tif", spotty.reshape(100, 100)),
        raster("plain.tif", np.ones((100, 100), "u1")),
    ]
    points = tuner.sample_map(strata, "equal", 400)
    points.assign(**{"class": points["stratum"]}).to_csv("points.csv", index=False)
    (test,) = tuner.compare_maps(maps, "points.csv").comparisons
    assert test.only_a > test.only_b
    assert test.lead < 0 and test.p_value < 0.001
    assert "plain is better" in cli("compare", *maps, "--labels", "points.csv").stdout.replace(
        "\n", " "
    )


@pytest.mark.parametrize("kind", ["raster", "tiles", "polygons"])
def test_a_complete_reference_is_counted_whole_and_has_no_interval(kind, monkeypatch):
    monkeypatch.setattr(maps, "MOST_PIXELS", 500)
    monkeypatch.setattr(grid, "STRIP_PIXELS", 420)
    codes = np.uint8(truth() + 1)
    mapped = np.where(np.random.default_rng(0).random((60, 60)) < 0.2, 1, codes)
    mapped[0, :7] = 0
    if kind == "polygons":
        places = [(row, col) for row in range(0, 60, 10) for col in range(0, 60, 10)]
        labels = [vectors("all.geojson", [(box(c, r, 10), int(codes[r, c])) for r, c in places])]
    elif kind == "tiles":
        south = ORIGIN @ Affine.translation(0, 25)
        labels = [raster("ref_n.tif", codes[:25]), raster("ref_s.tif", codes[25:], transform=south)]
    else:
        labels = [raster("all.tif", codes)]
    found = tuner.compare_maps(raster("map.tif", mapped, nodata=0), labels)
    expected = pd.crosstab(mapped[mapped > 0], codes[mapped > 0]).to_numpy().tolist()
    assert (found.n, found.models["map"].error_matrix) == (3593, expected)
    assert found.models["map"].interval is None
    assert "no sampling interval" in cli("compare", "map.tif", "--labels", *labels).stdout


def test_a_comparison_says_what_its_accuracy_is_of():
    drawn = tuner.compare_maps(_map(), vectors("labels.geojson", squares((1, 2, 3))))
    assert drawn.models["map"].interval
    assert "not the map's" in drawn.estimates
    tuner.sample_map("map.tif", out="points.csv")
    sampled = tuner.compare_maps("map.tif", "points.csv", label="stratum")
    assert "figures are the map's" in sampled.estimates


def test_an_agreement_raster_replaces_no_input():
    labels = raster("labels.tif", np.uint8(truth() + 1))
    for name in _map(), labels:
        with pytest.raises(tuner.InputError, match="the input"):
            tuner.compare_maps("map.tif", labels, agreement=name)
