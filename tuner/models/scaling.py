"""Principal components and standardisation, fitted on training samples alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tuner._common.arrays import Array, Floats
from tuner.data.samples import Components

NO_VARIANCE = 1e-12  # of the first component's


@dataclass(frozen=True)
class Projection:
    components: Components
    centre: Floats
    axes: Floats  # (input, component)

    @classmethod
    def fit(cls, x: Floats, components: Components) -> "Projection":
        inputs = x[:, components.inputs]
        centre = inputs.mean(axis=0)
        inputs -= centre
        variances, axes = np.linalg.eigh(inputs.T @ inputs)
        axes = (axes * (variances > NO_VARIANCE * variances[-1]))[:, ::-1][:, : components.count]
        # An axis has no sign of its own, so its largest weight is made positive.
        signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], 0))
        return cls(components, centre, axes * signs)

    def __call__(self, x: Floats) -> Floats:
        scores = (x[:, self.components.inputs] - self.centre) @ self.axes
        return np.hstack([x[:, self.components.kept], scores])


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    scale: Floats
    projection: Projection | None = None
    dropped: tuple[int, ...] = ()  # the features that the search turned off

    @classmethod
    def fit(cls, x: Floats, components: Components | None = None) -> "Scaler":
        projection = Projection.fit(x, components) if components else None
        x = projection(x) if projection else x
        # A constant column's deviation is rounding noise, which must not be blown up.
        return cls(x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0), projection)

    @classmethod
    def neutral(cls, x: Floats) -> "Scaler":
        return cls(np.zeros(x.shape[1]), np.ones(x.shape[1]))

    def __call__(self, x: Floats) -> Floats:
        scaled = np.subtract(self.projection(x) if self.projection else x, self.mean, order="C")
        scaled /= self.scale
        return self.chosen(scaled)

    def chosen(self, features: Floats) -> Floats:
        if not self.dropped:
            return features
        return np.ascontiguousarray(np.delete(features, self.dropped, axis=1))

    @property
    def width(self) -> int:
        return len(self.mean) - len(self.dropped)

    @property
    def idle(self) -> list[int]:
        """The columns of its input that nothing depends on."""
        if not self.projection:
            return list(self.dropped)
        kept, inputs = self.projection.components.kept, self.projection.components.inputs
        return [c for place, c in enumerate(kept) if place in self.dropped and c not in inputs]

    def arrays(self) -> dict[str, Array]:
        arrays = {"mean": self.mean, "scale": self.scale, "dropped": np.array(self.dropped, int)}
        if own := self.projection:
            arrays |= {"pca_centre": own.centre, "pca_axes": own.axes}
        return arrays

    @classmethod
    def restore(
        cls, arrays: Mapping[str, Array], columns: int, components: Components | None
    ) -> "Scaler":
        """Raises ValueError if the arrays do not fit together."""
        projection = None
        if components:
            inputs, columns = len(components.inputs), len(components.kept) + components.count
            axes = arrays["pca_axes"].reshape(inputs, components.count)
            projection = Projection(components, arrays["pca_centre"].reshape(inputs), axes)
        mean, scale = (arrays[name].reshape(columns) for name in ("mean", "scale"))
        dropped = tuple(np.flatnonzero(np.isin(np.arange(columns), arrays["dropped"])).tolist())
        return cls(mean, scale, projection, dropped)
