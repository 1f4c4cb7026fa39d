"""Do grid search, GA and PSO beat the default SVM, and each other?"""

import sys
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import tuner
from experiments.claims import optimisers as claims
from experiments.claims.optimisers import BROAD, BY_AREA, DEPENDENT, INDEPENDENT
from experiments.scenes import Array, Data, Scene
from experiments.simulation import spectral_scene
from experiments.study import Design, Row, Study, crossed, main, panels

# The bands of Indian Pines that are nearest to WorldView-3's, by their numbers.
VNIR, SWIR = [1, 2, 3, 4, 5, 6, 7, 8], [12, 16, 17, 18, 21, 22, 23, 24]
FEATURES = [
    {"bands": VNIR + SWIR},
    {"ndvi": {"red": 4, "nir": 7}},
    {"savi": {"red": 4, "nir": 7, "scale": 10_000}},
    {"carbonate": {"swir5": SWIR[4], "swir3": SWIR[2]}},
    {"pca": {"bands": VNIR, "components": 3}},
    {"gaussian": {"bands": VNIR, "window": 3}},
    {"glcm": {"bands": VNIR, "window": 9}},
]
# These have one field each, so they cannot both train and be tested elsewhere.
LONE_GRASSES = ["Alfalfa", "Grass-pasture-mowed", "Hay-windrowed", "Oats", "Wheat"]
LONE = [*LONE_GRASSES, "Corn", "Stone-Steel-Towers"]
PINES = {
    "corn": ["Corn-notill", "Corn-mintill", "Corn"],
    "soybean": ["Soybean-notill", "Soybean-mintill", "Soybean-clean"],
    "grass": ["Grass-pasture", "Grass-trees", *LONE_GRASSES],
    "woods": ["Woods"],
    "built": ["Buildings-Grass-Trees-Drives", "Stone-Steel-Towers"],
}
MINE = {"mine": 3, "crop": 5, "forest": 4, "water": 2, "road": 3, "roof": 4, "bare": 1}
# With a budget of 48, the grid over these ranges is the paper's 6 × 8.
SPACE = {
    "kernel": "rbf",
    "C": {"low": 2**-3, "high": 2**7},
    "gamma": {"low": 2**-11, "high": 2**3},
}
STRATEGIES = ["grid", "ga", "pso", "optuna"]
MODELS = ["default", *STRATEGIES, "tuner"]  # the last is tuner's default job
TESTS = [DEPENDENT, BROAD, INDEPENDENT, BY_AREA]


class Optimisers(Design):
    """Grid CV, GA, PSO and Optuna against the default SVM, on two kinds of test set."""

    FULL: ClassVar[dict[str, Any]] = {
        "data": None,
        "broad": {kind: [f"{kind} {n + 1}" for n in range(count)] for kind, count in MINE.items()},
        "train": 900,
        "test": 100,
        "draws": 1,
    }
    data: Data | None = Field({"example": "indian_pines"})  # None simulates a scene
    features: Any = FEATURES
    broad: dict[str, list[str]] = Field(PINES, min_length=2)  # other classes are left out
    untrained: list[str] = LONE  # fine classes that only the independent test meets
    independent_labels: Data | None = None  # at the broad legend; else fields are held out
    train: int = Field(150, ge=5)  # samples of each fine class
    test: PositiveInt = 50
    independent: PositiveInt = 100  # samples of each broad class of the map
    budget: PositiveInt = 48
    draws: PositiveInt = 4

    @property
    def broad_of(self) -> dict[str, str]:
        return {fine: kind for kind, members in self.broad.items() for fine in members}


def _held_out(fields: pd.DataFrame, needed: int, rng: np.random.Generator) -> pd.DataFrame:
    """A third of one class's fields, or fewer if the rest would be too small."""
    sizes, held = fields["group"].value_counts().sort_index(), list[str]()
    for group in rng.permutation(sizes.index):
        if 3 * len(held) < len(sizes) and sizes.drop([*held, group]).sum() >= needed:
            held.append(group)
    return fields[fields["group"].isin(held)]


def draw_samples(
    labelled: pd.DataFrame, outside: pd.DataFrame | None, design: Optimisers, draw: int
) -> list[pd.DataFrame]:
    """Training and test samples from the same fields, and every reference pixel outside those."""
    rng, needed = np.random.default_rng([design.seed, draw]), design.train + design.test
    fields = labelled[~labelled["class"].isin(design.untrained)]
    if (short := (counts := fields["class"].value_counts()).index[counts < needed]).size:
        raise tuner.InputError(
            f"{list(short)} have under {needed} pixels. Lower train and test, or list them under "
            "untrained."
        )
    if outside is None:
        held = pd.concat(_held_out(pixels, needed, rng) for _, pixels in fields.groupby("class"))
        fields = fields.drop(held.index)
        outside = labelled.drop(fields.index)
    if lacking := set(fields["broad"]) - set(outside["broad"]):
        raise tuner.InputError(f"There is no field to spare for a test of {sorted(lacking)}.")
    drawn = fields.groupby("class").sample(needed, random_state=rng)
    trains = drawn.groupby("class").cumcount() < design.train
    return [drawn[trains], drawn[~trains], outside]


def stratified(strata: pd.Series, each: int, seed: list[int]) -> pd.Series:
    """Up to `each` pixels of every stratum, with the number of pixels that each one stands for."""
    shuffled = strata.sample(frac=1, random_state=np.random.default_rng(seed))
    drawn = shuffled.groupby(shuffled).head(each)
    return drawn.map(strata.value_counts() / drawn.value_counts())


def _models(folder: Path, draw: int) -> dict[str, tuple[tuner.Result, str]]:
    """Each of MODELS as its job's result and its name there."""
    papers, ours = (tuner.load(folder / f"draw-{draw}{end}") for end in ("", "-default-job"))
    return {name: (papers, name) for name in MODELS[:-1]} | {"tuner": (ours, ours.best_name)}


def tune(
    draw: int, x: Array, samples: list[list[pd.DataFrame]], design: Optimisers, **shared: Any
) -> list[Row]:
    """A row for each test pixel, with every model's label."""
    (train, near, outside), folder = samples[draw - 1], shared["folder"]
    broad = design.broad_of
    job: Row = {"seed": design.seed, "workers": 1 if design.draws > 1 else None}
    job |= {"tracking_uri": shared["tracking_uri"], "test": (x[near.index], near["class"])}
    search: Row = {"space": SPACE, "strategies": STRATEGIES, "budget": design.budget}
    for name, keys in (f"draw-{draw}", search), (f"draw-{draw}-default-job", {}):
        tuner.tune(x[train.index], train["class"], name=name, out=folder / name, **job, **keys)
    models = _models(folder, draw)

    def labelled(pixels: pd.DataFrame) -> pd.DataFrame:
        labels = {name: job.predict(x[pixels.index], use) for name, (job, use) in models.items()}
        return pd.DataFrame(labels, pixels.index).assign(group=pixels["group"], weight=1.0)

    def broadly(pixels: pd.DataFrame) -> pd.DataFrame:
        table = labelled(pixels).assign(reference=pixels["broad"])
        return table.assign(**{name: table[name].map(broad) for name in MODELS})

    # As in the paper, the strata are the broad classes of grid CV's map.
    mapped = pd.Series(models["grid"][0].predict(x[outside.index], "grid"), outside.index)
    weights = stratified(mapped.map(broad), design.independent, [design.seed, draw])
    far = broadly(outside.loc[weights.index])
    parts = labelled(near).assign(reference=near["class"]), broadly(near), far
    table = pd.concat([*parts, far.assign(weight=weights)], keys=TESTS, names=["test", "pixel"])
    return cast(list[Row], table.reset_index().to_dict("records"))


def _assess(points: pd.DataFrame) -> list[pd.DataFrame]:
    """Accuracies, F1 by class, and McNemar's tests on pixels and on fields."""
    accuracy, f1, pairs = [], [], []
    for (draw, test), part in points.groupby(["draw", "test"], sort=False):
        truth, weights, place = part["reference"], part["weight"], {"draw": draw, "test": test}
        for model in MODELS:
            share = np.average(part[model] == truth, weights=weights)
            accuracy.append(place | {"model": model, "accuracy": share})
            by_class = tuner.assess(truth, part[model]).f1 if test != BY_AREA else {}
            f1 += [place | {"model": model, "class": c, "f1": v} for c, v in by_class.items()]
        for a, b in combinations(MODELS, 2):
            paper = tuner.mcnemar(truth, part[a], part[b], method="chi2")
            by_field = tuner.mcnemar(truth, part[a], part[b], part["group"], weights=weights)
            counts = {"n": len(truth), "only_a": paper.only_a, "only_b": paper.only_b}
            figures = {"chi2": paper.statistic, "p": paper.p_value, "p_by_field": by_field.p_value}
            pairs.append(place | {"a": a, "b": b} | counts | figures)
    return [pd.DataFrame(rows) for rows in (accuracy, f1, pairs)]


def _with_deviation(rows: pd.DataFrame, by: list[str], figure: str) -> pd.DataFrame:
    table = rows.pivot(index=by, columns="model", values=figure)[MODELS]
    deviation = 100 * (table[MODELS[1:]].div(table["default"].replace(0, np.nan), axis=0) - 1)
    return table.join(deviation.add_suffix(" deviation %"))


def _settings(folder: Path, draws: int) -> pd.DataFrame:
    finalists = (
        (draw, name, result.models[use])
        for draw in range(1, draws + 1)
        for name, (result, use) in _models(folder, draw).items()
    )
    return pd.DataFrame(
        {"draw": draw, "model": name, "cv": found.cv_score}
        | {key: found.params.get(key) for key in ("C", "gamma")}
        for draw, name, found in finalists
    )


def _maps(study: Study, scene: Scene, reference: pd.Series, broad: dict[str, str]) -> None:
    """Those of the first draw, at the broad legend."""
    classes = sorted(set(broad.values()))
    maps = {"reference": scene.codes(reference, classes)}
    for name, (result, use) in _models(study.out, 1).items():
        labels = pd.Series(result.predict(scene.x[scene.observed], use), scene.observed)
        maps[name] = scene.codes(labels.map(broad), classes)
    scene.draw_maps(study, maps, classes)


def _chart(study: Study, accuracy: pd.DataFrame) -> None:
    figure, axes = panels(1, len(TESTS), (2.8, 3.2), sharey=True)
    for test, panel in zip(TESTS, axes[0], strict=True):
        draws = accuracy[accuracy.index.get_level_values("test") == test][MODELS]
        panel.plot(MODELS, draws.T, "o-", color="0.75", markersize=3)
        panel.plot(MODELS, draws.mean(), "o-", label="mean of the draws")
        panel.set_title(test)
        panel.tick_params("x", rotation=45)
    axes[0, 0].set_ylabel("accuracy")
    axes[0, 0].legend()
    study.figure("accuracy", figure)


def run(study: Study, design: Optimisers) -> None:
    data = design.data or spectral_scene(
        study.out / "simulated", design.broad, 25, 330, design.seed
    )
    scene = Scene(study, data, design.features, "features")
    broad = design.broad_of
    labelled, outside = scene.labelled(data), None
    if absent := sorted(set(broad) - set(labelled["class"])):
        raise tuner.InputError(f"The labels have no {absent}. List your classes under broad.")
    if design.independent_labels:
        outside = scene.labelled(design.independent_labels).rename(columns={"class": "broad"})
        outside = outside.drop(labelled.index, errors="ignore")
    if others := sorted(set(labelled["class"]) - set(broad)):
        print(f"Left out, since broad does not list them: {others}.", file=sys.stderr)
    labelled = labelled.assign(broad=labelled["class"].map(broad)).dropna()
    samples = [draw_samples(labelled, outside, design, draw) for draw in range(design.draws)]

    shared = {"folder": study.out, "tracking_uri": study.tracking_uri}
    cells = crossed(draw=range(1, design.draws + 1))
    points = study.map(tune, cells, x=scene.x, samples=samples, design=design, **shared)
    scores, f1, pairs = _assess(points)
    accuracy = _with_deviation(scores, ["draw", "test"], "accuracy")
    study.table("features", pd.DataFrame({"feature": scene.names}))
    study.table("settings", _settings(study.out, design.draws))
    study.table("points", points)
    study.table("accuracy", accuracy)
    study.table("f1", _with_deviation(f1, ["draw", "test", "class"], "f1"))
    study.table("mcnemar", pairs)
    study.judged(claims.findings(points))
    study.addition(claims.default_job(points))
    means = accuracy.groupby("test")[STRATEGIES].mean().mean(axis=1)
    study.metrics = {"dependent_accuracy": means[BROAD], "independent_accuracy": means[BY_AREA]}
    _chart(study, accuracy)
    _maps(study, scene, labelled["broad"], broad)


if __name__ == "__main__":
    main("optimisers", Optimisers, run)
