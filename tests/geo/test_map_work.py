"""A map is spared some work, and comes out as if it had not been."""

from dataclasses import replace

import numpy as np
import pytest
from rasterio.features import sieve

import tuner
from tests import scenes
from tests.helpers import QUICK
from tuner.geo.features import context, cooccurrence
from tuner.geo.features.context import MARGIN, RADIUS, Around
from tuner.geo.features.recipe import Recipe, read_steps
from tuner.geo.scene.layers import Layer

LAYERS = [Layer(name, (band,)) for band, name in enumerate("abcd")]


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize(
    "options",
    [
        {"space": {"C": 1}},
        {"space": {"C": 30_000, "gamma": 0.001}},  # too much for float32
        {"metric": "log_loss"},
        {"vote": 3, "budget": 12},
        {"model": "lssvm"},
        {"model": "random_forest", "kernel": None},
    ],
)
def test_a_maps_probabilities_are_the_models(options):
    values = scenes.bands(noise=900)
    values[2, 0, :5] = np.nan
    result = tuner.run(scenes.job(values), out="out", **QUICK | options)
    use = "vote" if "vote" in options else "grid"
    model, rows = result.model(use), values.reshape(4, -1).T.astype(float)
    tuner.predict_map(result, None, "plain.tif", use=use)
    tuner.predict_map(result, None, "map.tif", use=use, probabilities="p.tif")
    mapped, chances = scenes.read("map.tif").ravel(), scenes.read("p.tif").reshape(3, -1).T
    assert np.array_equal(mapped, scenes.read("plain.tif").ravel())
    assert np.array_equal(chances.argmax(axis=1)[5:] + 1, mapped[5:])
    assert np.isnan(chances[:5]).all() and not mapped[:5].any()
    assert chances[5:] == pytest.approx(model.probabilities(rows[5:]), abs=5e-5)


def test_smoothed_probabilities_are_means_of_the_models():
    values = scenes.bands(noise=900)
    result = tuner.run(scenes.job(values), **QUICK | {"vote": 3, "budget": 12})
    model = replace(result.model("vote"), smoothing="edges")
    likeness = context.Context.settle(values[..., None].astype(float), means=False)
    rows = values.reshape(4, -1).T.astype(float)
    around = Around(rows, np.arange(3600).reshape(60, 60, 1), RADIUS, likeness)
    found, (means,) = (
        model.map_with_probabilities(around),
        around.smoothed(model.probabilities, "edges"),
    )
    codes, chances = found[:, 0], found[:, 1:]
    assert np.array_equal(codes, model.map_answers(around))
    assert np.array_equal(codes, chances.argmax(axis=1))
    assert (agreed := means.argmax(axis=1) == codes).mean() > 0.9
    assert chances[agreed] == pytest.approx(means[agreed], abs=5e-5)


def test_the_minimum_unit_is_gdals_on_the_whole_map():
    scenes.train(values := scenes.bands(noise=900))
    values = np.tile(values, (1, 10, 10))
    values[:, 250:262] = np.nan
    image = scenes.raster("large.tif", values)
    tuner.predict_map("out", image, "raw.tif")
    tuner.predict_map("out", image, "map.tif", min_unit=30)
    raw = scenes.read("raw.tif", 1)
    expected = sieve(raw, 30, mask=raw > 0, connectivity=8)
    assert np.array_equal(scenes.read("map.tif", 1), expected)
    assert np.mean(expected != raw) > 0.02


def test_a_texture_that_is_switched_off_is_not_measured(monkeypatch):
    job = scenes.job(features=["bands", {"glcm": [1, 2]}], descriptions=list("abcd"))
    job |= {"feature_groups": {"first": "a *", "second": "b *"}}
    result = tuner.run(job, space={"use_first": False, "use_second": True}, out="out", **QUICK)
    calls = counted(monkeypatch, cooccurrence, "measure_texture")

    def mapped():
        calls.clear()
        tuner.predict_map(result, None, "map.tif", use="grid", novelty="n.tif", workers=1)
        return scenes.read("map.tif"), scenes.read("n.tif"), sum(g.size > 1 for g, *_ in calls)

    *lean, few = mapped()
    monkeypatch.setattr(Recipe, "without", lambda recipe, *_, **__: recipe)
    *full, many = mapped()
    assert 0 < 2 * few == many
    assert all(map(np.array_equal, lean, full))


@pytest.mark.parametrize(("window", "rounds"), [(0, 0), (1, 1), (2, 3)])
@pytest.mark.parametrize("smoothed", [False, True])
def test_only_the_means_in_use_are_taken(window, rounds, smoothed, monkeypatch):
    patches = scenes.bands(side=2 * MARGIN + 9).astype(float)[:, None]
    ratio = {"ratio": {"a": "a", "b": "b", "name": "r"}}
    steps = read_steps(["bands", ratio, {"gaussian": "r"}])
    recipe = Recipe(LAYERS, steps).with_context(lambda _: patches, means=True)
    expected, used = recipe(patches), 6 * window + 5  # which is made of an idle one
    lean = recipe.without([column for column in range(18) if column != used], smoothed)
    calls = counted(monkeypatch, context, "_means")
    found, kept = lean(patches), [used, *range(6 * smoothed)]
    assert np.array_equal(found[:, kept], expected[:, kept])
    assert len(calls) == rounds
