"""Does it help an SVM to train on mixed pixels?"""

import sys
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib import colormaps
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.stats import ttest_ind

import tuner
from experiments import mixture
from experiments.mixture import Image, Mixer
from experiments.scenes import Array
from experiments.study import ALPHA, SLIGHT, Design, Row, Study, crossed, main, panels

COSTS = [0.001, 0.01, 0.1, 1, 10, 100]
# Reflectances go in as they are, with gamma = 1 / bands: scikit-learn's "auto".
GRID = [
    {"kernel": ["linear", "rbf"], "C": COSTS},
    {"kernel": "poly", "degree": [2, 3], "coef0": 0, "C": COSTS},
    {"kernel": "sigmoid", "coef0": 0, "C": COSTS},
]
KERNELS = ["linear", "poly 2", "poly 3", "rbf", "sigmoid"]


class MixedPixels(Design):
    """Training sizes × shares of mixed pixels × kernels × C, on a simulated image."""

    FULL: ClassVar[dict[str, Any]] = {
        "side": 4800,
        "sizes": [80, 100, 200, 300, 400, 500, 600, 800, 1000, 1200],
        "shares": list(range(10, 101, 10)),
        "repeats": 20,
    }
    map: Path | None = None  # of land cover at the fine resolution; None simulates one
    legend: dict[str, list[int]] = mixture.LEGEND
    spectra: Path | None = None  # a table of pure pixels: `class`, and a column for each band
    endmembers: mixture.Endmembers = "pixel"
    side: int = Field(300, ge=20)  # of the image
    sizes: list[PositiveInt] = Field([80, 200, 300, 600, 1200], min_length=1)  # for each class
    shares: list[Annotated[int, Field(ge=1, le=100)]] = Field([10, 20, 40, 70, 100], min_length=1)
    repeats: int = Field(8, ge=2)
    gamma_size: PositiveInt = 300  # the training size at which RBF's gamma is varied
    gamma_factors: list[PositiveFloat] = Field([1, 10, 100, 1000], min_length=1)


def _profiles(path: Path | None, rng: np.random.Generator) -> pd.DataFrame:
    if path is None:
        return mixture.stand_in_profiles(rng)
    bands, labels, _ = tuner.read_labelled(path)
    return bands.set_axis(labels.astype(str))


def make_image(design: MixedPixels, home: Path) -> tuple[Image, pd.DataFrame]:
    """With a table of its classes."""
    rng, names = np.random.default_rng(design.seed), list(design.legend)
    fine = mixture.read_map(design.map and home / design.map, design.legend, rng)
    blocks = tuner.block_majority(fine, mixture.BLOCK)
    if len(blocks.classes) < len(names):
        absent = np.delete(names, blocks.classes).tolist()
        raise tuner.InputError(f"The map has no {absent}. Leave them out of the legend.")
    mean, deviation = mixture.fit_generator(
        _profiles(design.spectra and home / design.spectra, rng)
    )
    if lacking := [name for name in names if name not in deviation.dropna().index]:
        raise tuner.InputError(f"The spectra need two or more profiles of {lacking}.")
    mixer = Mixer(mean.loc[names].to_numpy(), deviation.loc[names].to_numpy(), design.endmembers)
    image = Image.simulate(blocks, design.side, mixer, rng)
    if lacking := [names[s // 2] for s, stratum in enumerate(image.blocks) if not len(stratum)]:
        raise tuner.InputError(f"The map needs both pure and mixed blocks of {lacking}.")
    print(f"{np.mean(blocks.majority < 0):.1%} of the blocks are unclassified.", file=sys.stderr)
    counts = pd.DataFrame(np.diff(image.starts).reshape(-1, 2), names, ["mixed", "pure"])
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


def _findings(study: Study, table: pd.DataFrame, gammas: pd.DataFrame) -> None:
    mixed = table[table["share"] > 0]
    high = mixed[(mixed["C"] > 1) & ~mixed["kernel"].str.startswith("poly")]
    low = mixed[mixed["C"] < 1]
    enough = low[low["size"] * low["share"] >= 50 * 100]
    for claim, cells, way in (
        ("With C over 1, mixed pixels lower the accuracy, but for a polynomial kernel", high, -1),
        ("With C under 1, 50 mixed pixels a class reliably raise it", enough, 1),
    ):
        counts = {1: (cells["p"] < ALPHA).sum(), -1: (cells["p"] > 1 - ALPHA).sum()}
        ours = f"of {len(cells)} cells, {counts[1]} are significantly higher and {counts[-1]} lower"
        refuted = False if counts[-way] > counts[way] else None
        study.finding(claim, ours, 2 * counts[way] > len(cells) or refuted)
    beyond = low.query("size >= 300 and share >= 40").groupby(["size", "share"])["mean"].mean()
    claim = "That gain levels off at 300 samples a class with 40% mixed"
    if (300, 40) not in beyond.index:
        study.finding(claim, "the design lacks that cell", None)
    elif (low.query("size == 300 and share == 40")["p"] < ALPHA).mean() <= 0.5:
        study.finding(claim, "there is no clear gain there", None)
    else:
        gap = beyond.max() - beyond[300, 40]
        study.finding(
            claim, f"the best larger design is {100 * gap:.1f} points better", gap < SLIGHT
        )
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
    image, classes = make_image(design, study.home)
    shared: Row = {"image": image, "seed": design.seed}
    levels = {"share": sorted({0, *design.shares}), "repeat": range(design.repeats)}
    cells = crossed(size=sorted(set(design.sizes), reverse=True), **levels)
    maps = study.map(training_set, cells, grid=GRID, **shared)
    grid = {"C": COSTS, "gamma": [factor / image.x.shape[1] for factor in design.gamma_factors]}
    varied = study.map(
        training_set, crossed(size=[design.gamma_size], **levels), grid=grid, **shared
    )
    table, gammas = summarise(maps), summarise(varied)
    study.table("classes", classes)
    study.table("maps", maps)
    study.table("accuracy", table)
    study.table("gamma", gammas)
    study.figure("mean", _chart(table, "size", "mean"))
    study.figure("deviation", _chart(table, "size", "deviation"))
    study.figure("significance", _significance(table))
    study.figure("gamma", _chart(gammas, "gamma", "mean"))
    _findings(study, table, gammas)


if __name__ == "__main__":
    main("mixed_pixels", MixedPixels, run)
