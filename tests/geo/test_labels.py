import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from rasterio.warp import transform_geom
from scipy import ndimage

import tuner
from tests.helpers import QUICK_OPTIONS, cli
from tests.scenes import (
    NAMES,
    ORIGIN,
    UTM,
    bands,
    box,
    job,
    layer,
    pixel_of,
    raster,
    squares,
    train,
    truth,
    vectors,
)  # fmt: skip
from tuner.geo.io import grid


def test_polygons_give_the_pixels_whose_centres_they_hold():
    pixels = tuner.extract(job())
    rows, cols = pixel_of(pixels)
    assert len(pixels) == 36 * 36
    assert set(rows % 10) == set(cols % 10) == set(range(2, 8))
    assert pixels["class"].tolist() == [NAMES[code] for code in truth()[rows, cols]]
    assert np.array_equal(pixels.iloc[:, 4:].to_numpy().T, bands()[:, rows, cols])
    assert pixels.groupby("group").size().tolist() == [36] * 36


def test_copies_within_polygons_do_not_flatter():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(4, 4, 5)).repeat(5, 1).repeat(5, 2)
    labels = rng.permutation(["a", "b"] * 10)
    shapes = [(box(n % 5 * 5, n // 5 * 5, 5), labels[n]) for n in range(20)]
    labels = vectors("random.geojson", shapes)
    assert train(values, labels=labels).best.test.overall_accuracy < 0.75
    flattered = train(values, labels=labels, split="pixel", out="by_pixel")
    assert flattered.best.test.overall_accuracy > 0.95
    assert "flatters" in flattered.estimates


def _in_degrees():
    moved = (transform_geom(UTM, "EPSG:4326", shape) for shape, _ in squares())
    return [(shapely.geometry.shape(s), own[1]) for s, own in zip(moved, squares(), strict=True)]


def _saved(name, crs=UTM, names=NAMES, **options):
    shapes, labels = zip(*squares(names), strict=True)
    fields = [np.array(labels, object)], ["Class"]
    pyogrio.raw.write(
        name, shapely.to_wkb(shapes), *fields, geometry_type="Polygon", crs=crs, **options
    )
    return name


@pytest.mark.parametrize("kind", ["degrees", "shp", "gpkg", "wkt", "raster"])
def test_every_form_of_labels_gives_the_same_pixels(kind):
    if kind == "degrees":
        labels = vectors("other.geojson", _in_degrees(), "EPSG:4326")
    elif kind == "wkt":
        pd.DataFrame(squares(), columns=["WKT", "class"]).to_csv(labels := "other.csv")
    elif kind == "raster":
        inner = np.isin(np.arange(60) % 10, range(2, 8))
        codes = ((truth() + 1) * np.outer(inner, inner)).astype(np.uint8)
        labels = raster(
            "other.tif",
            codes.repeat(2, 0).repeat(2, 1),
            nodata=0,
            transform=ORIGIN @ ORIGIN.scale(0.5),
        )
        Path("legend.csv").write_text("Code;Name\n1;forest\n2;urban\n3;water\n")
    else:
        labels = _saved(f"other.{kind}")
    other = tuner.extract(job(labels=labels, legend="legend.csv" if kind == "raster" else None))
    clean = tuner.extract(job())
    assert other.drop(columns="group").equals(clean.drop(columns="group"))
    assert np.array_equal(pd.factorize(other["group"])[0], pd.factorize(clean["group"])[0])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_labels_without_a_crs_or_outside_are_two_errors():
    with pytest.raises(tuner.InputError, match=r"bare\.shp has no CRS"):
        train(labels=_saved("bare.shp", crs=None))
    assert len(tuner.extract(job(labels="bare.shp", crs="32633"))) == 36 * 36
    far = vectors("far.geojson", [(box(1000, 0), "a"), (box(1010, 0), "b")])
    extents = r"far\.geojson lies outside.*x 510000 to 510160.*x 500000 to 500600.*EPSG:32633"
    with pytest.raises(tuner.InputError, match=extents):
        train(labels=far)
    with pytest.raises(tuner.InputError, match=r"outside.*EPSG:4326.*--crs"):
        train(labels=vectors("metres.geojson", squares(), "EPSG:4326"))
    assert not Path("out").exists()


def test_a_file_with_several_layers_needs_the_layer_named():
    _saved("two.gpkg", layer="first"), _saved("two.gpkg", layer="second")
    with pytest.raises(tuner.InputError, match=r"two\.gpkg#first"):
        train(labels="two.gpkg")
    assert len(tuner.extract(job(labels="two.gpkg#second"))) == 36 * 36


def test_overlaps_slivers_and_nulls_are_settled_and_counted(caplog):
    bow_tie = shapely.Polygon([ORIGIN @ p for p in [(40, 40), (46, 46), (46, 40), (40, 46)]])
    features = [
        (box(0, 0, 4), "a"),
        (box(2, 2, 4), "b"),
        (box(10, 10, 4), "a"),
        (box(12, 12, 4), "a"),
        (box(20.1, 20.1, 0.2), "b"),
        (None, "a"),
        (box(30, 30), None),
        (box(58, 0, 6, 1), "b"),
        (box(60, 0), "b"),
        (bow_tie, "c"),
    ]
    pixels = tuner.extract(job(labels=vectors("odd.geojson", features)))
    sizes = pixels.groupby("group").size()
    assert sizes.drop("9").to_dict() == {"0": 12, "1": 12, "2": 28, "4": 1, "7": 2}
    assert 12 <= sizes["9"] <= 24
    assert pixel_of(pixels[pixels["group"] == "4"]) == ([20], [20])
    for words in ("geometry are left out: 1", "class are left out: 1", "scene are left out: 1"):
        assert words in caplog.text
    assert "one pixel each: 1" in caplog.text
    assert "different classes are left out: 4" in caplog.text


@pytest.mark.parametrize(("shrink", "side"), [(10, 4), ("20 m", 2), ("1px", 4), ("1km", 1)])
def test_polygons_shrink_to_their_innermost_pixel_at_most(shrink, side):
    assert set(tuner.extract(job(shrink=shrink)).groupby("group").size()) == {side**2}


def test_points_in_one_pixel_are_one_group():
    places = [(1.2, 1.2), (1.7, 1.6), (15.5, 1.5), (25.5, 1.5)]
    table = pd.DataFrame([ORIGIN @ place for place in places], columns=["X", "Y"])
    table.assign(**{"class": ["a", "b", "b", "a"]}).to_csv("points.csv", sep=";", decimal=",")
    pixels = tuner.extract(job(labels="points.csv"))
    assert pixels[["group", "class"]].to_numpy().tolist() == [
        ["2", "a"],
        ["2", "b"],
        ["4", "b"],
        ["5", "a"],
    ]


@pytest.mark.parametrize("shrink", [None, "1px"])
def test_fields_are_8_connected_across_strips(monkeypatch, shrink):
    monkeypatch.setattr(grid, "STRIP_PIXELS", 7 * 60)
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(4, 60, 60)), (0, 2, 2))
    codes = smooth.argmax(axis=0).astype(np.uint8)
    pixels = tuner.extract(job(labels=raster("fields.tif", codes, nodata=0), shrink=shrink))
    fields, inner = np.zeros(codes.shape, int), np.zeros(codes.shape, bool)
    for code in 1, 2, 3:
        fields += (codes == code) * (ndimage.label(codes == code, np.ones((3, 3)))[0] + 1000 * code)
        inner |= ndimage.binary_erosion(codes == code, np.ones((3, 3)), border_value=1)
    assert len(pixels) == (inner if shrink else codes > 0).sum()
    assert np.array_equal(
        pd.factorize(pixels["group"])[0], pd.factorize(fields[pixel_of(pixels)])[0]
    )


def test_a_background_of_zeros_is_not_taken_for_a_class():
    codes = (truth() + 1).astype(np.uint8) * (np.arange(60) < 20)
    labels = raster("sparse.tif", codes)
    with pytest.raises(tuner.InputError, match="0 fills 67%"):
        train(labels=labels)
    assert set(tuner.extract(job(labels=labels, ignore=0))["class"]) == {1, 2, 3}
    assert set(tuner.extract(job(labels=labels, ignore="none"))["class"]) == {0, 1, 2, 3}


@pytest.mark.parametrize(("code", "margin"), [(0, 3), (255, 3), (255, 0)])
def test_nor_is_a_thin_frame_or_a_lone_255(code, margin):
    codes = np.uint8(np.pad(truth(60 - 2 * margin) + 1, margin, constant_values=code))
    codes[30] = code
    with pytest.raises(tuner.InputError, match=f"say --ignore {code};"):
        train(labels=raster("framed.tif", codes))
    assert set(tuner.extract(job(labels="framed.tif", ignore=code))["class"]) == {1, 2, 3}


def _huge():
    values = np.random.default_rng(0).normal(size=(2, 330, 600)).astype(np.float32)
    values[:, :, 300:] += 6
    return values, [(box(0, 0, 300), "a"), (box(300, 0, 300, 150), "b")]


def test_the_cap_is_seeded_stated_and_keeps_proportions(caplog, monkeypatch):
    monkeypatch.setattr(grid, "STRIP_PIXELS", 20_000)
    values, features = _huge()
    content = job(values, labels=vectors("huge.geojson", [*features, (box(0, 310, 20), "rare")]))
    assert len(tuner.extract(content)) == 135_400
    monkeypatch.setattr("tuner.geo.labels.survey.MOST_PIXEL_VALUES", 2 * 20_000)
    pixels = tuner.extract(content)
    assert pixels["class"].value_counts().to_dict() == {"a": 13_200, "b": 6_600, "rare": 200}
    assert "drew 20,000 of 135,400 labelled pixels with seed 0" in caplog.text
    assert pixel_of(pixels[pixels["class"] == "a"])[0].mean() == pytest.approx(149.5, abs=3)
    assert pixels.equals(tuner.extract(content))
    assert not pixels.equals(tuner.extract(content, seed=1))


def test_two_lone_polygons_are_cut_into_blocks_and_the_result_says_so():
    values, features = _huge()
    data = "--image", raster("s.tif", values), "--labels", vectors("two.geojson", features)
    done = cli("run", *data, *QUICK_OPTIONS, "--no-tracking", "--max-samples", 900, "--out", "out")
    assert "reading pixels: " in done.stderr
    assert "'a' has 1, 'b' has 1" in done.stderr
    assert "holds only within those labelled" in tuner.load("out").estimates


def test_the_geopackage_shows_folds_and_the_bad_label():
    features = squares()
    features[7] = features[7][0], "forest"
    result = train(labels=vectors("bad.geojson", features))
    polygons = layer("out/polygons.gpkg").set_index("source_id")
    assert polygons["error_rate"].gt(0.5).tolist() == [n == 7 for n in range(36)]
    assert polygons.loc[7, ["class", "mistaken_for"]].tolist() == ["forest", "water"]
    assert polygons.loc[7, "shape"].equals(features[7][0])
    assert sorted(set(polygons["fold"])) == [0, 1, 2, 3, 4]
    wrong = (polygons["error_rate"] * polygons["pixels"]).sum()
    assert wrong == pytest.approx((1 - result.best.test.overall_accuracy) * result.n_test)


def test_a_small_field_that_is_nearly_all_of_its_class_always_trains():
    codes = truth() + 1
    codes[codes == 3] = 0
    codes[:10, 20:30], codes[0, 59] = 3, 3
    result = train(bands() + 1000 * codes, labels=raster("fields.tif", np.uint8(codes), nodata=0))
    assert result.n_test == (codes > 0).sum() - 100
    assert "nearly all of 3" in result.estimates
    assert layer("out/polygons.gpkg").query("fold.isna()")["pixels"].tolist() == [100]


def test_blocks_keep_small_polygons_whole_and_cut_large_ones():
    features = [*squares(rows=range(3)), (box(0, 40, 60, 5), "forest")]
    result = train(labels=vectors("mixed.geojson", features), blocks=150)
    polygons = layer("out/polygons.gpkg")
    assert polygons["folds"].gt(1).tolist() == [False] * 18 + [True]
    assert result.predictions["group"].str.startswith("block").all()
    assert any("cut 1 polygons" in note for note in result.notes)


def test_a_field_of_the_labels_joins_polygons_into_groups():
    features = [(*own, {"farm": n // 6 or None}) for n, own in enumerate(squares())]
    pixels = tuner.extract(job(labels=vectors("farms.geojson", features), group="farm"))
    assert sorted(pixels.groupby("group").size()) == [36] * 6 + [216] * 5


def test_test_labels_lose_the_training_pixels():
    first, second = squares(rows=range(4)), squares(rows=range(3, 6))
    labels, test = vectors("a.geojson", first), vectors("b.geojson", second, field="truth")
    result = train(labels=labels, test=test, test_label="truth", shrink=10)
    assert (result.assessment, result.n_train, result.n_test) == ("test", 24 * 16, 12 * 36)
    assert any("216 pixels that the training labels cover" in note for note in result.notes)
    assert len(layer("out/polygons.gpkg", "test")) == 12
    with pytest.raises(tuner.InputError, match="leaves no labelled pixel"):
        train(labels=labels, test=labels, out="same")


def test_a_test_set_on_another_scene_at_a_broad_legend():
    Path("broad.csv").write_text("fine,broad\nforest,land\nurban,land\nwater,water\n")
    elsewhere = ORIGIN @ ORIGIN.translation(0, 30)
    other = raster("other.tif", bands(seed=1)[::-1], list("dcba"), transform=elsewhere)
    test = vectors("test.geojson", squares(("land", "land", "water"), rows=range(6, 9)))
    result = train(descriptions=list("abcd"), test=test, test_image=other, broad="broad.csv")
    assert result.classes == list(NAMES)
    assert result.best.test.classes == ["land", "water"]
    assert result.best.test.error_matrix == [[432, 0], [0, 216]]


def test_only_the_windows_with_labels_are_read():
    values = np.pad(bands(), ((0, 0), (0, 964), (0, 964)), "wrap")
    raster("cut.tif", values, tiled=True, compress="deflate")
    content = bytearray(Path("cut.tif").read_bytes())
    tile = len(content) // 16
    content[13 * tile : 14 * tile] = bytes(tile)  # in tiles that hold no label
    Path("cut.tif").write_bytes(content)
    train(image="cut.tif")
    done = cli("predict", "out", "cut.tif", "--out", "maps/map.tif")
    assert done.exit_code == 2
    assert "cut.tif cannot be read" in done.stderr
    assert not list(Path().glob("maps/*"))


@pytest.mark.parametrize(("name", "driver"), [("a.sqlite", "SQLite"), ("a.kml", "KML")])
def test_formats_whose_names_could_be_rasters(name, driver):
    labels = _saved(name, driver=driver)
    assert tuner.extract(job(labels=labels))["class"].equals(tuner.extract(job())["class"])


def test_a_circle_drawn_as_a_curve_gives_its_pixels():
    def circle(col):
        points = [ORIGIN @ (col + step, 15) for step in (-4, 4, -4)]
        return struct.pack("<BIIBII6d", 1, 10, 1, 1, 8, 3, *np.ravel(points))

    shapes, labels = np.array([circle(15), circle(25)], object), [np.array(["a", "b"], object)]
    pyogrio.raw.write("round.gpkg", shapes, labels, ["class"], geometry_type="Unknown", crs=UTM)
    inside = np.hypot(*np.mgrid[-3.5:4, -3.5:4]) < 4
    assert len(tuner.extract(job(labels="round.gpkg"))) == 2 * inside.sum()


def test_a_shapefile_in_an_unstated_code_page_is_told_the_remedy():
    _saved("old.shp", names=("forêt", "urban", "water"), encoding="cp1252")
    Path("old.cpg").unlink()
    with pytest.raises(tuner.InputError, match=r"old\.cpg .* 1252"):
        tuner.extract(job(labels="old.shp"))
    Path("old.cpg").write_text("1252")
    assert "forêt" in set(tuner.extract(job(labels="old.shp"))["class"])


def test_a_label_to_ignore_must_exist():
    assert set(tuner.extract(job(ignore="urban"))["class"]) == {"forest", "water"}
    with pytest.raises(tuner.InputError, match=r"Unknown label 'Urban'\. Did you mean 'urban'"):
        tuner.extract(job(ignore="Urban"))
