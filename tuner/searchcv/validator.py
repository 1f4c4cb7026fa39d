"""Cross-validation by GridSearchCV's rules: on the engine where it can, else by GridSearchCV."""

import inspect
import logging
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import sklearn
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import process_routing

from tuner._common.arrays import Floats
from tuner._common.errors import InputError
from tuner.data.copies import USUAL_COPIES
from tuner.data.leaks import trained_too
from tuner.evaluation.crossvalidation import CrossValidation
from tuner.models.svm.training import prepare_engine
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting
from tuner.searchcv.answers import USUAL_METRICS
from tuner.searchcv.engine import Candidate, EngineFolds, FoldScores, step_prefix, to_candidate
from tuner.searchcv.space import as_grids

SCORERS_GET_WEIGHTS = not sklearn.__version__.startswith("1.6.")  # without metadata routing
FEWEST_COPIES = 5  # that are worth a note
PASSED_ON = ("scoring", "n_jobs", "verbose", "pre_dispatch", "error_score", "return_train_score")

logger = logging.getLogger(__name__)


class Row(NamedTuple):
    """One candidate's line of `cv_results_`."""

    times: dict[str, float]
    scores: dict[str, Floats]  # for each fold, as test_score, train_f1 and so on
    on_engine: bool = False
    error: Exception | None = None  # if every fit failed, in which case it has no scores


def _is_sound(row: Row) -> bool:
    return bool(row.scores and np.isfinite([*row.scores.values()]).all())


def _is_standard(scoring: Any) -> bool:
    if isinstance(scoring, Mapping):
        return all(map(_is_standard, scoring.values()))
    return not callable(scoring) or type(scoring) is type(get_scorer("accuracy"))


def _routed(search: Any, params: dict[str, Any]) -> list[dict[str, Any]]:
    """The parameters of the estimator's fit, of the splitter and of the scorer."""
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        return [routed.estimator.fit, routed.splitter.split, routed.scorer.score]
    for_fit, scoring = {name: params[name] for name in params if name != "groups"}, search.scoring
    weighted = SCORERS_GET_WEIGHTS and params.get("sample_weight") is not None
    if weighted and callable(scoring) and not _is_standard(scoring):
        weighted = "sample_weight" in inspect.signature(scoring).parameters
    weights = {"sample_weight": params["sample_weight"]} if weighted else {}
    return [for_fit, {"groups": params.get("groups")}, weights]


def _engine_row(folds: list[FoldScores]) -> Row:
    columns = {name: np.array([fold[name] for fold in folds]) for name in folds[0]}
    times: dict[str, float] = {}
    for name in "fit_time", "score_time":
        seconds = columns.pop(name)
        times |= {f"mean_{name}": seconds.mean(), f"std_{name}": seconds.std()}
    return Row(times, columns, on_engine=True)


class Validator:
    """`search` is the TunerSearchCV whose options apply, and `params` are those of its fit."""

    def __init__(
        self, search: Any, X: Any, y: Any, params: dict[str, Any], timeout: float | None
    ) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._has_result = False
        self._search, self._X, self._y = search, X, y
        scorer = check_scoring(search.estimator, search.scoring)
        self.fit_params, for_split, for_score = _routed(search, params)
        used = set(map(id, [*self.fit_params.values(), *for_score.values()]))
        self._params = {name: value for name, value in params.items() if id(value) in used}
        cv = check_cv(search.cv, y, classifier=is_classifier(search.estimator))
        self.splits = list(cv.split(X, y, **for_split))
        if not self.splits:
            raise ValueError("No fits were performed. Was the CV iterator empty?")
        if (promised := cv.get_n_splits(X, y, **for_split)) != len(self.splits):
            raise InputError(f"cv gave {len(self.splits)} splits, but says that it has {promised}.")
        self.weights = self.fit_params.get(step_prefix(search.estimator) + "sample_weight")
        self._covered = y is not None and len(self.fit_params) == (self.weights is not None)
        self._folds = EngineFolds(
            [{"train": train, "test": test} for train, test in self.splits],
            y,
            None if self.weights is None else np.asarray(self.weights),
            scorer,
            for_score,
            parts=("test", "train")[: 1 + search.return_train_score],
            standard=_is_standard(search.scoring),
            usual={
                kind
                for kind, metric in USUAL_METRICS.items()
                if search.scoring in (None, metric) and not for_score
            },
        )
        self.plain_fits, self._warned = 0, False

    def note_leaks(self) -> None:
        """The folds are the user's, so copies that cross them can only be pointed out."""
        try:
            x, (train, test) = np.asarray(self._X, float), self.splits[0]
        except (TypeError, ValueError):  # X may be anything but a table
            return
        is_table = x.ndim == 2 and x.size > 0 and np.isfinite(x).all()
        if not (is_table and is_classifier(self._search.estimator)):
            return
        # The check would add a tenth to a small search, so rows must at least share their sums.
        if np.isin(x[test].sum(axis=1), x[train].sum(axis=1)).mean() <= USUAL_COPIES:
            return
        # The labels may have several columns, or be wrong, so all count as one class.
        if (copies := trained_too(x[train], np.zeros(len(train)), x[test])).sum() >= FEWEST_COPIES:
            logger.warning(
                f"{copies.mean():.0%} of the first fold's test samples train too, which flatters "
                "the scores. Give `groups`, and a cv that keeps them whole."
            )

    def time_left(self) -> float | None:
        """None is no limit, which holds too until a candidate has been scored."""
        if self._deadline is None or not self._has_result:
            return None
        return max(0.0, self._deadline - time.monotonic())

    def _time_for_a_path(self) -> float | None:
        if (left := self.time_left()) == 0:  # or quick paths could stay ahead of every wait
            raise TimeoutError
        return left

    def _on_engine(
        self, candidates: dict[int, Candidate], workers: Workers
    ) -> Iterator[tuple[int, list[Any]]]:
        """Each candidate's number and folds, for as long as there is time."""
        prepare_engine()
        batches = defaultdict(list)
        for number, candidate in candidates.items():  # with a timeout, whole paths finish in turn
            batches[None if self._deadline is None else candidate.path].append(number)
        settings = [[candidates[number] for number in batch] for batch in batches.values()]
        validation = CrossValidation(self._folds, self._X, workers)
        found = validation.evaluate(settings, time_left=self._time_for_a_path)
        with suppress(TimeoutError):
            for numbers, trials in zip(batches.values(), found, strict=True):
                yield from zip(numbers, trials, strict=True)

    def evaluate(self, settings: Sequence[Setting], workers: Workers) -> dict[int, Row]:
        """By the settings' numbers, in order. Those that there was no time for are missing."""
        if self.time_left() == 0:
            return {}
        candidates = {
            number: candidate
            for number, setting in enumerate(settings if self._covered else ())
            if (candidate := to_candidate(self._search.estimator, setting))
        }
        rows, faults = {}, defaultdict(list)
        for number, folds in self._on_engine(candidates, workers) if candidates else ():
            if all(isinstance(fold, dict) for fold in folds):
                rows[number], self._has_result = _engine_row(folds), True
            for fold in folds:
                if not isinstance(fold, dict | NotImplementedError | None):
                    faults[fold].append(number)
        # What the engine refused or failed at gets the estimator's own answer, or its own error.
        rest = [number for number in range(len(settings)) if number not in rows]
        at_once = effective_n_jobs(self._search.n_jobs) if self._deadline else max(1, len(rest))
        for numbers in batched(rest, at_once, strict=False):
            if self.time_left() == 0:
                break
            rows |= zip(numbers, self._plain([settings[n] for n in numbers]), strict=True)
            self._has_result |= any(_is_sound(rows[number]) for number in numbers)
        for error, failed in faults.items():  # one candidate's error fails its whole path
            if all(number in rows and _is_sound(rows[number]) for number in failed):
                self._report(error)
        return dict(sorted(rows.items()))

    def _report(self, error: Exception) -> None:
        """An error of the engine's own, since the estimator did the same fits without one."""
        if self._search.error_score == "raise":
            raise error
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"tuner's engine failed with {error!r}, so the estimator itself did those fits, "
                "which is slower. error_score='raise' shows the traceback.",
                RuntimeWarning,
                stacklevel=2,
            )

    def _plain(self, settings: list[Setting]) -> list[Row]:
        self.plain_fits += len(settings) * len(self.splits)
        options = {name: getattr(self._search, name) for name in PASSED_ON}
        grid = as_grids(settings)
        plain = GridSearchCV(self._search.estimator, grid, cv=self.splits, refit=False, **options)
        try:
            table = plain.fit(self._X, self._y, **self._params).cv_results_
        except ValueError as error:  # other batches may still succeed
            if not re.search(r"All the \d+ fits failed", str(error)):
                raise
            warnings.warn(str(error), FitFailedWarning, stacklevel=2)
            if np.isnan(self._search.error_score):
                warnings.warn("Some candidates' scores are non-finite.", stacklevel=2)
            return [Row({}, {}, error=error)] * len(settings)
        times = [f"{kind}_{part}_time" for part in ("fit", "score") for kind in ("mean", "std")]
        names = [name.removeprefix("split0_") for name in table if name.startswith("split0_")]
        folds = range(len(self.splits))
        return [
            Row(
                {name: table[name][row] for name in times},
                {name: np.array([table[f"split{f}_{name}"][row] for f in folds]) for name in names},
            )
            for row in range(len(settings))
        ]


def _parameter_column(settings: list[Setting], name: str) -> Any:
    """Masked where a candidate lacks the parameter. It is numeric only if all its values are."""
    values = {row: setting[name] for row, setting in enumerate(settings) if name in setting}
    numeric = all(
        isinstance(value, int | float | np.number | np.bool_) for value in values.values()
    )
    kind = np.array([*values.values()]).dtype if numeric else object
    column = np.ma.MaskedArray(np.empty(len(settings), kind), mask=True)
    for row, value in values.items():
        column[row] = value
    return column


def tabulate(settings: list[Setting], rows: list[Row], error_score: Any) -> dict[str, Any]:
    """The rows in the layout that scikit-learn documents for `cv_results_`."""
    if not rows:
        raise ValueError("No fits were performed. Were there no candidates?")
    sound = next((row for row in rows if not row.error), rows[0])
    if sound.error:
        raise sound.error
    table: dict[str, Any] = {
        name: np.array([row.times.get(name, 0.0) for row in rows]) for name in sound.times
    }
    for name in dict.fromkeys(name for setting in settings for name in setting):
        table[f"param_{name}"] = _parameter_column(settings, name)
    table["params"] = settings
    for metric in (name.removeprefix("test_") for name in sound.scores if name.startswith("test_")):
        for name in filter(sound.scores.__contains__, (f"test_{metric}", f"train_{metric}")):
            failed = [error_score] * len(sound.scores[name])
            scores = np.array([row.scores.get(name, failed) for row in rows], float)
            table |= {f"split{fold}_{name}": column for fold, column in enumerate(scores.T)}
            means = scores.mean(axis=1)
            table |= {f"mean_{name}": means, f"std_{name}": scores.std(axis=1)}
            if name.startswith("test_"):
                order = np.where(np.isnan(means), np.inf, -means)
                table[f"rank_{name}"] = rankdata(order, "min").astype(np.int32)
    return table
