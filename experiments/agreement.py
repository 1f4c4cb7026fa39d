"""Does an LS-SVM on NDVI series beat existing maps, where they agree and where they do not?"""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.ndimage import convolve
from scipy.stats import fisher_exact
from sklearn.preprocessing import StandardScaler

import tuner
from experiments.products import clustered_map
from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.simulation import series_scene
from experiments.study import ALPHA, Design, Row, Study, all_positive, crossed, main, panels

# The paper's classes, with their validation samples.
CLASSES = {"cropland": 109, "deciduous": 65, "evergreen": 41, "mixed": 62}
CLASSES |= {"shrub": 32, "grassland": 28, "urban": 25}
CLIMATE = ["temperature", "diurnal_range", "precipitation"]
OURS, SETS_AT_ONCE = "LS-SVM", 50
POOLS = ["all", "agreement", "disagreement", "no ancillary"]


class Agreement(Design):
    """An LS-SVM, chosen among random support sets, against two existing maps."""

    FULL: ClassVar[dict[str, Any]] = {"sets": 5000}
    data: Data | None = None  # None simulates a scene
    ndvi: str | int = 1  # the series among the scene's layers
    smoothing: PositiveFloat = 10
    period: PositiveInt = 16  # days
    ancillary: list[Any] = CLIMATE  # features, as in a job
    maps: dict[str, Data] | None = Field(None, min_length=2, max_length=2)  # `labels`, `legend`
    homogeneity: str | None = None  # a field of the labels: high, medium or low
    points: int = Field(1159, ge=20)  # half of them train
    support: int = Field(80, ge=4)
    balanced: bool = False  # whether a support set has as many of each class
    sets: PositiveInt = 1000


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


def _points(study: Study, scene: Scene, data: Data, design: Agreement) -> Any:
    """By pixel: the reference, the two maps' classes and more. With the maps' names."""
    labelled = scene.labelled(data)["class"]
    classes, drawn = sorted(set(labelled)), min(design.points, len(labelled))
    points = labelled.sample(drawn, random_state=design.seed).to_frame("reference")
    points["trains"] = np.arange(len(points)) % 2 == 0
    if design.homogeneity:
        levels = scene.labelled(data | {"label": design.homogeneity, "legend": None})["class"]
        points["homogeneity"] = levels.str.lower().reindex(points.index, fill_value="unknown")
    else:
        truth = scene.codes(labelled, classes)
        points["homogeneity"] = homogeneity(truth, scene.shape)[points.index]
    known = points.loc[points["trains"], "reference"]
    sources = design.maps or {
        f"{name} map": clustered_map(study.out / f"{name}.tif", scene, block, known, design.seed)
        for name, block in {"fine": 1, "coarse": 4}.items()
    }
    first, second = (scene.read_map(source, classes) for source in sources.values())
    # The paper reads its finer map, the first, by the majority of 3 × 3 pixels.
    maps = np.stack([majority_filter(first, scene.shape), second])[:, points.index]
    points[list(sources)] = np.array(classes)[maps.T]
    points["agree"] = maps[0] == maps[1]
    return points[(maps != UNLABELLED).all(axis=0)], list(sources)


def support_set(y: Array, candidates: Array, design: Agreement, number: int) -> Array:
    rows = np.random.default_rng([design.seed, number]).permutation(candidates)
    if design.balanced:  # the classes take turns
        rows = rows[np.argsort(pd.Series(rows).groupby(y[rows]).cumcount(), kind="stable")]
    return rows[: design.support]


def _fit(x: Array, y: Array, setting: Row) -> Any:
    return tuner.fit_grid(x, y, setting, model="lssvm", scale=False, workers=1)


def support_sets(
    pool: str, first: int, y: Array, pools: dict[str, tuple[Array, Array]], design: Agreement
) -> list[Row]:
    """Tune each set by leave-one-out, and test it on the training samples outside it."""
    x, candidates = pools[pool]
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


def _classify(study: Study, scene: Scene, points: Any, series: int, design: Agreement) -> Any:
    """Add each pool's best model's labels to `points`, and return all the support sets."""
    trains = points["trains"].to_numpy()
    x = StandardScaler().fit(scene.x[points.index[trains]]).transform(scene.x[points.index])
    classes, y = np.unique(points["reference"][trains], return_inverse=True)
    if len(y) <= design.support:
        raise tuner.InputError(f"Only {len(y)} points train. Lower support, or label more.")
    agree, widths = points["agree"].to_numpy()[trains], [x.shape[1]] * 3 + [series]
    chosen = np.ones_like(agree), agree, ~agree, np.full_like(agree, series < x.shape[1])
    pools = {
        name: (x[trains, :width], np.flatnonzero(members))
        for name, width, members in zip(POOLS, widths, chosen, strict=True)
        if members.sum() > design.support and len(set(y[members])) > 1
    }
    cells = crossed(pool=pools, first=range(0, design.sets, SETS_AT_ONCE))
    sets = study.map(support_sets, cells, y=y, pools=pools, design=design).drop(columns="first")
    for _, best in sets.loc[sets.groupby("pool")["testing"].idxmax()].iterrows():
        values, candidates = pools[best["pool"]]
        rows = support_set(y, candidates, design, best["set"])
        model = _fit(values[rows], classes[y[rows]], {"C": best["C"], "gamma": best["gamma"]})
        name = OURS if best["pool"] == "all" else f"{OURS}, {best['pool']}"
        points[name] = model.predict(x[:, : values.shape[1]])[:, 0]
    return sets


def _parts(points: pd.DataFrame, maps: list[str]) -> dict[str, pd.DataFrame]:
    """As in the paper, the main figures leave out pixels of low homogeneity."""
    clear = points[points["homogeneity"] != "low"]
    parts = {"total": clear, "agreement": clear[clear["agree"]]}
    parts["disagreement"] = clear[~clear["agree"]]
    unanimous = clear["agree"] & (clear[OURS] == clear[maps[0]])
    parts["all three agree"] = clear[unanimous]
    parts |= {f"{level!s} homogeneity": subset for level, subset in points.groupby("homogeneity")}
    return {
        name: subset for name, subset in (parts | {"every point": points}).items() if len(subset)
    }


def _assess(study: Study, parts: dict[str, pd.DataFrame], models: list[str]) -> Any:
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


def _findings(study: Study, table: Any, parts: Any, maps: list[str], real: bool) -> None:
    accuracy, p = (table[name].unstack() for name in ("accuracy", "p"))

    def against_maps(claim: str, part: str, testable: bool = True, same: bool = False) -> None:
        if part not in parts:
            return study.finding(claim, "no such points", None)
        scores, chances = accuracy.loc[part], p.loc[part, maps]
        rivals = " and ".join(
            dict.fromkeys(f"{scores[m]:.2f} (p = {chances[m]:.1g})" for m in maps)
        )
        ours = f"{scores[OURS]:.2f} against {rivals}"
        leads, clear = scores[OURS] - scores[maps], chances < ALPHA
        if same:
            return study.sameness(claim, ours, leads.iloc[0], clear.any())
        return study.finding(claim, ours, all_positive(leads, clear) if testable else None)

    def easier(claim: str, model: str, first: str, second: str) -> None:
        if first not in parts or second not in parts:
            return study.finding(claim, "no such points", None)
        a, b = (parts[part][model] == parts[part]["reference"] for part in (first, second))
        chance = fisher_exact([[right.sum(), (~right).sum()] for right in (a, b)]).pvalue
        return study.contrast(claim, a.mean(), b.mean(), chance)

    def agreed_beats(claim: str, other: str) -> None:
        total, agreed = parts["total"], f"{OURS}, agreement"
        if agreed not in total or other not in total:
            return study.finding(claim, "too few such points for a support set", None)
        test = tuner.mcnemar(total["reference"], total[agreed], total[other], method="corrected")
        return study.contrast(
            claim, accuracy[agreed]["total"], accuracy[other]["total"], test.p_value
        )

    # How good a stand-in is overall is our own choice.
    against_maps("The LS-SVM beats both maps", "total", testable=real)
    against_maps("Where they agree, it is as good as they", "agreement", same=True)
    against_maps("Where they disagree, it beats both", "disagreement")
    easier("The finer map is better where both agree", maps[0], "agreement", "disagreement")
    easier("Homogeneous pixels are easier", OURS, "high homogeneity", "low homogeneity")
    agreed_beats("Training on agreement alone beats training on all", OURS)
    agreed_beats("It beats training on disagreement alone", f"{OURS}, disagreement")
    claim, plain = "The ancillary layers make no difference", f"{OURS}, no ancillary"
    if plain in accuracy:
        totals, chance = accuracy.loc["total"], p.loc["total", plain]
        ours = f"{totals[OURS]:.2f} with them and {totals[plain]:.2f} without (p = {chance:.1g})"
        study.sameness(claim, ours, totals[OURS] - totals[plain], chance < ALPHA)
    else:
        study.finding(claim, "there are none", None)
    study.metrics = {"lssvm_accuracy": accuracy.loc["total", OURS]}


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


def run(study: Study, design: Agreement) -> None:
    folder = study.out / "simulated"
    data = design.data or series_scene(folder, CLASSES, ["ndvi"], 10, 160, design.seed, CLIMATE)
    periods = {"bands": design.ndvi, "every": design.period, "smoothing": design.smoothing}
    features = [{"periods": periods | {"statistics": ["mean", "variance"]}}, *design.ancillary]
    scene = Scene(study, data, features, "ndvi and ancillary")
    series = sum(" smooth day" in name for name in scene.names)
    points, maps = _points(study, scene, data, design)
    study.table("support_sets", _classify(study, scene, points, series, design))
    study.table("points", points.rename_axis("pixel"))
    models = [OURS, *maps, *(name for name in points if name.startswith(f"{OURS}, "))]
    parts = _parts(points[~points["trains"]], maps)
    table = _assess(study, parts, models)
    means = pd.DataFrame(scene.x[points.index, :series:2]).groupby(points["reference"].values)
    _charts(study, table, models[:3], means.mean())
    _findings(study, table, parts, maps, design.maps is not None)


if __name__ == "__main__":
    main("agreement", Agreement, run)
