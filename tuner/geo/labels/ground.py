"""Which pixels of a test scene lie on ground that the training labels cover."""

from dataclasses import replace

import numpy as np
import pandas as pd
from rasterio import warp
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.windows import Window

from tuner._common.arrays import Array, Floats, Ints, Mask
from tuner.geo.io.gdal import anywhere
from tuner.geo.io.grid import Grid, is_located
from tuner.geo.labels.joined import JoinedLabels
from tuner.geo.labels.pixels import Labels
from tuner.geo.labels.shapes import ShapeLabels
from tuner.geo.scene.stack import Scene

PLANE = CRS.from_epsg(3857)  # any CRS will do for two grids that share an unknown one
PATCH = 32  # pixels each way, in which two scenes are compared
SAME_SLOPES, FEWEST_SLOPES = 0.95, 50  # a share, which is a half by chance, and of how many


def is_placed(grid: Grid) -> bool:
    return is_located(grid.crs) or not grid.transform.is_identity


def _cut(grid: Grid, strip: Window) -> Grid:
    """Never at the identity, which GDAL takes for no transform at all."""
    part = grid.cut(strip)
    shift = Affine.identity() if grid.crs else Affine.translation(0.5**0.5, 0)
    return replace(part, crs=grid.crs or PLANE, transform=shift @ part.transform)


class TrainedGround:
    """Called with a strip of the grid `test`, gives the positions there that must not test."""

    def __init__(self, labels: Labels, train: Grid, test: Grid) -> None:
        if not (is_located(train.crs) and is_located(test.crs)):
            train, test = replace(train, crs=None), replace(test, crs=None)
        self._labels, self._train, self._test = labels, train, test
        members = labels.members if isinstance(labels, JoinedLabels) else [labels]
        # On a finer grid, a polygon also holds pixels beside those that it held in training.
        self._outlines = [
            member.covering(train, test)
            for member in members
            if isinstance(member, ShapeLabels) and train != test
        ]

    def __call__(self, strip: Window) -> Ints:
        if self._train == self._test:
            return self._labels.covered(strip)
        target = _cut(self._test, strip)
        found = [outline(strip)[0] for outline in self._outlines]
        for rows in self._train.strips():
            source = _cut(self._train, rows)
            # A strip's edge bends in another CRS, so its corners alone do not tell.
            reaches = source.crs != target.crs or source.overlaps(target)
            if reaches and len(covered := self._labels.covered(rows)):
                shared = _overlapping(covered - rows.row_off * rows.width, source, target)
                found.append(np.flatnonzero(shared) + strip.row_off * strip.width)
        return np.concatenate([np.zeros(0, np.int64), *found])


def _overlapping(positions: Ints, source: Grid, target: Grid) -> Mask:
    """The pixels of `target` that share any ground with those positions of `source`."""
    rows, cols = np.divmod(positions, source.width)
    top, left = rows.min(), cols.min()
    covered = np.zeros((rows.max() - top + 1, cols.max() - left + 1), np.uint8)
    covered[rows - top, cols - left] = 1
    # GDAL skips a pixel that lies mostly beyond the source, so the source gets a margin.
    margin = int(np.ceil(target.pixel_size.max() / source.pixel_size.min())) + 1
    margin = min(margin, max(source.width, source.height))
    shared = np.zeros((target.height, target.width), np.uint8)
    with anywhere():
        warp.reproject(
            np.pad(covered, margin),
            shared,
            src_transform=source.transform @ Affine.translation(left - margin, top - margin),
            src_crs=source.crs,
            dst_transform=target.transform,
            dst_crs=target.crs,
            resampling=Resampling.max,
            tolerance=0,
        )
    return shared.astype(bool)


def _same_picture(train: Scene, test: Scene, place: Array, offset: Array) -> bool:
    """Whether both rise and fall alike around `place`, a column and row of `test`.

    That holds for a copy on another scale too, but not for two pictures of like ground.
    """
    sizes = [np.array([scene.grid.width, scene.grid.height]) for scene in (train, test)]
    start = np.maximum(np.maximum(place - PATCH // 2, -offset), 0)
    end = np.min([start + PATCH, sizes[0] - offset, sizes[1]], axis=0)
    if (end <= start).any():
        return False
    a, b = (
        np.sign(
            np.diff(scene.read(Window(*corner.tolist(), *(end - start).tolist()), masked=False))
        )
        for scene, corner in ((train, start + offset), (test, start))
    )
    if a.shape != b.shape:  # series of different lengths
        return False
    sloping = np.abs(a * b) == 1
    return bool(sloping.sum() >= FEWEST_SLOPES and (a == b)[sloping].mean() >= SAME_SLOPES)


def placed_by_values(
    scenes: tuple[Scene, Scene], positions: tuple[Ints, Ints], values: tuple[Floats, Floats]
) -> Grid | None:
    """The test scene's grid on the training scene's, if their pixels show one to hold the other's.

    Each pair is of training and test: the samples' positions, and their (sample, layer) values.
    """
    tables = []
    for scene, where, found in zip(scenes, positions, values, strict=True):
        rows, cols = np.divmod(where, scene.grid.width)
        keys = pd.util.hash_pandas_object(pd.DataFrame(found.astype(np.float32)), index=False)
        tables.append(pd.DataFrame({"key": keys, "col": cols, "row": rows}))
    train, test = scenes
    twins = tables[0].drop_duplicates("key").merge(tables[1], on="key", suffixes=("_train", ""))
    places = twins[["col", "row"]].to_numpy()
    offsets = twins[["col_train", "row_train"]].to_numpy() - places
    _, first, votes = np.unique(offsets, axis=0, return_index=True, return_counts=True)
    guesses = [(places[twin], offsets[twin]) for twin in first[np.argsort(-votes)[:3]]]
    guesses.append((tables[1][["col", "row"]].to_numpy()[len(tables[1]) // 2], np.zeros(2, int)))
    for place, offset in guesses:
        if _same_picture(train, test, place, offset):
            transform = train.grid.transform @ Affine.translation(*offset.tolist())
            return replace(test.grid, crs=train.grid.crs, transform=transform)
    return None
