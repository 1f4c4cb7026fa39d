"""The engine as a scikit-learn classifier."""

from collections.abc import Callable
from copy import copy, deepcopy
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.models.calibration import COUPLING_CELLS, Calibration
from tuner.models.svm.base import ENDLESS_C, BaseSVM
from tuner.models.svm.platt import Calibrations
from tuner.models.svm.solver import NO_TUBE
from tuner.models.svm.training import TOLERANCE, Problem
from tuner.parallel.memory import DEFAULT_MEMORY


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("Probabilities need probability=True.")
    return True


class SVC(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    """A support vector classifier, with the parameters and answers of scikit-learn's `SVC`.

    Args:
        C: The penalty on training errors. The larger it is, the closer the model follows the
            samples.
        kernel: `"rbf"`, `"linear"`, `"poly"`, `"sigmoid"`, `"precomputed"` or a function, as in
            scikit-learn; or `"exponential"` or `"laplacian"`, of Euclidean and of L1 distances.
        gamma: How quickly a sample's influence falls with distance: a number, `"scale"` or
            `"auto"`.
        degree: The degree of the polynomial kernel.
        coef0: The constant term of the polynomial and sigmoid kernels.
        class_weight: A factor on C for each class, or `"balanced"` to favour the small classes.
        tol: The tolerance at which the solver stops.
        max_iter: The most steps that the solver may take. With -1, it runs until it converges.
        decision_function_shape: Whether decisions have a column for each class (`"ovr"`) or for
            each pair of classes (`"ovo"`).
        break_ties: Whether a tied vote goes to the highest decision, and not to the first class.
        probability: Whether to calibrate the model for `predict_proba`.
        random_state: The seed of the calibration's folds. None is the same as 0.
        memory: The memory for kernel values, in bytes or as in `"500MB"`. It changes no result.
        n_jobs: The number of threads, by default all cores. It changes no result.
        shrinking: Accepted as in scikit-learn, and has no effect.
        cache_size: Accepted as in scikit-learn, and has no effect.
        verbose: Accepted as in scikit-learn, and has no effect.
    """

    _calibrations: Calibrations | None = None
    _place = 0  # among them

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        *,
        tol: float = TOLERANCE,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: Any = None,
        memory: int | str = DEFAULT_MEMORY,
        n_jobs: int | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
    ) -> None:
        self._keep(locals())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(vars(SVC()) | state)  # an older pickle has fewer parameters

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the samples `X` and their classes `y`, and return the model.

        A `sample_weight` counts as that many copies of the sample, also for `gamma="scale"`. Only
        `class_weight="balanced"` ignores it.
        """
        self._fit(X, y, sample_weight)
        if self._calibrations:
            self._calibrations.finish()
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """All but the calibration, which waits until it is needed."""
        self._calibrations, self._place = None, 0
        problem = super()._fit(X, y, sample_weight)
        if self.probability:
            self._calibrations = Calibrations(problem, copy(self)._solve, self._seed())
        return problem

    def _seed(self) -> int:
        """Of the calibration's folds. No generator of the user's is moved on."""
        if isinstance(self.random_state, np.random.RandomState):
            return int(deepcopy(self.random_state).randint(2**31))
        return int(self.random_state or 0)

    def _targets(self, y: Array, weights: Floats) -> tuple[Ints, Floats, None]:
        if y.dtype.kind not in "biuU":  # these are classes whatever they hold
            check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        class_weights = np.ones(len(classes))
        if self.class_weight is not None:
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        kept = np.bincount(codes, weights) * class_weights > 0
        if kept.sum() < 2:
            raise ValueError(
                "The samples with a positive sample_weight and class_weight are of one class at "
                "most. A classifier needs two."
            )
        self.classes_, self.class_weight_ = classes[kept], class_weights[kept]
        return (np.cumsum(kept) - 1)[codes], weights * class_weights[codes], None

    def _stop(self) -> tuple[float, float]:
        return min(float(self.C), ENDLESS_C), NO_TUBE

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn's positive side is the second."""
        return -1 if len(self.classes_) == 2 else 1

    def _count(self, vectors: Ints, steps: Ints) -> None:
        codes = np.repeat(np.arange(len(self.classes_)), self._machine.sizes)
        self.n_support_ = np.bincount(codes[vectors], minlength=len(self.classes_))
        self.n_iter_ = steps

    def _labels(self, X: Any) -> Array:
        return self._mapped(lambda block: self.classes_.take(self._machine.predict(block)[0]), X)

    def predict(self, X: Any) -> Array:
        """Return for each row of `X` the class with the most one-vs-one votes."""
        if not self.break_ties:
            return self._labels(X)
        check_is_fitted(self, "classes_")
        if self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False with decision_function_shape='ovo'.")
        if len(self.classes_) == 2:
            return self._labels(X)
        return np.asarray(self.classes_.take(self.decision_function(X).argmax(axis=1)))

    def _calibration(self) -> Calibration:
        check_is_fitted(self, "classes_")
        if not self._calibrations:
            raise NotFittedError("This SVC was fitted without probability=True. Fit it again.")
        return self._calibrations.finish()[self._place]

    @property
    def probA_(self) -> Floats:
        """The slope A of each pair's sigmoid 1 / (1 + exp(A f + B)), as libsvm has it."""
        return np.asarray(-self._calibration().sigmoids[0])

    @property
    def probB_(self) -> Floats:
        """The offset B of each pair's sigmoid."""
        return np.asarray(-self._calibration().sigmoids[1])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability for each row of `X`. It needs `probability=True`.

        As in scikit-learn, the likeliest class may differ from that of `predict`.
        """
        calibration, values, k = self._calibration(), self._decide(X), len(self.classes_)
        parts = np.array_split(values, 1 + len(values) * k**2 // COUPLING_CELLS)
        return np.concatenate([calibration.coupled(part, k) for part in parts])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of `predict_proba` for the samples `X`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values for the samples `X`, shaped and signed as scikit-learn's."""
        values = self._decide(X)
        k = len(self.classes_)
        if k == 2:
            return -values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        first, second = np.eye(k)[np.array(list(combinations(range(k), 2))).T]
        confidence = values @ (first - second)
        # Votes decide; confidence, squeezed under a third of a vote, orders the ties.
        votes = (values >= 0) @ first + (values < 0) @ second
        scores: Floats = votes + confidence / (3 * (np.abs(confidence) + 1))
        return scores
