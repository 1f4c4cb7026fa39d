"""How do the training sample's design and the classifier affect a land-cover map?"""

import logging
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import binomtest, ttest_1samp, ttest_ind

import tuner
from experiments import reference_map
from experiments.products import degraded_map
from experiments.reference_map import FUSED
from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.simulation import series_scene
from experiments.study import ALPHA, Design, Row, Study, all_positive, crossed, main, panels

SHARES = {"deciduous": 37, "evergreen": 20, "cropland": 20, "shrubland": 5, "built-up": 5}
SHARES |= {"fallow": 4, "river bed": 4, "water": 3, "grassland": 2}
FOREST = "random_forest"
# The paper's costs, 2^10 to 2^15 on reflectances, are about 1 to 32 on standardised features.
GRIDS: dict[str, Row] = {
    FOREST: {"n_estimators": [50, 100, 150, 200]},
    "cart": {"ccp_alpha": [0, 0.001, 0.003, 0.01, 0.03]},
    "svm": {"kernel": "linear", "C": [1, 2, 4, 8, 16, 32]},
    "rvm": {"kernel": "poly", "degree": [2, 3]},
}
RANDOM, LATTICES = ["equal", "proportional"], {"range only": "start", "systematic": "annealed"}
FEWEST = 5  # training pixels of a class, below which the scene is too small for a lattice
TEST_SHARE, CHECKS, COMMON_TEST = 0.3, 100, 5000


class SamplingDesign(Design):
    """Equal, proportional and systematic samples; a forest, CART, an SVM and an RVM."""

    FULL: ClassVar[dict[str, Any]] = {"side": 450, "sizes": [250, 358, 1000, 2000], "repeats": 100}
    data: Data | None = None  # a series with reference labels; None simulates it
    side: int = Field(150, ge=40)  # of the simulated scene
    indices: list[Any] = Field([{"ndvi": {"use": False}}])  # features that the composites need
    layers: list[str | int] = Field(["blue", "green", "red", "nir", "ndvi"])
    maps: dict[str, Data] | None = Field(None, min_length=1)  # each with `labels` and `legend`
    sizes: list[int] = Field([40, 80, 160], min_length=1)  # for each class, 30% of them to test
    repeats: int = Field(5, ge=2)


@dataclass(frozen=True)
class Site:
    scenes: dict[str, Scene]  # by composite
    strata: Array  # each pixel's class in the fused map
    path: str  # of that map
    seed: int

    def points(self, design: str, seed: int, **options: Any) -> Array:
        table = tuner.sample_map(self.path, design, seed=seed, **options)
        return self.scenes["annual"].pixels(table)

    def lattice(self, spacing: pd.Series, seed: int) -> Array:
        steps = {code + 1: f"{spacing[code]}px" for code in spacing.index}
        # A class that the lattice misses shows in its accuracy, and needs no note in each repeat.
        logging.disable(logging.WARNING)
        try:
            return self.points("systematic", seed, spacing=steps)
        finally:
            logging.disable(logging.NOTSET)

    def draw(
        self, design: str, size: int, repeat: int, spacings: Any = None
    ) -> tuple[Array, Array]:
        """Training and test pixels. A lattice is tested on up to 100 pixels of each class."""
        seed, classes = self.seed + repeat, len(np.unique(self.strata[self.strata != UNLABELLED]))
        drawn = self.points(design if design in RANDOM else "equal", seed, size=size * classes)
        by_class = pd.Series(drawn).groupby(self.strata[drawn])
        tests = (by_class.cumcount() < TEST_SHARE * by_class.transform("size")).to_numpy()
        if design in RANDOM:
            return drawn[~tests], drawn[tests]
        lattice = self.lattice(spacings[LATTICES[design]], seed)
        return np.setdiff1d(lattice, drawn[tests]), drawn[tests]


def tune(composite: str, model: str, size: int, site: Site, repeats: int) -> list[Row]:
    """Once for all repeats, on a draw of its own."""
    train = site.draw("equal", size, repeats)[0]
    x, y = site.scenes[composite].x[train], site.strata[train]
    trials = tuner.cross_validate(x, y, GRIDS[model], model=model, seed=site.seed, workers=1)
    return [{"setting": max(trials, key=lambda trial: trial.score or 0).params}]


def classify(
    composite: str, model: str, design: str, size: int, repeat: int, setting: Row, **shared: Any
) -> list[Row]:
    """Assess on a test sample of the same design, as the paper does, and on the map at large."""
    site: Site = shared["site"]
    train, test = site.draw(design, size, repeat, shared["spacings"])
    x, y = site.scenes[composite].x, site.strata
    rest = np.setdiff1d(np.flatnonzero(y != UNLABELLED), train)
    common = np.random.default_rng([site.seed, repeat]).permutation(rest)[:COMMON_TEST]
    fits = tuner.fit_grid(x[train], y[train], setting, model=model, seed=site.seed, workers=1)
    held, wide = (tuner.assess(y[rows], fits.predict(x[rows])[:, 0]) for rows in (test, common))
    figures = {"pa": held.producers_accuracy, "ua": held.users_accuracy}
    return [
        {
            "trained": len(train),
            "rarest": np.bincount(y[train], minlength=y.max() + 1)[y[test]].min(),
        }
        | {"accuracy": held.overall_accuracy, "map": wide.overall_accuracy}
        | {
            name: [by_class.get(c) for c in range(y.max() + 1)]
            for name, by_class in figures.items()
        }
    ]


def _site(study: Study, design: SamplingDesign) -> tuple[Site, list[str], pd.DataFrame]:
    bands, folder = ["blue", "green", "red", "nir"], study.out / "simulated"
    data = design.data or series_scene(folder, SHARES, bands, 1, design.side, design.seed)
    composites = {
        "annual": {"every": "year", "statistics": ["median"]},
        "quarterly": {"every": "quarter", "statistics": ["mean", "median", "std"]},
    }
    scenes = {
        name: Scene(
            study,
            data,
            [*design.indices, {"periods": {"bands": design.layers} | periods}],
            "indices and layers",
            name,
        )
        for name, periods in composites.items()
    }
    scene, rng = scenes["annual"], np.random.default_rng(design.seed)
    reference = scene.labelled(data)["class"]
    classes = sorted(set(reference))
    truth = scene.codes(reference, classes)
    sources = design.maps or {
        name: degraded_map(study.out / f"{name}.tif", scene, truth, classes, rng)
        for name in ("first", "second")
    }
    maps = {name: scene.read_map(source, classes) for name, source in sources.items()}
    # One half of the reference chooses each class's source, and the other half assesses the maps.
    known = pd.Series(rng.permutation(np.flatnonzero(truth != UNLABELLED)))
    turn = known.groupby(truth[known]).cumcount()
    first, second = (known[(turn < 2 * CHECKS) & (turn % 2 == n)].to_numpy() for n in (0, 1))
    maps[FUSED] = strata = reference_map.fuse(maps, truth, first)
    strata[np.delete(np.arange(len(strata)), scene.observed)] = UNLABELLED
    path = scene.write_map(study.out / "fused.tif", strata, classes)["labels"]
    accuracies = reference_map.map_accuracies(maps, truth, second)
    return Site(scenes, strata, path, design.seed), classes, accuracies


def z_tests(runs: pd.DataFrame) -> pd.DataFrame:
    """Each pair of classifiers, with the deviation over the repeats as the error of one map."""
    rows = []
    for (composite, size), cell in runs.groupby(["composite", "size"]):
        spread: Any = cell.groupby("model")["accuracy"].agg(["mean", "std"])
        for a, b in combinations(GRIDS, 2):
            test = tuner.z_test(*spread.loc[a], *spread.loc[b])
            lead = spread.loc[a, "mean"] - spread.loc[b, "mean"]
            place = {"composite": composite, "size": size, "a": a, "b": b}
            rows.append(place | {"lead": lead, "z": test.statistic, "p": test.p_value})
    return pd.DataFrame(rows)


def _posteriors(study: Study, site: Site, size: int, classes: list[str]) -> None:
    """The RVM's errors by quartile of the posterior, and its vectors."""
    train = site.draw("equal", size, 0)[0]
    test = np.setdiff1d(site.points("equal", site.seed + 1, size=CHECKS * len(classes)), train)
    x, y = site.scenes["quarterly"].x, np.array(classes)[site.strata]
    job: Row = {"model": "rvm", "space": GRIDS["rvm"] | {"gamma": "auto"}, "strategies": "grid"}
    job |= {"seed": site.seed, "name": "sampling_design rvm", "tracking_uri": study.tracking_uri}
    result = tuner.tune(x[train], y[train], (x[test], y[test]), out=study.out / "rvm", **job)
    labels, posterior = (
        result.predict(x[test], "grid"),
        result.predict_proba(x[test], "grid").max(1),
    )
    quartile, wrong = (
        pd.qcut(pd.Series(posterior).rank(method="first"), 4, False),
        labels != y[test],
    )
    table = pd.Series(posterior).groupby(quartile).agg(["min", "max"])
    errors = pd.crosstab(quartile[wrong], labels[wrong]) * 100 / max(1, wrong.sum())
    table = table.join(errors.assign(total=errors.sum(axis=1)).add_suffix(" %")).fillna(0)
    study.table("rvm_errors", table.set_axis(pd.Index(table.index + 1, name="quartile")))
    vectors = (result.models["grid"].vectors or 0) / len(result.classes)
    study.finding("The RVM keeps 1 to 3 vectors a class", f"{vectors:.1f}", vectors <= 3)
    lower, count = int((quartile[wrong] < 2).sum()), int(wrong.sum())
    holds = 2 * lower > count if count and binomtest(lower, count).pvalue < ALPHA else None
    claim = "Most of its errors (82%) have the lower half of the posteriors"
    study.finding(claim, f"{lower} of {count}", holds)


def _all_rise(study: Study, claim: str, points: pd.DataFrame) -> None:
    """Whether each column is above zero, by a t-test over the repeats."""
    means, clear = points.mean(), ttest_1samp(points, 0).pvalue < ALPHA
    ours = f"points: {', '.join(f'{name} {mean:+.1f}' for name, mean in means.items())}"
    study.finding(claim, ours, all_positive(means, clear))


def _findings(study: Study, runs: Any, by_class: Any, tests: Any, rare: list[str]) -> None:
    def tally(flags: Any) -> str:
        return f"significantly in {flags.sum()} of {len(flags)} Z-tests"

    def above(claim: str, chosen: Any, figure: str, a: str, b: str, more: str = "") -> None:
        """With one value for each repeat."""
        repeats = chosen.query("model == @FOREST and composite == 'quarterly'")
        rarest = repeats.groupby("design")["rarest"].mean()
        repeats = repeats.pivot_table(figure, "repeat", "design")
        chance = ttest_ind(repeats[a], repeats[b], equal_var=False).pvalue
        if starved := [name for name in (a, b) if name in LATTICES and rarest[name] < FEWEST]:
            ours = f"{repeats[a].mean():.2f} against {repeats[b].mean():.2f}, but the lattice "
            ours += f"gives a class only {rarest[starved].min():.1f} pixels"
            return study.finding(claim, ours, None)
        return study.contrast(claim, repeats[a].mean(), repeats[b].mean(), chance, more)

    wide = (
        runs.query("model == @FOREST and composite == 'quarterly'").groupby("design")["map"].mean()
    )
    more = f"; on the map at large, {wide['proportional']:.2f} and {wide['equal']:.2f}"
    above("Proportional beats equal sampling", runs, "accuracy", "proportional", "equal", more)
    minority = by_class[by_class["class"].isin(rare)]
    above("Equal sampling finds more of rare classes", minority, "pa", "equal", "proportional")
    above("Equal beats systematic sampling", runs, "accuracy", "equal", "systematic")
    above("Annealing improves on the range alone", runs, "accuracy", "systematic", "range only")
    equal = runs[runs["design"] == "equal"]
    means = equal.pivot_table("accuracy", ["model", "repeat"], "composite")
    gain = (100 * (means["quarterly"] - means["annual"])).unstack("model")
    _all_rise(study, "Quarterly beat annual composites for every classifier", gain)
    tests = tests[tests["composite"] == "quarterly"]
    forest_tests = tests[tests["a"] == FOREST]
    leads, clear = forest_tests["lead"], forest_tests["p"] < ALPHA
    ours = f"by {100 * leads.mean():+.0f} points; {tally(clear & (leads > 0))}"
    study.finding("The forest beats CART, the SVM and the RVM", ours, all_positive(leads, clear))
    cart_tests = tests.query("a == 'cart' and b == 'svm'")
    gap, differ = cart_tests["lead"].mean(), cart_tests["p"] < ALPHA
    ours = (
        f"{'CART' if gap > 0 else 'the SVM'} leads by {100 * abs(gap):.0f} points; {tally(differ)}"
    )
    study.sameness("CART and the SVM do not differ", ours, gap, differ.mean() > 0.5)
    curves = equal[equal["composite"] == "quarterly"].pivot_table(
        "accuracy", "repeat", ["size", "model"]
    )
    smallest, largest = curves[equal["size"].min()], curves[equal["size"].max()]
    loss = 100 * (smallest - largest)[["svm", "rvm"]]
    _all_rise(study, "The SVM and the RVM are better with the fewest samples than the most", loss)
    study.metrics = {f"{model}_accuracy": value for model, value in largest.mean().items()}


def _charts(study: Study, runs: pd.DataFrame, by_class: Any) -> None:
    figure, axes = panels(2, 2, (4.6, 2.9), sharey="row")
    for row, (composite, part) in zip(axes, runs.groupby("composite"), strict=True):
        views = {"design": part[part["model"] == FOREST], "model": part[part["design"] == "equal"]}
        for panel, (factor, view) in zip(row, views.items(), strict=True):
            for level, curve in view.groupby(factor):
                points = curve.groupby("size")
                x, y = points["trained"].mean(), points["accuracy"]
                panel.errorbar(x, y.mean(), y.std(), fmt="o-", markersize=4, label=level)
            panel.set(title=f"By {factor}, {composite!s} composites", xlabel="training pixels")
            panel.legend(fontsize=8)
        row[0].set_ylabel("overall accuracy ± deviation")
    study.figure("accuracy", figure)

    figure, axes = panels(2, 2, (5.5, 3), sharex=True, sharey=True)
    quarterly = by_class[by_class["composite"] == "quarterly"]
    views = {
        "design": quarterly.query("model == @FOREST"),
        "model": quarterly.query("design == 'equal'"),
    }
    for row, name in zip(axes, ("pa", "ua"), strict=True):
        for panel, (factor, view) in zip(row, views.items(), strict=True):
            view.pivot_table(name, "class", factor).plot.bar(ax=panel, ylabel=name.upper(), rot=30)
            panel.legend(fontsize=8, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    study.figure("classes", figure)


def run(study: Study, design: SamplingDesign) -> None:
    if (sizes := sorted(set(design.sizes)))[0] < 10:
        raise tuner.InputError("sizes must be 10 or more for each class.")
    site, classes, maps = _site(study, design)
    scene, names = site.scenes["quarterly"], dict(enumerate(classes))
    spacings = reference_map.ranges(scene, site.strata, design.seed)
    shared: Row = {"scene": scene, "strata": site.strata, "seed": design.seed}
    lattice, cells = site.lattice(spacings["start"], design.seed), crossed(code=spacings.index)
    annealed = study.map(reference_map.anneal, cells, lattice=lattice, **shared)
    spacings = spacings.join(annealed.set_index("code"))

    cells = crossed(composite=site.scenes, model=GRIDS, size=sizes)
    tuned = study.map(tune, cells, site=site, repeats=design.repeats)
    forests = tuned[tuned["model"] == FOREST]
    last = forests[forests["size"] == sizes[-1]].assign(size=round(CHECKS / TEST_SHARE))
    plan = [tuned.assign(design="equal"), forests.assign(design="proportional")]
    plan += [last.assign(design=name) for name in LATTICES]
    records = pd.concat(plan).to_dict("records")
    cells = [record | {"repeat": repeat} for record in records for repeat in range(design.repeats)]
    runs = study.map(classify, cells, site=site, spacings=spacings)

    factors = ["composite", "model", "design", "size"]
    by_class = runs.assign(**{"class": [classes[: len(runs["pa"][0])]] * len(runs)})
    by_class = by_class.explode(["class", "pa", "ua"]).astype({"pa": float, "ua": float})
    tests = z_tests(runs[runs["design"] == "equal"])
    study.table("reference_maps", maps.replace({"class": names}))
    study.table("spacings", spacings.rename(index=names).rename_axis("class").add_suffix(" (px)"))
    study.table("settings", tuned)
    study.table(
        "accuracy",
        runs.groupby(factors)[["trained", "rarest", "accuracy", "map"]].agg(["mean", "std"]),
    )
    study.table("classes", by_class.groupby([*factors, "class"])[["pa", "ua"]].agg(["mean", "std"]))
    study.table("z_tests", tests)
    _charts(study, runs, by_class)

    overall = maps.groupby("map")["overall"].first()
    ours = f"{overall[FUSED]:.2f} against {' and '.join(f'{v:.2f}' for v in overall.drop(FUSED))}"
    better = overall[FUSED] > overall.drop(FUSED).max() if design.maps else None
    study.finding("The fused map beats its sources", ours, better)
    pixels = pd.Series(site.strata[site.strata != UNLABELLED]).map(names).value_counts()
    _findings(study, runs, by_class, tests, list(pixels.index[pixels <= pixels.mean()]))
    _posteriors(study, site, sizes[0], classes)


if __name__ == "__main__":
    main("sampling_design", SamplingDesign, run)
