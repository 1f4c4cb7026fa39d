"""Problems and machines for samples that are not a dense table: sparse rows, or kernel values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tuner._common.arrays import Floats, Ints, Mask
from tuner.models.calibration import pairs_of
from tuner.models.svm import rows
from tuner.models.svm.kernels import LINEAR, POLY, SUMS, Kernel
from tuner.models.svm.machine import Machine
from tuner.models.svm.predictor import Tables, vote
from tuner.models.svm.simd import padded
from tuner.models.svm.sparse import NOT_SPARSE, Columns, Sparse, fill_sparse_sums, row_sums
from tuner.models.svm.training import Problem
from tuner.models.svm.workspace import Source, remembering
from tuner.parallel.workers import Worker

SUMS_AT_ONCE = 2**19  # of samples with support vectors
# The predictor takes a linear kernel for weights, and this has the same values.
IDENTITY = Kernel(POLY, 1.0, 1, 0.0)


@dataclass(frozen=True)
class _SumsMachine(Machine):
    """Hands the predictor each sample's sums with the support vectors, in place of its features."""

    def _sums(self, x: Any) -> Floats:
        raise NotImplementedError

    def _blocks(self, x: Any) -> Iterator[Floats]:
        step = padded(1 + SUMS_AT_ONCE // (1 + self.vectors.shape[0]))
        return (self._sums(x[start : start + step]) for start in range(0, x.shape[0], step))

    @cached_property
    def _double(self) -> Tables:
        count = self.vectors.shape[0]
        kernel = IDENTITY if self.kernel.kind == LINEAR else self.kernel
        bare = Machine(kernel, np.empty((count, 0)), self.sizes, self.coefficients, self.intercepts)
        return bare._double._replace(centre=np.zeros(count))

    @cached_property
    def _single(self) -> None:
        return None

    def predict(self, x: Any) -> Ints:
        return np.hstack([vote(self._double, len(self.sizes), sums) for sums in self._blocks(x)])

    def _decisions(self, tables: Tables, x: Any) -> Floats:
        return np.hstack([Machine._decisions(self, tables, sums) for sums in self._blocks(x)])


@dataclass(frozen=True)
class SparseMachine(_SumsMachine):
    """Its vectors, and the samples that it is given, are CSR arrays."""

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.vectors)

    def _sums(self, x: Any) -> Floats:
        count, width = x.shape[0], self.vectors.shape[0]
        sums, sparse = np.empty(count * width), self._columns.against(x)
        kind = SUMS[self.kernel.kind]
        fill_sparse_sums(kind, sparse, np.arange(count), count, (0, width), sums, 0)
        return sums.reshape(count, width)

    def pair_weights(self) -> Any:
        k, count = len(self.sizes), self.vectors.shape[0]
        pairs = pairs_of(k)[np.repeat(np.arange(k), self.sizes)].T
        places = pairs.ravel(), np.tile(np.arange(count), k - 1)
        shape = self.intercepts.shape[1], count
        return csr_array((self.coefficients[0].ravel(), places), shape) @ self.vectors


@dataclass(frozen=True)
class PrecomputedMachine(_SumsMachine):
    """A sample is its kernel values with all training samples, and a vector the number of one."""

    def _sums(self, x: Floats) -> Floats:
        return x.take(np.asarray(self.vectors, np.int64), axis=1)


class SparseProblem(Problem):
    """`x` is a CSR array in canonical format."""

    def _fingerprints(self, x: Any) -> Floats:
        return row_sums(x, x.data * np.sqrt(x.indices + 2.0))

    def _differ(self, first: Any, second: Any) -> Mask:
        return np.asarray(np.diff((first != second).indptr) > 0)

    def _arranged(self, x: Any) -> tuple[Any, float]:
        return x[self._source], float(row_sums(x, x.data**2).max())

    @cached_property
    def _sparse(self) -> Sparse:
        return Columns(self.x).against(self.x)

    def _points(self, worker: Worker, kernel: Kernel, largest_c: float, remember: bool) -> Source:
        featureless = np.empty((len(self._source), 0)), np.empty((0, 0, 0))
        layout = self._layouts.setdefault(False, featureless)
        found = remembering(worker, kernel, *layout, self.classes.starts, remember)
        return found._replace(sparse=self._sparse)

    def _vectors(self, support: Ints) -> tuple[type[Machine], Any]:
        return SparseMachine, self.x[support]


class PrecomputedProblem(Problem):
    """`x` is the square matrix of kernel values. Solve it with the linear kernel."""

    def _arranged(self, x: Floats) -> tuple[Any, float]:
        self._columns = np.zeros(len(x), np.int64)
        self._columns[self._rows] = self.places
        values = np.empty((len(self._source),) * 2, np.float32)  # as the solver keeps them
        with np.errstate(over="ignore"):  # the kernel's check reports it
            for place, row in enumerate(self._source):
                values[place] = x[row].take(self._source)
        return values, float(max(values.max(), -values.min()))

    def samples(self, places: Ints) -> Any:
        return self.x[places].take(self._columns, axis=1)

    def _points(self, worker: Worker, kernel: Kernel, largest_c: float, remember: bool) -> Source:
        """To the solver, these are sums that have all been remembered."""
        n = len(self.x)
        points = rows.Points(self.x, np.empty((0, 0, 0), np.float32), self.x.ravel())
        where = self.classes.starts[:-1, None] + n * np.arange(n)
        return Source(points, rows.Memo(where, np.array([n * n])), NOT_SPARSE)

    def _vectors(self, support: Ints) -> tuple[type[Machine], Any]:
        return PrecomputedMachine, self._source[support]
