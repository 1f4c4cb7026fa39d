"""Stand-ins for existing land-cover maps, where a study is given none."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import scale

from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.simulation import FIELD_PIXELS, patches

CLUSTERS = 22  # as many classes as GlobCover and GLC2000 have
NEARBY = 20  # pixels


def clustered_map(path: Path, scene: Scene, block: int, known: pd.Series, seed: int) -> Data:
    """Clusters of the scene in blocks of pixels. Its legend gives each its commonest `known` class.

    GLC2000 was made in this way, so the map errs where the scene is hard.
    """
    rows, cols = np.unravel_index(scene.observed, scene.shape)
    owner = np.unique(rows // block * scene.shape[1] + cols // block, return_inverse=True)[1]
    means = pd.DataFrame(scale(scene.x[scene.observed].astype(float))).groupby(owner).mean()
    clusters = KMeans(min(CLUSTERS, len(means)), random_state=seed).fit(means)
    codes = np.full(len(scene.x), UNLABELLED)
    codes[scene.observed] = clusters.labels_[owner]
    votes = pd.crosstab(codes[known.index], known.to_numpy())
    centres = clusters.cluster_centers_
    named = pairwise_distances_argmin(centres, centres[votes.index])  # a cluster may have no vote
    return scene.write_map(path, codes, votes.idxmax(axis=1).iloc[named].tolist())


def degraded_map(
    path: Path, scene: Scene, truth: Array, classes: Sequence[str], rng: np.random.Generator
) -> Data:
    """The reference, with up to 60% of each class's patches given to the class of a place nearby.

    Its errors owe nothing to the scene, so no classifier can learn them back.
    """
    count, parts = len(classes), patches(scene.shape, FIELD_PIXELS // 4, rng).ravel()
    chance, loss = rng.random(parts.max() + 1)[parts], rng.uniform(0, 0.6, count)[truth]
    corners = np.unravel_index(np.unique(parts, return_index=True)[1], scene.shape)
    nearby = corners + rng.integers(-NEARBY, NEARBY + 1, (2, parts.max() + 1))
    other = truth[np.ravel_multi_index(tuple(nearby), scene.shape, mode="clip")][parts]
    codes = np.where((chance < loss) & (truth != UNLABELLED) & (other != UNLABELLED), other, truth)
    return scene.write_map(path, codes, classes)
