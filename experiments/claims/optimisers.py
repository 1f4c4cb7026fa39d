"""Whether tuning beats the default, and grid CV the other optimisers."""

from collections.abc import Iterator

import pandas as pd

import tuner
from experiments.verdicts import (
    ALPHA,
    SLIGHT,
    Finding,
    alike,
    beats,
    listed,
    right,
    share_of,
    within,
)

DEPENDENT, BROAD, INDEPENDENT = "dependent", "dependent, broad", "independent"
BY_AREA = "independent, by area"
PAPERS = ["grid", "ga", "pso"]
GAINS = {DEPENDENT: 0.063, BY_AREA: 0.048}  # of tuning, in the paper
GRID_LEAD = 0.014


def _wins(
    claim: str, points: pd.DataFrame, pairs: dict[str, tuple[str, str]], least: float
) -> Finding:
    """The interval and McNemar's exact test both take whole fields, and both must agree."""
    leads, on_fields, on_pixels = {}, [], []
    truth, weights = points["reference"], points["weight"]
    for name, (a, b) in pairs.items():
        leads[name] = share_of(right(points, a) - right(points, b), points)
        test = tuner.mcnemar(truth, points[a], points[b], points["group"], weights=weights)
        on_fields.append(test.p_value)
        for _, draw in points.groupby("draw"):
            test = tuner.mcnemar(draw["reference"], draw[a], draw[b], method="chi2")
            on_pixels.append(test.lead > 0 and test.p_value < ALPHA)
    ours = (
        f"{listed(leads)}. On fields, p is {' and '.join(f'{p:.1g}' for p in on_fields)}; "
        f"the paper's test on pixels finds a lead in {sum(on_pixels)} of {len(on_pixels)}"
    )
    holds = beats(list(leads.values()), least)
    return Finding(claim, ours, None if holds and max(on_fields) >= ALPHA else holds)


def _balanced(points: pd.DataFrame) -> pd.DataFrame:
    """Each class counts the same, so that test sets of different make-up compare."""
    totals = points.groupby(["draw", "reference"])["weight"].transform("sum")
    return points.assign(weight=points["weight"] / totals)


def findings(points: pd.DataFrame) -> Iterator[Finding]:
    """`points` has a row for each test pixel of each draw, with a column for each model."""
    tests = {name: part for name, part in points.groupby("test")}  # noqa: C416
    for test, gain in GAINS.items():
        part, name = tests[test], test.split(",")[0]
        pairs = {model: (model, "default") for model in PAPERS}
        yield _wins(f"Tuning beats the default on the {name} test set", part, pairs, SLIGHT)
        ours = share_of(right(part, *PAPERS) - right(part, "default"), part)
        holds = within([ours], gain - SLIGHT, gain + SLIGHT)
        yield Finding(f"It gains about {100 * gain:.1f} points there", f"{ours:+}", holds)
    part, pairs = tests[DEPENDENT], {f"over {model}": ("grid", model) for model in PAPERS[1:]}
    yield _wins("Grid CV beats GA and PSO", part, pairs, GRID_LEAD)
    gap = share_of(right(part, "ga") - right(part, "pso"), part)
    yield Finding("GA and PSO do not differ", f"GA less PSO is {gap:+}", alike([gap]))
    near, far = (
        share_of(right(tests[test], *PAPERS), _balanced(tests[test])) for test in (BROAD, BY_AREA)
    )
    yield Finding(
        "Taking test samples from the training fields has little effect",
        f"at the same broad legend, {near} there and {far} elsewhere",
        alike([near - far]),
    )


def default_job(points: pd.DataFrame) -> str:
    leads = {}
    for test in GAINS:
        part = points[points["test"] == test]
        leads[test.split(",")[0]] = share_of(right(part, "tuner") - right(part, "grid"), part)
    return f"tuner's default job against grid CV: {listed(leads)}"
