"""Does an LS-SVM on NDVI series beat existing maps, where they agree and where they do not?"""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.ndimage import convolve
from sklearn.preprocessing import StandardScaler

import tuner
from experiments.claims import agreement as claims
from experiments.claims.agreement import OURS
from experiments.products import clustered_map
from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.simulation import lakes, series_scene
from experiments.study import Design, Row, Study, crossed, main, panels, without_notes

# The paper's classes, with their validation samples.
CLASSES = {"cropland": 109, "deciduous": 65, "evergreen": 41, "mixed": 62}
CLASSES |= {"shrub": 32, "grassland": 28, "urban": 25}
CLIMATE = ["temperature", "diurnal_range", "precipitation"]
SETS_AT_ONCE, SIMULATED_SIDE = 50, 240
POOLS = ["all", "agreement", "disagreement", "no ancillary"]


class Agreement(Design):
    """An LS-SVM, chosen among random support sets, against two existing maps."""

    FULL: ClassVar[dict[str, Any]] = {"sets": 5000, "draws": 10}
    data: Data | None = None  # None simulates a scene
    ndvi: str | int = 1  # the series among the scene's layers
    smoothing: PositiveFloat = 10
    period: PositiveInt = 16  # days
    ancillary: list[Any] = CLIMATE  # features, as in a job
    maps: dict[str, Data] | None = Field(None, min_length=2, max_length=2)  # `labels`, `legend`
    homogeneity: str | None = None  # a field of the labels: high, medium or low
    confidence: str | Data | None = None  # a field, or `labels` and `legend`: sure … unsure
    water: Path | None = None  # a raster that is above zero on water, which is not classified
    points: int = Field(1159, ge=20)  # half of them train
    further: int = Field(3000, ge=0)  # points that validate beside the other half
    draws: PositiveInt = 16  # of the points, each with searches of its own
    support: int = Field(80, ge=4)
    balanced: bool = False  # whether a support set has as many of each class
    sets: PositiveInt = 50


def _neighbours(codes: Array, shape: tuple[int, int]) -> Array:
    """(class, pixel): how many of the 3 × 3 pixels have that class."""
    layers = (codes == np.arange(codes.max() + 1)[:, None]).astype(np.uint8).reshape(-1, *shape)
    return np.asarray(convolve(layers, np.ones((1, 3, 3)), mode="constant")).reshape(
        len(layers), -1
    )


def homogeneity(codes: Array, shape: tuple[int, int]) -> Array:
    """High where a pixel's neighbours all have its class, and medium from two thirds."""
    counts = _neighbours(codes, shape)
    same, known = counts[codes, np.arange(len(codes))], counts.sum(axis=0)
    levels = {"unknown": known < 6, "high": same == known, "medium": 3 * same >= 2 * known}
    return np.select(list(levels.values()), list(levels), "low")


def majority_filter(codes: Array, shape: tuple[int, int]) -> Array:
    counts = _neighbours(codes, shape)
    return np.where(counts.max(axis=0) >= 5, counts.argmax(axis=0), codes)


def _levels(scene: Scene, data: Data, source: str | Data) -> pd.Series:
    keys = data | {"label": source, "legend": None} if isinstance(source, str) else source
    with without_notes():
        return scene.labelled(keys)["class"].str.lower()


def _reference(scene: Scene, data: Data, design: Agreement, water: Array) -> pd.DataFrame:
    """By pixel. As in the paper, water is left out, and so is a label that is unsure."""
    labelled = scene.labelled(data)["class"]
    table = labelled.to_frame("reference").rename_axis("pixel")
    if design.homogeneity:
        table["homogeneity"] = _levels(scene, data, design.homogeneity)
    else:
        truth = scene.codes(labelled, sorted(set(labelled)))
        table["homogeneity"] = homogeneity(truth, scene.shape)[table.index]
    table["confidence"] = _levels(scene, data, design.confidence) if design.confidence else None
    table = table.fillna("unknown")
    return table[~water[table.index] & (table["confidence"] != "unsure")]


def _maps(
    study: Study, scene: Scene, reference: pd.Series, classes: list[str], design: Agreement
) -> dict[str, Array]:
    known = reference.sample(min(design.points, len(reference)) // 2, random_state=design.seed)
    sources = design.maps or {
        f"{name} map": clustered_map(study.out / f"{name}.tif", scene, block, known, design.seed)
        for name, block in {"fine": 1, "coarse": 4}.items()
    }
    first, second = (scene.read_map(source, classes) for source in sources.values())
    # The paper reads its finer map, the first, by the majority of 3 × 3 pixels.
    return dict(zip(sources, (majority_filter(first, scene.shape), second), strict=True))


def draw_points(reference: pd.DataFrame, design: Agreement, draw: int) -> pd.DataFrame:
    shuffled = reference.sample(frac=1, random_state=np.random.default_rng([design.seed, draw]))
    points = shuffled.head(design.points + design.further)
    training = (min(design.points, len(points)) + 1) // 2
    if training <= design.support:
        raise tuner.InputError(f"Only {training} points train. Lower support, or label more.")
    return points.assign(draw=draw, trains=np.arange(len(points)) < training).reset_index()


class Pool(NamedTuple):
    x: Array  # of the training points, standardised
    y: Array
    candidates: Array  # the rows from which support sets are drawn


def support_set(y: Array, candidates: Array, design: Agreement, number: int) -> Array:
    rows = np.random.default_rng([design.seed, number]).permutation(candidates)
    if design.balanced:  # the classes take turns
        rows = rows[np.argsort(pd.Series(rows).groupby(y[rows]).cumcount(), kind="stable")]
    return rows[: design.support]


def _fit(x: Array, y: Array, setting: Row) -> Any:
    return tuner.fit_grid(x, y, setting, model="lssvm", scale=False, workers=1)


def support_sets(
    draw: int, pool: str, first: int, pools: dict[tuple[int, str], Pool], design: Agreement
) -> list[Row]:
    """Tune each set by leave-one-out, and test it on the training samples outside it."""
    x, y, candidates = pools[draw, pool]
    grid = {"C": 2.0 ** np.arange(-1, 12, 2), "gamma": 2.0 ** np.arange(-6, 5, 2) / x.shape[1]}
    found = []
    for number in range(first, min(first + SETS_AT_ONCE, design.sets)):
        rows = support_set(y, candidates, design, number)
        trials = tuner.cross_validate(
            x[rows], y[rows], grid, model="lssvm", folds="loo", scale=False, workers=1
        )
        best, rest = max(trials, key=lambda t: t.score or 0), np.delete(np.arange(len(y)), rows)
        right = _fit(x[rows], y[rows], best.params).predict(x[rest])[:, 0] == y[rest]
        found.append(best.params | {"set": number, "loo": best.score, "testing": right.mean()})
    return found


def _pools(x: Array, training: pd.DataFrame, series: int, support: int) -> dict[str, Pool]:
    y, agree = training["reference"].to_numpy(str), training["agree"].to_numpy()
    chosen = np.ones_like(agree), agree, ~agree, np.full_like(agree, series < x.shape[1])
    return {
        name: Pool(x[:, :width], y, np.flatnonzero(members))
        for name, width, members in zip(POOLS, [None] * 3 + [series], chosen, strict=True)
        if members.sum() > support and len(set(y[members])) > 1
    }


def _classify(study: Study, scene: Scene, points: Any, series: int, design: Agreement) -> pd.Series:
    """Add each pool's best model's labels to `points`. Returns the first draw's map, by pixel."""
    scalers, pools = {}, dict[tuple[int, str], Pool]()
    for draw, training in points[points["trains"]].groupby("draw"):
        scalers[draw] = StandardScaler().fit(values := scene.x[training["pixel"]])
        found = _pools(scalers[draw].transform(values), training, series, design.support)
        pools |= {(draw, name): pool for name, pool in found.items()}
    cells = crossed(draw=scalers, pool=POOLS, first=range(0, design.sets, SETS_AT_ONCE))
    cells = [cell for cell in cells if (cell["draw"], cell["pool"]) in pools]
    sets = study.map(support_sets, cells, pools=pools, design=design).drop(columns="first")
    study.table("support_sets", sets)
    winners = sets.loc[sets.groupby(["draw", "pool"])["testing"].idxmax()].set_index(
        ["draw", "pool"]
    )

    def labels(draw: int, pool: str, pixels: Array) -> Any:
        (x, y, candidates), best = pools[draw, pool], winners.loc[draw, pool]
        rows = support_set(y, candidates, design, int(best["set"]))
        model = _fit(x[rows], y[rows], {"C": best["C"], "gamma": best["gamma"]})
        return model.predict(scalers[draw].transform(scene.x[pixels])[:, : x.shape[1]])[:, 0]

    for draw, pool in pools:
        name, rows = OURS if pool == "all" else f"{OURS}, {pool}", points["draw"] == draw
        points.loc[rows, name] = labels(draw, pool, points.loc[rows, "pixel"])
    return pd.Series(labels(1, "all", scene.observed), scene.observed)


def _parts(points: pd.DataFrame, maps: list[str]) -> dict[str, pd.DataFrame]:
    """As in the paper, the main figures leave out pixels of low homogeneity."""
    clear = points[points["homogeneity"] != "low"]
    parts = {"total": clear, "agreement": clear[clear["agree"]]}
    parts["disagreement"] = clear[~clear["agree"]]
    unanimous = clear["agree"] & (clear[OURS] == clear[maps[0]])
    parts["all three agree"] = clear[unanimous]
    parts |= {f"{level!s} homogeneity": subset for level, subset in points.groupby("homogeneity")}
    sureness = points[points["confidence"] != "unknown"].groupby("confidence")
    parts |= {f"{level!s} labels": subset for level, subset in sureness}
    return {
        name: subset for name, subset in (parts | {"every point": points}).items() if len(subset)
    }


def _assess(study: Study, parts: dict[str, pd.DataFrame], models: list[str]) -> Any:
    """The paper's tables and tests, which are of one draw."""
    rows, matrices = [], {}
    for (part, subset), model in ((item, model) for item in parts.items() for model in models):
        found = tuner.assess(subset["reference"], subset[model], interval="normal")
        test = tuner.mcnemar(subset["reference"], subset[OURS], subset[model], method="corrected")
        low, high = found.interval or (np.nan, np.nan)
        rows.append(
            {"part": part, "model": model, "n": found.n, "accuracy": found.overall_accuracy}
            | {"low": low, "high": high, "kappa": found.kappa}
            | {
                "lssvm_gain %": 100
                * (test.only_a - test.only_b)
                / (np.trace(found.error_matrix) or np.nan)
            }
            | {"chi2": test.statistic, "p": test.p_value}
        )
        matrix = pd.DataFrame(found.error_matrix, found.classes, found.classes)
        matrices[part, model] = matrix.assign(
            PA=pd.Series(found.producers_accuracy), UA=pd.Series(found.users_accuracy)
        )
    table = pd.DataFrame(rows).set_index(["part", "model"])
    study.table("accuracy", table)
    study.table("error_matrices", pd.concat(matrices, names=["part", "model", "mapped as"]))
    return table


def _charts(study: Study, table: Any, models: list[str], profiles: pd.DataFrame) -> None:
    figure, axes = panels(1, 1, (8, 4.2))
    parts = table.index.unique("part")
    for number, model in enumerate(models):
        scores = table.xs(model, level="model")
        margins = scores["accuracy"] - scores["low"], scores["high"] - scores["accuracy"]
        places = np.arange(len(parts)) + 0.2 * (number - 1)
        axes[0, 0].errorbar(scores["accuracy"], places, xerr=margins, fmt="o", label=model)
    axes[0, 0].set_yticks(range(len(parts)), parts)
    axes[0, 0].invert_yaxis()
    axes[0, 0].set_xlabel("overall accuracy, with its 95% interval")
    axes[0, 0].legend()
    study.figure("accuracy", figure)

    figure, axes = panels(1, 1, (7, 3.6))
    axes[0, 0].plot(np.arange(profiles.shape[1]) + 1, profiles.T, label=list(profiles.index))
    axes[0, 0].set(xlabel="period of the year", ylabel="mean NDVI")
    axes[0, 0].legend()
    study.figure("profiles", figure)


def _simulated(folder: Path, design: Agreement) -> Row:
    """The design's keys for a simulated scene."""
    data = series_scene(folder, CLASSES, ["ndvi"], 10, SIMULATED_SIDE, design.seed, CLIMATE)
    sureness = {"labels": str(folder / "confidence.tif"), "legend": str(folder / "confidence.csv")}
    water = design.water or lakes(folder / "water.tif", SIMULATED_SIDE, design.seed)
    return {"data": data, "confidence": design.confidence or sureness, "water": water}


def run(study: Study, design: Agreement) -> None:
    if not design.data:
        return run(study, design.model_copy(update=_simulated(study.out / "simulated", design)))
    periods = {"bands": design.ndvi, "every": design.period, "smoothing": design.smoothing}
    features = [{"periods": periods | {"statistics": ["mean", "variance"]}}, *design.ancillary]
    scene = Scene(study, design.data, features, "ndvi and ancillary")
    series = sum(" smooth day" in name for name in scene.names)
    water = scene.read_mask(design.water) if design.water else np.zeros(len(scene.x), bool)
    reference = _reference(scene, design.data, design, water)
    classes = sorted(set(reference["reference"]))
    maps = _maps(study, scene, reference["reference"], classes, design)
    codes, names = np.stack(list(maps.values()))[:, reference.index], list(maps)
    reference[names], reference["agree"] = np.array(classes)[codes.T], codes[0] == codes[1]
    reference = reference[(codes != UNLABELLED).all(axis=0)]
    draws = (draw_points(reference, design, draw + 1) for draw in range(design.draws))
    points = pd.concat(draws, ignore_index=True)
    maps[OURS] = scene.codes(_classify(study, scene, points, series, design), classes)
    study.table("points", points)

    validation = points[~points["trains"]]
    first = validation[validation["draw"] == 1].dropna(axis=1)
    models = [OURS, *names, *(name for name in first.columns if name.startswith(f"{OURS}, "))]
    table = _assess(study, _parts(first, names), models)
    means = pd.DataFrame(scene.x[first["pixel"], :series:2]).groupby(first["reference"].to_numpy())
    _charts(study, table, models[:3], means.mean())
    if water.any():
        classes = list(dict.fromkeys([*classes, "water"]))
        maps = {
            name: np.where(water, classes.index("water"), found) for name, found in maps.items()
        }
    scene.draw_maps(study, maps, classes)
    study.judged(claims.findings(validation, names, design.maps is not None))
    study.metrics = {"lssvm_accuracy": table.loc[("total", OURS), "accuracy"]}
    return None


if __name__ == "__main__":
    main("agreement", Agreement, run)
