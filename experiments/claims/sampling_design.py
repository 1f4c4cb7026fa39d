"""Which sampling design and which classifier make the better map, and where the RVM errs."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from experiments.verdicts import Finding, alike, beats, listed, mean_of, right, share_of, within

FOREST, FUSED = "random_forest", "fused"
LATTICES = {"range only": "start", "systematic": "annealed"}  # with their columns of spacings
FEWEST = 10  # training pixels of a class, below which the scene is too small for a lattice
LOWER_HALF, NEAR = 0.82, 0.05  # the paper's share of the RVM's errors, and what is near enough


def fusion(checks: pd.DataFrame, real: bool) -> Finding:
    """`checks` has each map's class and the `reference`, where they did not guide the fusing."""
    points = checks.assign(draw=1, group=range(len(checks)), weight=1)
    sources = checks.columns.drop(["reference", FUSED])
    leads = {name: share_of(right(checks, FUSED) - right(checks, name), points) for name in sources}
    # How good a stand-in is overall is our own choice.
    holds = beats(list(leads.values())) if real else None
    return Finding("The fused map beats its sources", f"against {listed(leads)}", holds)


def designs(runs: pd.DataFrame) -> Iterator[Finding]:
    """`runs` has a row for each composite, model, design, size and repeat."""
    forests = runs[(runs["model"] == FOREST) & (runs["composite"] == "quarterly")]
    rarest = forests.groupby("design")["rarest"].mean()

    def above(claim: str, figure: str, a: str, b: str) -> Finding:
        repeats = forests.pivot_table(figure, "repeat", "design")
        lead = mean_of(repeats[a] - repeats[b])
        if starved := [name for name in (a, b) if name in LATTICES and rarest[name] < FEWEST]:
            fewest = rarest[starved].min()
            return Finding(claim, f"the lattice gives a class only {fewest:.1f} pixels", None)
        return Finding(claim, f"by {lead:+}", beats([lead]))

    yield above("Proportional beats equal sampling", "accuracy", "proportional", "equal")
    yield above("Equal sampling finds more of rare classes", "rare_pa", "equal", "proportional")
    yield above("Equal beats systematic sampling", "accuracy", "equal", "systematic")
    yield above("Annealing improves on the range alone", "accuracy", "systematic", "range only")


def classifiers(runs: pd.DataFrame) -> Iterator[Finding]:
    """The models of a repeat share their samples, so each repeat gives one difference."""

    def each_beats(claim: str, gaps: Any) -> Finding:
        leads = {name: mean_of(gaps[name]) for name in gaps}
        return Finding(claim, listed(leads), beats(list(leads.values())))

    equal = runs[runs["design"] == "equal"]
    means = equal.pivot_table("accuracy", "repeat", ["composite", "model"])
    seasons: Any = means["quarterly"]
    yield each_beats(
        "Quarterly beat annual composites for every classifier", seasons - means["annual"]
    )
    behind = seasons.drop(columns=FOREST).rsub(seasons[FOREST], axis=0).add_prefix("over ")
    yield each_beats("The forest beats CART, the SVM and the RVM", behind)
    gap = mean_of(seasons["svm"] - seasons["cart"])
    yield Finding("CART and the SVM do not differ", f"the SVM less CART is {gap:+}", alike([gap]))
    quarterly = equal[equal["composite"] == "quarterly"]
    curves = quarterly.pivot_table("accuracy", "repeat", ["size", "model"])
    loss = (curves[equal["size"].min()] - curves[equal["size"].max()])[["svm", "rvm"]]
    claim = "The SVM and the RVM are better with the fewest samples than with the most"
    if equal["size"].nunique() > 1:
        yield each_beats(claim, loss)
    else:
        yield Finding(claim, "the design has one size", None)


def posteriors(points: pd.DataFrame) -> Iterator[Finding]:
    """`points` has a row for each of the RVM's test pixels in each repeat."""
    vectors = mean_of(points.groupby("repeat")["vectors"].first())
    ours = "{:.1f} [{:.1f}, {:.1f}]".format(vectors.value, *vectors.bounds())
    yield Finding("The RVM keeps 1 to 3 vectors a class", ours, within([vectors], 0.5, 3.5))
    means = points.pivot_table("posterior", "repeat", "wrong").reindex(columns=[False, True])
    gap = mean_of(means[False] - means[True])
    yield Finding(
        "Its errors have lower posteriors than its right answers", f"by {gap:+}", beats([gap])
    )
    errors = points[points["wrong"]]
    lower = mean_of((errors["quarter"] <= 2).groupby(errors["repeat"]).mean())
    claim = "About 82% of its errors are in the lower half of their range of posteriors"
    yield Finding(claim, f"{lower}", within([lower], LOWER_HALF - NEAR, LOWER_HALF + NEAR))
