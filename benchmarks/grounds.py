"""Scenes with a full reference, and training labels drawn from it as users would."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy import ndimage

from benchmarks.workloads import public
from experiments import simulation

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)

SPECTRA = pd.read_csv(Path(simulation.__file__).with_name("spectra.csv"), index_col=[1, 0])
FIGURES = "mean", "deviation"
NLCD = {1: "water", 2: "developed", 3: "barren", 4: "forest", 5: "shrubland", 7: "herbaceous"}
NLCD |= {8: "cultivated", 9: "wetlands"}


def _read(name, **options):
    with rasterio.open(public(name)) as file:
        return file.read(**options)


def indian_pines():
    return _read("indian_pines/indian_pines.tif")[::4], _read("indian_pines/labels.tif")[0]


def slovenia():
    clear = ~_read("slovenia_s2_ndvi/cloud_mask.tif").any(axis=(1, 2))
    return _read("slovenia_s2_ndvi/ndvi.tif")[clear], _read("slovenia_s2_ndvi/lulc.tif")[0]


def _over(kinds, seed):
    """Landsat spectra that vary by patch, smoothly and by pixel, and are mixed at the edges."""
    rng = np.random.default_rng(seed)
    mean, deviation = (SPECTRA.loc[f].loc[[*NLCD.values()]].to_numpy() for f in FIGURES)
    codes = np.searchsorted(list(NLCD), kinds)
    shape = (*codes.shape, mean.shape[1])
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), (2, 2, 0))
    patches = simulation.patches(codes.shape, 150, rng) * len(NLCD) + codes
    noise = rng.normal(size=(patches.max() + 1, shape[2]))[patches] + smooth / smooth.std()
    image = mean[codes] + deviation[codes] * (0.8 * noise + 1.5 * rng.normal(size=shape))
    # Gardens, clearings and the like, which a reference map leaves out.
    strays = rng.random(codes.shape) < 0.15
    image[strays] = rng.permutation(image.reshape(-1, shape[2]))[: strays.sum()]
    return ndimage.gaussian_filter(image, (0.6, 0.6, 0)).transpose(2, 0, 1), codes + 1


def augusta():
    return _over(_read("nlcd_augusta/augusta_nlcd2011.tif")[0, :250, :250] // 10, seed=1)


def new_england():
    """Its reference is generalised, as one that was drawn by hand is."""
    image, fine = _over(_read("nlcd_new_england/nlcd.tif")[0, 900:1150, 900:1150] // 10, seed=2)
    shares = [ndimage.uniform_filter(1.0 * (fine == code), 9) for code in range(fine.max() + 1)]
    return image, np.argmax(shares, axis=0)


SCENES = {
    "Indian Pines": indian_pines,
    "Slovenia": slovenia,
    "Simulated, Augusta": augusta,
    "Simulated, New England": new_england,
}


def _some(chosen, count, rng):
    places = np.flatnonzero(chosen)
    drawn = np.zeros(chosen.size, bool)
    drawn[rng.choice(places, min(count, len(places)), replace=False)] = True
    return drawn.reshape(chosen.shape)


def blocks(truth, rng, side=24, buffer=9):
    """Half of the blocks, and the others' pixels beyond a buffer. Both are masks."""
    rows, cols = np.indices(truth.shape) // side
    cells = rows * (cols.max() + 1) + cols
    training = np.isin(cells, rng.permutation(cells.max() + 1)[::2])
    near = ndimage.maximum_filter(training, 2 * buffer + 1)
    return training & (truth > 0), ~near & (truth > 0)


def points(truth, rng, count=400):
    """Random pixels, and all the rest."""
    train = _some(truth > 0, count, rng)
    return train, ~train & (truth > 0)


def polygons(truth, rng, each=5, side=7):
    """Squares well inside each class's patches, as hands draw them, and all the rest."""
    train = np.zeros(truth.shape, bool)
    for code in np.unique(truth[truth > 0]):
        depth = ndimage.distance_transform_cdt(np.pad(truth == code, 1))[1:-1, 1:-1]
        for _ in range(each):
            free = depth * ~ndimage.maximum_filter(train, side + 4)
            if free.max() < 2:
                break
            centre = _some(free >= min(free.max(), side // 2 + 2), 1, rng)
            train |= ndimage.maximum_filter(centre, side) & (depth >= 2)
    return train, ~train & (truth > 0)
