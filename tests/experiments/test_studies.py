"""Each study from its command to its tables, at a tiny size."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import yaml
from mlflow import MlflowClient
from scipy import stats

import tuner
from experiments.scenes import write_raster
from experiments.simulation import PLACE, landscape, series_scene
from tests.helpers import ROOT, background, public, wait_until
from tuner.tracking.location import resolve_uri

MIXED = {"side": 40, "sizes": [10, 20], "shares": [50], "repeats": 3, "gamma_size": 10}
MIXED |= {"map": "nlcd.tif", "legend": {"water": [11], "developed": [21], "forest": [41]}}


@pytest.fixture(autouse=True)
def land_cover():
    fields, kinds = landscape(100, [1, 1, 1], np.random.default_rng(0))
    write_raster(Path("nlcd.tif"), np.uint8([11, 21, 41])[kinds[fields]][None], **PLACE)


def arguments(config):
    Path("config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return ["--config", "config.yaml", "--out", "out"]


@pytest.fixture
def study(monkeypatch):
    def run(name, config, *more):
        monkeypatch.setattr(sys, "argv", [name, *arguments(config), "--workers", "1", *more])
        monkeypatch.delitem(sys.modules, f"experiments.{name}", raising=False)
        runpy.run_module(f"experiments.{name}", run_name="__main__", alter_sys=True)
        client = MlflowClient(resolve_uri(None))
        experiment = client.get_experiment_by_name("tuner").experiment_id
        (logged,) = client.search_runs([experiment], "tags.tuner.kind = 'study'")
        assert (logged.info.run_name, logged.info.status) == (name, "FINISHED")
        assert all(0 < value <= 1 for value in logged.data.metrics.values())
        files = {file.path for file in client.list_artifacts(logged.info.run_id)}
        assert {path.name for path in Path("out").glob("*.png")} | {"findings.csv"} <= files
        return {Path(n).stem: pd.read_csv(Path("out", n)) for n in files if n.endswith(".csv")}

    return run


def mapped(path):
    with rasterio.open(path) as raster:
        names = pd.read_csv(Path(path).with_suffix(".csv"))["class"]
        return np.array(["", *names])[raster.read(1).ravel()]


def test_optimisers(study):
    tables = study("optimisers", {"train": 12, "test": 8, "budget": 4, "draws": 1})
    assert len(tables["features"]) == 70
    result, accuracy = tuner.load("out/draw-1"), tables["accuracy"].set_index("test")
    assert (result.n_train, result.n_test) == (9 * 12, 9 * 8)
    default, tuned = (result.models[name].test.overall_accuracy for name in ("default", "ga"))
    assert accuracy.loc["dependent", "ga"] == pytest.approx(tuned, abs=1e-5)
    deviation = accuracy.loc["dependent", "ga deviation %"]
    assert deviation == pytest.approx(100 * (tuned / default - 1), abs=1e-3)
    assert accuracy.loc["dependent, broad", "ga"] > accuracy.loc["independent", "ga"]
    pairs = tables["mcnemar"].query("only_a + only_b > 0")
    expected = (pairs["only_a"] - pairs["only_b"]) ** 2 / (pairs["only_a"] + pairs["only_b"])
    assert np.allclose(pairs["chi2"], expected, rtol=1e-5)

    points = dict(list(tables["points"].groupby("test")))
    near, far = points["dependent"], points["independent, by area"]
    assert not set(far["group"]) & set(near["group"])
    assert far["grid"].value_counts().max() == 100
    by_field = tuner.mcnemar(near["reference"], near["default"], near["ga"], near["group"])
    row = tables["mcnemar"].query("test == 'dependent' and a == 'default' and b == 'ga'")
    assert row["p_by_field"].item() == pytest.approx(by_field.p_value, 1e-4)
    ours = tuner.load("out/draw-1-default-job").best.test.overall_accuracy
    assert accuracy.loc["dependent", "tuner"] == pytest.approx(ours, abs=1e-5)
    assert mapped("out/maps/tuner.tif")[far["pixel"]].tolist() == far["tuner"].tolist()
    assert mapped("out/maps/reference.tif")[far["pixel"]].tolist() == far["reference"].tolist()


def test_mixed_pixels_takes_its_spectra_from_a_real_scene(study):
    config = {key: MIXED[key] for key in MIXED.keys() - {"map", "legend"}}
    classes = study("mixed_pixels", config | {"endmembers": "scene"})["classes"].set_index("class")
    assert classes["profiles"].between(10, 400).all()
    assert 0.9 * 141**2 < classes[["mixed", "pure"]].sum().sum() <= 141**2
    green = classes["850.66 nm"] / classes["636.78 nm"]
    assert green["woods"] > 2 * green["soybean"], "in June the crops' fields are nearly bare"


def test_mixed_pixels(study):
    tables = study("mixed_pixels", MIXED)
    assert len(tables["maps"]) == 2 * 2 * 3 * 30
    cell = "kernel == 'rbf' and C == 100 and size == 20"
    pure, mixed = (own["accuracy"] for _, own in tables["maps"].query(cell).groupby("share"))
    row = tables["accuracy"].query(f"{cell} and share == 50").iloc[0]
    p = stats.ttest_ind(mixed, pure, alternative="greater").pvalue
    assert list(row[["mean", "deviation", "p"]]) == pytest.approx(
        [mixed.mean(), mixed.std(), p], 1e-3
    )
    assert tables["gamma"]["gamma"].nunique() == 4


def test_training_size(study):
    config = {"sizes": [70, 140, 280, 560], "draws": 2, "folds": 2, "repeats": 2, "trees": 3}
    tables = study("training_size", config | {"features_per_split": [1, 5]})
    assert len(tables["folds"]) == 2 * 4 * 2 * 4
    folds = tables["folds"].query("model == 'svm'").groupby(["size", "draw"])["folds"].median()
    tests = tables["tests"].set_index("model").loc["svm"]
    expected = stats.kruskal(*(own for _, own in folds.groupby("size")))
    assert tests["kruskal_p"] == pytest.approx(expected.pvalue, 1e-4)
    assert tests["rise_p"] < 0.05
    assert tables["smallest_against_largest"].iloc[:, 1:-2].sum().sum() == 145 * 145


def test_agreement(study):
    tables = study("agreement", {"points": 240, "support": 21, "sets": 3, "draws": 2})
    first = tables["points"].query("draw == 1")
    points = first.query("not trains and homogeneity != 'low' and not agree")
    ours, theirs = (points[name] == points["reference"] for name in ("LS-SVM", "coarse map"))
    row = tables["accuracy"].query("part == 'disagreement' and model == 'coarse map'").iloc[0]
    a, b = (ours & ~theirs).sum(), (theirs & ~ours).sum()
    assert row["accuracy"] == pytest.approx(theirs.mean(), 1e-5)
    assert row["chi2"] == pytest.approx((abs(a - b) - 1) ** 2 / (a + b), 1e-5)
    assert set(tables["support_sets"].value_counts(["draw", "pool"])) == {3}
    assert first["trains"].value_counts().tolist() == [3120, 120]
    with rasterio.open("out/simulated/water.tif") as raster:
        water = raster.read(1).ravel() > 0
    labels = mapped("out/maps/LS-SVM.tif")
    assert np.array_equal(labels == "water", water) and not water[first["pixel"]].any()
    assert labels[first["pixel"]].tolist() == first["LS-SVM"].tolist()
    assert set(first["confidence"]) == {"sure", "quite sure", "less sure"}
    sure = first.query("not trains and confidence == 'sure'")
    row = tables["accuracy"].query("part == 'sure labels' and model == 'LS-SVM'")
    assert row["accuracy"].item() == pytest.approx(
        (sure["LS-SVM"] == sure["reference"]).mean(), 1e-5
    )


def test_agreement_harmonises_given_maps_on_real_series(study):
    folder = public("slovenia_s2_ndvi")
    Path("all.csv").write_text("code,class\n1,open\n2,forest\n3,open\n4,open\n8,built\n")
    Path("green.csv").write_text("code,class\n1,Open\n2,forest\n3,Open\n4,scrub\n8,built\n")
    right, other = (
        {"labels": f"{folder}/lulc.tif", "legend": f"{n}.csv"} for n in ("all", "green")
    )
    data = right | {"image": f"{folder}/ndvi.tif", "mask": f"{folder}/cloud_mask.tif"}
    config = {"data": data, "maps": {"other": other, "right": right}, "ancillary": [], "sets": 2}
    tables = study("agreement", config | {"draws": 1, "further": 0})
    accuracy = tables["accuracy"].set_index(["part", "model"])["accuracy"]
    assert len(tables["points"]) == 1159
    assert set(tables["points"]["other"]) == {"open", "forest", "scrub", "built"}
    assert accuracy["every point", "right"] == 1
    assert accuracy["disagreement", "other"] == 0


def test_points_of_one_pixel_never_both_train_and_test(study):
    folder = public("modis_lucc_mt")
    data = {"image": "ndvi.tif", "dates": "timeline.txt", "labels": "samples.csv"}
    data = {key: str(folder / name) for key, name in data.items()}
    points = study("agreement", {"data": data, "ancillary": [], "sets": 2, "draws": 1})["points"]
    assert len(points) == points["pixel"].nunique() == 336 - 77


def test_sampling_design(study):
    Path("legend.csv").write_text("code,class\n1,a\n2,b\n3,=c\n")

    data = series_scene(Path("scene"), {"a": 6, "b": 3, "c": 1}, ["ndvi"], 1, 60, 0)
    config = {"data": data | {"legend": "legend.csv"}, "indices": [], "layers": [1]}
    tables = study("sampling_design", config | {"sizes": [20], "repeats": 2})
    accuracy = tables["accuracy"].query("composite == 'quarterly' and design == 'equal'")
    forest, tree = (accuracy.set_index("model").loc[name] for name in ("random_forest", "cart"))
    z = abs(forest["accuracy mean"] - tree["accuracy mean"])
    z /= np.hypot(forest["accuracy std"], tree["accuracy std"])
    test = tables["z_tests"].query("composite == 'quarterly' and b == 'cart'").iloc[0]
    assert test["z"] == pytest.approx(z, abs=1e-3)
    assert set(accuracy["trained mean"]) == {3 * 14}
    assert tables["rvm_errors"]["total %"].sum() == pytest.approx(100, 1e-4)
    assert set(tables["spacings"]["class"]) == {"a", "b", "'=c"}


def test_a_killed_study_goes_on_to_the_same_tables(study, capsys):
    config = MIXED | {"repeats": 8}
    command = [sys.executable, "-m", "experiments.mixed_pixels", *arguments(config)]
    with background(command, env={"PYTHONPATH": str(ROOT)}, stderr=subprocess.DEVNULL):
        wait_until(lambda: any(path.stat().st_size for path in Path("out/cells").glob("*")))
    assert not Path("out/findings.csv").exists()
    with next(Path("out/cells").iterdir()).open("a") as journal:
        journal.write('[31, [{"kernel": "li')
    resumed = study("mixed_pixels", config)["maps"]
    assert "of 32 are done" in capsys.readouterr().err

    from experiments.mixed_pixels import GRID, MixedPixels, make_image, read_site, training_set
    from experiments.study import Study

    design = MixedPixels(**config)
    image = make_image(design, read_site(Study("", Path(), Path()), design))[0]
    for cell, own in resumed.groupby(["size", "share", "repeat"]):
        afresh = [row["accuracy"] for row in training_set(*cell, image, 0, GRID)]
        assert list(own["accuracy"]) == pytest.approx(afresh, 1e-5)


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("mixed_pixels", {"size": [10]}, "size: Extra inputs"),
        ("mixed_pixels", {"map": "nothing.tif"}, "The map cannot be read"),
        ("training_size", {"sizes": [100, 200, 300, 20_000]}, "sizes must be 32 to 5,124"),
        ("training_size", {"data": {"example": "indian_pines", "blocks": "9px"}}, "cannot use"),
        ("mixed_pixels", MIXED | {"endmembers": "scene"}, "needs `data`"),
        ("optimisers", {"train": 900, "features": "bands"}, "have under 950 pixels"),
    ],
)
def test_a_wrong_design_is_refused(study, capsys, name, config, message):
    with pytest.raises(SystemExit, match="2"):
        study(name, config)
    assert message in capsys.readouterr().err


def test_a_corrected_design_may_use_the_same_folder(study):
    with pytest.raises(SystemExit, match="2"):
        study("mixed_pixels", MIXED | {"map": "nothing.tif"})
    with pytest.raises(SystemExit, match="2"):
        study("mixed_pixels", MIXED | {"map": "other.tif"})
    assert "other.tif" in Path("out/design.yaml").read_text()


def test_a_folder_with_other_work_is_left_alone(study):
    Path("out").mkdir()
    Path("out/accuracy.csv").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        study("mixed_pixels", MIXED)
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]
