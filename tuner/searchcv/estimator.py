"""The search as a scikit-learn meta-estimator."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from pydantic import BaseModel, Field
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metaestimators import available_if

from tuner._common.errors import InputError, listed
from tuner._common.validation import validated
from tuner.parallel.memory import DEFAULT_MEMORY, parse_size
from tuner.parallel.workers import Workers
from tuner.records.job import Entry
from tuner.search.loop import DEFAULT_BUDGET, search
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.strategies.grid import check_budget
from tuner.search.trial import Trial
from tuner.searchcv.refit import Refit, refit
from tuner.searchcv.space import has_distribution, to_space, unboxed
from tuner.searchcv.validator import Row, Validator, tabulate
from tuner.tracking.location import callers_uri, without_autologging
from tuner.tracking.tracker import Tracker


class _Options(BaseModel):
    strategy: str | Mapping[str, Any] | None
    budget: int | None = Field(ge=1)
    tracking: bool | None
    error_score: float | Literal["raise"]


def _has(method: str) -> Callable[["TunerSearchCV"], bool]:
    def check(search: "TunerSearchCV") -> bool:
        best = search._best.model if hasattr(search, "_best") else search.estimator
        return bool(search.refit) and hasattr(best, method)

    return check


class TunerSearchCV(GridSearchCV):  # type: ignore[misc]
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
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.strategy = strategy
        self.budget = budget
        self.random_state = random_state
        self.tracking = tracking
        self.memory = memory

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best setting. `params` go to the estimator, but for `groups`."""
        validated(_Options, vars(self))
        for name in "_best", "best_index_", "best_params_", "best_score_":  # of an earlier fit
            self.__dict__.pop(name, None)
        X, y = indexable(X, y)
        validator = Validator(self, X, y, params)
        self._set_scorer()
        validator.note_leaks()
        name, options = self._strategy()
        settings: list[Setting] = []
        rows: list[Row] = []
        start = time.perf_counter()

        def evaluate(batch: Sequence[Setting]) -> list[Trial]:
            settings.extend(plain := list(map(unboxed, batch)))
            rows.extend(found := validator.evaluate(plain, workers))
            return [self._trial(*pair) for pair in zip(batch, found, strict=True)]

        with without_autologging(), Tracker() as tracker:
            if self.tracking or (self.tracking is None and callers_uri()):
                tracker.open(None, None, type(self).__name__, {"estimator": self.estimator})
                tracker.start_search(name, {"strategy": name, **options})
            threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
            with Workers(threads, parse_size(self.memory)) as workers:
                for number, batch in enumerate(self._batches(name, options, evaluate)):
                    place = {"strategy": name, "name": name, "family": "", "batch": number}
                    place |= {"elapsed": time.perf_counter() - start, "batch_size": len(batch)}
                    tracker.add_batch([Entry.of(trial, **place) for trial in batch])
                    if self.verbose:
                        print(f"Tried {len(rows)} candidates on {len(validator.splits)} folds")
            self.cv_results_ = tabulate(settings, rows, self.error_score)
            self.n_splits_, self.n_plain_fits_ = len(validator.splits), validator.plain_fits
            self._choose()
            if hasattr(self, "best_score_"):
                tracker.add_best(name, self.best_params_, self.best_score_)
            if self.refit:
                start = time.perf_counter()
                self._best = refit(self, X, y, validator, rows[self.best_index_].on_engine)
                self.refit_time_ = time.perf_counter() - start
                if hasattr(self._best.model, "feature_names_in_"):
                    self.feature_names_in_ = self._best.model.feature_names_in_
        return self

    def _set_scorer(self) -> None:
        if callable(self.scoring) or isinstance(self.scoring, str | None):
            self.scorer_ = check_scoring(self.estimator, self.scoring)
            return
        named = self.scoring if isinstance(self.scoring, dict) else {s: s for s in self.scoring}
        self.scorer_ = {name: check_scoring(self.estimator, named[name]) for name in named}
        self._check_refit(named)

    def _check_refit(self, metrics: Collection[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise InputError(
                f"For multi-metric scoring, refit must be one of {listed(metrics)}, a callable or "
                f"False, not {self.refit!r}."
            )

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
                settings = list(ParameterGrid(self.param_grid))
                check_budget(len(settings), self.budget or len(settings))
                return iter([evaluate(settings)])
        elif self.strategy is None:  # RandomizedSearchCV's rows
            drawn = ParameterSampler(self.param_grid, budget, random_state=self.random_state)
            return iter([evaluate(list(drawn))])
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        space = to_space(self.param_grid, int(seed))
        strategy = make_strategy(name, space, budget, int(seed), options)
        return search(strategy, space, budget, lambda settings: [evaluate(settings)])

    def _trial(self, setting: Setting, row: Row) -> Trial:
        """What the strategy is told. Of several metrics it follows `refit`'s, else the first."""
        if row.error:
            return Trial(setting, state="failed", error=str(row.error).strip().splitlines()[-1])
        scores = row.scores.get(f"test_{self.refit}", next(iter(row.scores.values())))
        seconds = float(row.times["mean_fit_time"] + row.times["mean_score_time"]) * len(scores)
        if not np.isfinite(scores).all():
            return Trial(setting, None, (), seconds, "failed", "A fit or its score failed.")
        return Trial(setting, float(scores.mean()), tuple(scores.tolist()), seconds)

    def _choose(self) -> None:
        table = self.cv_results_
        metrics = [name.removeprefix("rank_test_") for name in table if name.startswith("rank_")]
        self.multimetric_ = isinstance(self.scorer_, dict) or metrics != ["score"]
        if self.multimetric_:
            self._check_refit(metrics)
        if callable(self.refit):
            self.best_index_ = self.refit(table)
            if self.best_index_ not in range(len(table["params"])):
                raise IndexError(f"refit gave {self.best_index_!r}, which is no candidate's index.")
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = table[f"rank_test_{metric}"].argmin()
            self.best_score_ = table[f"mean_test_{metric}"][self.best_index_]
        if hasattr(self, "best_index_"):
            self.best_params_ = table["params"][self.best_index_]

    @property
    def best_estimator_(self) -> Any:
        """Of the class that was given. scikit-learn's SVC is fitted when this is first read."""
        return self._refitted().estimator()

    @best_estimator_.setter
    def best_estimator_(self, estimator: Any) -> None:
        self._best = Refit(estimator)

    def _refitted(self) -> Refit:
        if not hasattr(self, "_best"):
            raise AttributeError("The search has no best estimator before a fit with `refit`.")
        return self._best

    def _on_engine(self) -> Self:
        """This search with the engine's model, if it has one, as its best estimator."""
        twin = copy(self)
        if hasattr(self, "_best"):
            twin._best = Refit(self._best.model)
        return twin

    @property
    def classes_(self) -> Any:
        return self._refitted().model.classes_

    @property
    def n_features_in_(self) -> Any:
        return self._refitted().model.n_features_in_

    @available_if(_has("predict"))  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        return GridSearchCV.predict(self._on_engine(), X)

    @available_if(_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return GridSearchCV.decision_function(self._on_engine(), X)

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        return GridSearchCV.score(self._on_engine(), X, y, **params)
