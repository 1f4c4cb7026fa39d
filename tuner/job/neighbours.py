"""Labels of single pixels, smoothed exactly as a map's are."""

from collections.abc import Sequence

import numpy as np

from tuner._common.arrays import Ints
from tuner._common.progress import unwatched
from tuner.evaluation.vote import Vote
from tuner.geo.features.context import DISC, RADIUS, Around, Smoothing
from tuner.geo.features.extraction import extract
from tuner.geo.io.gdal import bounded_cache
from tuner.geo.labels.survey import Survey
from tuner.geo.scene.stack import Scene
from tuner.parallel.workers import Workers
from tuner.result.model import Model, on_usable_rows

MOST_VALUES = 2 * 10**7  # of neighbours, in memory at once
MOST_DRAWN, FEWEST_DRAWN = 2000, 200  # training pixels, by which the smoothing is chosen
TILE = 64  # pixels that are taken together lie in squares this wide, to share their neighbours


def _around(survey: Survey, scenes: Sequence[Scene], spots: Ints, workers: Workers) -> Around:
    scene = scenes[0]
    grid, recipe = scene.grid, survey.profile.recipe.for_layers(scene.layers, scene.name)
    down, across = np.indices(DISC.shape)[..., None] - RADIUS
    rows, cols = spots // grid.width % grid.height + down, spots % grid.width + across
    on = DISC[..., None] & (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
    places = np.full(on.shape, -1)
    wanted, places[on] = np.unique((spots + down * grid.width + across)[on], return_inverse=True)
    with bounded_cache():
        x = extract(scenes, recipe, wanted, workers, unwatched)[0]
    return Around(x, places, RADIUS, recipe.context)


def _at_once(survey: Survey) -> int:
    width = len(survey.train.samples.features) + 2 * len(survey.profile.palette)  # with scores
    return max(FEWEST_DRAWN, MOST_VALUES // (int(DISC.sum()) * width))


def smoothed_codes(
    model: Model, survey: Survey, scenes: Sequence[Scene], spots: Ints, workers: Workers
) -> Ints:
    rows, cols = np.divmod(spots, scenes[0].grid.width)
    order, codes = np.lexsort((cols // TILE, rows // TILE)), np.empty(len(spots), np.int64)
    for batch in np.array_split(order, 1 + len(order) // _at_once(survey)):
        around = _around(survey, scenes, spots[batch], workers)
        parts = np.array_split(np.arange(len(batch)), min(workers.count, len(batch)))
        codes[batch] = np.concatenate([*workers.map(model.map_answers, map(around.part, parts))])
    return codes


class Neighbours:
    """Those of a draw of these training pixels, read once for all folds."""

    def __init__(self, survey: Survey, rows: Ints, seed: int, workers: Workers) -> None:
        order = np.random.default_rng(seed).permutation(rows)
        self._drawn = np.sort(order[: min(MOST_DRAWN, _at_once(survey))])
        self._around = _around(
            survey, survey.train.scenes, survey.train.spots[self._drawn], workers
        )
        # Labels that never meet an edge would always favour the smoothing that blurs edges most.
        self.kinds: list[Smoothing] = ["edges", "none"]
        self.kinds += ["plain"] if survey.sees_edges else []

    def has(self, rows: Ints) -> Ints:
        return np.flatnonzero(np.isin(rows, self._drawn))

    def labels(self, vote: Vote, rows: Ints) -> list[Ints]:
        """Of these samples, with each of `kinds`."""
        if not len(rows):
            return [rows] * len(self.kinds)
        around = self._around.part(np.searchsorted(self._drawn, rows))
        found = around.smoothed(lambda x: on_usable_rows(vote.scores, x, np.nan), *self.kinds)
        return [scores.argmax(axis=1) for scores in found]
