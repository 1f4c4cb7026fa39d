"""How do a random forest's accuracy and its uncertainty change with the training size?"""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy.stats import iqr, kruskal

import tuner
from experiments.claims import training_size as claims
from experiments.scenes import Array, Data, Scene
from experiments.simulation import spectral_scene
from experiments.study import Design, Row, Study, crossed, main, panels
from experiments.verdicts import mean_of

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
    sizes: list[PositiveInt] = Field(list(range(150, 1801, 150)))  # as many others test
    draws: int = Field(5, ge=2)
    folds: int = Field(5, ge=2)
    repeats: PositiveInt = 1  # of the cross-validation
    trees: PositiveInt = 30
    features_per_split: list[PositiveInt] = Field([2, 5, 10], min_length=1)
    mapped_class: str | None = None  # by default, that on which the models disagree most


def draw_halves(labels: pd.Series, size: int, seed: list[int]) -> tuple[Any, Any]:
    """`size` training pixels and about as many others, each in the classes' proportions."""
    shuffled = labels.sample(frac=1, random_state=np.random.default_rng(seed))
    turn, members = shuffled.groupby(shuffled).cumcount(), shuffled.map(labels.value_counts())
    order = ((turn + 0.5) / members).where(turn >= 3, 0)  # two of every class train, and one tests
    return order[turn % 2 == 0].nsmallest(size).index, order[turn % 2 == 1].nsmallest(size).index


def _grid(model: str, design: TrainingSize, features: int) -> Row:
    if model == SVM:
        return {"C": 4.0 ** np.arange(6), "gamma": 4.0 ** np.arange(-2, 2) / features}
    counts = sorted({min(count, features) for count in design.features_per_split})
    return {"n_estimators": design.trees, "max_features": counts}


def sample(
    model: str, size: int, draw: int, x: Array, labels: pd.Series, design: TrainingSize
) -> list[Row]:
    """Tune on a draw's training pixels, and assess the winner on its others."""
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
    """The paper's tests, with one value for each draw, and ours of the curvature."""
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
    bend = claims.curvature(size, draws["median"])
    found |= {"bend": bend.value, "bend_low": bend.bounds()[0], "bend_high": bend.bounds()[1]}
    for name in "pa", "ua":
        found[f"{name}_rise_p"] = tuner.jonckheere(size, draws[f"mean_{name}"]).p_value
    return pd.Series(found)


def _maps(draws: pd.DataFrame, scene: Scene, labels: pd.Series, seed: int) -> pd.DataFrame:
    """(observed pixel, draw): the forests' labels."""
    maps = {}
    for number, row in draws.iterrows():
        train = draw_halves(labels, row["size"], [seed, row["size"], row["draw"]])[0]
        fits = tuner.fit_grid(
            scene.x[train], labels[train], row["setting"], model=FOREST, seed=seed
        )
        maps[number] = fits.predict(scene.x[scene.observed])[:, 0]
    return pd.DataFrame(maps, dtype=pd.CategoricalDtype(sorted(set(labels))))


def _compare_maps(study: Study, scene: Scene, maps: pd.DataFrame, chosen: str | None) -> None:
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
    frequency[scene.observed] = maps.eq(chosen).sum(axis=1)
    figure, axes = panels(1, 1, (6, 5))
    picture = axes[0, 0].imshow(frequency.reshape(scene.shape), cmap="Greys", vmin=0)
    axes[0, 0].set_title(f"Models that map {chosen}", parse_math=False)
    figure.colorbar(picture)
    study.figure("frequency", figure)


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
        column[1].set_xlabel("training pixels")
    axes[0, 0].legend()
    study.figure("accuracy", figure)

    figure, axes = panels(1, 2, (5, 4.2), sharex=True, sharey=True)
    for panel, (model, points) in zip(axes[0], classes.groupby("model"), strict=True):
        dots = panel.scatter(points["ua"], points["pa"], 12, points["size"])
        panel.plot([0.85, 0.85, 1], [1, 0.85, 0.85], "k:")
        panel.set(title=model, xlabel="user's accuracy", ylabel="producer's accuracy")
    figure.colorbar(dots, label="training pixels")
    study.figure("classes", figure)


def run(study: Study, design: TrainingSize) -> None:
    data = design.data or spectral_scene(study.out / "simulated", SIMULATED, 4, 300, design.seed)
    scene = Scene(study, data, design.features, "features")
    labels, sizes = scene.labelled(data)["class"], sorted(set(design.sizes), reverse=True)
    if len(sizes) < 4:
        raise tuner.InputError("A quadratic trend needs four different sizes.")
    fewest, most = 2 * labels.nunique(), len(labels) // 2
    if sizes[-1] < fewest or sizes[0] > most:
        raise tuner.InputError(f"With these labels, sizes must be {fewest} to {most:,}.")
    if design.mapped_class and design.mapped_class not in set(labels):
        raise tuner.InputError(f"mapped_class must be one of {sorted(set(labels))}.")
    cells = crossed(model=[FOREST, SVM], size=sizes, draw=range(design.draws))
    draws = study.map(sample, cells, x=scene.x, labels=labels, design=design)
    keys = pd.MultiIndex.from_frame(draws[["model", "size"]])
    by_class = {name: pd.DataFrame(list(draws[name]), keys, dtype=float) for name in ("pa", "ua")}
    draws = draws.assign(
        **{f"mean_{n}": frame.mean(axis=1).values for n, frame in by_class.items()}
    )
    tests = pd.DataFrame({model: trends(runs) for model, runs in draws.groupby("model")}).T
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
    best = ranked.groupby("size").tail(1).index
    ends = ranked[ranked["size"].isin([sizes[0], sizes[-1]])].drop(best[-1])
    maps = _maps(ranked.loc[best.union(ends.index)], scene, labels, design.seed)
    moved = ends[["size"]].assign(share=[(maps[n] != maps[best[-1]]).mean() for n in ends.index])
    _compare_maps(study, scene, maps[best], design.mapped_class)
    _charts(study, draws, classes, tests)
    study.judged(claims.findings(ranked, moved))
    largest = draws[draws["size"] == sizes[0]].groupby("model")["test"]
    lead = mean_of(largest.get_group(SVM).to_numpy() - largest.get_group(FOREST).to_numpy())
    study.addition(f"With {sizes[0]:,} pixels, the SVM against the forest is {lead:+}")
    study.metrics = {f"{name}_median": summary["median"][name, sizes[0]] for name in (FOREST, SVM)}


if __name__ == "__main__":
    main("training_size", TrainingSize, run)
