"""The part that times what the report adds to a job."""

import cProfile
import pstats
import tempfile
from pathlib import Path

import tuner
from benchmarks.page import seconds
from benchmarks.workloads import load, public

CONFIGS = Path(__file__).parent.parent / "configs"
STEPS = "write_sheets", "write_page"


def _cost(job):
    """Under the profiler, which can only add to it."""
    with tempfile.TemporaryDirectory() as folder, cProfile.Profile() as profile:
        result = job(out=folder, tracking=False)
    functions = pstats.Stats(profile).get_stats_profile().func_profiles
    steps = (*STEPS, "quick_look") if result.picture else STEPS
    return sum(functions[name].cumtime for name in steps)


def report(options):
    x, y = load("mining")
    pines = public("indian_pines")
    scene = {"image": pines / "indian_pines.tif", "labels": pines / "labels.tif", "ignore": 0}
    jobs = {
        "The demo": lambda **more: tuner.run(CONFIGS / "demo.yaml", **more),
        "22 classes, 2,000 trials": lambda **more: tuner.tune(
            x[::60], y[::60], test=(x[1::9], y[1::9]), budget=500, plain=True, **more
        ),
        "Indian Pines, 200 bands, with its map": lambda **more: tuner.run(
            {"data": scene}, strategies="grid", kernel="rbf", budget=4, **more
        ),
    }
    for title, job in jobs.items():
        yield {"": title, "the report": seconds(_cost(job))}
