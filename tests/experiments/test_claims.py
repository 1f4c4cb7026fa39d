"""Every finding of every study, on simulated tables.

In a false world each claim fails by as little as it can, and in a true one it is as in the paper.
"""

import numpy as np
import pandas as pd
import pytest

from experiments.claims import agreement, mixed_pixels, optimisers, sampling_design, training_size
from experiments.study import crossed
from experiments.verdicts import SLIGHT

WORLDS = 60


def answers(rng, chance):
    """Labels, where the reference is 1."""
    return (rng.random(len(chance)) < chance).astype(int)


def optimisers_world(rng, true, sameness=False):
    count, parts = 12_000 if true else 200, []
    for test in (optimisers.DEPENDENT, optimisers.BROAD, optimisers.BY_AREA):
        gain = optimisers.GAINS.get(test, 0.048)
        leads = {"default": -gain, "grid": 0.02, "ga": -0.01, "pso": -0.01}
        if not true:
            leads = dict.fromkeys(leads, 0)
        if sameness:
            leads |= {"default": -gain - SLIGHT, "ga": SLIGHT / 2, "pso": -SLIGHT / 2}
        group = np.arange(count) // 10
        usual = 0.8 + SLIGHT * (sameness and test == optimisers.BROAD)
        fields = {name: rng.uniform(-0.1, 0.1, count)[group] for name in leads}
        labels = {name: answers(rng, usual + leads[name] + fields[name]) for name in leads}
        table = {"test": test, "draw": 1, "group": group, "weight": 1, "reference": 1}
        parts.append(pd.DataFrame(table | labels))
    return optimisers.findings(pd.concat(parts, ignore_index=True))


def mixed_pixels_world(rng, true):
    cells = crossed(kernel=["rbf"], C=[0.1, 10], size=[300, 600], share=[0, 40], repeat=range(6))
    maps = pd.DataFrame(cells)
    gain = true * 0.05 * (maps["share"] > 0) * np.where(maps["C"] < 1, 1, -1)
    return mixed_pixels.findings(maps.assign(accuracy=rng.normal(0.7 + gain, 0.005)))


def training_size_world(rng, true, slope=0.0):
    draws = pd.DataFrame(crossed(size=range(1000, 12_001, 1000), draw=range(5)))
    x = draws["size"] / 1000
    curve = 0.9576 + 0.005053 * x - 0.0002591 * x**2 if true else 0.5 + slope * x
    noise = rng.normal(0, 0.003 / np.sqrt(x), (4, len(x)))
    draws["median"], draws["iqr"] = curve + noise[0], 0.02 - true * x / 1000 + noise[1]
    draws["mean_ua"] = true * x / 100 + noise[2]
    draws["mean_pa"] = (not true) * SLIGHT * (x - 1) / 11 + noise[3]
    moved = pd.DataFrame({"size": [1000] * 5 + [12_000] * 4, "share": rng.normal(0.1, 0.01, 9)})
    moved["share"] += true * 0.1 * (moved["size"] == 1000)
    return training_size.findings(draws, moved)


def agreement_world(rng, true, sameness=False):
    count = 20_000 if true else 1500
    kinds = {
        "homogeneity": rng.choice(["high", "low"], count, p=[0.8, 0.2]),
        "confidence": rng.choice(["sure", "quite sure", "less sure"], count),
        "agree": rng.random(count) < 0.6,
    }
    points = pd.DataFrame(kinds).assign(pixel=range(count), draw=1, reference=1)
    sure = points["confidence"].map({"sure": 0.1, "quite sure": 0, "less sure": -0.1})
    ours = 0.7 + true * (sure - 0.2 * (points["homogeneity"] == "low"))
    theirs = ours - true * 0.3 * ~points["agree"] - sameness * SLIGHT
    chances = {"LS-SVM": ours, "a": theirs, "b": theirs}
    steps = {"agreement": true * 0.03, "disagreement": true * -0.03}
    for pool, step in (steps | {"no ancillary": sameness * SLIGHT}).items():
        chances[f"LS-SVM, {pool}"] = ours + step
    shared = rng.random(count)  # models err on much the same points
    luck = {name: np.where(rng.random(count) < 0.9, shared, rng.random(count)) for name in chances}
    labels = {name: (luck[name] < chance).astype(int) for name, chance in chances.items()}
    return agreement.findings(points.assign(**labels), ["a", "b"], real=True)


def sampling_design_world(rng, true, sameness=False):
    designs = {"equal": 0, "proportional": 0.05, "systematic": -0.1, "range only": -0.3}
    models = {"random_forest": 0, "cart": -0.1, "svm": -0.1, "rvm": -0.2}
    factors = {"design": designs, "model": models, "size": {175: 0.03, 700: 0}}
    factors["composite"] = {"annual": -0.1, "quarterly": 0}
    runs = pd.DataFrame(crossed(**factors, repeat=range(6))).assign(rarest=60)
    effects = true * sum(runs[name].map(levels) for name, levels in factors.items())
    runs["accuracy"] = rng.normal(
        0.8 + effects + sameness * SLIGHT * (runs["model"] == "svm"), 0.005
    )
    runs["rare_pa"] = rng.normal(0.5 - effects, 0.01)
    chances = {"fused": 0.7 + 0.13 * true, "a": 0.7, "b": 0.66}
    checks = pd.DataFrame({name: answers(rng, np.full(900, p)) for name, p in chances.items()})
    points = pd.DataFrame({"repeat": np.arange(6000) % 6, "wrong": rng.random(6000) < 0.4})
    points["posterior"] = rng.random(6000) - 0.2 * true * points["wrong"]
    points["quarter"] = 4 - 3 * answers(rng, np.full(6000, 0.82 if true else 0.77))
    points["vectors"] = rng.normal(2 if true else 3.5, 0.3, 6)[points["repeat"]]
    yield sampling_design.fusion(checks.assign(reference=1), real=True)
    yield from sampling_design.designs(runs)
    yield from sampling_design.classifiers(runs)
    yield from sampling_design.posteriors(points)


def shares_that_hold(world, count, *options, **keys):
    rng = np.random.default_rng(0)
    tables = [
        {f.paper: f.holds is True for f in world(rng, *options, **keys)} for _ in range(count)
    ]
    return pd.DataFrame(tables).mean()


# Where nothing differs, a claim of sameness is true. It is false in the second world of its study.
STUDIES = {
    optimisers_world: ({"sameness": True}, "gains about|do not differ|little effect"),
    mixed_pixels_world: None,
    training_size_world: ({"slope": SLIGHT / 7}, "more slowly|levels off|do as well"),
    agreement_world: ({"sameness": True}, "as good as|no difference"),
    sampling_design_world: ({"sameness": True}, "do not differ"),
}


@pytest.mark.parametrize("world", STUDIES)
def test_each_finding_holds_where_the_paper_is_right(world):
    shares = shares_that_hold(world, 5, True)
    assert shares.min() >= 0.6, shares


@pytest.mark.parametrize("world", STUDIES)
def test_no_finding_holds_where_it_is_false(world):
    shares = shares_that_hold(world, WORLDS, False)
    if STUDIES[world]:
        keys, claims = STUDIES[world]
        shares.update(shares_that_hold(world, WORLDS, False, **keys).filter(regex=claims))
    # Each should hold in at most 2.5% of the worlds, and then 6 of 60 has a chance of 0.4%.
    assert shares.max() <= 5 / WORLDS, shares
    assert shares.mean() < 0.04


def test_a_plateau_does_not_hold_while_larger_designs_still_gain():
    def world(rng):
        cells = crossed(kernel=["rbf"], C=[0.1], size=[300, 600], share=[0, 40], repeat=range(6))
        maps = pd.DataFrame(cells)
        gain = (maps["share"] > 0) * (0.05 + SLIGHT * (maps["size"] > 300))
        return mixed_pixels.findings(maps.assign(accuracy=rng.normal(0.7 + gain, 0.005)))

    assert shares_that_hold(world, WORLDS).iloc[-1] <= 5 / WORLDS
