"""Does it help an SVM to train on mixed pixels?"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib import colormaps
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.stats import ttest_ind

import tuner
from experiments import endmembers, mixture
from experiments.claims import mixed_pixels as claims
from experiments.mixture import Image, Mixer
from experiments.scenes import Array, Data, Scene
from experiments.study import Design, Study, crossed, main, panels
from experiments.verdicts import ALPHA

COSTS = [0.001, 0.01, 0.1, 1, 10, 100]
# Reflectances go in as they are, with gamma = 1 / bands: scikit-learn's "auto".
GRID = [
    {"kernel": ["linear", "rbf"], "C": COSTS},
    {"kernel": "poly", "degree": [2, 3], "coef0": 0, "C": COSTS},
    {"kernel": "sigmoid", "coef0": 0, "C": COSTS},
]
KERNELS = ["linear", "poly 2", "poly 3", "rbf", "sigmoid"]
FEWEST_PROFILES = 10
GAMMA_SIDE = 1000  # the most for our addition, whose large gammas are slow to predict with
# Its bands nearest to Landsat 8's, and its classes joined into eight, as many as the paper has.
PINES = {
    "data": {"example": "indian_pines", "legend": str(Path(__file__).with_name("pines.csv"))},
    "features": [{"bands": [1, 2, 3, 4, 7, 16, 22]}],
    "scale": 10_000,
}


class MixedPixels(Design):
    """Training sizes × shares of mixed pixels × kernels × C, on a simulated image."""

    FULL: ClassVar[dict[str, Any]] = {
        "side": 4800,
        "sizes": [80, 100, 200, 300, 400, 500, 600, 800, 1000, 1200],
        "shares": list(range(10, 101, 10)),
        "repeats": 20,
    }
    data: Data | None = None  # a scene and its map; without it, `map` or `spectra`, Indian Pines
    features: Any = "bands"
    scale: PositiveFloat = 1  # by which the scene is divided, to give reflectances
    map: Path | None = None  # of land cover at the fine resolution, in place of the scene's
    legend: dict[str, list[int]] = mixture.LEGEND  # of that map
    spectra: Path | None = None  # a table of pure pixels: `class`, and a column for each band
    endmembers: mixture.Endmembers = "pixel"
    side: int = Field(200, ge=20)  # of the image
    sizes: list[PositiveInt] = Field([80, 200, 300, 600], min_length=1)  # for each class
    shares: list[Annotated[int, Field(ge=1, le=100)]] = Field([10, 20, 40, 70, 100], min_length=1)
    repeats: int = Field(8, ge=2)
    gamma_size: PositiveInt = 300  # the training size at which RBF's gamma is varied
    gamma_factors: list[PositiveFloat] = Field([1, 10, 100, 1000], min_length=1)


@dataclass(frozen=True)
class Site:
    fine: Array  # (row, column): places in `classes`, masked where there is none
    classes: list[str]
    profiles: pd.DataFrame  # pure spectra, by class
    bands: Array | None = None  # (row, column, band) of a scene that lies on the map


def _scene_site(study: Study, design: MixedPixels, data: Data) -> Site:
    scene = Scene(study, data, design.features, "features")
    scene.x /= design.scale
    codes, classes = endmembers.whole_map(study, scene, data, design.seed)
    profiles = endmembers.scene_profiles(scene, codes, classes, design.seed)
    kept = [name for name in classes if (profiles.index == name).sum() >= FEWEST_PROFILES]
    if others := [name for name in classes if name not in kept]:
        print(f"Left out, for lack of pure 7 × 7 patches: {others}.", file=sys.stderr)
    if len(kept) < 2:
        raise tuner.InputError("The map needs pure 7 × 7 patches of two classes or more.")
    places = np.append(pd.Index(kept).get_indexer(pd.Index(classes)), -1)[codes]
    places[np.delete(np.arange(len(places)), scene.observed)] = -1
    fine = np.ma.masked_less(places, 0).reshape(scene.shape)
    return Site(fine, kept, profiles, scene.x.reshape(*scene.shape, -1))


def read_site(study: Study, design: MixedPixels) -> Site:
    """`map` and `spectra` each replace that part of the scene. Stand-ins fill what is lacking."""
    if not (design.data or design.map or design.spectra):
        design = design.model_copy(update=PINES | design.model_dump(exclude_defaults=True))
    rng = np.random.default_rng(design.seed)
    site = design.data and _scene_site(study, design, design.data)
    if design.map or not site:
        fine = mixture.read_map(design.map and study.home / design.map, design.legend, rng)
        profiles = site.profiles if site else endmembers.stand_in_profiles(rng)
        site = Site(fine, list(design.legend), profiles)
    if design.spectra:
        return replace(site, profiles=endmembers.table_profiles(study.home / design.spectra))
    return site


def make_image(design: MixedPixels, site: Site) -> tuple[Image, pd.DataFrame]:
    """With a table of its classes."""
    rng, names = np.random.default_rng(design.seed), site.classes
    blocks = tuner.block_majority(site.fine, mixture.BLOCK)
    if len(blocks.classes) < len(names):
        absent = np.delete(names, blocks.classes).tolist()
        raise tuner.InputError(f"The map has no {absent}. Leave them out of the legend.")
    mean, deviation = endmembers.fit_generator(site.profiles)
    if lacking := [name for name in names if name not in deviation.dropna().index]:
        raise tuner.InputError(f"The spectra need two or more profiles of {lacking}.")
    if design.endmembers != "scene":
        mixer = Mixer(
            mean.loc[names].to_numpy(), deviation.loc[names].to_numpy(), design.endmembers
        )
        image = Image.simulate(blocks, design.side, mixer, rng)
    elif site.bands is not None:
        image = Image.aggregate(site.fine, site.bands)
    else:
        raise tuner.InputError("`endmembers: scene` needs `data`, and no other `map`.")
    if lacking := [names[s // 2] for s, stratum in enumerate(image.blocks) if not len(stratum)]:
        raise tuner.InputError(f"The map needs both pure and mixed blocks of {lacking}.")
    counts = pd.DataFrame(np.diff(image.starts).reshape(-1, 2), names, ["mixed", "pure"])
    counts["profiles"] = site.profiles.index.value_counts()
    spectra = mean.join(deviation.add_suffix(" deviation"))
    return image, counts.join(spectra).rename_axis("class")


def enumerated_accuracy(fits: Any, image: Image, trained: Array) -> Array:
    """Of each setting, over every classified pixel but the `trained` ones."""

    def right(x: Array, rows: Array) -> Any:
        return np.count_nonzero(image.classes_at(rows) == fits.predict(x).T, axis=1)

    total, step = -right(image.x[trained], trained), mixture.ROWS_AT_ONCE
    for first in range(0, len(image.x), step):
        block = image.x[first : first + step]
        total += right(block, np.arange(first, first + len(block)))
    return np.asarray(total / (len(image.x) - len(trained)))


def training_set(size: int, share: int, repeat: int, image: Image, seed: int, grid: Any) -> Any:
    x, y, rows = image.draw(size, share, np.random.default_rng([seed, size, share, repeat]))
    if len(rows) == len(image.x):
        raise tuner.InputError("Training takes every pixel of the image. Raise side.")
    fits = tuner.fit_grid(x, y, grid, scale=False, workers=1)
    return [
        {"kernel": f"{setting['kernel']} {setting.get('degree', '')}".strip(), "C": setting["C"]}
        | {"gamma": setting.get("gamma", 0), "accuracy": accuracy}
        for setting, accuracy in zip(
            fits.settings, enumerated_accuracy(fits, image, rows), strict=True
        )
    ]


def summarise(maps: pd.DataFrame) -> pd.DataFrame:
    """Mean and deviation, and the right-tailed t-test against training on pure pixels alone."""
    factors = ["kernel", "gamma", "C", "size"]
    runs: Any = maps.pivot(index=[*factors, "share"], columns="repeat", values="accuracy")
    pure = runs.xs(0, level="share").loc[runs.index.droplevel("share")].to_numpy()
    table = pd.DataFrame({"mean": runs.mean(axis=1), "deviation": runs.std(axis=1)})
    table["gain"] = table["mean"] - pure.mean(axis=1)
    table["t"], table["p"] = ttest_ind(runs.to_numpy(), pure, axis=1, alternative="greater")
    return table.reset_index()


def _gamma_finding(study: Study, table: pd.DataFrame, gammas: pd.DataFrame) -> None:
    best = gammas.loc[gammas.groupby("gamma")["mean"].idxmax()]
    bests = (
        f"{r['mean']:.3f} at {r['gamma']:.3g} ({r['share']}% mixed)" for _, r in best.iterrows()
    )
    study.addition(f"By gamma, RBF's best accuracy is {', '.join(bests)}")
    study.metrics = {"best_accuracy": table["mean"].max(), "best_any_gamma": best["mean"].max()}


def _chart(table: pd.DataFrame, lines: str, figure_name: str) -> Any:
    """A panel for each kernel and C, against the share of mixed pixels."""
    rows = table["kernel"].nunique()
    size = 1.8, 1.3 + 1 / rows
    figure, axes = panels(rows, len(COSTS), size, sharex=True, sharey="row")
    colours = colormaps["viridis"](np.linspace(0, 0.9, table[lines].nunique()))
    for row, (level, part) in zip(axes, table.groupby("kernel"), strict=True):
        row[0].set_ylabel(level)
        for panel, (cost, curves) in zip(row, part.groupby("C"), strict=True):
            panel.set(title=f"C = {cost:g}" if panel in axes[0] else "")
            for colour, (name, curve) in zip(colours, curves.groupby(lines), strict=True):
                panel.plot(curve["share"], curve[figure_name], color=colour, label=f"{name:.4g}")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), title=lines, loc="outside right")
    figure.supxlabel("mixed pixels in training (%)")
    figure.supylabel(f"accuracy: {figure_name}", fontsize=10)
    return figure


def _significance(table: pd.DataFrame) -> Any:
    """The paper's dots: with C under 1, where mixed pixels bring no significant gain."""
    figure, axes = panels(3, len(KERNELS), (2.2, 1.8), sharex=True, sharey=True)
    cells = table[(table["C"] < 1) & (table["share"] > 0)].groupby(["C", "kernel"])
    for panel, ((cost, kernel), part) in zip(axes.flat, cells, strict=True):
        colours = np.where(part["p"] < ALPHA, "0.85", "C3")
        panel.scatter(part["share"], part["size"], 12, colours)
        panel.set_title(f"{kernel}, C = {cost:g}", fontsize=9)
    figure.supxlabel("mixed pixels (%); red where the gain is not significant")
    figure.supylabel("samples a class")
    return figure


def run(study: Study, design: MixedPixels) -> None:
    site = read_site(study, design)
    image, classes = make_image(design, site)
    levels = {"share": sorted({0, *design.shares}), "repeat": range(design.repeats)}
    cells = crossed(size=sorted(set(design.sizes), reverse=True), **levels)
    maps = study.map(training_set, cells, grid=GRID, image=image, seed=design.seed)
    grid = {"C": COSTS, "gamma": [factor / image.x.shape[1] for factor in design.gamma_factors]}
    if design.side > GAMMA_SIDE:
        image = make_image(design.model_copy(update={"side": GAMMA_SIDE}), site)[0]
    cells = crossed(size=[design.gamma_size], **levels)
    varied = study.map(training_set, cells, grid=grid, image=image, seed=design.seed)
    table, gammas = summarise(maps), summarise(varied)
    study.table("classes", classes)
    study.table("maps", maps)
    study.table("accuracy", table)
    study.table("gamma", gammas)
    study.figure("mean", _chart(table, "size", "mean"))
    study.figure("deviation", _chart(table, "size", "deviation"))
    study.figure("significance", _significance(table))
    study.figure("gamma", _chart(gammas, "gamma", "mean"))
    study.judged(claims.findings(maps))
    _gamma_finding(study, table, gammas)


if __name__ == "__main__":
    main("mixed_pixels", MixedPixels, run)
