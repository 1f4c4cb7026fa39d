"""The spectra of pure pixels, from which the mixed-pixels study makes its image."""

import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import binary_erosion

import tuner
from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.study import Study, without_notes

PATCH, PROFILES, MAP_SAMPLES = 7, 400, 1500


def whole_map(study: Study, scene: Scene, data: Data, seed: int) -> tuple[Array, list[str]]:
    """Each pixel's class, and the classes. tuner's default job maps what the labels leave out."""
    labels = scene.labelled(data)["class"]
    codes = scene.codes(labels, classes := sorted(set(labels)))
    if len(gaps := np.setdiff1d(scene.observed, labels.index)):
        print(f"tuner's default job maps {len(gaps):,} pixels without a label.", file=sys.stderr)
        with chdir(study.home), without_notes():
            job = {
                "data": data | {"max_samples": MAP_SAMPLES},
                "seed": seed,
                "name": "mixed_pixels map",
            }
            result = tuner.run(job, out=study.out / "map-job", tracking_uri=study.tracking_uri)
            tuner.predict_map(result, None, path := study.out / "maps" / "default-job.tif")
        codes[gaps] = scene.read_map({"labels": str(path)}, classes)[gaps]
    return codes, classes


def scene_profiles(scene: Scene, codes: Array, classes: list[str], seed: int) -> pd.DataFrame:
    """Up to 400 spectra of each class, from the centres of 7 × 7 patches of that class alone."""
    rng, known = np.random.default_rng(seed), np.full(len(codes), UNLABELLED)
    known[scene.observed] = codes[scene.observed]
    profiles = {}
    for code, name in enumerate(classes):
        centres = binary_erosion((known == code).reshape(scene.shape), np.ones((PATCH, PATCH)))
        drawn = rng.permutation(np.flatnonzero(centres))[:PROFILES]
        profiles[name] = pd.DataFrame(scene.x[drawn], columns=scene.names, dtype=float)
    return pd.concat(profiles).droplevel(1)


def table_profiles(path: Path) -> pd.DataFrame:
    bands, labels, _ = tuner.read_labelled(path)
    return bands.set_axis(labels.astype(str))


def stand_in_profiles(rng: np.random.Generator) -> pd.DataFrame:
    """Pure spectra around the figures of spectra.csv. One in 100 is from the wrong class."""
    table = pd.read_csv(Path(__file__).with_name("spectra.csv"), index_col=["figure", "class"])
    mean, deviation = table.loc["mean"], table.loc["deviation"]
    labels = np.repeat(np.arange(len(mean)), PROFILES)
    true = np.where(rng.random(len(labels)) < 0.01, rng.permutation(labels), labels)
    values = rng.normal(mean.to_numpy()[true], deviation.to_numpy()[true])
    return pd.DataFrame(values, mean.index[labels], table.columns)


def fit_generator(profiles: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each class's mean and deviation, without profiles that are over 3 sigma out in any band."""
    by_class = profiles.groupby(level=0)
    inside = (profiles - by_class.transform("mean")).abs() <= 3 * by_class.transform("std")
    kept = profiles[inside.all(axis=1).to_numpy()].groupby(level=0)
    return kept.mean(), kept.std()
