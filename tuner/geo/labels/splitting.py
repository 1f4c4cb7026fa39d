"""The groups of a scene's samples that no split divides, and what an accuracy then holds for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner._common.errors import InputError, listed
from tuner.data.places import block_names
from tuner.data.samples import Samples
from tuner.geo.io.grid import Grid, is_located
from tuner.geo.labels.joined import YearlyLabels
from tuner.geo.labels.pixels import Labels, Pixels
from tuner.geo.labels.reading import is_by_year
from tuner.geo.scene.source import SceneSource
from tuner.geo.scene.stack import Scene
from tuner.stats.labels import group_codes

ENOUGH_UNITS = 5
FEWEST_GROUPS = 3  # of a class: one to assess, one to validate and one to train
BLOCKS_ACROSS, LEAST_BLOCK = 5, 4  # for cutting up a polygon; the latter in pixels
DOMINANT, LARGE = 0.2, 0.05  # shares of the labelled pixels; the first is more than a fold holds
FEW_TOUCH, MOST_TOUCH = 0.1, 0.5  # shares of the test pixels; the first is where polygons meet
TIMES_MEDIAN = 5  # a large field's size, at the least, so that one among its equals stays whole


def spots_of(labels: Labels, pixels: Pixels, grid: Grid) -> Ints:
    """The positions, counted on through the labels' years as if those lay one below the other."""
    turns = labels.turns(pixels) if isinstance(labels, YearlyLabels) else 0
    return pixels.positions + turns * grid.width * grid.height


@dataclass(frozen=True)
class Part:
    """Training or test samples, and where they came from."""

    samples: Samples
    pixels: Pixels
    natural: Array  # each sample's group by polygon, whatever the split
    labels: Labels
    grid: Grid
    means: Floats  # (sample, layer)
    scenes: Sequence[Scene]  # the scene in each season that the labels have, or else as it is
    placed: Grid | None = None  # a test scene's grid as it lies on the training scene, if it does

    def take(self, chosen: Mask) -> "Part":
        samples = replace(self.samples.take(chosen), rows=np.arange(chosen.sum()))
        pixels, natural, means = self.pixels.take(chosen), self.natural[chosen], self.means[chosen]
        return replace(self, samples=samples, pixels=pixels, natural=natural, means=means)

    @property
    def years(self) -> Ints | None:
        """Each sample's, if the labels are dated."""
        if not isinstance(self.labels, YearlyLabels):
            return None
        return np.array(self.labels.years)[self.labels.turns(self.pixels)]

    @property
    def spots(self) -> Ints:
        return spots_of(self.labels, self.pixels, self.grid)

    @property
    def places(self) -> Floats:
        """(sample, column and row)"""
        rows, columns = np.divmod(self.pixels.positions, self.grid.width)
        return np.column_stack([columns + 0.5, rows + 0.5])


def blocks_of(part: Part, length: str, whole: bool) -> Array:
    """Each sample's block. A group that is larger than one comes apart into its polygons first."""
    places = part.places / part.grid.pixels_along(length)
    groups: Ints = group_codes(part.natural, len(places))
    if not whole:
        by_group = pd.DataFrame(places).groupby(groups)
        fits = (by_group.transform("max") - by_group.transform("min") <= 1).all(axis=1)
        groups = np.where(fits, groups, len(places) + part.pixels.units)
    return block_names(places, groups, whole)


def _side(part: Part, chosen: Array) -> int:
    """In pixels, of the blocks that would cut up the chosen samples' groups."""
    places = pd.DataFrame(part.places[chosen]).groupby(part.natural[chosen])
    across = float((places.max() - places.min() + 1).max(axis=1).median())
    return math.ceil(across / BLOCKS_ACROSS)


def _sizes(part: Part) -> pd.Series:
    """The share of the labelled pixels that each sample stands for."""
    weights = part.samples.weights
    sizes = pd.Series(np.ones(len(part.natural)) if weights is None else weights)
    return sizes / sizes.sum()


def _is_large(sizes: pd.Series) -> pd.Series:
    return sizes > max(LARGE, TIMES_MEDIAN * sizes.median())


def _dominant(part: Part) -> list[str]:
    """The large groups, if one is so large that no fold without it is like the final model."""
    sizes = _sizes(part).groupby(part.natural).sum()
    return list(sizes.index[_is_large(sizes)]) if sizes.max() > DOMINANT else []


def _merged(part: Part) -> list[str]:
    """The groups of touching polygons that leave most classes too few groups to validate on."""
    samples = pd.DataFrame({"group": part.natural, "unit": part.pixels.units})
    counts = samples.groupby(part.samples.labels).nunique()
    if counts["group"].median() >= FEWEST_GROUPS:
        return []
    short = counts.index[(counts["group"] < FEWEST_GROUPS) & (counts["unit"] >= FEWEST_GROUPS)]
    units = samples[np.isin(part.samples.labels, short)].groupby("group")["unit"].nunique()
    return list(units.index[units > 1])


def _by_blocks(part: Part, length: str, whole: bool) -> tuple[Array, str, int]:
    """The blocks, a note on them, and how many groups they cut."""
    blocks = blocks_of(part, length, whole)
    cut = int((pd.Series(blocks).groupby(part.natural).nunique() > 1).sum())
    ending = f", which cut {cut:,} {part.labels.noun}s that are larger." if cut else "."
    return blocks, f"Split by {len(set(blocks)):,} blocks of {length}{ending}", cut


def _cut(part: Part, names: list[str]) -> tuple[Array, list[str], str]:
    """As `split`, with those groups in blocks. Polygons of an ordinary size stay whole."""
    labels, units, sizes = part.samples.labels, part.pixels.units, _sizes(part)
    if not (chosen := pd.Series(part.natural).isin(names).to_numpy()).any():
        return part.natural, [], ""
    side = max(LEAST_BLOCK, _side(part, chosen))
    large = _is_large(sizes.groupby(units).sum())[units].to_numpy()
    pieces = np.where(large, units.max() + 1 + np.arange(len(units)), units)
    pieces = np.where(chosen, pieces, -1 - group_codes(part.natural, len(units)))
    blocks = block_names(part.places / side, pieces, whole=True)
    # A field is held out with the blocks around it. Alone, it would be judged by a model that
    # learnt its very edges as another class. But no class may be left with too few groups by that.
    sharing = np.where(pd.Series(blocks).isin(blocks[chosen]), blocks, part.natural)
    few = pd.Series(sharing).groupby(labels).transform("nunique") < ENOUGH_UNITS
    apart = ~chosen & few.groupby(part.natural).transform("any").to_numpy()
    groups = np.where(apart, part.natural, sharing)
    cut = pd.Series(groups).groupby(part.natural).transform("nunique").to_numpy() > 1
    if not cut.any():
        return part.natural, [], ""
    share, classes = f"{sizes[cut].sum():.0%}", listed(pd.unique(labels[cut]).tolist())
    note = (
        f"The largest fields of {classes} hold {share} of the labelled pixels, too many to hold "
        f"out whole. They are cut into {len(set(groups[cut])):,} blocks of {side}px."
    )
    caveat = (
        f"For the {share} of the pixels that lie in fields which were cut into blocks, it holds "
        "within those fields and not for new ones."
    )
    return groups, [note], caveat


def _by_year(part: Part, years: Ints) -> tuple[Array, list[str], str]:
    """A class of one year could not be learnt without that year, so it is a group that trains."""
    names, labels = years.astype(str).astype(object), part.samples.labels
    if len(set(years)) < FEWEST_GROUPS:
        raise InputError(
            f"--group year needs labels of {FEWEST_GROUPS} years: one to assess, one to tune on "
            f"and one to train. These are of {listed(sorted(set(years.tolist())))}."
        )
    lone = pd.Series(years).groupby(labels).transform("nunique").to_numpy() == 1
    names[lone] += " " + labels[lone].astype(str).astype(object)
    caveat = "Each year was left out in turn, so it holds for another year at the labelled places."
    return names, [], caveat


def split(part: Part, source: SceneSource) -> tuple[Array | None, list[str], str]:
    """The training samples' groups, notes on them, and a caveat on the accuracy."""
    noun, notes = part.labels.noun, []
    if part.samples.continuous:  # which is split as a single class would be
        labels = np.full(len(part.natural), source.label, object)
        part = replace(part, samples=replace(part.samples, labels=labels))
    counts = pd.Series(part.natural).groupby(part.samples.labels).nunique()
    if scarce := [f"{str(label)!r} has {n}" for label, n in counts.items() if n < ENOUGH_UNITS]:
        notes.append(
            f"These classes need more {noun}s: {', '.join(scarce)}. Label at least {ENOUGH_UNITS} "
            "of each, spread over the scene."
        )
    if source.split == "pixel":
        caveat = "Neighbouring pixels were on both sides of the splits, which flatters it."
        return None, notes, caveat
    if is_by_year(source.group) and part.years is not None:
        if source.blocks:
            raise InputError("--group year holds out whole years. Leave out --blocks.")
        return _by_year(part, part.years)
    if source.blocks:
        blocks, note, cut = _by_blocks(part, source.blocks, whole=bool(source.group))
        caveat = f"The blocks cut {cut:,} {noun}s, so it holds within those and not for new ones."
        return blocks, [*notes, note], caveat if cut else ""
    merged = [] if source.group else _merged(part)
    lone = counts.max() == 1 and not merged
    if lone and (side := _side(part, np.ones(len(part.natural), bool))) >= LEAST_BLOCK:
        blocks, note, _ = _by_blocks(part, f"{side}px", whole=False)
        caveat = f"No class has a second {noun}, so it holds only within those labelled."
        return blocks, [*notes, note], caveat
    groups, more, caveat = _cut(part, [] if source.group else sorted({*merged, *_dominant(part)}))
    return groups, notes + more, caveat


def near(train: Part, test: Part, pixels: int, by_class: bool = False) -> Mask:
    """The test samples that lie within so many pixels of a training sample."""
    if (grid := test.placed) is None:
        return np.zeros(len(test.samples), bool)
    if is_located(train.grid.crs) and is_located(grid.crs):
        places = train.grid.to_pixels(grid.centres(test.pixels.positions), grid.crs)
    else:
        places = np.column_stack(~train.grid.transform @ grid.transform @ tuple(test.places.T))
    labels = np.concatenate([train.samples.labels, test.samples.labels])
    # An axis on which no two classes touch.
    apart = (pixels + 1) * pd.factorize(labels)[0] * by_class
    places = np.where(np.isfinite(places), places, -2 - pixels)  # those with no place there
    points = np.column_stack([np.floor(np.vstack([train.places, places])), apart])
    trained, tested = np.split(points, [len(train.samples)])
    distances = KDTree(trained).query(tested, p=np.inf, distance_upper_bound=pixels + 0.5)[0]
    return np.asarray(np.isfinite(distances))


def check_interleaved(train: Part, test: Part, source: SceneSource) -> str:
    """Refuse test pixels that were picked from among the training pixels. Returns a caveat."""
    if source.test_image and not (is_located(train.grid.crs) and is_located(test.grid.crs)):
        return ""
    share = near(train, test, 1, by_class=not (source.broad or train.samples.continuous)).mean()
    finding = f"{share:.0%} of the pixels of {test.labels.path.name} touch a training pixel"
    if share > MOST_TOUCH and source.split != "pixel":
        raise InputError(
            f"{finding}, which would flatter the accuracy. Keep each field in one set, or give "
            "both as --labels and let tuner split them. --split pixel allows it all the same."
        )
    return f"{finding}, which flatters it." if share > FEW_TOUCH else ""
