"""The tables that the benchmarks run on. All but Statlog and the synthetic ones need TUNER_DATA."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import tuner

STATLOG = Path(tuner.__file__).parent / "data" / "examples" / "statlog_landsat"
TABLES = {
    "crowdsourced": "uci_crowdsourced_mapping/train.csv",
    "wilt": "uci_wilt/train.csv",
    "covertype": "uci_covertype_sample/covertype_15120.csv",
    "urban": "uci_urban_land_cover/train.csv",
    "shuttle": "shuttle/shuttle.csv",
}
TITLES = {
    "statlog": "Statlog",
    "indian_pines": "Indian Pines",
    "crowdsourced": "Crowdsourced",
    "wilt": "Wilt",
    "covertype": "Covertype",
    "mining": "Synthetic mine",
    "bands": "Synthetic bands",
    "letters": "Synthetic letters",
    "urban": "Urban",
}


def table(path):
    frame = pd.read_csv(path)
    labels = frame.pop("class")
    return np.ascontiguousarray(frame, float), pd.factorize(labels, sort=True)[0]


def indian_pines(folder):
    import rasterio

    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    with rasterio.open(folder / "indian_pines.tif") as scene:
        bands = scene.read()
    with rasterio.open(folder / "labels.tif") as truth:
        labels = truth.read(1)
    return np.ascontiguousarray(bands[:, labels > 0].T, float), labels[labels > 0].astype(int) - 1


def mining():
    """19,800 × 70 in 22 overlapping classes, with features as correlated as bands and textures."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(22), 900)
    centres = rng.normal(size=(22, 1, 12)) + 0.6 * rng.normal(size=(22, 3, 12))
    hidden = centres[labels, rng.integers(3, size=len(labels))] + rng.normal(size=(len(labels), 12))
    return hidden @ rng.normal(size=(12, 70)) + rng.normal(size=(len(labels), 70)), labels


def bands(rows=4000, seed=0):
    """5 bands of whole numbers, and 6 uneven classes that overlap."""
    rng = np.random.default_rng(seed)
    y = rng.choice(6, rows, p=[0.35, 0.25, 0.18, 0.12, 0.07, 0.03])
    centres = rng.normal(size=(6, 1, 5)) * 0.7 + rng.normal(size=(6, 3, 5)) * 0.6
    values = centres[y, rng.integers(3, size=rows)] + rng.normal(size=(rows, 5))
    return np.round(100 + 15 * values), y


def letters():
    """10,400 × 16 whole numbers from 0 to 15, in 26 classes of 8 fonts each."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(26), 400)
    centres = rng.normal(size=(26, 1, 10)) + rng.normal(size=(26, 8, 10))
    hidden = centres[labels, rng.integers(8, size=len(labels))]
    hidden += 0.7 * rng.normal(size=hidden.shape)
    return np.round(7.5 + hidden @ rng.normal(size=(10, 16)) / 2).clip(0, 15), labels


def held_out_table(name):
    """The workload's own test set, or None if it has none."""
    train = STATLOG / "train.csv" if name == "statlog" else public(TABLES.get(name, ""))
    return table(train.with_name("test.csv")) if train.name == "train.csv" else None


def public(name):
    if "TUNER_DATA" not in os.environ:
        raise SystemExit("Set TUNER_DATA to the folder of public data sets, or choose --workloads.")
    return Path(os.environ["TUNER_DATA"], name)


def load(name):
    """Features and class codes."""
    if name == "statlog":
        return table(STATLOG / "train.csv")
    if make := {"mining": mining, "bands": bands, "letters": letters}.get(name):
        return make()
    return indian_pines(public(name)) if name == "indian_pines" else table(public(TABLES[name]))
