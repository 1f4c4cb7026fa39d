"""A job against a fake clock, which only its fits move."""

import re
import threading
import time
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import tuner
from tests.helpers import blobs, cli, cut, essence, frame, lines_in, outcomes, save
from tests.scenes import job, layer, squares, vectors
from tuner.evaluation.folds import ModelFolds
from tuner.evaluation.training import Training
from tuner.job import pace, plan, scope
from tuner.models.local import Local
from tuner.models.svm import cells
from tuner.parallel.workers import Workers

X, Y = blobs((2000, 1400, 600), spread=1.5)
KEYS = {"strategies": "grid,random", "budget": 12, "tracking": False, "workers": 1}


@pytest.fixture
def clock(monkeypatch):
    """A fit takes `clock.fit(rows)` seconds, and nothing else takes any."""
    clock, lock = SimpleNamespace(now=1.0, sizes=[]), threading.Lock()
    clock.fit = lambda rows: (rows / 1000) ** 2
    fit, score_path = Training.fit, ModelFolds.score_path

    def spend(rows):
        with lock:
            clock.now += clock.fit(rows)

    def timed_fit(self, *arguments):
        clock.sizes.append(len(self._y))
        spend(len(self._y))
        return fit(self, *arguments)

    def timed_path(self, x, fold, settings):
        spend(len(self._rows(fold).train))
        return score_path(self, x, fold, settings)

    def as_completed(futures, timeout):
        """Work ends at once on the real clock, so it is late only on the fake one."""
        end = clock.now + (timeout or np.inf)
        for future in futures:
            future.result()
            if clock.now > end:
                raise TimeoutError
            yield future

    fake = SimpleNamespace(perf_counter=lambda: clock.now, thread_time=lambda: clock.now)
    for module in "api", "execution", "pace", "costs", "searches", "voting":
        monkeypatch.setattr(f"tuner.job.{module}.time", fake)
    monkeypatch.setattr("tuner.cli.job.time", fake)
    monkeypatch.setattr("tuner.evaluation.crossvalidation.time", fake)
    monkeypatch.setattr("tuner.evaluation.crossvalidation.as_completed", as_completed)
    monkeypatch.setattr("tuner.parallel.workers.Workers.submit_all", _when_asked)
    monkeypatch.setattr("tuner.parallel.workers.Workers.abandon", lambda *_: None)
    monkeypatch.setattr(Training, "fit", timed_fit)
    monkeypatch.setattr(ModelFolds, "score_path", timed_path)
    return clock


class _Lazy:
    """A unit that runs when its result is read, so that none runs ahead of the clock."""

    def __init__(self, task):
        self.result = cache(task)


def _when_asked(workers, tasks):
    return [_Lazy(task) for _, task in tasks]


@pytest.mark.parametrize("limit", [10, 40, 150, 400])
@pytest.mark.parametrize("keys", [{}, {"test": blobs((300, 200, 100), spread=1.5, seed=1)}])
def test_a_job_ends_in_time_and_uses_most_of_it(clock, limit, keys):
    result = tuner.tune(X, Y, timeout=limit, out="out", **KEYS | keys)
    assert 0.5 * limit < clock.now - 1 <= 1.2 * limit
    assert np.mean(tuner.load("out").predict(X) == Y) > 0.7
    (note,) = (note for note in result.notes if note.startswith("To keep to the timeout"))
    assert note in result.methods and f"saw {result.n_searched:,} of" in note


def test_the_models_that_are_assessed_are_those_that_are_saved(clock, monkeypatch):
    monkeypatch.setattr(scope, "FEWEST_TESTED", 200)
    result = tuner.tune(X, Y, timeout=20, **KEYS)
    rows, said = result.predictions["row"], result.predictions[result.best_name]
    assert result.n_train == clock.sizes[-1] < 3000 and result.n_test == len(rows) < 1000
    assert f"trained on {result.n_train:,} of the 4,000 samples" in result.estimates
    assert f"a random {len(rows):,} of 1,000 samples were assessed" in result.methods
    assert list(said) == list(map(str, result.predict(X[rows])))
    model = result.model("default")
    vectors = model.predictor.machine.vectors
    gaps = np.abs(model.preprocessing(X[rows])[:, None] - vectors).sum(axis=2)
    assert gaps.min() > 1e-6  # no assessed sample has trained


def test_cells_come_before_fewer_samples(clock, monkeypatch):
    for name, size in ("CORE", 300), ("BORDER", 200), ("LARGEST", 900):
        monkeypatch.setattr(cells, name, size)
    monkeypatch.setattr(Training, "fit", _in_cells(Training.fit, clock))
    result = tuner.tune(X, Y, timeout=60, **KEYS)
    assert clock.now - 1 <= 1.2 * 60
    assert result.in_cells and result.n_train == 3000 and "in local cells" in result.notes[0]


def _in_cells(timed_fit, clock):
    def fit(self, *arguments):
        before, found = clock.now, timed_fit(self, *arguments)
        if isinstance(self.learner.family, Local):
            clock.now = before + len(self._y) / 300 * clock.fit(500)
        return found

    return fit


def test_a_generous_timeout_changes_nothing(clock, monkeypatch):
    monkeypatch.setattr(plan, "FEWEST_RACED", 500)
    for out, timeout in ("timed", "100h"), ("plain", None):
        tuner.tune(X[::4], Y[::4], timeout=timeout, out=out, **KEYS)
    timed, plain = essence("timed"), essence("plain")
    assert timed[0].pop("cuts") and not plain[0].pop("cuts")
    assert timed == plain and "pruned" in {trial.state for trial in tuner.load("timed").trials}


def test_a_stopped_job_keeps_its_cuts_on_a_faster_machine(clock):
    table = save(frame((2000, 1400, 600)))
    first = tuner.run(table, timeout=100, out="out", **KEYS)
    cut("out", kept := lines_in("out") // 2)
    clock.fit = lambda rows: 1e-3
    again = tuner.resume("out")
    assert again.cuts == first.cuts and again.n_searched == first.n_searched < 3000
    assert outcomes(again)[:kept] == outcomes(first)[:kept]
    assert tuner.resume("out", budget=14).n_searched == first.n_searched


def test_nesting_gives_way_before_the_searches_lose_samples(clock):
    clock.fit = lambda rows: (rows / 1000) ** 2 * 4
    x, y = X[::4], Y[::4]
    keys = KEYS | {"groups": np.arange(len(y)) // 10}  # too few for one held-out fold
    results = [tuner.tune(x, y, timeout=2**n, **keys) for n in range(6, 14)]
    seen = {(result.assessment, bool(result.cuts.searched)) for result in results}
    assert seen == {("holdout", True), ("holdout", False), ("nested", False)}


@pytest.mark.parametrize(("seconds", "design"), [(0.02, "nested"), (1.5, "holdout")])
def test_nesting_and_folds_give_way_to_a_family_that_is_slow_on_any_samples(clock, seconds, design):
    clock.fit = lambda rows: seconds
    options = "--model", "cart", "--workers", 1, "--timeout", "15s", "--out", "out"
    assert cli("run", save(frame()), *options, "--no-tracking").exit_code == 0
    result = tuner.load("out")
    assert result.assessment == design and clock.now - 1 <= 1.2 * 15
    assert ("scored on 2 folds" in result.methods) == (design == "holdout")


def test_a_job_with_no_time_for_a_trial_still_has_a_model_and_a_report(clock):
    clock.fit = lambda rows: 30.0
    result = tuner.tune(X, Y, timeout=10, out="out", model="cart", **KEYS)
    assert (result.best_name, len(result.trials), result.models["grid"].trials) == ("default", 1, 0)
    assert any("keeps the untuned setting" in note for note in tuner.load("out").notes)


def test_a_scene_may_be_assessed_on_some_of_its_test_pixels(clock, monkeypatch):
    monkeypatch.setattr(scope, "FEWEST_TESTED", 50)
    clock.fit = lambda rows: (rows / 200) ** 2
    test = vectors("test.geojson", squares(rows=[4, 5]))
    result = tuner.run(
        job(labels=vectors("train.geojson", squares(rows=[0, 1, 2])), test=test),
        timeout=10,
        out="out",
        **KEYS,
    )
    assert "samples were assessed" in result.methods and result.n_test < 200
    assert layer("out/polygons.gpkg", "test")["error_rate"].max() < 0.2


@pytest.mark.parametrize(("rows", "announced"), [(slice(None), True), (slice(0, None, 20), False)])
def test_only_a_long_job_says_how_long_it_will_take(clock, caplog, monkeypatch, rows, announced):
    monkeypatch.setattr(pace, "EARLY", 0.4)
    result = tuner.tune(X[rows], Y[rows], test=(X[:50] + 0.1, Y[:50]), model="cart", **KEYS)
    minutes = re.findall(r"may take about (\d+) minutes", caplog.text)
    assert ("may take" in caplog.text) == announced and "may take" not in str(result.notes)
    assert not announced or 0.5 < 60 * int(*minutes) / clock.now < 2


def test_last_fits_that_run_late_are_given_up_for_the_smaller_ones(clock):
    def fit(rows):
        """Beyond a size that no trial or rehearsal shows, it runs until it is stopped."""
        if rows > 2500 and not stuck:
            stuck.append(rows)
            clock.now += 1000
            while not pools[0]._stop[0]:
                time.sleep(0.01)
        return (rows / 1000) ** 2

    stuck, pools, enter = [], [], Workers.__enter__
    clock.fit = fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "__enter__", lambda pool: pools.append(pool) or enter(pool))
        result = tuner.tune(X, Y, timeout=150, **KEYS)
    assert result.n_train < stuck[0] and np.mean(result.predict(X) == Y) > 0.7
