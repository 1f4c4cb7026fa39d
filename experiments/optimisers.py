"""Do grid search, GA and PSO beat the default SVM, and each other?"""

import sys
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import tuner
from experiments.scenes import Array, Data, Scene
from experiments.simulation import spectral_scene
from experiments.study import ALPHA, Design, Row, Study, crossed, main, panels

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
PINES = {
    "corn": ["Corn-notill", "Corn-mintill"],
    "soybean": ["Soybean-notill", "Soybean-mintill", "Soybean-clean"],
    "grass": ["Grass-pasture", "Grass-trees"],
    "woods": ["Woods"],
    "built": ["Buildings-Grass-Trees-Drives"],
}
MINE = {"mine": 3, "crop": 5, "forest": 4, "water": 2, "road": 3, "roof": 4, "bare": 1}
# With a budget of 48, the grid over these ranges is the paper's 6 × 8.
SPACE = {
    "kernel": "rbf",
    "C": {"low": 2**-3, "high": 2**7},
    "gamma": {"low": 2**-11, "high": 2**3},
}
STRATEGIES = ["grid", "ga", "pso", "optuna"]
MODELS = ["default", *STRATEGIES]
TESTS = ["dependent", "dependent, broad", "independent"]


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
    independent_labels: Data | None = None  # at the broad legend; else fields are held out
    train: int = Field(150, ge=5)  # samples of each fine class
    test: PositiveInt = 50
    independent: PositiveInt = 100  # samples of each broad class
    budget: PositiveInt = 48
    draws: PositiveInt = 5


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
    """Training and test samples from the same fields, and test samples from other ones."""
    rng, needed = np.random.default_rng([design.seed, draw]), design.train + design.test
    if (short := (counts := labelled["class"].value_counts()).index[counts < needed]).size:
        raise tuner.InputError(
            f"{list(short)} have under {needed} pixels. Lower train and test, or leave them out "
            "of broad."
        )
    if outside is None:
        outside = pd.concat(
            _held_out(pixels, needed, rng) for _, pixels in labelled.groupby("class")
        )
        labelled = labelled.drop(outside.index)
    if lacking := set(labelled["broad"]) - set(outside["broad"]):
        raise tuner.InputError(f"There is no field to spare for a test of {sorted(lacking)}.")
    drawn = labelled.groupby("class").sample(needed, random_state=rng)
    trains = drawn.groupby("class").cumcount() < design.train
    each = min(design.independent, outside["broad"].value_counts().min())
    return [drawn[trains], drawn[~trains], outside.groupby("broad").sample(each, random_state=rng)]


def tune(
    draw: int, x: Array, samples: list[list[pd.DataFrame]], job: Row, folder: Path
) -> list[Row]:
    train, *tests = samples[draw]
    held = x[tests[0].index], tests[0]["class"]
    out = folder / f"draw-{draw + 1}"
    result = tuner.tune(x[train.index], train["class"], held, name=out.name, out=out, **job)
    return [
        {
            "model": name,
            "C": finalist.params["C"],
            "gamma": finalist.params["gamma"],
            "cv": finalist.cv_score,
        }
        | {"labels": [result.predict(x[test.index], name) for test in tests]}
        for name, finalist in result.models.items()
    ]


def _assess(draw: int, fits: pd.DataFrame, tests: list[pd.DataFrame], broad: Row) -> Any:
    """Rows of accuracies, of F1 by class, and of McNemar's tests."""
    accuracy, f1, pairs = [], [], []
    for test, part, legend in zip(TESTS, (0, 0, 1), ("class", "broad", "broad"), strict=True):
        truth, place = tests[part][legend], {"draw": draw + 1, "test": test}
        labels = {name: pd.Series(by_test[part]) for name, by_test in fits["labels"].items()}
        labels = {
            n: guess.map(broad) if legend == "broad" else guess for n, guess in labels.items()
        }
        for model, guess in labels.items():
            found = tuner.assess(truth, guess)
            # Each class counts the same, so that the two broad tests can be compared.
            accuracy.append(place | {"model": model, "accuracy": found.balanced_accuracy})
            f1 += [place | {"model": model, "class": c, "f1": v} for c, v in found.f1.items()]
        for a, b in combinations(labels, 2):
            paper = tuner.mcnemar(truth, labels[a], labels[b], method="chi2")
            by_field = tuner.mcnemar(truth, labels[a], labels[b], tests[part]["group"])
            counts = {
                "a": a,
                "b": b,
                "n": len(truth),
                "only_a": paper.only_a,
                "only_b": paper.only_b,
            }
            figures = {"chi2": paper.statistic, "p": paper.p_value, "p_by_field": by_field.p_value}
            pairs.append(place | counts | figures)
    return accuracy, f1, pairs


def _with_deviation(rows: pd.DataFrame, by: list[str], figure: str) -> pd.DataFrame:
    table = rows.pivot(index=by, columns="model", values=figure)[MODELS]
    deviation = 100 * (table[STRATEGIES].div(table["default"].replace(0, np.nan), axis=0) - 1)
    return table.join(deviation.add_suffix(" deviation %"))


def _findings(study: Study, accuracy: pd.DataFrame, pairs: pd.DataFrame) -> None:
    mean: Any = accuracy.groupby("test").mean()
    papers = STRATEGIES[:3]

    def wins(test: str, winners: list[str], losers: list[str], gap: float) -> Any:
        """It does not hold if most tests rule out the `gap` that the paper found."""
        tested = pairs[pairs["test"] == test]
        first = tested["a"].isin(winners) & tested["b"].isin(losers)
        second = tested["b"].isin(winners) & tested["a"].isin(losers)
        lead = (tested["only_a"] - tested["only_b"]) * (first.astype(int) - second)
        won = ((lead > 0) & (tested["p"] < ALPHA))[first | second]
        most = (lead + 1.96 * (tested["only_a"] + tested["only_b"] + 1) ** 0.5) / tested["n"]
        less = (most < gap)[first | second]
        text = f"of {len(won)} tests, {won.sum()} are significant"
        if won.mean() > 0.5:
            return text, True
        return (
            f"{text} and {less.sum()} rule out the paper's gain",
            False if less.mean() > 0.5 else None,
        )

    for test, gain, gap in ("dependent", 8.4, 0.063), ("independent", 8.3, 0.048):
        ours = mean.loc[test, [f"{name} deviation %" for name in papers]].mean()
        text, holds = wins(test, papers, ["default"], gap)
        claim = f"Tuning beats the default on the {test} test set, by {gain}%"
        study.finding(claim, f"by {ours:+.1f}%; {text}", holds)
    scores = mean.loc["dependent"]
    listed = ", ".join(f"{name} {scores[name]:.3f}" for name in STRATEGIES)
    text, holds = wins("dependent", ["grid"], ["ga", "pso"], 0.014)
    study.finding("Grid CV beats GA and PSO", f"{listed}; {text}", holds)
    differ = pairs.query("test == 'dependent' and a == 'ga' and b == 'pso'")["p"] < ALPHA
    text = f"they differ in {differ.sum()} of {len(differ)} tests"
    study.sameness(
        "GA and PSO do not differ", text, scores["ga"] - scores["pso"], differ.mean() > 0.5
    )
    near, far = (mean.loc[test, STRATEGIES].mean() for test in TESTS[1:])
    sizes = pairs.groupby("test")["n"].min()[TESTS[1:]]
    errors = [(p * (1 - p) / n) ** 0.5 for p, n in zip((near, far), sizes, strict=True)]
    study.sameness(
        "Taking test samples from the training fields has little effect",
        f"at the same broad legend, {near:.3f} against {far:.3f} on other fields",
        near - far,
        tuner.z_test(near, errors[0], far, errors[1]).p_value < ALPHA,
    )
    study.metrics = {"dependent_accuracy": near, "independent_accuracy": far}


def _chart(study: Study, accuracy: pd.DataFrame) -> None:
    figure, axes = panels(1, len(TESTS), (3.2, 3.2), sharey=True)
    for test, panel in zip(TESTS, axes[0], strict=True):
        draws = accuracy[accuracy.index.get_level_values("test") == test][MODELS]
        panel.plot(MODELS, draws.T, "o-", color="0.75", markersize=3)
        panel.plot(MODELS, draws.mean(), "o-", label="mean of the draws")
        panel.set_title(f"Test set: {test}")
    axes[0, 0].set_ylabel("accuracy")
    axes[0, 0].legend()
    study.figure("accuracy", figure)


def run(study: Study, design: Optimisers) -> None:
    data = design.data or spectral_scene(
        study.out / "simulated", design.broad, 25, 330, design.seed
    )
    scene = Scene(study, data, design.features, "features")
    broad = {fine: kind for kind, members in design.broad.items() for fine in members}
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

    job = {"space": SPACE, "strategies": STRATEGIES, "budget": design.budget, "seed": design.seed}
    job |= {"tracking_uri": study.tracking_uri, "workers": 1 if design.draws > 1 else None}
    cells = crossed(draw=range(design.draws))
    fits = study.map(tune, cells, x=scene.x, samples=samples, job=job, folder=study.out)
    found = [
        _assess(draw, tuned.set_index("model"), samples[draw][1:], broad)
        for draw, tuned in fits.groupby("draw")
    ]
    scores, f1, pairs = (pd.concat(map(pd.DataFrame, part)) for part in zip(*found, strict=True))
    accuracy = _with_deviation(scores, ["draw", "test"], "accuracy")
    study.table("features", pd.DataFrame({"feature": scene.names}))
    study.table("settings", fits.drop(columns="labels").assign(draw=fits["draw"] + 1))
    study.table("accuracy", accuracy)
    study.table("f1", _with_deviation(f1, ["draw", "test", "class"], "f1"))
    study.table("mcnemar", pairs)
    _findings(study, accuracy, pairs.reset_index())
    _chart(study, accuracy)


if __name__ == "__main__":
    main("optimisers", Optimisers, run)
