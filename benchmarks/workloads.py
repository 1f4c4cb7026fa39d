"""The tables that the benchmarks run on. All but Statlog and the synthetic one need TUNER_DATA."""

import os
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
GRID_WORKLOADS = ["statlog", "indian_pines", "crowdsourced", "wilt", "covertype", "mining", "urban"]


def table(path):
    frame = pd.read_csv(path)
    labels = frame.pop("class")
    return np.ascontiguousarray(frame, float), pd.factorize(labels, sort=True)[0]


def indian_pines(folder):
    import rasterio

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


def load(name):
    """Features and class codes."""
    if name == "statlog":
        return table(STATLOG / "train.csv")
    if name == "mining":
        return mining()
    if "TUNER_DATA" not in os.environ:
        raise SystemExit(f"{name} needs TUNER_DATA, the folder of public data sets.")
    folder = Path(os.environ["TUNER_DATA"])
    return indian_pines(folder / name) if name == "indian_pines" else table(folder / TABLES[name])
