"""A job's figures are those of the labels as a whole, and say what they are of."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import tuner
from tests.helpers import QUICK_OPTIONS, blobs, cli, frame, run, save, tune
from tests.scenes import bands, raster, read, train


def mostly_one_class(count, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(13, count, p=[0.976, *[0.002] * 12])
    centres = np.vstack([np.zeros(4), 1.2 * np.random.default_rng(1).normal(size=(12, 4))])
    return centres[y] + rng.normal(size=(count, 4)), y


@pytest.mark.parametrize("kind", ["scene", "table"])
def test_a_cap_biases_neither_the_accuracy_nor_the_probabilities(kind):
    x, y = mostly_one_class(90_000, 5)
    if kind == "scene":
        labels = raster("labels.tif", np.uint8(y).reshape(300, 300), nodata=255)
        result = train(x.T.reshape(4, 300, 300), labels=labels, blocks="30px", max_samples=3000)
    else:
        table = pd.DataFrame(x).add_prefix("b").assign(**{"class": y})
        result = run(save(table), max_samples=400, out="out")
    new, truth = mostly_one_class(40_000, 6)
    right, chances = np.mean(result.predict(new) == truth), result.predict_proba(new)
    assert result.best.test.overall_accuracy == pytest.approx(right, abs=0.01)
    assert result.best.cv_score == pytest.approx(right, abs=0.01)
    assert chances[:, 0].mean() == pytest.approx(0.976, abs=0.01)
    assert np.mean(result.predictions[result.best_name] == result.predictions["reference"]) < 0.93

    assert tuner.load("out").predictions["sample_weight"].dtype == float
    again = json.loads(cli("compare", "out/predictions.csv", "--json").stdout)
    stated = again["models"][result.best_name]["overall_accuracy"]
    assert stated == pytest.approx(result.best.test.overall_accuracy)


def test_the_verdict_tests_the_metric_that_was_tuned():
    x, y = make_classification(2000, 6, weights=[0.92], class_sep=0.6, random_state=3)
    space = {"kernel": ["rbf"], "C": [1], "gamma": [0.1], "class_weight": ["balanced"]}
    job = {"data": {"train": save(pd.DataFrame(x).add_prefix("b").assign(**{"class": y}))}}
    options = {"strategies": "grid", "tracking": False, "metric": "balanced_accuracy"}
    result = tuner.run(job | {"space": space}, **options)
    assert result.best.test.overall_accuracy < result.models["default"].test.overall_accuracy
    figure = f"balanced accuracy {result.best.test.balanced_accuracy:.4f}"
    assert f"significantly better than the default ({figure}" in result.verdict


def test_the_verdict_says_so_where_the_corrected_test_disagrees(monkeypatch):
    x, y = make_classification(
        1500, 4, class_sep=0.5, n_redundant=0, n_informative=4, random_state=0
    )
    options = {"space": {"C": [30], "gamma": [0.5]}, "budget": 1}
    assert "Corrected" not in tune(x, y, **options).verdict
    monkeypatch.setattr("tuner.stats.mcnemar.holm", lambda values: [0.25] * len(values))
    verdict = tune(x, y, **options).verdict
    assert "significantly better" in verdict and "it is not significant (p = 0.25)" in verdict


def test_a_default_that_wins_is_said_to_be_better():
    result = tune(*blobs((150, 150, 150)), space={"C": [1], "gamma": [1000]}, budget=1)
    assert result.best_name == "default"
    assert "it is significantly better than grid" in result.verdict


def test_probabilities_of_26_classes_are_as_sure_as_the_labels_are_right():
    result = tune(*blobs([40] * 26, features=8))
    x, y = blobs([200] * 26, features=8, seed=1)
    chances, labels = result.predict_proba(x), result.predict(x)
    assert 0.7 < np.mean(labels == y) < 0.92
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(labels == y), abs=0.03)
    assert np.array_equal(chances.argmax(axis=1), labels)


def test_a_map_shows_the_likeliest_class_of_its_probabilities():
    tuner.predict_map(train(bands(noise=1500)), None, "map.tif", probabilities="p.tif")
    assert np.mean(read("p.tif").max(axis=0) < 0.5) > 0.02
    assert np.array_equal(read("p.tif").argmax(axis=0) + 1, read("map.tif", 1))


def test_every_output_of_a_scene_says_that_its_figure_is_not_the_maps():
    result = train()
    assert "not the whole map" in result.verdict
    for name in "result.json", "report.html", "tables/finalists.csv", "tables/classes_grid.csv":
        assert "tuner sample" in (result.folder / name).read_text()
    assert "tuner sample" in cli("predict", "out", "--out", "map.tif").stderr


def test_a_chi_square_is_printed_only_beside_its_own_p():
    printed = cli("run", save(frame()), *QUICK_OPTIONS, "--no-tracking", "--out", "out").stdout
    assert "McNemar tests (exact" in printed
    assert "chi2" not in printed
    assert "chi2" not in pd.read_csv("out/tables/mcnemar.csv")
    assert " chi2 " in cli("compare", "out/predictions.csv", "--method", "corrected").stdout


@pytest.mark.parametrize("name", ["train.csv", "new.csv", "out/predictions.csv", "link.csv"])
def test_a_prediction_replaces_no_input_of_its_own_or_of_its_job(name, tmp_path):
    run(save(frame()), out="out")
    (tmp_path / "link.csv").symlink_to("train.csv")
    save(frame(seed=1), "new.csv")
    before = (tmp_path / name).read_bytes()
    for outputs in ("--out", name), ("--out", "fine.csv", "--probabilities", name):
        assert "Choose another name" in cli("predict", "out", "new.csv", *outputs).stderr
    assert (tmp_path / name).read_bytes() == before
