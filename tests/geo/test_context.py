"""Spatial context: what it gains, that maps have no seams, and that it cannot leak."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import tuner
from tests import scenes
from tests.helpers import QUICK, cli, cut, outcomes
from tuner.geo.features.context import MARGIN, RADIUS, Around, Context
from tuner.geo.labels.reach import sees_edges
from tuner.geo.scene import stack
from tuner.job import pipeline, splits
from tuner.job.config.reading import read_job
from tuner.job.data import read_data

SMALL = {"strategies": "grid", "tracking": False}
SIDE = 120


def fields(side=SIDE, size=20, seed=0):
    codes = np.random.default_rng(seed).integers(3, size=(side // size,) * 2)
    return np.kron(codes, np.ones((size, size), int))


def noisy(truth, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1400, (4, *truth.shape))
    return (5000 + scenes.SPECTRA[:, truth] + noise).astype(np.float32)


def labels(name, truth, chosen):
    return scenes.raster(name, ((truth + 1) * chosen).astype(np.uint8), nodata=0)


def scattered(count, seed=0):
    return np.random.default_rng(seed).random((SIDE, SIDE)) < count / SIDE**2


def points_job(test=True):
    """Points on the left half, and the right half to test."""
    truth, left = fields(), np.arange(SIDE) < SIDE // 2
    image = noisy(truth)
    image[:, 50:53, 80:100] = np.nan
    data = {"labels": labels("train.tif", truth, scattered(500) & left)}
    data |= {"test": labels("test.tif", truth, ~left)} if test else {}
    return scenes.job(image, **data), truth, image


def mapped(result, **options):
    tuner.predict_map(result, None, "map.tif", **options)
    return scenes.read("map.tif", 1).astype(int)


def test_smoothing_is_the_weighted_mean_that_it_says():
    rng = np.random.default_rng(0)
    x, scores = rng.normal(size=(11, 12, 2)), rng.random((11, 12, 3))
    x[4, 4] = np.nan
    context = Context(centres=[0, 0], units=[1, 1], means=False)
    around = Around(x.reshape(-1, 2), np.arange(132).reshape(11, 12, 1), RADIUS, context)
    (found,) = around.smoothed(lambda _: scores.reshape(-1, 3), "edges")
    rows, cols = np.indices((11, 12))
    for place, (row, col) in enumerate(np.ndindex(3, 4)):
        apart = np.hypot(rows - row - RADIUS, cols - col - RADIUS)
        unlike = np.square(x - x[row + RADIUS, col + RADIUS]).sum(axis=2)
        weights = np.nan_to_num((1 - unlike / 20).clip(0) ** 4) * np.exp(-(apart**2) / 18)
        weights *= apart <= 4.5
        expected = np.tensordot(weights, scores) / weights.sum() if place else [np.nan] * 3
        assert found[place] == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_means_take_out_noise_and_keep_edges():
    clean = np.where(np.arange(60) < 30, 0.0, 10.0) * np.ones((1, 60, 1))
    image = (clean + np.random.default_rng(0).normal(size=clean.shape))[..., None]
    own, near, wide = Context.settle(image, means=True)(image)[..., 0]
    errors = [
        np.std(plane - clean[0, MARGIN:-MARGIN, MARGIN:-MARGIN]) for plane in (own, near, wide)
    ]
    assert errors[0] > errors[1] > errors[2] < errors[0] / 2
    assert np.std(ndimage.uniform_filter(image[0, ..., 0], 11) - clean[0]) > errors[0]


def test_points_gain_from_context_and_are_assessed_as_the_map_is_written(monkeypatch):
    job, truth, image = points_job()
    result = tuner.run(job, out="out", **SMALL)
    assert result.best.params["window"] > 1
    assert result.vote.smoothing != "none"
    assert result.gains["context"].gain > 0.1
    assert result.features == list(result.weights.bands)

    whole = mapped("out", probabilities="p.tif", workers=1)
    assert np.mean(whole == truth + 1) > np.mean(mapped("out", use="default") == truth + 1) + 0.15
    positions = read_data(read_job("out/job.yaml")).survey.test.pixels.positions
    assert list(whole.ravel()[positions]) == list(result.predictions["vote"].astype(int))
    assert "within 9 pixels of a training pixel" in " ".join(result.left_out)

    chances, seen = scenes.read("p.tif"), np.isfinite(image).all(axis=0)
    assert np.array_equal(chances.argmax(axis=0)[seen] + 1, whole[seen])
    assert chances.sum(axis=0)[seen] == pytest.approx(1, abs=1e-5)
    assert np.isnan(chances[:, ~seen]).all() and not whole[~seen].any()

    monkeypatch.setattr(stack, "LEAST_SIDE", 16)
    monkeypatch.setattr(stack, "WINDOW_BYTES", 1)
    assert np.array_equal(mapped("out", probabilities="q.tif"), whole)
    assert scenes.read("q.tif") == pytest.approx(chances, abs=1e-6, nan_ok=True)


def test_rows_of_bands_get_a_model_that_needs_no_neighbours():
    job, truth, image = points_job()
    result = tuner.run(job, out="out", **SMALL)
    rows, expected = image[:, :40].reshape(4, -1).T, truth[:40].ravel() + 1
    found = tuner.load("out").predict(rows)
    assert np.mean(found == expected) > np.mean(result.predict(rows, "default") == expected) - 0.04
    assert np.array_equal(result.predict_proba(rows).argmax(axis=1) + 1, found)
    pd.DataFrame(rows, columns=result.features).to_csv("rows.csv", index=False)
    assert cli("predict", "out", "rows.csv", "--out", "labelled.csv").exit_code == 0
    assert np.mean(pd.read_csv("labelled.csv")["predicted"] == found) > 0.999


def test_drawn_polygons_get_smoothing_but_no_means():
    truth = fields()
    boxes = [
        (scenes.box(20 * c + 7, 20 * r + 7), truth[20 * r, 20 * c] + 1) for r, c in np.ndindex(6, 6)
    ]
    job = scenes.job(
        noisy(truth), labels=scenes.vectors("polygons.json", [(b, int(c)) for b, c in boxes])
    )
    result = tuner.run(job, out="out", budget=12, max_samples=400, **SMALL)
    assert {trial.params.get("window", 1) for trial in result.trials} == {1}
    assert result.vote.smoothing == "edges"
    assert (
        np.mean(mapped("out") == truth + 1) > np.mean(mapped("out", use="grid") == truth + 1) + 0.1
    )


def test_which_labels_see_edges():
    truth, inside = fields(), (np.indices((SIDE, SIDE)) % 20 // 4 == 2).all(axis=0)
    for chosen, expected in (inside, False), (scattered(150), True), (truth >= 0, True):
        assert sees_edges(np.argwhere(chosen), truth[chosen]) is expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ["means", "smoothing"]),
        ({"features": "bands"}, ["smoothing"]),
        ({"split": "pixel"}, []),
        ({"kernel": "rbf"}, []),
        ({"plain": True}, []),
        ({"context": []}, []),
    ],
    ids=str,
)
def test_what_the_user_gives_is_obeyed(keys, expected):
    assert read_job(scenes.job(), **keys).context == expected


@pytest.mark.parametrize("count", [60, 600, SIDE**2])
def test_no_held_out_pixel_is_within_reach_of_a_training_pixel(count):
    truth = fields(size=10)
    job = read_job(scenes.job(noisy(truth), labels=labels("l.tif", truth, scattered(count))))
    prepared = pipeline.prepare(job, read_data(job))
    places, reach = prepared.data.survey.train.places.astype(int), prepared.splits.reach.pixels
    assert reach >= RADIUS
    for part in filter(lambda part: part.test is not None, prepared.splits.rounds):
        trained = np.zeros((SIDE, SIDE), bool)
        trained[*places[part.seen.rows].T] = True
        assert not ndimage.maximum_filter(trained, 2 * reach + 1)[*places[part.test.rows].T].any()
        assert len(set(part.seen.y)) == 3


def test_a_scene_too_small_for_a_buffer_goes_without_context():
    truth = fields(12, 3)
    job = scenes.job(noisy(truth), labels=labels("l.tif", truth, True))
    result = tuner.run(job, budget=4, **SMALL)
    assert "Spatial context was not tried" in " ".join(result.notes)
    assert (result.vote.smoothing, result.best.params.get("window", 1)) == ("none", 1)


def _lead_on_noise(seed):
    """The bands say nothing, but a window's noise would tell which training pixels are near."""
    image = np.random.default_rng(seed).normal(size=(30, SIDE, SIDE)).astype(np.float32)
    truth = np.add.outer(*[np.arange(SIDE) // 15] * 2) % 3
    job = scenes.job(image, labels=labels("l.tif", truth, scattered(1500, seed)))
    space = {"kernel": "rbf", "C": 10, "gamma": 0.1, "window": [11]}
    result = tuner.run(job, space=space, context="means,smoothing", vote=1, seed=seed, **SMALL)
    return result.best.test.overall_accuracy - 1 / 3


def test_context_earns_nothing_where_there_is_nothing_to_earn(monkeypatch):
    assert np.mean([_lead_on_noise(seed) for seed in range(4)]) < 0.04
    monkeypatch.setattr(splits, "buffered", lambda folds, *_: list(folds))
    assert _lead_on_noise(0) > 0.3


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_copy_of_the_scene_without_a_place_gets_the_buffer_too():
    truth, left, nowhere = fields(), np.arange(SIDE) < 60, {"crs": None, "transform": None}
    files = {"image": noisy(truth), "test_image": noisy(truth)}
    files |= {"labels": (truth + 1) * left, "test": (truth + 1) * (np.arange(SIDE) >= 58)}
    data = {
        key: scenes.raster(f"{key}.tif", values.astype("f4"), nodata=0, **nowhere)
        for key, values in files.items()
    }
    survey = read_data(read_job({"data": data})).survey
    assert survey.test.places[:, 0].min() == 60 + survey.reach.pixels + 0.5


def test_each_family_answers_for_rows_itself():
    keys = {"model": "svm,cart", "budget": 12, "strategies": "random", "tracking": False}
    result = tuner.run(points_job()[0], **keys)
    for family in "svm", "cart":
        assert result.model(family).lone.family == family


def test_a_scene_that_is_searched_on_a_sample_is_smoothed_and_mapped_in_cells(monkeypatch):
    monkeypatch.setattr("tuner.job.splits.MOST_EXACT", 2000)
    monkeypatch.setattr("tuner.job.splits.SEARCHED_FOR_CELLS", 1000)
    labels = scenes.raster("labels.tif", (1 + scenes.truth(150)).astype("uint8"), nodata=0)
    data = {"image": scenes.raster("scene.tif", scenes.bands(150, noise=900)), "labels": labels}
    keys = {"strategies": "random", "budget": 4, "tracking": False}
    result = tuner.run({"data": data | {"blocks": "50px"}}, out="out", **keys)
    assert result.in_cells and result.n_searched == 1000 and "drew" not in str(result.notes)
    assert result.vote.smoothing != "none" and "beyond a buffer" in result.methods
    assert cli("predict", "out", "--out", "map.tif").exit_code == 0
    assert np.mean(scenes.read("map.tif", 1) == 1 + scenes.truth(150)) > 0.9


def test_a_scene_that_was_stopped_under_the_earlier_cap_keeps_it(monkeypatch):
    monkeypatch.setattr("tuner.job.execution.EARLIER_CAP", 300)
    coarse = scenes.raster(
        "swir.tif", scenes.bands(30)[0], transform=scenes.ORIGIN @ scenes.ORIGIN.scale(2)
    )
    content = scenes.job(image=[scenes.raster("scene.tif", scenes.bands()), coarse])
    keys = QUICK | {"out": "out"}
    first = tuner.run(content, max_samples=300, resampling="nearest", **keys)
    Path("out/job.yaml").write_text(
        Path("out/job.yaml").read_text().replace("  resampling: nearest\n", "")
    )
    info = json.loads(Path("out/resume.json").read_text())
    del info["terms"]["exact"]
    Path("out/resume.json").write_text(json.dumps(info))
    cut("out", 3)
    assert outcomes(tuner.run(content, **keys)) == outcomes(first)
    cut("out", 3)
    assert outcomes(tuner.resume("out")) == outcomes(first)
