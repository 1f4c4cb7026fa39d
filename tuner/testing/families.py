"""What every model family must do, as tests that a plug-in inherits.

    class TestBayes(FamilyContract):
        name = "bayes"

They train on three small clouds of points, and take a few seconds.
"""

import pickle
import random
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import tuner
from tuner._common.arrays import Floats, Ints
from tuner.models.family import get_family
from tuner.parallel.workers import Workers

CLASSES, FEATURES = 3, 4


def clouds(seed: int, classes: int = CLASSES) -> tuple[Floats, Ints]:
    y = np.arange(120) % classes
    return np.random.default_rng(seed).normal(size=(len(y), FEATURES)) + 3 * np.eye(FEATURES)[y], y


class FamilyContract:
    """The pytest tests that every model family must pass, of learning, seeding and saving.

    Subclass it in a test file, and set `name` to the family's registered name.
    """

    name: ClassVar[str]

    def tuned(self, classes: int = CLASSES, **keys: Any) -> "tuner.Result":
        """Run a small job on so many `classes` of points, with any further `keys` of a job."""
        keys |= {"model": self.name, "strategies": "random", "budget": 4, "tracking": False}
        return tuner.tune(*clouds(0, classes), test=clouds(1, classes), folds=3, **keys)

    def test_the_baseline_sets_only_its_parameters(self) -> None:
        family = get_family(self.name)
        for features in 1, 200:
            assert family.baseline(features).keys() <= set(family.parameters)
            assert family.branches({}, features)

    def test_no_trial_of_the_default_space_fails(self) -> None:
        assert not (errors := [t.error for t in self.tuned().trials if t.state == "failed"]), errors

    def test_it_learns_and_its_probabilities_agree_with_its_labels(self) -> None:
        for classes in 2, CLASSES:
            result, (x, y) = self.tuned(classes), clouds(2, classes)
            labels, chances = result.predict(x), result.predict_proba(x)
            assert np.mean(labels == y) > 0.8
            assert chances.min() >= 0 and np.allclose(chances.sum(axis=1), 1)
            assert np.array_equal(chances.argmax(axis=1), labels)

    def test_the_seed_decides_and_the_threads_do_not(self) -> None:
        before = pickle.dumps((random.getstate(), np.random.get_state()))
        first, second = ([t.fold_scores for t in self.tuned(workers=n).trials] for n in (1, 3))
        assert first == second, "one seed gave two results"
        after = pickle.dumps((random.getstate(), np.random.get_state()))
        assert before == after, "draw from a generator of your own, made from the seed"

    def test_it_leaves_its_input_alone(self) -> None:
        family, (x, y) = get_family(self.name), clouds(0)
        family.load()
        with Workers(1) as workers:
            family.trainer(x, y, 0).fit(family.baseline(FEATURES), workers)[0].predict(x)
        assert all(map(np.array_equal, (x, y), clouds(0)))

    def test_a_saved_model_gives_the_same_answers(self, tmp_path: Path) -> None:
        result, x = self.tuned(out=tmp_path / "result"), clouds(2)[0]
        for name, model in tuner.load(tmp_path / "result").fitted.items():
            assert np.array_equal(model.predict(x), result.predict(x, name))
            assert np.allclose(model.probabilities(x), result.predict_proba(x, name))
