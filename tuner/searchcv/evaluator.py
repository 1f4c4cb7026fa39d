"""Cross-validation by GridSearchCV's rules: on the engine where it can, else by plain fits."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextvars import Context, copy_context
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection._validation import _fit_and_score
from sklearn.utils.parallel import Parallel, delayed

from tuner.evaluation.units import Units
from tuner.models.svm.estimator import SVC
from tuner.models.svm.sklearn_svc import fitted_like
from tuner.models.svm.training import prepare_engine
from tuner.parallel.workers import Workers
from tuner.search.parameters import Setting
from tuner.searchcv import engine

Fit = tuple[int, int]  # the numbers of a setting and a fold


def _score_path(
    context: Context,
    config: Mapping[str, Any],
    fold: engine.EngineFold,
    candidates: Sequence[engine.Candidate],
) -> list[engine.Scores | None]:
    """With what the caller's thread has set: scikit-learn's options, and such as np.errstate."""
    with config_context(**config):
        return context.copy().run(fold.score_path, candidates)


def _succeeded(fit: engine.Scores) -> bool:
    scores = fit["test_scores"]
    values = list(scores.values()) if isinstance(scores, dict) else scores
    return not fit["fit_error"] and bool(np.isfinite(values).all())


class CrossValidator:
    """`search` is the TunerSearchCV whose options apply; `routed` are its routed fit parameters."""

    def __init__(
        self, search: Any, X: Any, y: Any, splits: list[Any], scorer: Any, routed: Any
    ) -> None:
        self._search, self._X, self._y, self._splits = search, X, y, splits
        self._scorer, self._score_params = scorer, routed.scorer.score
        self._fit_params = routed.estimator.fit
        weights = self._fit_params.get(engine.step_prefix(search.estimator) + "sample_weight")
        self._covered = y is not None and len(self._fit_params) == (weights is not None)
        scoring = engine.Scoring(
            X,
            y,
            None if weights is None else np.asarray(weights),
            scorer,
            self._score_params,
            plain_accuracy=search.scoring in (None, "accuracy") and not self._score_params,
            train_scores=search.return_train_score,
        )
        self._folds = [engine.EngineFold(scoring, *split) for split in splits if self._covered]
        self.plain_fits, self._warned = 0, False

    def _candidate(self, setting: Setting) -> engine.Candidate | None:
        return engine.to_candidate(self._search.estimator, setting) if self._covered else None

    def evaluate(self, settings: Sequence[Setting], workers: Workers) -> list[list[engine.Scores]]:
        """The scores by setting and fold."""
        covered = {n: c for n, setting in enumerate(settings) if (c := self._candidate(setting))}
        found: dict[Fit, engine.Scores] = {}
        faults: dict[Exception, list[Fit]] = defaultdict(list)
        if covered:
            prepare_engine()
            caller = copy_context(), get_config()
            work = [partial(_score_path, *caller, fold) for fold in self._folds]
            outcomes = Units(workers, work, list(covered.values()), lambda c: c.path).outcomes()
            for number, by_fold in zip(covered, outcomes, strict=True):
                for fold, (value, _) in enumerate(by_fold):
                    if isinstance(value, dict):
                        found[number, fold] = value
                    elif value is not None and not isinstance(value, NotImplementedError):
                        faults[value].append((number, fold))
        # What the engine refused or failed at gets the estimator's own answer, or its own error.
        folds = range(len(self._splits))
        rest = [(n, fold) for n in range(len(settings)) for fold in folds if (n, fold) not in found]
        if rest:
            search = self._search
            parallel = Parallel(search.n_jobs, pre_dispatch=search.pre_dispatch)
            fits = parallel(self._plain_fit(settings[number], fold) for number, fold in rest)
            found |= zip(rest, fits, strict=True)
            self.plain_fits += len(rest)
        for error, failed in faults.items():
            if all(_succeeded(found[fit]) for fit in failed):  # else scikit-learn reports it
                self._report(error)
        return [[found[number, fold] for fold in folds] for number in range(len(settings))]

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

    def _plain_fit(self, setting: Setting, fold: int) -> Any:
        search, (train, test) = self._search, self._splits[fold]
        return delayed(_fit_and_score)(
            clone(search.estimator),
            self._X,
            self._y,
            train=train,
            test=test,
            parameters=setting,
            scorer=self._scorer,
            fit_params=self._fit_params,
            score_params=self._score_params,
            return_train_score=search.return_train_score,
            return_times=True,
            error_score=search.error_score,
            verbose=search.verbose,
            split_progress=(fold, len(self._splits)),
        )

    def refit(self, setting: Setting, on_engine: bool) -> Any:
        """The estimator with this setting, fitted on all the samples."""
        data = (self._X,) if self._y is None else (self._X, self._y)
        candidate = self._candidate(setting) if on_engine else None
        if candidate is None:
            estimator = engine.configured(self._search.estimator, setting)
            estimator.fit(*data, **self._fit_params)
            return estimator
        svc, original = candidate.svc, engine.last_step(candidate.estimator)
        if isinstance(original, SVC):
            svc = original  # with its requests for metadata
        else:
            svc.set_params(n_jobs=self._search.n_jobs, memory=self._search.memory)
        whole = clone(engine.with_last_step(candidate.estimator, svc)).fit(
            *data, **self._fit_params
        )
        svc = engine.last_step(whole)
        return engine.with_last_step(whole, fitted_like(original, svc, len(self._y)))
