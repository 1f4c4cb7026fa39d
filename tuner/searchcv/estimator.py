"""The search as a scikit-learn meta-estimator."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from numbers import Integral
from typing import Annotated, Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from pydantic import BaseModel, BeforeValidator, Field
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metaestimators import available_if

from tuner._common.errors import InputError, listed
from tuner._common.validation import seconds, validated
from tuner.parallel.memory import DEFAULT_MEMORY, parse_size
from tuner.parallel.workers import Workers
from tuner.records.job import Entry
from tuner.search.loop import DEFAULT_BUDGET, Evaluate, search
from tuner.search.parameters import Setting
from tuner.search.registry import make_strategy
from tuner.search.strategies.grid import check_budget
from tuner.search.trial import Trial
from tuner.searchcv.refit import Refit, refit
from tuner.searchcv.space import as_grids, has_distribution, to_space, unboxed
from tuner.searchcv.validator import Row, Validator, tabulate
from tuner.tracking.location import callers_uri, without_autologging
from tuner.tracking.tracker import Tracker

DEFAULT_DRAWS = 10  # RandomizedSearchCV's

logger = logging.getLogger(__name__)


class _OutOfTime(Exception):
    pass


class _Options(BaseModel):
    strategy: str | Mapping[str, Any] | None
    budget: int | None = Field(ge=1)
    n_iter: int | None = Field(ge=1)
    timeout: Annotated[float | None, BeforeValidator(seconds)] = Field(gt=0, le=10**8)
    tracking: bool | None
    error_score: float | Literal["raise"]


def _has(method: str) -> Callable[["TunerSearchCV"], bool]:
    def check(search: "TunerSearchCV") -> bool:
        if not search.refit:
            raise AttributeError(f"With `refit=False`, the search has no model to {method} with.")
        return hasattr(search._best.model if hasattr(search, "_best") else search.estimator, method)

    return check


class TunerSearchCV(GridSearchCV):  # type: ignore[misc]
    """Takes the place of scikit-learn's `GridSearchCV` and `RandomizedSearchCV`.

    It can search with any strategy, and fits an SVC or an SVR with tuner's own solver. After `fit`
    it has `GridSearchCV`'s attributes, and `n_plain_fits_` counts the fits that were left to the
    estimator itself.

    Args:
        estimator: Any scikit-learn estimator or pipeline.
        param_grid: A list of values, or a scipy distribution, for each parameter.
        strategy: The way to search: a name, or one name with its options. By default, lists are
            searched as by `GridSearchCV`, and distributions as by `RandomizedSearchCV`.
        budget: The number of different settings to try. By default it is 48, or 10 with
            `param_distributions`. A grid over lists tries all its settings.
        cv: The number of folds, or a scikit-learn splitter.
        scoring: What to tune for, as in `GridSearchCV`. By default it is the estimator's `score`.
        n_jobs: The number of workers. None means all cores for tuner's solver, and one process for
            any other fit.
        refit: Whether to fit the best setting on all the samples, as in `GridSearchCV`.
        random_state: The seed of the draws or of the strategy.
        tracking: Whether to log to MLflow. By default it does if your program has set a store or
            has an active run.
        param_distributions: In place of `param_grid`, values to draw from as `RandomizedSearchCV`
            does.
        n_iter: In place of `budget`, the number of settings to draw as `RandomizedSearchCV` does.
        timeout: Ends the search with the settings that are finished, after so many seconds or a
            time such as `"10m"`.
        memory: The memory for kernel values, in bytes or as in `"500MB"`.
        verbose: How much is printed, as in `GridSearchCV`.
        pre_dispatch: How many fits are queued at once, as in `GridSearchCV`.
        error_score: The score of a fit that fails, or `"raise"` to raise its error.
        return_train_score: Whether `cv_results_` also has the scores on the training folds.
    """

    param_distributions: Any = None  # an older pickle lacks these
    n_iter: int | None = None
    timeout: float | str | None = None
    _watched = False  # by callbacks
    param_grid: Any
    best_index_: Any
    best_params_: Setting
    best_score_: float

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        strategy: str | Mapping[str, Mapping[str, Any]] | None = None,
        budget: int | None = None,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        random_state: Any = None,
        tracking: bool | None = None,
        *,
        param_distributions: Any = None,
        n_iter: int | None = None,
        timeout: float | str | None = None,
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
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.timeout = timeout
        self.memory = memory

    @available_if(lambda _: hasattr(GridSearchCV, "set_callbacks"))  # type: ignore[untyped-decorator]
    def set_callbacks(self, *callbacks: Any) -> Self:
        """Have the `callbacks` watch every fit. scikit-learn then does the search itself."""
        super().set_callbacks(*callbacks)
        self._watched = bool(callbacks)
        return self

    def __sklearn_clone__(self) -> Any:
        twin = super().__sklearn_clone__()
        if self._watched:
            twin._watched = True
        return twin

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search on the samples `X` and labels `y`, and refit the best setting.

        The `params` go to the estimator's `fit`, except for `groups`, which goes to the splitter.
        """
        timeout = validated(_Options, self.get_params(deep=False)).timeout
        if (self.param_grid is None) == (self.param_distributions is None):
            raise InputError("Give either param_grid or param_distributions.")
        if self.budget and self.n_iter:
            raise InputError("Give either budget or n_iter. Both count the settings to try.")
        for name in "_best", "best_index_", "best_params_", "best_score_":  # of an earlier fit
            self.__dict__.pop(name, None)
        if self._watched:
            return self._fit_watched(X, y, params)
        X, y = indexable(X, y)
        validator = Validator(self, X, y, params, timeout)
        self._set_scorer()
        validator.note_leaks()
        name, options = self._strategy()
        settings: list[Setting] = []
        rows: list[Row] = []
        workers: Workers
        start = time.perf_counter()

        def evaluate(batch: Sequence[Setting]) -> Iterator[list[Trial]]:
            plain = list(map(unboxed, batch))
            found = validator.evaluate(plain, workers)
            settings.extend(plain[number] for number in found)
            rows.extend(found.values())
            yield [self._trial(batch[number], row) for number, row in found.items()]
            if len(found) < len(batch):
                logger.warning(f"The timeout ended the search after {len(rows)} candidates.")
                raise _OutOfTime

        with without_autologging(), Tracker() as tracker:
            if self.tracking or (self.tracking is None and callers_uri()):
                tracker.open(None, None, type(self).__name__, {"estimator": self.estimator})
                tracker.start_search(name, {"strategy": name, **options})
            threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
            with Workers(threads, parse_size(self.memory)) as workers, suppress(_OutOfTime):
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
                tracker.add_estimator(self.best_params_, self._best.model)
        return self

    def _fit_watched(self, X: Any, y: Any, params: dict[str, Any]) -> Self:
        settings, given = self._listed(*self._strategy()), self.param_grid
        if settings is None or self.timeout is not None:
            raise InputError("Callbacks cannot be combined with a strategy or a timeout.")
        self.param_grid = as_grids(settings)
        try:
            super().fit(X, y, **params)
        finally:
            self.param_grid = given
        self.n_plain_fits_ = len(settings) * self.n_splits_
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

    @property
    def _space(self) -> Any:
        return self.param_distributions if self.param_grid is None else self.param_grid

    @property
    def _budget(self) -> int:
        usual = DEFAULT_DRAWS if self.param_grid is None else DEFAULT_BUDGET
        return self.budget or self.n_iter or usual

    def _strategy(self) -> tuple[str, Mapping[str, Any]]:
        if self.strategy is None:
            drawn = self.n_iter or self.param_grid is None or has_distribution(self.param_grid)
            return "random" if drawn else "grid", {}
        if isinstance(self.strategy, str):
            return self.strategy, {}
        if len(self.strategy) != 1:
            raise InputError("strategy takes one name, as in {'ga': {'population': 12}}.")
        return next(iter(self.strategy.items()))

    def _listed(self, name: str, options: Mapping[str, Any]) -> list[Setting] | None:
        """GridSearchCV's or RandomizedSearchCV's rows, repeats and all, if the search is theirs."""
        if self.strategy is None and name == "random":
            return list(ParameterSampler(self._space, self._budget, random_state=self.random_state))
        if (name, options) != ("grid", {}) or has_distribution(self._space):
            return None
        settings = list(ParameterGrid(self._space))
        check_budget(len(settings), self.budget or self.n_iter or len(settings))
        return settings

    def _batches(
        self, name: str, options: Mapping[str, Any], evaluate: Evaluate
    ) -> Iterable[list[Trial]]:
        if (settings := self._listed(name, options)) is not None:
            return evaluate(settings)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        space = to_space(self._space, int(seed))
        strategy = make_strategy(name, space, self._budget, int(seed), options)
        return search(strategy, space, self._budget, evaluate)

    def _trial(self, setting: Setting, row: Row) -> Trial:
        """What the strategy is told. Of several metrics it follows `refit`'s, else the first."""
        if row.error:
            return Trial(setting, state="failed", error=str(row.error).strip().splitlines()[-1])
        scores = row.scores.get(f"test_{self.refit}", next(iter(row.scores.values())))
        spent = float(row.times["mean_fit_time"] + row.times["mean_score_time"]) * len(scores)
        if not np.isfinite(scores).all():
            return Trial(setting, None, (), spent, "failed", "A fit or its score failed.")
        return Trial(setting, float(scores.mean()), tuple(scores.tolist()), spent)

    def _choose(self) -> None:
        table = self.cv_results_
        metrics = [name.removeprefix("rank_test_") for name in table if name.startswith("rank_")]
        self.multimetric_ = isinstance(self.scorer_, dict) or metrics != ["score"]
        if self.multimetric_:
            self._check_refit(metrics)
        if callable(self.refit):
            self.best_index_ = self.refit(table)
            if not isinstance(self.best_index_, Integral):
                raise TypeError(f"refit gave {self.best_index_!r}, which is not an integer.")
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
        """Of the class that was given. scikit-learn's SVC or SVR is fitted when first read."""
        return self._refitted().estimator()

    @best_estimator_.setter
    def best_estimator_(self, estimator: Any) -> None:
        """The refitted estimator. scikit-learn's SVC or SVR is fitted when this is first read."""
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
        """The best model's class labels."""
        return self._refitted().model.classes_

    @property
    def n_features_in_(self) -> Any:
        """The number of features that `fit` was given."""
        return self._refitted().model.n_features_in_

    @available_if(_has("predict"))  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Any:
        """Return the best model's predictions for the samples `X`."""
        return GridSearchCV.predict(self._on_engine(), X)

    @available_if(_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """Return the best model's decision values for the samples `X`."""
        return GridSearchCV.decision_function(self._on_engine(), X)

    @available_if(_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return the best model's probabilities for the samples `X`."""
        return GridSearchCV.predict_proba(self._on_engine(), X)

    @available_if(_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba` for the samples `X`."""
        return GridSearchCV.predict_log_proba(self._on_engine(), X)

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the best model on `X` and `y` by `scoring`, which gets any `params`."""
        return GridSearchCV.score(self._on_engine(), X, y, **params)
