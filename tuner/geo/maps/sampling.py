"""Probability samples of a map, whose classes are the strata."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError, listed, outages, unknown
from tuner._common.files import replacing
from tuner.data.table import Column
from tuner.data.writing import FORMATS, write_table
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.io.grid import Grid, is_located, reproject
from tuner.geo.io.parts import shapefile_parts
from tuner.geo.io.vectors import DRIVERS, WGS84, write_layer
from tuner.geo.maps.classmap import ClassMap
from tuner.geo.maps.doubts import MOST_DOUBTFUL, USUAL_DOUBTFUL, doubtful_pixels
from tuner.geo.maps.palette import ARROW
from tuner.stats.allocation import apportion
from tuner.stats.areas import cochran_size

DESIGN, UNCERTAIN = "design", "uncertain"
DESIGNS = ("equal", "proportional", "systematic", UNCERTAIN)
DATES = "earlier", "later"  # the fields that say what a transition really was
STRATUM, AREA, TOTAL = "stratum", "area", "map_area"  # short enough for a Shapefile
FEWEST = 2  # points in a stratum, to show its variance
MOST_POINTS = 10**7

Spacing = str | float | Mapping[str | int, str | float]

logger = logging.getLogger(__name__)


def _random(source: ClassMap, quotas: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Draw each class's pixels by their rank in the map, then go and find them."""
    ranks = [
        rng.choice(n, quota, replace=False) for n, quota in zip(source.counts, quotas, strict=True)
    ]
    for strip in source.grid.strips():
        codes = source.read(strip).ravel().astype(np.int16)
        for code, wanted in enumerate(ranks):
            members = np.flatnonzero(codes == code)
            here = wanted[(wanted >= 0) & (wanted < len(members))]
            yield members[here] + strip.row_off * strip.width
            wanted -= len(members)


def _systematic(source: ClassMap, steps: Floats, rng: np.random.Generator) -> Iterator[Ints]:
    """`steps` is (class, columns and rows). Classes with the same steps share one lattice."""
    grid, origin = source.grid, rng.random(2)
    for step in np.unique(steps.clip(min=1), axis=0):
        cols, rows = (
            np.arange(start * stride, size, stride).astype(np.int64)
            for start, stride, size in zip(origin, step, (grid.width, grid.height), strict=True)
        )
        if len(cols) * len(rows) > 4 * MOST_POINTS:
            raise InputError(f"That spacing gives over {MOST_POINTS:,} points. Widen it.")
        positions = (rows[:, None] * grid.width + cols).ravel()
        ours = np.flatnonzero((steps.clip(min=1) == step).all(axis=1))
        yield positions[np.isin(source.at(positions), ours)]


def _steps(source: ClassMap, spacing: Spacing | None, size: int) -> Floats:
    grid = source.grid
    if spacing is None:
        ground = math.sqrt(source.counts.sum() / size * grid.pixel_size.prod()) / grid.pixel_size
        # Whole steps keep the lattice regular, unless they would change the size much.
        return np.tile(np.where(ground >= 10, ground.round(), ground), (len(source.codes), 1))
    if not isinstance(spacing, Mapping):
        spacing = dict.fromkeys(source.codes, spacing)
    given = {str(name): str(length) for name, length in spacing.items()}
    lengths = {name: given.get(name, given.get(str(code))) for code, name in source.names.items()}
    if missing := [name for name, length in lengths.items() if length is None]:
        raise InputError(f"There is no spacing for {listed(missing)}. Give one for each class.")
    return np.array([grid.pixels_along(str(lengths[source.names[code]])) for code in source.codes])


def _write(points: pd.DataFrame, grid: Grid, out: Path) -> None:
    fields: dict[str, Column] = {str(name): pa.array(points[name]) for name in points}
    xy = points[["x", "y"]].to_numpy()
    if out.suffix.lower() in FORMATS:
        if is_located(grid.crs):  # a table has no other way to say where it is
            fields["longitude"], fields["latitude"] = reproject(grid.crs, WGS84, xy).T
        write_table(fields, out)
        return
    crs = grid.crs
    if out.suffix.lower() == ".geojson" and is_located(crs):  # as its standard demands
        xy, crs = reproject(crs, WGS84, xy), WGS84
    with replacing(out) as draft:
        write_layer(draft, out, "sample", shapely.points(xy), crs, fields)


def _points(grid: Grid, positions: Ints, blanks: Sequence[str]) -> pd.DataFrame:
    x, y = grid.centres(positions).T
    return pd.DataFrame(
        {"point": np.arange(len(x)) + 1, "x": x, "y": y} | dict.fromkeys(blanks, "")
    )


def _uncertain(path: Path, size: int) -> tuple[Grid, pd.DataFrame]:
    with bounded_cache():
        grid, found = doubtful_pixels(path, size)
    points = _points(grid, found["position"].to_numpy(), ["class"]).assign(**{DESIGN: UNCERTAIN})
    return grid, points.join(found.drop(columns="position"))


def _stratified(
    path: Path, design: str, size: int, spacing: Spacing | None, seed: int
) -> tuple[Grid, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    with bounded_cache():
        source = ClassMap(path)
        for note in source.check_zeros():
            logger.warning(note)
        areas = source.areas()
        if design == "systematic":
            parts = _systematic(source, _steps(source, spacing, size), rng)
        else:
            shares = areas if design == "proportional" else np.ones(len(areas))
            parts = _random(source, apportion(shares, size, FEWEST, source.counts), rng)
        positions = rng.permutation(np.concatenate(list(parts)))
        strata = source.at(positions)
    if len(positions) == 0:
        raise InputError(f"No point of the lattice falls on a class of {path}. Narrow the spacing.")
    names, counts = np.array(list(source.names.values())), np.bincount(strata, minlength=len(areas))
    if (counts < FEWEST).any():
        logger.warning(f"Under {FEWEST} points fell in {listed(names[counts < FEWEST].tolist())}.")
    of_change = all(ARROW in name for name in names)
    points = _points(source.grid, positions, DATES if of_change else ["class"])
    points[STRATUM], points[AREA], points[TOTAL] = names[strata], areas[strata], areas.sum()
    return source.grid, points


@outages()
def sample_map(
    path: str | Path,
    design: str = "proportional",
    size: int | None = None,
    *,
    spacing: Spacing | None = None,
    seed: int = 0,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Draw points from a map for you to label.

    Args:
        path: A raster of classes, or for the design `"uncertain"` a raster of probabilities.
        design: `"proportional"`, `"equal"` or `"systematic"` draws a probability sample, in random
            order. `"uncertain"` gives the most doubtful points first, to train on.
        size: The number of points in all. By default it is enough to know the accuracy to within
            5%, or 50 for `"uncertain"`.
        spacing: In place of `size`, the step of a systematic sample, or a step for each class.
        seed: Fixes which points are drawn.
        out: A file to write the points to.

    Returns:
        A data frame of points at the centres of pixels, with an empty `class` to fill in.
    """
    if design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    if spacing is not None and (design != "systematic" or size):
        raise InputError("A spacing is for the systematic design, and takes the place of a size.")
    usual, most = (
        (USUAL_DOUBTFUL, MOST_DOUBTFUL) if design == UNCERTAIN else (cochran_size(), MOST_POINTS)
    )
    if not 1 <= (size := usual if size is None else size) <= most:
        raise InputError(f"The size must be from 1 to {most:,}, not {size:,}.")
    if out and Path(out).suffix.lower() not in (*DRIVERS, *FORMATS):
        raise InputError(f"{out}: {unknown('format', Path(out).suffix, (*DRIVERS, *FORMATS))}")
    for file in (Path(out), *shapefile_parts(Path(out))) if out else ():
        if file.exists():
            raise InputError(f"{file} exists, and may hold labels by now. Choose another --out.")
    if design == UNCERTAIN:
        grid, points = _uncertain(Path(path), size)
    else:
        grid, points = _stratified(Path(path), design, size, spacing, seed)
    if out:
        _write(points, grid, Path(out))
    return points
