"""What SVC and SVR share: checking their input, solving, and scikit-learn's fitted attributes."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from tuner._common.arrays import Array, Floats, Ints
from tuner._common.errors import InputError
from tuner.models.svm.forms import PrecomputedProblem, SparseProblem
from tuner.models.svm.kernels import LINEAR, Kernel
from tuner.models.svm.parameters import PRECOMPUTED, RULES, is_among
from tuner.models.svm.sparse import row_sums
from tuner.models.svm.training import Fitted, Problem, prepare_engine
from tuner.parallel.memory import parse_size
from tuner.parallel.workers import Workers, map_rows

# Sparse input that is this narrow or this full is quicker as a table, and not much larger.
FEW_FEATURES, FULL = 64, 0.25
ENDLESS_C = 1e30  # stands for infinity, which a weight of 0 could not multiply
FLOATS = {"dtype": np.float64, "order": "C"}


def _is_ready(x: Any) -> bool:
    plain = type(x) is np.ndarray and x.dtype == np.float64 and x.flags.c_contiguous
    return plain and x.ndim == 2 and x.size > 0


def _canonical(x: Any) -> Any:
    rows = csr_array(x)
    if not rows.has_canonical_format:
        rows = rows.copy()  # the caller's stays as it is
        rows.sum_duplicates()
    return rows


def _weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,) or weights.max() <= 0:
        raise InputError(
            "sample_weight needs a weight for each sample, and they cannot all be zero or negative."
        )
    return np.asarray(weights.clip(min=0))  # libsvm too leaves out a sample of negative weight


class BaseSVM(BaseEstimator):  # type: ignore[misc]
    """A subclass has the parameters, and says what its targets come to."""

    _sparse: Any = None  # the class of the training matrix, if that was sparse
    _wide = False  # whether it stayed sparse

    def _keep(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in parameters.items() if name in RULES})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_among(self.kernel, PRECOMPUTED)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _wrong_parameter(self) -> str | None:
        given = vars(self)
        return next((n for n in RULES if n in given and not RULES[n][1](given[n])), None)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the samples `X` and their labels `y`, and return the model.

        A `sample_weight` counts as that many copies of the sample, also for `gamma="scale"`.
        """
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        if name := self._wrong_parameter():
            wanted, value, kind = RULES[name][0], getattr(self, name), type(self).__name__
            raise InputError(f"The {name!r} parameter of {kind} must be {wanted}, not {value!r}.")
        problem = self._problem(X, y, sample_weight)
        prepare_engine()
        self._adopt(problem, self._solve(problem), 0)
        return problem

    @property
    def _given_values(self) -> bool:
        """Whether the kernel's values come from the user."""
        return callable(self.kernel) or self.kernel == PRECOMPUTED

    def _called(self, X: Any) -> Any:
        values = self.kernel(X, self._training)
        return values.toarray() if issparse(values) else values

    def _samples(self, X: Any, y: Any) -> tuple[Any, Array]:
        if callable(self.kernel):  # X may be anything that it takes
            self._training = X
            x, y = check_X_y(self._called(X), y, estimator=self, **FLOATS)
        elif self.kernel == PRECOMPUTED and issparse(X):
            raise TypeError("Sparse precomputed kernels cannot be used. Give X.toarray().")
        else:
            # scikit-learn's checks would take as long as a small fit, only to find nothing to do.
            ready = _is_ready(X) and type(y) is np.ndarray and y.shape == (len(X),)
            ready = ready and y.dtype.kind in "biuU" and bool(np.isfinite(X).all())
            x, y = validate_data(self, X, y, skip_check_array=ready, accept_sparse="csr", **FLOATS)
        count, features = x.shape
        if self._given_values and count != features:
            raise InputError(f"The kernel matrix must be square, not {count} × {features}.")
        self.shape_fit_ = getattr(X, "shape", (count,)) if callable(self.kernel) else x.shape
        self._sparse = type(x) if issparse(x) else None
        self._wide = issparse(x) and features > FEW_FEATURES and x.nnz < FULL * count * features
        return self._in_form(x), y

    def _in_form(self, x: Any) -> Any:
        if self._wide:
            return _canonical(x)
        return x.toarray() if issparse(x) else x

    def _targets(self, y: Array, weights: Floats) -> tuple[Ints, Floats, Floats | None]:
        """The codes, weights and any targets of a `Problem`."""
        raise NotImplementedError

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """Check the training data, and set the attributes that do not depend on the solution."""
        x, y = self._samples(X, y)
        weights = _weights(sample_weight, len(y))
        targets = self._targets(y, weights)
        if self._given_values:
            return PrecomputedProblem(x, *targets, (x.diagonal(), np.einsum("ij,j", x, weights)))
        self._variance = self._spread(x, weights)
        if self._wide:
            return SparseProblem(x, *targets)
        if self.kernel != "linear":
            return Problem(x, *targets)
        total = np.einsum("ij,i", x, weights)
        return Problem(x, *targets, (np.einsum("ij,ij->i", x, x), np.einsum("ij,j", x, total)))

    def _spread(self, x: Any, weights: Floats) -> float:
        total = weights.sum() * x.shape[1]
        if issparse(x):
            mean, square = (row_sums(x, x.data**power) @ weights / total for power in (1, 2))
            return float(square - mean**2)
        centred = x - np.einsum("ij,i->", x, weights) / total
        return float(np.einsum("ij,ij,i->", centred, centred, weights) / total)

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _kernel(self) -> Kernel:
        if self._given_values:
            return Kernel(LINEAR, 1.0, 1, 0.0)
        gamma = self.gamma
        if isinstance(gamma, str):
            spread = self.n_features_in_ * (self._variance if gamma == "scale" else 1)
            if gamma == "scale" and self.kernel in ("exponential", "laplacian"):  # not squared
                spread = np.sqrt(
                    spread * (self.n_features_in_ if self.kernel == "laplacian" else 1)
                )
            gamma = 1 / spread if spread else 1.0
        return Kernel.named(self.kernel, gamma, self.degree, self.coef0)

    def _stop(self) -> tuple[float, float]:
        """C and ε, as a path has them."""
        raise NotImplementedError

    def _solve(self, problem: Problem) -> Fitted:
        (c, epsilon), most = self._stop(), None if self.max_iter < 0 else int(self.max_iter)
        with Workers(self._threads(), parse_size(self.memory)) as workers:
            return problem.fit(self._kernel(), c, workers, self.tol, epsilon, most)

    @property
    def _sign(self) -> int:
        """Of scikit-learn's decisions, against the engine's."""
        return 1

    def _adopt(self, problem: Problem, fitted: Fitted, place: int) -> None:
        """Take the solution at `place` on the fitted path."""
        machine, support = fitted.machine.alone(fitted.models[place])
        self._machine = machine
        self.support_, vectors, shares = problem.copies(fitted.support[support])
        stored = self._sparse or np.asarray
        given = self._given_values
        self.support_vectors_ = np.empty((0, 0)) if given else stored(machine.vectors[vectors])
        self.dual_coef_ = stored(self._sign * machine.coefficients[0][:, vectors] * shares)
        self.intercept_ = self._sign * machine.intercepts[0]
        self._count(vectors, fitted.steps[place])
        self.fit_status_ = int(not fitted.converged[place])
        if self.fit_status_:
            cause = "before it converged" if self.max_iter < 0 else f"at max_iter={self.max_iter}"
            message = f"The solver stopped {cause}. Scale the data, or lower C."
            warnings.warn(
                message, ConvergenceWarning, skip_file_prefixes=(str(Path(__file__).parent),)
            )

    def _count(self, vectors: Ints, steps: Ints) -> None:
        """Set `n_support_` and `n_iter_`. `vectors` has the machine's one for each of ours."""
        raise NotImplementedError

    @property
    def coef_(self) -> Any:
        """The weights of the features, for the linear kernel, in a row for each pair of classes."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with the linear kernel.")
        check_is_fitted(self, "_machine")
        weights: Any = (self._sparse or np.asarray)(self._sign * self._machine.pair_weights())
        # Writing to this copy would change nothing.
        (weights.data if self._sparse else weights).flags.writeable = False
        return weights

    def _inputs(self, X: Any, finite: bool = True) -> Any:
        """Samples to predict, checked and in the form that the machine takes."""
        if callable(self.kernel):
            values = check_array(self._called(X), input_name="kernel", **FLOATS)
            shape = X.shape[0] if hasattr(X, "shape") else len(X), self.shape_fit_[0]
            if values.shape != shape:
                raise InputError(f"The kernel gave a matrix of shape {values.shape}, not {shape}.")
            return values
        if issparse(X) and not self._sparse:
            raise InputError(
                f"You cannot use sparse input in {type(self).__name__!r} trained on dense data. "
                "Give X.toarray()."
            )
        options = {"accept_sparse": "csr", "ensure_all_finite": finite, **FLOATS}
        return self._in_form(validate_data(self, X, reset=False, **options))

    def _mapped(self, function: Callable[[Any], Array], X: Any) -> Array:
        """What `function` gives for the samples, a block at a time on all threads."""
        check_is_fitted(self, "_machine")
        prepare_engine()
        x = self._inputs(X, finite=self._wide)
        if self._wide:
            return map_rows(lambda rows: function(x[rows]), np.arange(x.shape[0]), self._threads())

        def checked(block: Floats) -> Array:
            # Here, the check is shared among the threads and brings the block into the cache.
            if not np.isfinite(np.einsum("ij->", block)):
                assert_all_finite(block, input_name="X")
            return function(block)

        return map_rows(checked, x, self._threads())

    def _decide(self, X: Any) -> Floats:
        """(sample, pair), signed as the engine's."""
        return self._mapped(lambda block: self._machine.decide(block), X)
