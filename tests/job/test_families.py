"""Jobs with other model families, several at once, feature groups and repeats."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import tuner
from tests.helpers import ROOT, blobs, cli, frame, outcomes, run, save, tune
from tests.scenes import bands, job, raster, read, truth
from tuner.job.config.reading import read_job
from tuner.job.data import read_data
from tuner.job.pipeline import prepare
from tuner.models.family import FAMILIES, get_family
from tuner.search.registry import STRATEGIES
from tuner.stats.spread import against_the_leader, rank_test

FEW_TREES = {"random_forest": {"n_estimators": 10}}


def tables(**options):
    save(frame()), save(frame(seed=1), "test.csv")
    return run("train.csv", test="test.csv", out="out", space=FEW_TREES, **options)


@pytest.mark.parametrize("family", list(FAMILIES))
def test_each_family_works_with_every_strategy_and_predicts_from_disk(family):
    result = tables(model=family, strategies=list(STRATEGIES), kernel=None)
    assert set(result.models) == {"default", *list(STRATEGIES)}
    assert {trial.state for trial in result.trials} == {"complete"}
    assert result.best.test.overall_accuracy > 0.7
    options = "--use", "ga", "--out", "p.csv", "--probabilities", "chances.csv"
    assert cli("predict", "out", "test.csv", *options).exit_code == 0
    predicted, chances = pd.read_csv("p.csv")["predicted"], pd.read_csv("chances.csv")
    assert predicted.tolist() == result.predictions["ga"].tolist()
    assert np.allclose(chances.sum(axis=1), 1)
    assert np.mean(chances.idxmax(axis=1) == predicted) > 0.85


@pytest.mark.parametrize("family", ["lssvm", "rvm", "random_forest", "cart"])
def test_each_family_maps_a_scene(family):
    tuner.predict_map(run(job(), model=family, budget=1, out="out"), None, "map.tif")
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


def test_families_are_tuned_apart_and_tested_against_each_other():
    result = tables(model="svm,random_forest")
    assert list(result.models) == [
        "default", "svm.grid", "random_forest.default", "random_forest.grid"
    ]  # fmt: skip
    assert len(result.comparisons) == 6
    assert "Against the best" in result.verdict
    assert tuner.load("out").model("random_forest").family == "random_forest"
    alone = run("train.csv", test="test.csv", model="random_forest", space=FEW_TREES)
    assert alone.models["grid"].test == result.models["random_forest.grid"].test
    again = tuner.run("out/job.yaml", tracking=False, workers=1)
    assert outcomes(again) == outcomes(result)


def test_a_space_for_the_svm_leaves_another_family_its_default():
    job = read_job(ROOT / "configs" / "rbf_grid.yaml", model="random_forest")
    plan = prepare(job, read_data(job)).plan
    assert set(plan.spaces["random_forest"].branches[0]) >= {"max_features", "min_samples_leaf"}
    assert "no such parameter" in plan.remarks[0]
    with pytest.raises(tuner.InputError, match="Did you mean 'max_features'"):
        tune(*blobs(), model="cart", space={"max_feature": 1})


def noisy(seed):
    table = frame(seed=seed)
    noise = np.random.default_rng(seed + 9).normal(size=(len(table), 40))
    return table.join(pd.DataFrame(noise).add_prefix("noise"))


def test_a_group_of_noise_is_switched_off_and_the_model_remembers():
    save(noisy(0)), save(noisy(1), "test.csv")
    groups = "junk: 'noise*', colour: [red, nir, swir]"
    result = run("train.csv", test="test.csv", feature_groups=groups, budget=24, out="out")
    assert (result.best.params["use_junk"], result.best.params["use_colour"]) == (False, True)
    assert result.best.features_off == [f"noise{n}" for n in range(40)]
    assert result.best.deviation.overall_accuracy > 5
    own = {name: [value] for name, value in result.best.params.items() if "use_" not in name}
    plain = run(save(frame(), "plain.csv"), test=save(frame(seed=1), "new.csv"), space=own)
    assert plain.models["grid"].cv_score == result.best.cv_score
    assert cli("predict", "out", "new.csv", "--out", "p.csv").exit_code == 0
    assert pd.read_csv("p.csv")["predicted"].tolist() == plain.predictions["grid"].tolist()
    assert outcomes(tuner.run("out/job.yaml", tracking=False)) == outcomes(result)


def test_a_scenes_features_are_switched_by_kind():
    features = ["bands", {"ndvi": {"red": 3, "nir": 4}}, {"gaussian": {"bands": [4]}}]
    space = {"use_ndvi": True, "use_gaussian": False}
    result = run(job(features=features), feature_groups="ndvi, gaussian", space=space, out="out")
    assert result.models["grid"].features_off == result.features[-1:]
    tuner.predict_map("out", raster("new.tif", bands(seed=1)), "map.tif", use="grid")
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


def test_a_member_that_is_no_feature_is_named():
    with pytest.raises(tuner.InputError, match=r"feature_groups\.a: .*Did you mean 'swir'"):
        tables(feature_groups={"a": ["swir2"]})
    assert not Path("out").exists()


def test_repeats_give_each_seeds_own_search():
    x, y = blobs(spread=2)
    options = {"test": blobs(spread=2, seed=1), "strategies": "grid,random"}
    result = tune(x, y, repeats=3, out="out", **options)
    assert list(result.models) == ["default", "grid", "random"]
    assert result.models["random"].test == tune(x, y, **options).models["random"].test
    asked = [
        [t.params for t in result.trials if (t.name, t.repeat) == ("random", n)] for n in (0, 1)
    ]
    assert len(asked[0]) == 4
    assert asked[0] != asked[1]
    spread = tuner.load("out").repeats
    assert spread["random"].seeds == [0, 1, 2]
    assert spread["random"].accuracies[0] == result.models["random"].test.overall_accuracy
    assert len(set(spread["grid"].cv_scores)) == 1
    assert sum(own.p_holm is None for own in spread.values()) == 1


def test_the_rank_test_is_mann_and_whitneys():
    a, b, c = [1, 2, 3, 5, 8], [4, 6, 7, 9, 10], [11, 12, 13, 14, 15]
    assert rank_test(a, b) == pytest.approx(mannwhitneyu(a, b, method="exact").pvalue)
    assert rank_test([1, 1, 1], [1, 1, 1]) == 1
    assert against_the_leader({"a": a, "b": b, "c": c}) == pytest.approx(
        {"a": 6 / 252, "b": 6 / 252}
    )


def test_searches_that_never_vary_get_no_p():
    assert against_the_leader({"grid": [0.95] * 5, "sweep": [0.96] * 5}) == {}


def test_a_grid_that_must_be_thinned_still_tries_each_switch_both_ways():
    groups = [f"noise{n}" for n in range(5)]
    result = run(save(noisy(0)), test="train.csv", feature_groups=groups, budget=16)
    for name in groups:
        assert {t.params[f"use_{name}"] for t in result.trials[1:]} == {False, True}


@pytest.mark.parametrize(
    ("written", "counts"),
    [(["sqrt", 1.0], {3, 9}), ([1, 2], {1, 2}), ([1.0, 2.0], {1, 2}), ([0.5, 1.0], {4, 9})],
)
def test_max_features_is_read_as_scikit_learn_reads_it(written, counts):
    (branch,) = get_family("cart").branches({"max_features": tuple(written)}, 9)
    assert set(branch["max_features"]) == counts


def test_batches_keep_the_order_that_stored_journals_have():
    """With every feature first. In another order, a job of format 1 could not be resumed."""
    space = {"min_samples_leaf": list(range(1, 13)), "ccp_alpha": 0, "criterion": "gini"}
    options = {"model": "cart", "feature_groups": "red", "space": space, "budget": 24}
    result = run(save(frame()), test=save(frame(seed=1), "test.csv"), **options)
    assert [trial.params["use_red"] for trial in result.trials[1:]] == [True] * 12 + [False] * 12
