import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from matplotlib.image import imread
from scipy import ndimage

import tuner
from tests.helpers import QUICK_OPTIONS, TUNER, background, cli, frame, run, save, wait_until
from tests.scenes import NAMES, ORIGIN, UTM, bands, raster, read, squares, train, truth, vectors
from tuner.geo.maps.classmap import ClassMap

SENTINEL = ["B04", "B08", "B8A", "B12"]


def test_from_band_files_to_a_finished_map():
    files = [raster(f"T33_B{n + 1}.tif", band) for n, band in enumerate(bands(side=600))]
    labels = vectors("labels.geojson", squares())
    done = cli("run", "--image", *files, "--labels", labels, *QUICK_OPTIONS, "--out", "out")
    assert done.exit_code == 0
    assert tuner.load("out").features == ["B1", "B2", "B3", "B4"]
    assert cli("predict", "out", *files[::-1], "--out", "map.tif").exit_code == 0
    with rasterio.open("map.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.crs, dataset.transform, dataset.nodata) == (UTM, ORIGIN, 0)
        assert np.mean(dataset.read(1) == truth(600) + 1) > 0.999
        assert dataset.overviews(1) == [2]
        assert set(np.unique(dataset.read(out_shape=(300, 300)))) == {1, 2, 3}
        forest, _, water = (dataset.colormap(1)[code][:3] for code in (1, 2, 3))
    assert (np.argmax(forest), np.argmax(water)) == (1, 2)
    picture = {
        tuple(pixel) for pixel in np.rint(255 * imread("map.png")[::9, ::9, :3]).reshape(-1, 3)
    }
    assert {forest, water} <= picture
    # GDAL's own reading of the class names.
    rasterio.shutil.copy("map.tif", "map.vrt", driver="VRT")
    assert [c.text for c in ElementTree.parse("map.vrt").iter("Category")] == [None, *NAMES]
    assert cli("run", "out/job.yaml", "--no-tracking", "--out", "out").exit_code == 0


@pytest.mark.parametrize(
    ("labels", "dtype", "nodata"),
    [
        ((0, 1, 1), "uint8", 255),
        ((0, 255, 7), "uint8", 254),
        ((111, 311, 512), "uint16", 0),
        ((255, -1, 3), "int16", -32768),
        ((1, 70_000, 2), "int32", -(2**31)),
    ],
)
def test_codes_survive(labels, dtype, nodata):
    train(labels=vectors("codes.geojson", squares(labels)))
    tuner.predict_map("out", None, "map.tif")
    with rasterio.open("map.tif") as dataset:
        assert (dataset.dtypes[0], dataset.nodata) == (dtype, nodata)
        assert np.array_equal(dataset.read(1), np.array(labels)[truth()])


def test_odd_names_stay_text():
    names = "<b>forêt & co", "=1+1, $x^$", "_NA"
    train(labels=vectors("odd.geojson", squares(names)))
    tuner.predict_map("out", None, "map.tif")
    assert [c.text for c in ElementTree.parse("map.tif.aux.xml").iter("Category")][1:] == list(
        names
    )
    shutil.copy("map.tif", "alone.tif")
    assert list(ClassMap(Path("alone.tif")).names.values()) == list(names)


def test_the_qgis_style_follows_the_map_unless_it_is_the_users():
    for out, labels in ("a", NAMES), ("b", (5, -1, 3)):
        tuner.predict_map(
            train(labels=vectors("l.geojson", squares(labels)), out=out), None, "m.tif"
        )
    entries = ElementTree.parse("m.qml").iter("paletteEntry")
    assert [entry.get("value") for entry in entries] == ["-1", "3", "5"]
    Path("m.qml").write_text("mine")
    tuner.predict_map("a", None, "m.tif")
    assert Path("m.qml").read_text() == "mine"


def test_a_legend_gives_codes_names_and_colours():
    Path("legend.csv").write_text("code,class,colour\n41,Wood,#010203\n22,Town,red\n11,Lake,\n")
    result = train(labels=vectors("codes.geojson", squares((41, 22, 11))), legend="legend.csv")
    assert result.classes == ["Lake", "Town", "Wood"]
    assert tuner.predict_map(result, None, "map.tif") == dict.fromkeys(result.classes, 1200)
    found = ClassMap(Path("map.tif"))
    assert found.names == {11: "Lake", 22: "Town", 41: "Wood"}
    assert (found.colours[41], found.colours[22]) == ("#010203", "#ff0000")


def test_bands_are_matched_by_unique_names_and_else_by_position():
    train(descriptions=SENTINEL)
    order = [0, 1, 3, 2]
    for values, names in (
        (bands(seed=1)[order], ["b4", "B8", "B12", "B8a"]),
        (bands(seed=1), ["red", "red", "x", "y"]),
        (bands(seed=1), None),
    ):
        tuner.predict_map("out", raster("new.tif", values, names), "map.tif")
        assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99
    with pytest.raises(tuner.InputError, match=r"new\.tif .* has 3 bands .* needs 4"):
        tuner.predict_map("out", raster("new.tif", bands()[:3]), "short.tif")
    with pytest.raises(tuner.InputError, match="lacks 'B12'"):
        tuner.predict_map("out", raster("new.tif", bands(), [*SENTINEL[:3], "B11"]), "short.tif")
    assert not list(Path().glob("short*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda v: v * 10_000, "10,000 times"),
        (lambda v: v / 10_000, "over 10,000"),
        (lambda v: v + 1000, "offset of +1,000"),
        (lambda v: v[[3, 0, 1, 2]], "another order"),
        (lambda v: v * 7, "scale and offset"),
    ],
)
def test_a_scene_on_another_scale_is_refused_with_the_cause(change, cause):
    train()
    arguments = "predict", "out", raster("wrong.tif", change(bands(seed=1))), "--out", "map.tif"
    done = cli(*arguments)
    assert done.exit_code == 2
    assert "wrong.tif" in done.stderr and cause in done.stderr and "--force" in done.stderr
    assert not list(Path().glob("*map*"))
    assert cli(*arguments, "--force").exit_code == 0


def test_the_training_scene_is_mapped_however_little_the_labels_cover(caplog):
    values = np.pad(bands(), ((0, 0), (0, 140), (0, 0)), constant_values=9000)
    train(values)
    tuner.predict_map("out", shutil.copy("scene.tif", "copy.tif"), "map.tif", novelty="n.tif")
    assert "unlike the training samples" in caplog.text
    novelty = read("n.tif", 1)
    assert novelty[60:].min() > 10
    assert 0.01 < np.mean(novelty[:60] > 1) < 0.07


def test_probabilities_are_calibrated_and_leave_the_map_alone():
    train(bands(side=200, noise=900))
    tuner.predict_map("out", None, "plain.tif")
    tuner.predict_map("out", None, "map.tif", probabilities="p.tif")
    assert np.array_equal(read("plain.tif"), read("map.tif"))
    with rasterio.open("p.tif") as dataset:
        assert dataset.descriptions == NAMES
        chances = dataset.read()
    assert np.allclose(chances.sum(axis=0), 1, atol=1e-6)
    right = np.arange(3)[:, None, None] == truth(200)
    for low in 0, 0.2, 0.4, 0.6, 0.8:
        chosen = (chances >= low) & (chances < low + 0.2)
        assert right[chosen].mean() == pytest.approx(chances[chosen].mean(), abs=0.06)


def test_the_minimum_unit_removes_small_patches_and_keeps_nodata():
    values = bands(side=200, noise=700)
    values[:, 100, 100] = np.nan
    train(values)

    def smallest(name):
        patches = (ndimage.label(read(name, 1) == code, np.ones((3, 3)))[0] for code in (1, 2, 3))
        return min(np.bincount(own.ravel())[1:].min() for own in patches)

    tuner.predict_map("out", None, "raw.tif")
    tuner.predict_map("out", None, "map.tif", min_unit="0.1 ha")
    assert smallest("raw.tif") == 1
    assert 10 <= smallest("map.tif") < 100
    assert np.argwhere(read("map.tif", 1) == 0).tolist() == [[100, 100]]
    assert sorted(p.name for p in Path().glob("map*")) == [
        "map.png",
        "map.qml",
        "map.tif",
        "map.tif.aux.xml",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.tif", "--out", "map.tif"], "no file missing.tif"),
        (["text.tif", "--out", "map.tif"], "text.tif cannot be read as a raster"),
        (["blank.tif", "--out", "map.tif"], "blank.tif has no clear pixel"),
        (["scene.tif", "--out", "scene.tif"], "scene.tif is the input"),
        (["--out", "map.csv"], "End the name in .tif"),
        (["--out", "map.tif", "--probabilities", "map.tif"], "another output"),
        (["--out", "text.tif/map.tif"], "cannot be written"),
        (["--out", "map.tif", "--min-unit", "3 acres"], "not a size"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(arguments, words):
    train()
    Path("text.tif").write_text("no image")
    Path("map.tif").write_text("an earlier map")
    raster("blank.tif", np.full((4, 9, 9), np.nan))
    before = {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}
    done = cli("predict", "out", *arguments)
    assert (done.exit_code, done.stderr.count("Error")) == (2, 1)
    assert words in done.stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_of_a_table_with_one_column_a_band_maps_a_scene():
    table = frame()
    result = run(save(table), out="out")
    values = table[["swir", "red", "nir"]].to_numpy().T.reshape(3, 9, 10)
    tuner.predict_map("out", raster("s.tif", values, ["SWIR", "red", "nir"]), "map.tif")
    mapped = np.array(["", *result.classes])[read("map.tif", 1).ravel()]
    assert mapped.tolist() == result.predict(table).tolist()
    with pytest.raises(tuner.InputError, match="10,000 times"):
        tuner.predict_map("out", raster("s.tif", values * 1e4, ["swir", "red", "nir"]), "map.tif")


def test_ctrl_c_leaves_no_partial_map():
    train(None, "glcm")
    raster("large.tif", np.tile(bands(), (1, 40, 40)))
    Path("maps").mkdir()
    command = [*TUNER, "predict", "out", "large.tif", "--force", "--out", "maps/map.tif"]
    with background(command, stderr=subprocess.PIPE) as process:
        wait_until(lambda: list(Path("maps").glob("*/draft")))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not list(Path("maps").iterdir())


def test_probability_bands_follow_the_codes_of_the_map():
    Path("legend.csv").write_text("code,class\n1,water\n2,forest\n3,urban\n")
    train(labels=vectors("coded.geojson", squares((1, 2, 3))), legend="legend.csv")
    tuner.predict_map("out", None, "map.tif", probabilities="p.tif")
    assert np.mean(read("p.tif").argmax(axis=0) + 1 == read("map.tif", 1)) > 0.99
    with rasterio.open("p.tif") as dataset:
        assert dataset.descriptions == ("water", "forest", "urban")


def test_a_moved_scene_is_asked_for():
    train()
    Path("scene.tif").rename("moved.tif")
    assert "Name the scene's files" in cli("predict", "out", "--out", "map.tif").stderr
    assert cli("predict", "out", "moved.tif", "--out", "map.tif").exit_code == 0
