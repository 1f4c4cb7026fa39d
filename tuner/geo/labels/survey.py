"""From a scene and its labels to samples, groups and the scene's profile."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner._common.arrays import Ints, Mask
from tuner._common.errors import InputError, listed
from tuner._common.progress import Watch, unwatched
from tuner.data.legend import read_legend
from tuner.data.samples import Samples, losses, usable
from tuner.geo.features.extraction import extract
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.grid import Grid
from tuner.geo.labels.ground import TrainedGround, is_placed, placed_by_values
from tuner.geo.labels.pixels import Labels, labelled_pixels
from tuner.geo.labels.reading import Reading, any_lacks_crs, open_labels
from tuner.geo.labels.splitting import Part, blocks_of, check_interleaved, split
from tuner.geo.maps.palette import make_palette
from tuner.geo.scene.profile import Profile
from tuner.geo.scene.source import SceneSource
from tuner.geo.scene.stack import Scene
from tuner.parallel.workers import Workers
from tuner.stats.labels import encode

MOST_TEST_PIXELS = 200_000
PROBES = 8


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
        bands = [scene.layers[place].name for place in np.flatnonzero(unseen[chosen].any(axis=0))]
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


class _Surveyor:
    def __init__(self, source: SceneSource, seed: int, workers: Workers, watch: Watch) -> None:
        self._source, self._seed, self._workers, self._watch = source, seed, workers, watch
        self.scene = Scene(source.image, source.mask, source.gaps, source.dates)
        self.recipe = self.scene.recipe(source.features)
        keys = {"label", "group", "crs", "ignore", "shrink", "label_case", "decimal"}
        legend = read_legend(source.legend) if source.legend else None
        self.reading = Reading(legend=legend, **source.model_dump(include=keys))
        if source.crs and source.labels and source.test:
            sets = (source.labels, source.label), (source.test, source.test_label or source.label)
            lacking = any(any_lacks_crs(files, label, source.decimal) for files, label in sets)
            self.reading = replace(self.reading, crs_only_if_lacking=lacking)

    def _part(
        self, scene: Scene, labels: Labels, most: int, avoid: TrainedGround | None, floor: bool
    ) -> Part:
        pixels, groups, weights, _, notes = labelled_pixels(
            labels, scene.grid, most, self._seed, self._watch, avoid, floor
        )
        recipe = self.recipe.for_layers(scene.layers, scene.name)
        x, means = extract(scene, recipe, pixels.positions, self._workers, self._watch)
        texts, name = np.array(labels.texts, object)[pixels.codes], labels.path.name
        samples = Samples(x, texts, groups, np.arange(len(x)), self.recipe.columns, True, name)
        samples = replace(samples, weights=weights, components=self.recipe.components)
        if not (keep := np.asarray(usable(x).all(axis=1))).all():
            notes += _gap_notes(scene, samples, keep, np.isnan(means))
        samples = replace(samples.take(keep), rows=np.arange(keep.sum()), notes=tuple(notes))
        return Part(samples, pixels.take(keep), groups[keep], labels, scene.grid, means[keep])

    def train(self) -> Part:
        source, scene = self._source, self.scene
        if source.labels is None:
            raise InputError("The scene needs labels. Give polygons, points or a raster: --labels.")
        reading = replace(self.reading, join_touching=True)
        labels = open_labels(source.labels, scene.grid, scene.path, reading)
        return self._part(scene, labels, source.max_samples, None, floor=True)

    def test(self, train: Part) -> Part | None:
        source, scene = self._source, self.scene
        if source.test is None:
            return None
        if source.test_image:
            scene = Scene(source.test_image, source.test_mask, source.gaps, like=scene.layers)
            scene.match(self.scene.layers, self.scene.named)
        label, files = source.test_label or source.label, source.test
        reading = replace(self.reading, label=label, group=None, shrink=None, codes={}, colours={})
        if source.broad:  # the legend is that of the fine classes
            reading = replace(reading, legend=None)

        def part(grid: Grid | None) -> Part:
            """`grid` is the scene's as it lies on the training scene, if it does."""
            labels = open_labels(files, scene.grid, scene.path, reading, strict=False)
            avoid = TrainedGround(train.labels, train.grid, grid) if grid else None
            return self._part(scene, labels, MOST_TEST_PIXELS, avoid, floor=False)

        if scene is self.scene or (is_placed(scene.grid) and is_placed(train.grid)):
            return part(scene.grid)
        test = part(None)
        positions = train.pixels.positions, test.pixels.positions
        grid = placed_by_values((self.scene, scene), positions, (train.means, test.means))
        return part(grid) if grid else test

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
            replace(part, samples=replace(part.samples, labels=unified))
            for part, unified in zip(parts, labels, strict=True)
        )
        groups, notes, caveat = split(train, source)
        notes = [*surveyor.scene.notes, *train.samples.notes, *notes]
        train = replace(train, samples=replace(train.samples, groups=groups, notes=tuple(notes)))
        profile = surveyor.profile(train)
    if not tests:
        return Survey(surveyor.scene, train, None, profile, caveat)
    groups = blocks_of(tests[0], source.blocks, whole=True) if source.blocks else tests[0].natural
    test = replace(tests[0], samples=replace(tests[0].samples, groups="test " + groups))
    return Survey(surveyor.scene, train, test, profile, check_interleaved(train, test, source))
