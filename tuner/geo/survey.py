"""From a scene and its labels to samples, groups and the scene's profile."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner.arrays import Array, Floats, Ints, Mask
from tuner.data.legend import read_legend
from tuner.data.places import block_names
from tuner.data.samples import Samples, losses, usable
from tuner.errors import InputError, listed
from tuner.geo.extraction import extract
from tuner.geo.features.recipe import Recipe
from tuner.geo.gdal import bounded_cache
from tuner.geo.grid import Grid
from tuner.geo.labels.pixels import Labels, Pixels, labelled_pixels
from tuner.geo.labels.reading import Reading, open_labels
from tuner.geo.palette import make_palette
from tuner.geo.profile import Profile
from tuner.geo.scene import Scene
from tuner.geo.source import SceneSource
from tuner.stats.labels import encode, group_codes
from tuner.workers import Watch, Workers, unwatched

MOST_TEST_PIXELS = 200_000
ENOUGH_UNITS = 5
BLOCKS_ACROSS, LEAST_BLOCK = 5, 4  # for cutting up a lone polygon; the latter in pixels
PROBES = 8


@dataclass(frozen=True)
class Part:
    """Training or test samples, and where they came from."""

    samples: Samples
    pixels: Pixels
    natural: Array  # each sample's group by polygon, whatever the split
    labels: Labels
    grid: Grid
    means: Floats  # (sample, layer)


@dataclass(frozen=True)
class Survey:
    scene: Scene
    train: Part
    test: Part | None
    profile: Profile
    caveat: str  # on what its accuracy estimates, if the split lets it flatter


def _gap_notes(scene: Scene, samples: Samples, keep: Mask, unseen: Mask) -> list[str]:
    """What nodata removed, and which bands removed a whole class."""

    def cause(chosen: Mask) -> str:
        bands = [
            layer.name for layer, n in zip(scene.layers, unseen[chosen].sum(0), strict=True) if n
        ]
        if not bands:
            columns = np.array(samples.features, object)[~usable(samples.x[chosen]).all(axis=0)]
            return f"no value of {listed(columns)}"
        return f"nodata{' or clouds' * scene.masked} in {listed(bands)}"

    if not keep.any():
        raise InputError(
            f"{samples.source}: every labelled pixel has {cause(~keep)} of {scene.name}. Check "
            "the labels' place" + (", and that the mask is 0 where clear." if scene.masked else ".")
        )
    notes = [
        f"{samples.source}: left out {(~keep).sum():,} of {len(keep):,} pixels for {cause(~keep)} "
        f"({losses(samples.labels, keep)})."
    ]
    return notes + [
        f"The class {label!r} is lost to {cause(samples.labels == label)}."
        for label in pd.unique(samples.labels)
        if label not in samples.labels[keep]
    ]


def _blocks(part: Part, length: str, whole: bool) -> Array:
    places = np.column_stack(np.divmod(part.pixels.positions, part.grid.width)[::-1]) + 0.5
    units = group_codes(part.natural, len(places))
    return block_names(places / part.grid.pixels_along(length), units, whole)


def _units_by_class(part: Part) -> pd.Series:
    return pd.Series(part.natural).groupby(part.samples.labels).nunique()


def _lone_blocks(part: Part) -> str | None:
    """A size of block, if no class has a second polygon to hold out and theirs can be cut up."""
    if _units_by_class(part).max() > 1:
        return None
    places = pd.DataFrame(np.divmod(part.pixels.positions, part.grid.width)).T.groupby(part.natural)
    side = math.ceil((places.max() - places.min() + 1).max(axis=1).median() / BLOCKS_ACROSS)
    return f"{side}px" if side >= LEAST_BLOCK else None


def _split(part: Part, source: SceneSource) -> tuple[Array | None, list[str], str]:
    """The training samples' groups, notes on them, and a caveat on the accuracy."""
    noun, counts, notes = part.labels.noun, _units_by_class(part), []
    if scarce := [f"{str(label)!r} has {n}" for label, n in counts.items() if n < ENOUGH_UNITS]:
        notes.append(
            f"These classes need more {noun}s: {', '.join(scarce)}. Label at least {ENOUGH_UNITS} "
            "of each, spread over the scene."
        )
    if source.split == "pixel":
        return (
            None,
            notes,
            "Neighbouring pixels were on both sides of the splits, which flatters it.",
        )
    length = source.blocks or _lone_blocks(part)
    if not length:
        return part.natural, notes, ""
    blocks = _blocks(part, length, whole=bool(source.blocks and source.group))
    cut = int((pd.Series(blocks).groupby(part.natural).nunique() > 1).sum())
    notes.append(
        f"Split by {len(set(blocks)):,} blocks of {length}"
        + (f", which cut {cut:,} {noun}s that are larger." if cut else ".")
    )
    caveat = f"No class has a second {noun}, so it holds only within those labelled."
    return blocks, notes, "" if source.blocks else caveat


class _Surveyor:
    def __init__(self, source: SceneSource, seed: int, workers: Workers, watch: Watch) -> None:
        self._source, self._seed, self._workers, self._watch = source, seed, workers, watch
        self.scene = Scene(source.image, source.mask, source.gaps, source.dates)
        self.recipe = Recipe.settle(self.scene.layers, source.features, self.scene.sample)
        keys = {"label", "group", "crs", "ignore", "shrink", "label_case", "decimal"}
        legend = read_legend(source.legend) if source.legend else None
        self.reading = Reading(legend=legend, **source.model_dump(include=keys))

    def _part(
        self, scene: Scene, labels: Labels, most: int, avoid: Labels | None, floor: bool
    ) -> Part:
        pixels, groups, weights, _, notes = labelled_pixels(
            labels, scene.grid, most, self._seed, self._watch, avoid, floor
        )
        recipe = self.recipe.for_layers(scene.layers, scene.name)
        x, means = extract(scene, recipe, pixels.positions, self._workers, self._watch)
        texts, name = np.array(labels.texts, object)[pixels.codes], labels.path.name
        samples = Samples(x, texts, groups, np.arange(len(x)), self.recipe.columns, True, name)
        if not (keep := np.asarray(usable(x).all(axis=1))).all():
            notes += _gap_notes(scene, samples, keep, np.isnan(means))
        samples = replace(
            replace(samples, weights=weights).take(keep),
            rows=np.arange(keep.sum()),
            notes=tuple(notes),
            components=self.recipe.components,
        )
        return Part(samples, pixels.take(keep), groups[keep], labels, scene.grid, means[keep])

    def train(self) -> Part:
        source, scene = self._source, self.scene
        if source.labels is None:
            raise InputError("The scene needs labels. Give polygons, points or a raster: --labels.")
        labels = open_labels(source.labels, scene.grid, scene.path, self.reading)
        return self._part(scene, labels, source.max_samples, None, floor=True)

    def test(self, train: Part) -> Part | None:
        source, scene = self._source, self.scene
        if source.test is None:
            return None
        if source.test_image:
            scene = Scene(source.test_image, source.test_mask, source.gaps, like=scene.layers)
            scene.match(self.scene.layers, self.scene.named)
        label = source.test_label or source.label
        reading = replace(self.reading, label=label, group=None, shrink=None, codes={}, colours={})
        if source.broad:  # the legend is that of the fine classes
            reading = replace(reading, legend=None)
        labels = open_labels(source.test, scene.grid, scene.path, reading, strict=False)
        avoid = train.labels if scene.grid == train.grid else None
        return self._part(scene, labels, MOST_TEST_PIXELS, avoid, floor=False)

    def profile(self, train: Part) -> Profile:
        scene, positions = self.scene, train.pixels.positions
        probes: Ints = positions[np.linspace(0, len(positions) - 1, PROBES).astype(int)]
        classes = encode(labels=train.samples.labels)[0]
        return Profile(
            layers=scene.layers,
            named=scene.named,
            features=self.recipe.written(),
            gaps=self._source.gaps,
            masked=scene.masked,
            palette=make_palette(classes, self.reading.codes, self.reading.colours),
            typical=np.nan_to_num(train.means).mean(axis=0).tolist(),
            probes=probes.tolist(),
            fingerprint=scene.fingerprint(probes.tolist()),
        )


def survey(source: SceneSource, seed: int, threads: int | None, watch: Watch = unwatched) -> Survey:
    with bounded_cache(), Workers(threads) as workers:
        surveyor = _Surveyor(source, seed, workers, watch)
        train = surveyor.train()
        parts = [train, *filter(None, [surveyor.test(train)])]
        surveyor.reading.check_ignored()
        labels = source.unified([part.samples.labels for part in parts])
        train, *tests = (
            replace(part, samples=replace(part.samples, labels=own))
            for part, own in zip(parts, labels, strict=True)
        )
        groups, notes, caveat = _split(train, source)
        notes = [*surveyor.scene.notes, *train.samples.notes, *notes]
        train = replace(train, samples=replace(train.samples, groups=groups, notes=tuple(notes)))
        profile = surveyor.profile(train)
    if not tests:
        return Survey(surveyor.scene, train, None, profile, caveat)
    groups = _blocks(tests[0], source.blocks, whole=True) if source.blocks else tests[0].natural
    test = replace(tests[0], samples=replace(tests[0].samples, groups="test " + groups))
    return Survey(surveyor.scene, train, test, profile, "")
