"""How do the training sample's design and the classifier affect a land-cover map?"""

from dataclasses import dataclass
from itertools import combinations
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from pydantic import Field

import tuner
from experiments import reference_map
from experiments.claims import sampling_design as claims
from experiments.claims.sampling_design import FOREST, FUSED, LATTICES
from experiments.products import degraded_map
from experiments.scenes import UNLABELLED, Array, Data, Scene
from experiments.simulation import series_scene
from experiments.study import Design, Row, Study, crossed, main, panels, without_notes

SHARES = {"deciduous": 37, "evergreen": 20, "cropland": 20, "shrubland": 5, "built-up": 5}
SHARES |= {"fallow": 4, "river bed": 4, "water": 3, "grassland": 2}
# The paper's costs, 2^10 to 2^15 on reflectances, are about 1 to 32 on standardised features.
GRIDS: dict[str, Row] = {
    FOREST: {"n_estimators": [50, 100, 150, 200]},
    "cart": {"ccp_alpha": [0, 0.001, 0.003, 0.01, 0.03]},
    "svm": {"kernel": "linear", "C": [1, 2, 4, 8, 16, 32]},
    "rvm": {"kernel": "poly", "degree": [2, 3]},
}
RANDOM = ["equal", "proportional"]
# A simulated patch of one class. The variogram's range grows with it, and the lattice thins out.
ZONE_PIXELS = 200
TEST_SHARE, CHECKS, COMMON_TEST = 0.3, 100, 5000


class SamplingDesign(Design):
    """Equal, proportional and systematic samples; a forest, CART, an SVM and an RVM."""

    FULL: ClassVar[dict[str, Any]] = {"side": 1200, "sizes": [250, 358, 1000, 2000], "repeats": 100}
    data: Data | None = None  # a series with reference labels; None simulates it
    side: int = Field(600, ge=40)  # of the simulated scene
    indices: list[Any] = Field([{"ndvi": {"use": False}}])  # features that the composites need
    layers: list[str | int] = Field(["blue", "green", "red", "nir", "ndvi"])
    maps: dict[str, Data] | None = Field(None, min_length=1)  # each with `labels` and `legend`
    sizes: list[int] = Field([40, 80, 160], min_length=1)  # for each class, 30% of them to test
    repeats: int = Field(8, ge=2)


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
        with without_notes():
            return self.points("systematic", seed, spacing=steps)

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
    trials = tuner.cross_validate(
        x, y, GRIDS[model], model=model, folds=3, seed=site.seed, workers=1
    )
    return [{"setting": max(trials, key=lambda trial: trial.score or 0).params}]


def _assessed(fits: Any, x: Array, y: Array, test: Array, common: Array) -> Row:
    held, wide = (tuner.assess(y[rows], fits.predict(x[rows])[:, 0]) for rows in (test, common))
    figures = {"pa": held.producers_accuracy, "ua": held.users_accuracy}
    return {"accuracy": held.overall_accuracy, "map": wide.overall_accuracy} | {
        name: [by_class.get(c) for c in range(y.max() + 1)] for name, by_class in figures.items()
    }


def classify(
    design: str, size: int, repeat: int, site: Site, spacings: pd.DataFrame, plan: pd.DataFrame
) -> list[Row]:
    """A row for each model that the plan trains on this sample.

    It is assessed on a test sample of the same design, as in the paper, and on the map at large.
    """
    (train, test), y = site.draw(design, size, repeat, spacings), site.strata
    rest = np.flatnonzero(np.bincount(train, minlength=len(y)) < (y != UNLABELLED))
    rng = np.random.default_rng([site.seed, repeat])
    common = rng.choice(rest, min(COMMON_TEST, len(rest)), replace=False)
    rarest = np.bincount(y[train], minlength=y.max() + 1)[y[test]].min()
    models, rows = plan[(plan["design"] == design) & (plan["size"] == size)], []
    for composite, model, setting in models[["composite", "model", "setting"]].to_numpy():
        x = site.scenes[composite].x
        fits = tuner.fit_grid(x[train], y[train], setting, model=model, seed=site.seed, workers=1)
        row = {"composite": composite, "model": model, "trained": len(train), "rarest": rarest}
        rows.append(row | _assessed(fits, x, y, test, common))
    return rows


def _site(study: Study, design: SamplingDesign) -> tuple[Site, list[str], pd.DataFrame]:
    bands, folder = ["blue", "green", "red", "nir"], study.out / "simulated"
    zones = max(1, design.side**2 // ZONE_PIXELS)
    data = design.data or series_scene(
        folder, SHARES, bands, 1, design.side, design.seed, zones=zones
    )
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
    checks = reference_map.checked(maps, truth, second)
    return Site(scenes, strata, path, design.seed), classes, checks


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


def posteriors(repeat: int, site: Site, size: int) -> list[Row]:
    """A row for each of the RVM's test pixels."""
    x, y = site.scenes["quarterly"].x, site.strata
    train, count = site.draw("equal", size, repeat)[0], y.max() + 1
    test = np.setdiff1d(site.points("equal", site.seed + repeat + 1, size=CHECKS * count), train)
    job: Row = {"model": "rvm", "space": GRIDS["rvm"] | {"gamma": "auto"}, "strategies": "grid"}
    job |= {"seed": site.seed, "tracking": False, "workers": 1}
    with TemporaryDirectory() as folder:
        result = tuner.tune(x[train], y[train], (x[test], y[test]), out=folder, **job)
        labels, chances = result.predict(x[test], "grid"), result.predict_proba(x[test], "grid")
    table = pd.DataFrame({"class": labels, "wrong": labels != y[test], "posterior": chances.max(1)})
    # As in the paper, the range of the errors' posteriors is cut into four equal parts.
    errors = table.loc[table["wrong"], "posterior"]
    table["quarter"] = pd.cut(errors, 4, labels=False) + 1 if len(errors) else np.nan
    table["vectors"] = (result.models["grid"].vectors or 0) / len(result.classes)
    return cast(list[Row], table.to_dict("records"))


def _errors_by_quarter(points: pd.DataFrame) -> pd.DataFrame:
    errors = points[points["wrong"]]
    shares = pd.crosstab(errors["quarter"], errors["class"]) * 100 / max(1, len(errors))
    ends = errors.groupby("quarter")["posterior"].agg(["min", "max"])
    return ends.join(shares.assign(total=shares.sum(axis=1)).add_suffix(" %"))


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
    site, classes, checks = _site(study, design)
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
    parts = [tuned.assign(design="equal"), forests.assign(design="proportional")]
    plan = pd.concat([*parts, *(last.assign(design=name) for name in LATTICES)])
    samples = plan[["design", "size"]].drop_duplicates().to_dict("records")
    cells = [sample | {"repeat": repeat} for sample in samples for repeat in range(design.repeats)]
    runs = study.map(classify, cells, site=site, spacings=spacings, plan=plan)

    factors = ["composite", "model", "design", "size"]
    by_class = runs.assign(**{"class": [classes[: len(runs["pa"][0])]] * len(runs)})
    by_class = by_class.explode(["class", "pa", "ua"]).astype({"pa": float, "ua": float})
    tests = z_tests(runs[runs["design"] == "equal"])
    study.table("reference_maps", reference_map.map_accuracies(checks).replace({"class": names}))
    study.table("spacings", spacings.rename(index=names).rename_axis("class").add_suffix(" (px)"))
    study.table("settings", tuned)
    study.table(
        "accuracy",
        runs.groupby(factors)[["trained", "rarest", "accuracy", "map"]].agg(["mean", "std"]),
    )
    study.table("classes", by_class.groupby([*factors, "class"])[["pa", "ua"]].agg(["mean", "std"]))
    study.table("z_tests", tests)
    _charts(study, runs, by_class)

    points = study.map(posteriors, crossed(repeat=range(design.repeats)), site=site, size=sizes[0])
    study.table(
        "rvm_errors", _errors_by_quarter(points.assign(**{"class": points["class"].map(names)}))
    )

    pixels = np.bincount(site.strata[site.strata != UNLABELLED])
    recall = pd.DataFrame(list(runs["pa"]), dtype=float)
    runs["rare_pa"] = recall.loc[:, pixels <= pixels[pixels > 0].mean()].mean(axis=1)
    study.judged([claims.fusion(checks, design.maps is not None), *claims.designs(runs)])
    study.judged([*claims.classifiers(runs), *claims.posteriors(points)])
    seasonal = runs[runs["composite"] == "quarterly"]
    wide = seasonal[seasonal["model"] == FOREST].groupby("design")["map"].mean()
    figures = ", ".join(f"{name} {100 * accuracy:.1f}" for name, accuracy in wide.items())
    study.addition(f"On the map at large, the forest's accuracy by design is {figures}")
    largest = seasonal[(seasonal["design"] == "equal") & (seasonal["size"] == sizes[-1])]
    study.metrics = {
        f"{name}_accuracy": part.mean() for name, part in largest.groupby("model")["accuracy"]
    }


if __name__ == "__main__":
    main("sampling_design", SamplingDesign, run)
