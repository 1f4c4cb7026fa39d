"""The `features` of a job: from what users write to steps, and from bands to columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from pydantic import Field

from tuner._common.arrays import Floats
from tuner._common.compiled import announced_compiling
from tuner._common.errors import InputError, listed, unknown
from tuner._common.limits import MOST_FEATURES, MOST_FORMULAS, check_limit
from tuner._common.validation import validated
from tuner._common.yamltext import inline_list
from tuner.data.samples import SIDES, Components
from tuner.geo.features.context import Context, prepare_context
from tuner.geo.features.formula import Formula
from tuner.geo.features.indices import Carbonate, Ndvi, NormalisedDifference, Ratio, Savi
from tuner.geo.features.series import Periods, Whittaker
from tuner.geo.features.step import Bands, Image, Images, Step
from tuner.geo.features.texture import Gaussian, Glcm
from tuner.geo.scene.dates import shown
from tuner.geo.scene.layers import Layer

BANDS = "bands"
ARITHMETIC = re.compile(r"[-+*/^(−×]")
DATED = re.compile(r" \d[\d:T-]*( \(\d+\))?")  # a date or a year in a column's name


class Raw(Step):
    kind = BANDS
    bands: Bands = None

    def apply(self, images: Images) -> list[Image]:
        return images.select(self.bands)


class Pca(Raw):
    """It only picks the bands. The components are fitted with the scaling, inside each fold."""

    kind = "pca"
    components: int = Field(3, ge=1)


KINDS: dict[str, type[Step]] = {
    step.kind: step
    for step in (
        *(Raw, Ndvi, Savi, Carbonate, Ratio, NormalisedDifference),
        *(Formula, Pca, Gaussian, Glcm, Whittaker, Periods),
    )
} | {"normalized_difference": NormalisedDifference}


def written_steps(written: Any) -> Any:
    """A list of names and one-key mappings, from that, from a mapping, or from a list as text."""
    written = inline_list(written, "features", "bands, ndvi: {red: B4, nir: B8}")
    steps: list[Any] = []
    for item in written if isinstance(written, list | tuple) else [written]:
        steps += [{k: v} for k, v in item.items()] if isinstance(item, Mapping) else [item]
    return steps


def _read_step(item: Any) -> Step:
    if not isinstance(item, Mapping):
        if str(item).casefold() not in KINDS:
            return validated(Raw, {BANDS: item}, "data.features.")
        item = {item: None}
    ((name, options),) = item.items()
    kind = KINDS.get(str(name).casefold())
    takes_bands = kind and BANDS in kind.model_fields
    if isinstance(options, str) and not takes_bands and ARITHMETIC.search(options):
        return validated(Formula, {"name": str(name), "formula": options}, "data.features.")
    if not kind:
        raise unknown("feature", name, KINDS)
    if options is not None and not isinstance(options, Mapping):
        if "a" in kind.model_fields and isinstance(options, list) and len(options) == 2:
            options = dict(zip("ab", options, strict=True))
        elif kind is Pca and isinstance(options, int):
            options = {"components": options}
        elif BANDS in kind.model_fields:
            options = {BANDS: options}
        else:
            raise InputError(f"data.features.{name}: {options!r} is not a mapping of its options.")
    return validated(kind, options or {}, f"data.features.{name}.")


def read_steps(written: Sequence[Any]) -> list[Step]:
    steps = [_read_step(item) for item in written]
    if sum(isinstance(step, Pca) for step in steps) > 1:
        raise InputError("data.features has pca twice. Put all its bands in one.")
    formulas = sum(isinstance(step, Formula) for step in steps)
    check_limit(formulas, MOST_FORMULAS, "data.features has {} formulas", "Use fewer.")
    return steps


def _split(layers: Sequence[Layer], patches: Floats) -> Images:
    """The patches stand one below the other; their margins keep them apart."""
    stack = patches.reshape(len(patches), -1, patches.shape[-1])
    parts = np.split(stack, np.cumsum([len(layer.bands) for layer in layers])[:-1])
    pairs = zip(layers, parts, strict=True)
    return Images([Image(layer.name, part.view, layer.times) for layer, part in pairs], layers)


def _blank(layers: Sequence[Layer]) -> Images:
    return _split(layers, np.ones((sum(len(layer.bands) for layer in layers), 1, 1, 1)))


def _steps_on(images: Images, written: Sequence[Any]) -> list[Step]:
    """A band that is named ndvi is meant by that word."""
    return read_steps([{BANDS: w} if isinstance(w, str) and images.get(w) else w for w in written])


def named_layers(layers: Sequence[Layer], written: Sequence[Any]) -> list[Layer]:
    """The layers that the features ask for, by name or by number."""
    images = _blank(layers)
    bands = (band for step in _steps_on(images, written) for band in step.named_bands)
    names = {image.name for band in bands if (image := images.get(band))}
    return [layer for layer in layers if layer.name in names]


def _apply(step: Step, images: Images) -> list[Image]:
    made = step.apply(images)
    if not isinstance(step, Raw):
        for number, image in enumerate(made):
            name, taken = image.name, {other.name for other in (*images.bands, *images.made)}
            while name in taken:
                name += "'"
            made[number] = replace(image, name=name)
            images.made.append(made[number])
    return made


class Recipe:
    """Turns a scene's bands into columns: features, and the inputs of principal components."""

    def __init__(
        self, layers: Sequence[Layer], steps: Sequence[Step], context: Context | None = None
    ) -> None:
        self.layers, self.steps, self.context = layers, steps, context
        self.steps_margin = sum(step.margin for step in steps)
        self.margin = self.steps_margin + (context.margin if context else 0)
        made = self._run(_blank(layers))
        images = {image.name: image for group in made for image in group}
        with announced_compiling("the texture measures"):
            for image in images.values():
                image.compute()
        self.columns = [column for image in images.values() for column in image.columns]
        if not self.columns:
            raise InputError("data.features leaves no feature. Take `use: false` off one.")
        check_limit(len(self.columns), MOST_FEATURES, "The scene gives {} features", "Use fewer.")
        self.origins = {  # each column's layer and date
            column: (image.name, time and shown(time))
            for image in images.values()
            for column, time in zip(image.columns, image.times or [None], strict=True)
        }
        places = {column: place for place, column in enumerate(self.columns)}
        kept, inputs, count = set(), [], 0
        self.kinds: dict[str, list[str]] = {}  # the model's features from each kind of step
        for step, group in zip(steps, made, strict=True):
            columns = [places[column] for image in group for column in image.columns]
            if isinstance(step, Pca) and step.use:
                inputs, count = sorted(set(columns)), step.components
            elif columns:
                kept |= set(columns)
                self.kinds.setdefault(step.kind, []).extend(self.columns[c] for c in columns)
        if count > len(inputs):
            raise InputError(f"pca: {len(inputs)} bands cannot give {count} components.")
        self.components = Components(sorted(kept), inputs, count) if count else None
        if self.components:
            self.kinds[Pca.kind] = self.components.names(self.columns)[-count:]
        self.windows = len(SIDES) if context and context.means else 1
        self.columns += [
            f"{c} mean{side}" for side in SIDES[1 : self.windows] for c in self.columns
        ]
        self._wanted = np.ones(len(self.columns), bool).reshape(self.windows, -1)
        if context:
            prepare_context()

    @classmethod
    def settle(
        cls, layers: Sequence[Layer], written: Sequence[Any], sample: Callable[[int], Floats]
    ) -> "Recipe":
        """`sample` gives patches of the scene with a margin. It is called only if need be."""
        blank = _blank(layers)
        steps = [step.in_units_of(blank) for step in _steps_on(blank, written)]
        margin = sum(step.margin for step in steps)
        images = cache(lambda: _split(layers, sample(margin)))
        for number, step in enumerate(steps):
            if step.needs_sample:
                sampled = Images(images().bands, layers)
                for earlier in steps[:number]:
                    _apply(earlier, sampled)
                steps[number] = step.settled(sampled)
        return cls(layers, steps)

    def _undated(self) -> list[str]:
        return [DATED.sub("", name) for name in self.columns]

    def fits(self, layers: Sequence[Layer]) -> bool:
        return Recipe(layers, self.steps, self.context)._undated() == self._undated()

    def for_layers(self, layers: Sequence[Layer], source: str) -> "Recipe":
        """The same for another scene, whose series may have other dates."""
        other = Recipe(layers, self.steps, self.context)
        ours, theirs = self._undated(), other._undated()
        if ours != theirs:
            raise InputError(
                f"{source} does not fit the model: its dates give {len(theirs)} features "
                f"({listed(other.columns, 3)}), and the model needs {len(ours)} "
                f"({listed(self.columns, 3)}). Give a series of the same length and seasons."
            )
        return other

    def without(self, idle: Sequence[int], smoothed: bool) -> "Recipe":
        """The same, but it may leave the `idle` columns at 0. `smoothed` is what a map will be."""
        lean, wanted = copy(self), ~np.isin(np.arange(len(self.columns)), idle)
        lean._wanted = wanted.reshape(self.windows, -1)
        # Means and smoothing weigh a neighbour by its likeness in all of the features.
        lean._wanted[0] |= smoothed or lean._wanted[1:].any()
        return lean

    def written(self) -> list[dict[str, Any]]:
        return [{step.kind: step.model_dump(mode="json")} for step in self.steps]

    def _run(self, images: Images) -> list[list[Image]]:
        made = [_apply(step, images) for step in self.steps]
        return [group if step.use else [] for step, group in zip(self.steps, made, strict=True)]

    def with_context(self, sample: Callable[[int], Floats], means: bool) -> "Recipe":
        features = np.moveaxis(self._features(sample(self.steps_margin)), 1, -1)
        return Recipe(self.layers, self.steps, Context.settle(features, means))

    def _features(self, patches: Floats) -> Floats:
        made = self._run(_split(self.layers, patches))
        images = {image.name: image for group in made for image in group}
        (_, count, rows, cols), m = patches.shape, self.steps_margin
        out = np.zeros((self._wanted.shape[1], count, rows - 2 * m, cols - 2 * m))
        ends = np.cumsum([len(image.columns) for image in images.values()])
        for image, end in zip(images.values(), ends, strict=True):
            if self._wanted[0, own := slice(end - len(image.columns), end)].any():
                out[own] = image.filled.reshape(-1, count, rows, cols)[
                    ..., m : rows - m, m : cols - m
                ]
        return out

    def of_lone_pixels(self, bands: Floats) -> Floats:
        """(pixel, column) from (pixel, band). The features stand in for their means too."""
        return np.tile(self._features(bands.T[:, None, None])[:, 0, 0].T, self.windows)

    def __call__(self, patches: Floats) -> Floats:
        """(pixel, column) for the pixels inside the margins of (band, patch, row, column)."""
        columns = self._features(patches)
        if self.context:
            image = self.context(np.moveaxis(columns, 1, -1), self._wanted.any(axis=1).tolist())
            columns = np.moveaxis(image, -1, 1)
        return columns.reshape(len(columns), -1).T
