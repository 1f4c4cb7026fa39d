"""The parts that time whole searches. Each yields the rows of its table."""

from importlib.util import find_spec
from itertools import product

import numpy as np
from scipy.stats import loguniform
from sklearn.preprocessing import StandardScaler

import tuner
from benchmarks import liquid
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, Timing, as_grid, ours, peer_search, score_gap, settings_of
from benchmarks.workloads import TITLES, held_out_table, load


def powers(low, high):
    return [2.0**exponent for exponent in range(low, high + 1, 2)]


def combinations(**values):
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


GRID_48 = {"gamma": powers(-11, 3), "C": powers(-3, 7)}
GRID_110 = {"gamma": powers(-15, 3), "C": powers(-5, 15)}


def kernel_grids(d):
    """Grids over the default ranges."""
    poly, sigmoid = ([g / d for g in powers(*ends)] for ends in ((-4, 0), (-6, -2)))
    return {
        "linear": combinations(kernel=["linear"], C=powers(-7, 3)),
        "poly": combinations(
            kernel=["poly"], coef0=[1], degree=[2, 3], gamma=poly, C=powers(-3, 7)
        ),
        "sigmoid": combinations(kernel=["sigmoid"], coef0=[-1], gamma=sigmoid, C=powers(1, 11)),
    }


def _ratio(peer, timing):
    return Ratio(peer.seconds / timing.seconds, peer.estimate)


def _agree(timing, peer, samples):
    return score_gap(timing, peer) <= max(0.002, 3 / samples * (5 if peer.estimate else 1))


def _liquid(name, x, y, timing, search):
    held, scale = held_out_table(name), StandardScaler().fit(x).transform
    probe = scale(held[0]) if held else x[:0]
    found = liquid.search(scale(x), y, probe, GRID_48["C"], GRID_48["gamma"], CORES)
    cells = {"liquidSVM": "unfinished", "test accuracy, ours / liquidSVM": "-"}
    if found:
        cells["liquidSVM"] = Ratio(found[0] / timing.seconds)
    if found and held:
        accuracy = f"{search.score(*held):.3f} / {np.mean(found[1] == held[1]):.3f}"
        cells["test accuracy, ours / liquidSVM"] = accuracy
    return cells


def grid(options):
    settings = combinations(**GRID_48)
    for name in options.workloads:
        x, y = load(name)
        timing, search = ours(x, y, as_grid(settings))
        plain = peer_search("scikit-learn", x, y, settings, options.limit, 16)
        gap = score_gap(timing, plain)
        check(_agree(timing, plain, len(y)), f"{name}: scores differ")
        row = {
            "": TITLES[name],
            "tuner": seconds(timing.seconds),
            "scikit-learn": _ratio(plain, timing),
        }
        for peer in ["precomputed", *["intelex"] * bool(find_spec("sklearnex"))]:
            if peer in options.peers:
                row[peer] = _ratio(peer_search(peer, x, y, settings, options.limit, 8), timing)
        if "liquidSVM" in options.peers:
            row |= _liquid(name, x, y, timing, search)
        yield row | {"score gap": f"{gap:.4f}"}


def radial(options):
    """The same grid with the kernels that scikit-learn takes only as a matrix."""
    for name in options.workloads:
        x, y = load(name)
        row = {"": TITLES[name]}
        for kernel in "exponential", "laplacian":
            settings = combinations(kernel=[kernel], **GRID_48)
            timing, _ = ours(x, y, as_grid(settings), tuner.SVC())
            peer = peer_search("precomputed", x, y, settings, options.limit, 8)
            check(_agree(timing, peer, len(y)), f"{name}: scores of {kernel} differ")
            row[kernel] = _ratio(peer, timing)
        yield row


def others(options):
    """Settings as GA, PSO and Optuna ask for them, and grids of the other kernels."""
    for name in options.workloads:
        x, y = load(name)
        d = x.shape[1]
        space = {"svc__C": loguniform(2**-1, 2**11), "svc__gamma": loguniform(2**-6 / d, 2**4 / d)}
        runs = [ours(x, y, space, strategy=s, budget=16) for s in ("ga", "pso", "optuna")]
        settings = [setting for _, search in runs for setting in settings_of(search)]
        timing = Timing(sum(t.seconds for t, _ in runs), np.vstack([t.scores for t, _ in runs]))
        peer = peer_search("scikit-learn", x, y, settings, options.limit, 12)
        row = {"": TITLES[name], "scattered": _ratio(peer, timing)}
        for kernel, settings in kernel_grids(d).items():
            timing, _ = ours(x, y, as_grid(settings), tuner.SVC())
            row[kernel] = _ratio(
                peer_search("scikit-learn", x, y, settings, options.limit, 6), timing
            )
        yield row


def sweep(options):
    space = {f"svc__{name}": values for name, values in GRID_110.items()}
    shares, shortfalls = [], []
    for name in options.workloads:
        x, y = load(name)
        (whole, best), (part, found) = (ours(x, y, space, strategy=s) for s in ("grid", "sweep"))
        shares.append(part.seconds / whole.seconds)
        shortfalls.append(best.best_score_ - found.best_score_)
        yield {
            "": TITLES[name],
            "grid": seconds(whole.seconds),
            "settings": str(len(part.scores)),
            "share of the time": f"{shares[-1]:.2f}",
            "below the best score": f"{shortfalls[-1]:.4f}",
        }
    yield {
        "": "median",
        "share of the time": f"{np.median(shares):.2f}",
        "below the best score": f"{np.median(shortfalls):.4f}",
    }
