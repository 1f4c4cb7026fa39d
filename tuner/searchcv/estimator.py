"""The search as a scikit-learn meta-estimator."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.model_selection._search import BaseSearchCV, _search_estimator_has
from sklearn.model_selection._validation import (
    _insert_error_scores,
    _warn_or_raise_about_fit_failures,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_method_params, check_is_fitted

from tuner._common.errors import InputError
from tuner.models.svm.sklearn_svc import quick_predictor
from tuner.parallel.workers import DEFAULT_MEMORY, Workers, parse_size
from tuner.records.job import Entry
from tuner.search.loop import DEFAULT_BUDGET, search
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.strategies.grid import check_budget
from tuner.search.trial import Trial
from tuner.searchcv.engine import Scores, last_step
from tuner.searchcv.evaluator import CrossValidator
from tuner.searchcv.space import has_distribution, to_space, unboxed
from tuner.tracking.location import callers_uri, without_autologging
from tuner.tracking.tracker import Tracker


class TunerSearchCV(BaseSearchCV):  # type: ignore[misc]
    """GridSearchCV, with any registered strategy and, for an SVC, the engine's speed.

    Beyond GridSearchCV's parameters:

    - `param_grid` may hold scipy distributions as well as lists.
    - `strategy` is a name, or a mapping of one name to its options. By default, lists are
      searched as by GridSearchCV, and distributions as by RandomizedSearchCV.
    - `budget` is the number of distinct settings: by default 48, or all of a grid of lists.
    - `tracking` logs to MLflow; by default, if the program has set a store or has an active run.
    - `memory` bounds the kernel values that are kept.
    - `n_jobs=None` means all cores on the engine, and one process for plain fits.

    After `fit`, `n_plain_fits_` tells how many fits the engine left to the estimator itself.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseSearchCV._parameter_constraints,
        "param_grid": [Mapping, list, tuple],
        "strategy": [str, Mapping, None],
        "budget": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
        "tracking": ["boolean", None],
        "memory": [str, Integral],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        strategy: str | Mapping[str, Mapping[str, Any]] | None = None,
        budget: int | None = None,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        random_state: Any = None,
        tracking: bool | None = None,
        *,
        memory: int | str = DEFAULT_MEMORY,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_grid = param_grid
        self.strategy = strategy
        self.budget = budget
        self.random_state = random_state
        self.tracking = tracking
        self.memory = memory

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best setting. `params` go to the estimator, but for `groups`."""
        self._validate_params()
        scorer, metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **routed.splitter.split))
        if not splits:
            raise ValueError("No fits were performed. Was the CV iterator empty?")
        validator = CrossValidator(self, X, y, splits, scorer, routed)
        name, options = self._strategy()
        candidates: list[Setting] = []
        fits: list[Scores] = []
        start = time.perf_counter()

        with without_autologging(), Tracker() as tracker:
            if self.tracking or (self.tracking is None and callers_uri()):
                tracker.open(None, None, type(self).__name__, {"estimator": self.estimator})
                tracker.start_search(name, {"strategy": name, **options})
            threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
            with Workers(threads, parse_size(self.memory)) as workers:

                def evaluate(settings: Sequence[Setting]) -> list[Trial]:
                    plain = [unboxed(setting) for setting in settings]
                    found = validator.evaluate(plain, workers)
                    candidates.extend(plain)
                    fits.extend(fit for folds in found for fit in folds)
                    return [self._trial(*pair) for pair in zip(settings, found, strict=True)]

                for number, batch in enumerate(self._batches(name, options, evaluate)):
                    place = {"strategy": name, "name": name, "family": "", "batch": number}
                    place |= {"elapsed": time.perf_counter() - start, "batch_size": len(batch)}
                    tracker.add_batch([Entry.of(trial, **place) for trial in batch])
                    if self.verbose:
                        print(f"Tried {len(candidates)} candidates on {len(splits)} folds")
            self._tabulate(candidates, fits, len(splits), metric)
            if hasattr(self, "best_score_"):
                tracker.add_best(name, self.best_params_, self.best_score_)
            self.n_plain_fits_ = validator.plain_fits
            self.scorer_ = scorer._scorers if isinstance(scorer, _MultimetricScorer) else scorer
            if self.refit:
                start, first = time.perf_counter(), self.best_index_ * len(splits)
                on_engine = all("on_engine" in fit for fit in fits[first : first + len(splits)])
                self.best_estimator_ = validator.refit(self.best_params_, on_engine)
                self.refit_time_ = time.perf_counter() - start
                if hasattr(self.best_estimator_, "feature_names_in_"):
                    self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _strategy(self) -> tuple[str, Mapping[str, Any]]:
        if self.strategy is None:
            return "random" if has_distribution(self.param_grid) else "grid", {}
        if isinstance(self.strategy, str):
            return self.strategy, {}
        if len(self.strategy) != 1:
            raise InputError("strategy takes one name, as in {'ga': {'population': 12}}.")
        return next(iter(self.strategy.items()))

    def _batches(
        self,
        name: str,
        options: Mapping[str, Any],
        evaluate: Callable[[Sequence[Setting]], list[Trial]],
    ) -> Iterator[list[Trial]]:
        budget = self.budget or DEFAULT_BUDGET
        if not has_distribution(self.param_grid):
            if (name, options) == ("grid", {}):  # GridSearchCV's rows, repeats and all
                listed = list(ParameterGrid(self.param_grid))
                check_budget(len(listed), self.budget or len(listed))
                return iter([evaluate(listed)])
        elif self.strategy is None:  # RandomizedSearchCV's rows
            drawn = ParameterSampler(self.param_grid, budget, random_state=self.random_state)
            return iter([evaluate(list(drawn))])
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        space = to_space(self.param_grid, int(seed))
        strategy = make_strategy(name, space, budget, int(seed), options)
        return search(strategy, space, budget, lambda settings: [evaluate(settings)])

    def _trial(self, setting: Setting, fits: list[Scores]) -> Trial:
        """What the strategy is told. Of several metrics it follows `refit`'s, else the first."""
        seconds = sum(fit["fit_time"] + fit["score_time"] for fit in fits)
        if errors := [fit["fit_error"] for fit in fits if fit["fit_error"]]:
            return Trial(setting, None, (), seconds, "failed", errors[0].strip().splitlines()[-1])
        scores = tuple(
            float(got.get(self.refit, next(iter(got.values()))) if isinstance(got, dict) else got)
            for got in (fit["test_scores"] for fit in fits)
        )
        if not all(map(math.isfinite, scores)):
            return Trial(setting, None, (), seconds, "failed", "A score is not finite.")
        return Trial(setting, float(np.mean(scores)), scores, seconds)

    def _tabulate(
        self, candidates: list[Setting], fits: list[Scores], folds: int, metric: Any
    ) -> None:
        if not fits:
            raise ValueError("No fits were performed. Were there no candidates?")
        _warn_or_raise_about_fit_failures(fits, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(fits, self.error_score)
        names = [
            "fit_time",
            "score_time",
            "test_scores",
            *["train_scores"] * self.return_train_score,
        ]
        table = [{name: fit[name] for name in names} for fit in fits]
        self.n_splits_, self.cv_results_ = folds, self._format_results(candidates, folds, table)
        self.multimetric_ = isinstance(fits[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(fits[0]["test_scores"])
            metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    @available_if(_search_estimator_has("predict"))  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        """The best estimator's labels, worked out by the engine if it ends in an SVC."""
        check_is_fitted(self)
        best = self.best_estimator_
        quick = quick_predictor(last_step(best))
        if quick is last_step(best):
            return super().predict(X)
        x = best[:-1].transform(X) if type(best) is Pipeline and len(best) > 1 else X
        return (last_step(best) if issparse(x) else quick).predict(x)
