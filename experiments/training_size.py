"""How do a random forest's accuracy and its uncertainty change with the training size?"""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy.stats import iqr, kruskal

import tuner
from experiments.scenes import Array, Data, Scene
from experiments.simulation import spectral_scene
from experiments.study import ALPHA, SLIGHT, Design, Row, Study, crossed, main, panels

FOREST, SVM = "random_forest", "svm"
SIMULATED = {
    "green": ["forest", "plantation", "green grass", "sports field"],
    "bare": ["built-up", "dry grass", "wet soil", "dry soil"],
    "water": ["water"],
}


class TrainingSize(Design):
    """Training sizes × draws × repeated cross-validation, for a random forest and an SVM."""

    FULL: ClassVar[dict[str, Any]] = {
        "data": None,
        "sizes": list(range(1000, 12_001, 1000)),
        "draws": 9,
        "folds": 10,
        "repeats": 3,
        "trees": 500,
        "features_per_split": list(range(1, 21)),
    }
    data: Data | None = Field({"example": "indian_pines"})  # None simulates a scene
    features: Any = "bands"
    sizes: list[PositiveInt] = Field(list(range(300, 3601, 300)))  # half are to test
    draws: int = Field(5, ge=2)
    folds: int = Field(5, ge=2)
    repeats: PositiveInt = 1  # of the cross-validation
    trees: PositiveInt = 30
    features_per_split: list[PositiveInt] = Field([2, 5, 10], min_length=1)
    mapped_class: str | None = None  # by default, that on which the models disagree most


def draw_halves(labels: pd.Series, size: int, seed: list[int]) -> tuple[Any, Any]:
    """Training and test pixels in the classes' proportions, with three or more of a class."""
    shuffled = labels.sample(frac=1, random_state=np.random.default_rng(seed))
    turn, members = shuffled.groupby(shuffled).cumcount(), shuffled.map(labels.value_counts())
    drawn = turn.loc[((turn + 0.5) / members).where(turn >= 3, 0).nsmallest(size).index]
    return drawn.index[drawn % 2 == 0], drawn.index[drawn % 2 == 1]


def _grid(model: str, design: TrainingSize, features: int) -> Row:
    if model == SVM:
        return {"C": 4.0 ** np.arange(6), "gamma": 4.0 ** np.arange(-2, 2) / features}
    counts = sorted({min(count, features) for count in design.features_per_split})
    return {"n_estimators": design.trees, "max_features": counts}


def sample(
    model: str, size: int, draw: int, x: Array, labels: pd.Series, design: TrainingSize
) -> list[Row]:
    """Tune on one half of a draw, and assess the winner on the other."""
    train, test = draw_halves(labels, size, [design.seed, size, draw])
    options: Row = {"model": model, "folds": design.folds, "workers": 1}
    grid = _grid(model, design, x.shape[1])
    rounds = [
        tuner.cross_validate(x[train], labels[train], grid, seed=design.seed + n, **options)
        for n in range(design.repeats)
    ]
    scores = np.hstack(
        [np.array([trial.fold_scores for trial in trials], float) for trials in rounds]
    )
    best = int(np.nanargmax(scores.mean(axis=1)))
    setting = rounds[0][best].params
    fits = tuner.fit_grid(x[train], labels[train], setting, seed=design.seed, **options)
    found = tuner.assess(labels[test], fits.predict(x[test])[:, 0])
    return [
        {"setting": setting, "folds": scores[best], "test": found.overall_accuracy}
        | {"median": np.median(scores[best]), "iqr": iqr(scores[best])}
        | {"pa": found.producers_accuracy, "ua": found.users_accuracy}
    ]


def trends(draws: pd.DataFrame) -> pd.Series:
    """The tests take one value for each draw, since a draw's folds are not independent."""
    size, by_size = draws["size"], draws.groupby("size")["median"]
    differ = kruskal(*(medians for _, medians in by_size))
    rise = tuner.jonckheere(size, draws["median"])
    fall = tuner.jonckheere(size, draws["iqr"], "decreasing")
    curve = tuner.polynomial_trend(by_size.median().index / 1000, by_size.median())
    found = {"kruskal_h": differ.statistic, "kruskal_p": differ.pvalue}
    found |= {"rise_jt": rise.statistic, "rise_p": rise.p_value}
    found |= {"iqr_fall_jt": fall.statistic, "iqr_fall_p": fall.p_value}
    found |= dict(
        zip(["constant", "per_1000", "per_1000_squared"], curve.coefficients, strict=True)
    )
    found |= {"r_squared": curve.r_squared, "f": curve.statistic, "f_p": curve.p_value}
    for name in "pa", "ua":
        means = pd.DataFrame(list(draws[name])).astype(float).mean(axis=1)
        found[f"{name}_rise_p"] = tuner.jonckheere(size, means).p_value
    return pd.Series(found)


def _maps(draws: pd.DataFrame, scene: Scene, labels: pd.Series, seed: int) -> pd.DataFrame:
    """(observed pixel, draw): the forests' labels."""
    maps = {}
    for number, row in draws.iterrows():
        train = draw_halves(labels, row["size"], [seed, row["size"], row["draw"]])[0]
        fits = tuner.fit_grid(
            scene.x[train], labels[train], row["setting"], model=FOREST, seed=seed
        )
        maps[number] = pd.Categorical(fits.predict(scene.x[scene.observed])[:, 0])
    return pd.DataFrame(maps)


def _compare_maps(study: Study, scene: Scene, maps: pd.DataFrame, chosen: str | None) -> float:
    """Write the smallest model against the largest, and one class's frequency map."""
    small, large = (maps.iloc[:, end].astype(str) for end in (0, -1))
    found = tuner.assess(large, small)
    table = pd.DataFrame(found.error_matrix, found.classes, found.classes)
    same = pd.Series(np.diag(table), found.classes)
    extra, missed = table.sum(axis=1) - same, table.sum() - same
    table["commission %"], table["omission %"] = 100 * extra / same, 100 * missed / same
    study.table("smallest_against_largest", table.rename_axis("smallest model"))

    chosen = chosen or str((extra + missed).idxmax())
    frequency = np.full(len(scene.x), np.nan)
    frequency[scene.observed] = maps.astype(str).eq(chosen).sum(axis=1)
    figure, axes = panels(1, 1, (6, 5))
    picture = axes[0, 0].imshow(frequency.reshape(scene.shape), cmap="Greys", vmin=0)
    axes[0, 0].set_title(f"Models that map {chosen}", parse_math=False)
    figure.colorbar(picture)
    study.figure("frequency", figure)
    return 1 - found.overall_accuracy


def _charts(study: Study, draws: pd.DataFrame, classes: pd.DataFrame, tests: pd.DataFrame) -> None:
    figure, axes = panels(2, 2, (5, 2.8), sharex=True, sharey="row")
    for column, (model, runs) in zip(axes.T, draws.groupby("model"), strict=True):
        sizes = np.unique(runs["size"])
        for panel, name in zip(column, ("median", "iqr"), strict=True):
            boxes = [part for _, part in runs.groupby("size")[name]]
            panel.boxplot(boxes, positions=sizes, widths=np.ptp(sizes) / 25, manage_ticks=False)
            panel.set_ylabel(f"{name} of the folds' accuracy")
        curve = tests.loc[str(model), "constant":"per_1000_squared"].to_numpy()
        column[0].plot(sizes, np.polynomial.Polynomial(curve)(sizes / 1000), label="quadratic fit")
        column[0].set_title(model)
        column[1].set_xlabel("pixels drawn")
    axes[0, 0].legend()
    study.figure("accuracy", figure)

    figure, axes = panels(1, 2, (5, 4.2), sharex=True, sharey=True)
    for panel, (model, points) in zip(axes[0], classes.groupby("model"), strict=True):
        dots = panel.scatter(points["ua"], points["pa"], 12, points["size"])
        panel.plot([0.85, 0.85, 1], [1, 0.85, 0.85], "k:")
        panel.set(title=model, xlabel="user's accuracy", ylabel="producer's accuracy")
    figure.colorbar(dots, label="pixels drawn")
    study.figure("classes", figure)


def _findings(study: Study, tests: Any, medians: Any, differing: tuple[float, float]) -> None:
    forest, svm = tests.loc[FOREST], tests.loc[SVM]
    for claim, test, key in (
        ("Accuracy differs among sizes", "Kruskal-Wallis", "kruskal_p"),
        ("It rises with the size", "Jonckheere-Terpstra", "rise_p"),
        ("Its IQR falls with the size", "Jonckheere-Terpstra", "iqr_fall_p"),
    ):
        ours = f"{test} p = {forest[key]:.1g} (SVM: {svm[key]:.1g})"
        study.finding(claim, ours, forest[key] < ALPHA)
    study.finding(
        "The medians follow a quadratic that levels off (R² = 0.94)",
        f"R² = {forest['r_squared']:.2f} (SVM: {svm['r_squared']:.2f})",
        forest["f_p"] < ALPHA and forest["per_1000_squared"] < 0,
    )
    curve, last = medians[FOREST], medians.index[-1]
    part = curve.index[np.abs(curve.index - last * 5 / 12).argmin()]
    study.finding(
        "5,000 of 12,000 pixels are enough",
        f"{curve[part]:.3f} with {part:,}, and {curve[last]:.3f} with {last:,} "
        f"(SVM: {medians[SVM][part]:.3f} and {medians[SVM][last]:.3f})",
        curve[last] - curve[part] < SLIGHT if last >= 12_000 else None,
    )
    study.finding(
        "User's accuracy rises with the size, and producer's does not",
        f"a rise has p = {forest['ua_rise_p']:.1g} and {forest['pa_rise_p']:.1g}",
        forest["ua_rise_p"] < ALPHA <= forest["pa_rise_p"],
    )
    ours = "in {:.0%} of the pixels, and two draws of the largest size in {:.0%}".format(*differing)
    holds = differing[0] - differing[1] > SLIGHT or None
    study.finding("The smallest and largest models' maps differ", ours, holds)
    study.metrics = {f"{model}_median": medians[model][last] for model in medians}


def run(study: Study, design: TrainingSize) -> None:
    data = design.data or spectral_scene(study.out / "simulated", SIMULATED, 4, 300, design.seed)
    scene = Scene(study, data, design.features, "features")
    labels, sizes = scene.labelled(data)["class"], sorted(set(design.sizes), reverse=True)
    if len(sizes) < 4:
        raise tuner.InputError("A quadratic trend needs four different sizes.")
    if not (fewest := 4 * labels.nunique()) <= sizes[-1] <= sizes[0] <= len(labels):
        raise tuner.InputError(f"With these labels, sizes must be {fewest} to {len(labels):,}.")
    if design.mapped_class and design.mapped_class not in set(labels):
        raise tuner.InputError(f"mapped_class must be one of {sorted(set(labels))}.")
    cells = crossed(model=[FOREST, SVM], size=sizes, draw=range(design.draws))
    draws = study.map(sample, cells, x=scene.x, labels=labels, design=design)
    tests = pd.DataFrame({model: trends(runs) for model, runs in draws.groupby("model")}).T
    keys = pd.MultiIndex.from_frame(draws[["model", "size"]])
    by_class = {name: pd.DataFrame(list(draws[name]), keys, dtype=float) for name in ("pa", "ua")}
    classes = pd.DataFrame(
        {name: frame.groupby(["model", "size"]).mean().stack() for name, frame in by_class.items()}
    ).reset_index(names=["model", "size", "class"])
    summary = draws.groupby(["model", "size"])[["median", "iqr", "test"]].median()
    study.table("folds", draws[["model", "size", "draw", "folds"]].explode("folds"))
    study.table("draws", draws.drop(columns=["folds", "pa", "ua"]))
    study.table("accuracy", summary)
    study.table("tests", tests.rename_axis("model"))
    study.table("classes", classes)
    ranked = draws[draws["model"] == FOREST].sort_values(["size", "median"])
    maps = _maps(ranked.groupby("size").tail(1), scene, labels, design.seed)
    twin = _maps(ranked.iloc[[-2]], scene, labels, design.seed).iloc[:, 0]
    chance = (twin.astype(str) != maps.iloc[:, -1].astype(str)).mean()
    differing = _compare_maps(study, scene, maps, design.mapped_class), chance
    _charts(study, draws, classes, tests)
    _findings(study, tests, summary["median"].unstack("model"), differing)


if __name__ == "__main__":
    main("training_size", TrainingSize, run)
