"""Trees as flat arrays, which can be saved without pickling and predict without the GIL."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tuner._common.arrays import Array, Floats, Singles
from tuner._common.compiled import compiled
from tuner.models.family import Classifier, Predictor
from tuner.parallel.workers import current_worker

ABREAST = 16  # samples that walk a tree together, so that none waits for memory alone
BLOCK = 2048  # samples that go through a tree while it is in cache


class Nodes(NamedTuple):
    """A sample goes to the next node if its feature is at most the threshold, else to the right.

    A leaf has no threshold (NaN) and is its own right. It has classes[starts[n] : starts[n + 1]].
    """

    roots: Array
    features: Array
    thresholds: Floats
    rights: Array
    starts: Array
    classes: Array
    shares: Floats


@compiled
def _add_shares(nodes: Nodes, x: Singles, at: Array, out: Floats) -> None:
    features, thresholds, rights = nodes.features, nodes.thresholds, nodes.rights
    for root in nodes.roots:
        for first in range(0, len(x), ABREAST):
            count = min(ABREAST, len(x) - first)
            for lane in range(count):
                at[lane] = root
            moved = 1
            while moved:
                moved = 0
                for lane in range(count):
                    node = at[lane]
                    left = x[np.uint64(first + lane), features[node]] <= thresholds[node]
                    right = rights[node]
                    # Arithmetic, since a branch here would be mispredicted half the time.
                    at[lane] = right + left * (np.int64(node) + 1 - right)
                    moved |= right != node
            for lane in range(count):
                for n in range(nodes.starts[at[lane]], nodes.starts[at[lane] + 1]):
                    out[first + lane, nodes.classes[n]] += nodes.shares[n]


def _typed(arrays: Mapping[str, Array]) -> Nodes:
    types = dict.fromkeys(Nodes._fields, "uint32") | {"thresholds": "float64", "shares": "float64"}
    return Nodes._make(np.array(arrays[name], dtype).ravel() for name, dtype in types.items())


class Trees(Predictor):
    def __init__(self, nodes: Nodes, classes: int) -> None:
        self._nodes, self._classes = nodes, classes

    @classmethod
    def of(cls, trees: Sequence[Any], classes: int, unit: float = 1.0, origin: float = 0.0) -> Self:
        """From scikit-learn's fitted trees, which number a left child right after its parent."""
        sizes = [tree.node_count for tree in trees]
        features, thresholds, rights, values = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_right", "value")
        )
        roots, leaf = np.cumsum([0, *sizes[:-1]]), rights < 0
        shares = (values[:, 0] * unit + origin) * leaf[:, None]
        arrays = {
            "roots": roots,
            "features": features.clip(min=0),
            "thresholds": np.where(leaf, np.nan, thresholds),
            "rights": np.where(leaf, np.arange(len(leaf)), roots.repeat(sizes) + rights),
            "starts": np.concatenate([[0], np.cumsum(np.count_nonzero(shares, axis=1))]),
            "classes": shares.nonzero()[1],
            "shares": shares[shares != 0],
        }
        return cls(_typed(arrays), classes)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], features: int, classes: int) -> Self:
        nodes = _typed(arrays)
        places = np.arange(count := len(nodes.rights))
        # Compiled code trusts that every walk stays inside the arrays, and ends.
        if not (
            len(nodes.features) == len(nodes.thresholds) == len(nodes.starts) - 1 == count
            and max(nodes.roots.max(), nodes.rights.max()) < count
            and np.where(
                np.isnan(nodes.thresholds), nodes.rights == places, nodes.rights > places
            ).all()
            and nodes.starts.max() <= len(nodes.classes) == len(nodes.shares)
            and nodes.features.max() < features
            and nodes.classes.max(initial=0) < classes
        ):
            raise ValueError("its arrays do not fit together")
        return cls(nodes, classes)

    def _means(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            single = np.array(x, np.float32, order="C")  # as scikit-learn's trees see it
        out, at = np.zeros((len(x), self._classes)), np.empty(ABREAST, np.uint32)
        for first in range(0, len(x), BLOCK):
            current_worker().check()
            _add_shares(self._nodes, single[first : first + BLOCK], at, out[first : first + BLOCK])
        return out / len(self._nodes.roots)

    def arrays(self) -> dict[str, Array]:
        return self._nodes._asdict()


class Forest(Trees, Classifier):
    def probabilities(self, x: Floats) -> Floats:
        """(sample, class): the mean over the trees of the class's share of the sample's leaf."""
        return self._means(x)


class MeanOfTrees(Trees):
    """Its leaves hold a quantity, as the share of a single class."""

    def predict(self, x: Floats) -> Floats:
        return self._means(x)[:, 0]
