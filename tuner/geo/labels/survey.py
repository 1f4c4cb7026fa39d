"""From a scene and its labels to samples, groups and the scene's profile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tuner._common.arrays import Floats, Ints, Mask
from tuner._common.errors import InputError, listed
from tuner._common.limits import FEWEST_PIXELS, MOST_FEATURES, MOST_PIXEL_VALUES, MOST_PIXELS
from tuner._common.progress import Watch, unwatched
from tuner.data.legend import read_legend
from tuner.data.quantities import as_codes
from tuner.data.samples import SIDES, Samples, losses, usable
from tuner.geo.features.extraction import extract
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.grid import Grid
from tuner.geo.labels.ground import TrainedGround, is_placed, placed_by_values
from tuner.geo.labels.joined import YearlyLabels
from tuner.geo.labels.periods import Dating
from tuner.geo.labels.pixels import Drawn, Labels, labelled_pixels
from tuner.geo.labels.reach import Reach, sees_edges
from tuner.geo.labels.reading import Reading, any_lacks_crs, is_by_year, open_labels
from tuner.geo.labels.splitting import Part, blocks_of, check_interleaved, near, split, spots_of
from tuner.geo.maps.palette import make_palette, ramp
from tuner.geo.scene.profile import Profile
from tuner.geo.scene.seasons import Season, series_times
from tuner.geo.scene.source import NONE, SceneSource
from tuner.geo.scene.stack import Scene
from tuner.geo.scene.years import for_recipe
from tuner.parallel.workers import Workers
from tuner.stats.labels import encode

MOST_TEST_PIXELS = 200_000
FEWEST_TEST_PIXELS, LEAST_TEST_SHARE = 200, 0.05  # that a buffer must leave, unless it leaves half
PROBES = 8


@dataclass(frozen=True)
class Survey:
    scene: Scene
    train: Part
    test: Part | None
    profile: Profile
    caveat: str  # on what its accuracy estimates, if the split lets it flatter
    sees_edges: bool
    reach: Reach
    by_year: bool  # whether the groups are years

    @property
    def places(self) -> Floats:
        """The training samples', for buffers. A year that is left out is near to no other."""
        train = self.train
        if not self.by_year or train.years is None:
            return train.places
        return train.places + np.outer(train.years, [2 * train.grid.width + 1000, 0])


def _gap_notes(scene: Scene, samples: Samples, keep: Mask, unseen: Mask) -> list[str]:
    """What nodata removed, and which bands removed a whole class."""

    def cause(chosen: Mask) -> str:
        bands = [scene.layers[place].name for place in np.flatnonzero(unseen[chosen].any(axis=0))]
        if not bands:
            columns = np.array(samples.features, object)[~usable(samples.x[chosen]).all(axis=0)]
            return f"no value of {listed(columns)}"
        place = f"a place outside {scene.area.path.name}, or " if scene.area else ""
        return f"{place}nodata{' or clouds' * scene.masked} in {listed(bands)}"

    if not keep.any():
        raise InputError(
            f"{samples.source}: every labelled pixel has {cause(~keep)} of {scene.name}. Check "
            "the labels' place" + (", and that the mask is 0 where clear." if scene.masked else ".")
        )
    note = (
        f"{samples.source}: left out {(~keep).sum():,} of {len(keep):,} pixels for {cause(~keep)}"
    )
    if samples.continuous:
        return [f"{note}."]
    return [f"{note} ({losses(samples.labels, keep)})."] + [
        f"The class {label!r} is lost to {cause(samples.labels == label)}."
        for label in pd.unique(samples.labels)
        if label not in samples.labels[keep]
    ]


def _seasons_note(labels: YearlyLabels, scene: Scene) -> str:
    start, days, dates = labels.season.start, labels.season.days, len(series_times(scene.layers))
    return (
        f"Each label takes the {days} days from {start} of its own year "
        f"({listed(labels.years, 12)}), on a calendar of {dates} dates. --season changes that."
    )


class _Surveyor:
    def __init__(self, source: SceneSource, seed: int, workers: Workers, watch: Watch) -> None:
        self._source, self._seed, self._workers, self._watch = source, seed, workers, watch
        self.scene = Scene(source.image, source.mask, source.gaps, source.dates, aoi=source.aoi)
        self.scene.take_in(source.features)
        self.sees_edges = False
        self.season: Season | None = None
        self._years: dict[int, Scene] = {}
        keys = {"label", "group", "crs", "ignore", "shrink", "label_case", "decimal"}
        legend = read_legend(source.legend) if source.legend else None
        self.reading = Reading(legend=legend, **source.model_dump(include=keys))
        if source.crs and source.labels and source.test:
            sets = (source.labels, source.label), (source.test, source.test_label or source.label)
            lacking = any(any_lacks_crs(files, label, source.decimal) for files, label in sets)
            self.reading = replace(self.reading, crs_only_if_lacking=lacking)

    def _on_a_calendar(self, season: Season, years: Sequence[int]) -> list[int]:
        """Those of the labelled years that the training scene covers."""
        layers = self.scene.layers
        calendar = season.calendar(series_times(layers), years)
        like = [replace(layer, times=calendar * bool(layer.times)) for layer in layers]
        self._years = self.scene.by_year(like, season)
        return [year for year in years if year in self._years]

    def _scenes(self, labels: Labels, years: Mapping[int, Scene], plain: Scene) -> list[Scene]:
        return (
            [years[year] for year in labels.years] if isinstance(labels, YearlyLabels) else [plain]
        )

    def _part(self, scenes: Sequence[Scene], labels: Labels, drawn: Drawn) -> Part:
        scene, (pixels, groups, weights, _, notes) = scenes[0], drawn
        recipe = self.recipe.for_layers(scene.layers, scene.name)
        spots = spots_of(labels, pixels, scene.grid)
        x, means = extract(scenes, recipe, spots, self._workers, self._watch)
        texts, name = labels.values(pixels), labels.path.name
        samples = Samples(x, texts, groups, np.arange(len(x)), self.recipe.columns, True, name)
        samples = replace(
            samples, weights=weights, components=recipe.components, windows=recipe.windows
        )
        samples = replace(samples, continuous=labels.continuous)
        if not (keep := np.asarray(usable(x).all(axis=1))).all():
            notes += _gap_notes(scene, samples, keep, np.isnan(means))
        samples = replace(samples, notes=tuple(notes))
        return Part(samples, pixels, groups, labels, scene.grid, means, scenes).take(keep)

    def train(self, means: bool, smoothing: bool, continuous: bool | None) -> Part:
        source, scene = self._source, self.scene
        if source.labels is None:
            raise InputError("The scene needs labels. Give polygons, points or a raster: --labels.")
        continuous = False if source.legend and continuous is None else continuous
        reading = replace(self.reading, join_touching=True, continuous=continuous)
        if source.season != NONE and not source.as_before and (times := series_times(scene.layers)):
            reading = replace(reading, dating=Dating(times, self._on_a_calendar, source.season))
        labels = open_labels(source.labels, scene.grid, scene.path, reading)
        scene = (scenes := self._scenes(labels, self._years, scene))[-1]
        self.recipe = scene.recipe(source.features)
        held = max(FEWEST_PIXELS, MOST_PIXEL_VALUES // len(self.recipe.columns))
        most = source.max_samples or min(MOST_PIXELS, held)
        drawn = labelled_pixels(labels, scene.grid, most, self._seed, self._watch, floor=True)
        if isinstance(labels, YearlyLabels):
            self.season = labels.season
            drawn.notes.append(_seasons_note(labels, scene))
        elif source.season not in (None, NONE):
            raise InputError(
                "--season needs a series with dates, and labels with the fields from and to, "
                "date or year."
            )
        if means and self.recipe.components:
            raise InputError("context: means do not go with pca. Leave out one or the other.")
        if means or smoothing:
            places = np.column_stack(np.divmod(drawn.pixels.positions, scene.grid.width))
            codes = (
                as_codes(labels.values(drawn.pixels)) if labels.continuous else drawn.pixels.codes
            )
            self.sees_edges = sees_edges(places, codes)
            room = len(SIDES) * len(self.recipe.columns) <= MOST_FEATURES
            self.recipe = self.recipe.with_context(scene.sample, means and self.sees_edges and room)
            if means and self.recipe.windows == 1:
                cause = "the labels show no edges" if room else "there are too many features"
                drawn.notes.append(f"Neighbourhood means were not tried: {cause}.")
        return self._part(scenes, labels, drawn)

    def test(self, train: Part) -> Part | None:
        source, scene = self._source, self.scene
        if source.test is None:
            return None
        if source.test_image:
            scene = Scene(source.test_image, source.test_mask, source.gaps, like=self.recipe.layers)
            scene.match(self.recipe.layers, self.scene.named)
        years = for_recipe(scene, self.recipe, self.season)
        label, files = source.test_label or source.label, source.test
        reading = replace(self.reading, label=label, group=None, shrink=None, codes={}, colours={})
        reading = replace(reading, continuous=train.labels.continuous)
        if self.season and (times := series_times(scene.layers)):
            dating = Dating(
                times, lambda _, ours: [y for y in ours if y in years], None, self.season
            )
            reading = replace(reading, dating=dating)
        if source.broad:  # the legend is that of the fine classes
            reading = replace(reading, legend=None)

        def part(grid: Grid | None) -> Part:
            """`grid` is the scene's as it lies on the training scene, if it does."""
            labels = open_labels(files, scene.grid, scene.path, reading, strict=False)
            if len(years) > 1 and not isinstance(labels, YearlyLabels):
                raise InputError(
                    f"{labels.path} has no dates to say which year it tests. Add them."
                )
            scenes = self._scenes(labels, years, next(iter(years.values())))
            avoid = TrainedGround(train.labels, train.grid, grid) if grid else None
            most = MOST_TEST_PIXELS
            drawn = labelled_pixels(labels, scene.grid, most, self._seed, self._watch, avoid)
            return replace(self._part(scenes, labels, drawn), placed=grid)

        if scene is self.scene or (is_placed(scene.grid) and is_placed(train.grid)):
            return part(scene.grid)
        test = part(None)
        positions = train.pixels.positions, test.pixels.positions
        grid = placed_by_values((self.scene, scene), positions, (train.means, test.means))
        return part(grid) if grid else test

    def profile(self, train: Part) -> Profile:
        scene, positions = self.scene, train.pixels.positions
        probes: Ints = positions[np.linspace(0, len(positions) - 1, PROBES).astype(int)]
        labels, reading = train.samples.labels, self.reading
        if train.samples.continuous:
            palette = ramp(labels)
        else:
            palette = make_palette(encode(labels=labels)[0], reading.codes, reading.colours)
        return Profile(
            layers=train.scenes[0].layers,
            season=self.season,
            named=scene.named,
            features=self.recipe.written(),
            context=self.recipe.context,
            gaps=self._source.gaps,
            masked=scene.masked,
            palette=palette,
            typical=np.nan_to_num(train.means).mean(axis=0).tolist(),
            probes=probes.tolist(),
            fingerprint=scene.fingerprint(probes.tolist()),
        )


def _beyond(train: Part, test: Part, wanted: Reach) -> tuple[Part, Reach]:
    """The test pixels that see no training pixel, with the most context that leaves enough."""
    name, count, notes = test.labels.path.name, len(test.samples), []
    for reach in wanted.narrowing():
        far = ~near(train, test, reach.pixels) if reach else np.ones(count, bool)
        if far.sum() >= min(count / 2, max(FEWEST_TEST_PIXELS, count * LEAST_TEST_SHARE)):
            break
    if not far.all():
        notes.append(
            f"{name}: left out {(~far).sum():,} of {count:,} pixels within {reach.pixels} pixels "
            "of a training pixel, since spatial context reaches that far."
        )
    notes = [*test.samples.notes, *notes, *reach.note(wanted, f"would leave too little of {name}")]
    return replace(test, samples=replace(test.samples, notes=tuple(notes))).take(far), reach


def survey(
    source: SceneSource,
    seed: int,
    threads: int | None,
    watch: Watch = unwatched,
    *,
    means: bool = False,
    smoothing: bool = False,
    continuous: bool | None = None,
) -> Survey:
    """`means` and `smoothing` are the spatial context that the job would like to try."""
    with bounded_cache(), Workers(threads) as workers:
        surveyor = _Surveyor(source, seed, workers, watch)
        train = surveyor.train(means, smoothing, continuous)
        parts = [train, *filter(None, [surveyor.test(train)])]
        surveyor.reading.check_ignored()
        labels = [part.samples.labels for part in parts]
        labels = labels if train.samples.continuous else source.unified(labels)
        train, *tests = (
            replace(part, samples=replace(part.samples, labels=unified))
            for part, unified in zip(parts, labels, strict=True)
        )
        groups, notes, caveat = split(train, source)
        notes = [*surveyor.scene.notes, *train.samples.notes, *notes]
        train = replace(train, samples=replace(train.samples, groups=groups, notes=tuple(notes)))
        profile = surveyor.profile(train)
    reach = Reach(surveyor.recipe.steps_margin, surveyor.recipe.windows > 1, smoothing)
    found = Survey(
        *(train.scenes[-1], train, None, profile, caveat, surveyor.sees_edges, reach),
        by_year=is_by_year(source.group) and train.years is not None and source.split != "pixel",
    )
    if not tests:
        return found
    groups = blocks_of(tests[0], source.blocks, whole=True) if source.blocks else tests[0].natural
    test = replace(tests[0], samples=replace(tests[0].samples, groups="test " + groups))
    check_interleaved(train, test, source)
    test, reach = _beyond(train, test, reach)
    return replace(found, test=test, caveat=check_interleaved(train, test, source), reach=reach)
