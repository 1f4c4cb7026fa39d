"""The part that times the command itself: start-up, compiling, tracking and memory."""

import sys
import tempfile
from pathlib import Path
from statistics import median

import tuner
from benchmarks.page import Ratio, seconds
from benchmarks.peers import as_grid, ours, peer_search, timed
from benchmarks.process import TUNER, measure
from benchmarks.workloads import TABLES, load, public

DEMO = Path(__file__).parent.parent / "configs" / "demo.yaml"
ONE_SETTING = "space: {kernel: rbf, C: 10, gamma: scale}\nstrategies: grid\ndata: "


def _tracking_cost(folder):
    """The extra seconds that tracking takes for each further trial."""
    x, y = load("statlog")
    options = {"test": (x[:9], y[:9]), "strategies": "random", "kernel": "rbf"}

    def cost(budget):
        job = {"budget": budget, "tracking_uri": folder, **options}
        on, off = (
            timed(lambda on=on: tuner.tune(x[::9], y[::9], tracking=on, **job))[0]
            for on in (True, False)
        )
        return on - off

    cost(1)
    return (cost(220) - cost(20)) / 200


def command(options):
    with tempfile.TemporaryDirectory() as folder:
        load_engine = "from tuner.models.svm.training import prepare_engine; prepare_engine()"
        cold = measure([sys.executable, "-c", load_engine], folder, NUMBA_CACHE_DIR=folder)[0]
        x, y = load("shuttle")
        setting = [{"C": 10.0}]
        timing, _ = ours(x, y, as_grid(setting), memory="1GB")
        peer = peer_search("scikit-learn", x, y, setting, limit=600, sample=1)
        Path(folder, "job.yaml").write_text(ONE_SETTING + str(public(TABLES["shuttle"]).resolve()))
        peak = measure([TUNER, "run", "job.yaml", "--memory", "1GB"], folder)[1]
        figures = {
            "`tuner --help`": seconds(
                median(measure([TUNER, "--help"], folder)[0] for _ in range(9))
            ),
            "The first compile": seconds(cold),
            "The demo, tracked": seconds(measure([TUNER, "run", DEMO], folder)[0]),
            "Tracking, for each further trial": f"{1000 * _tracking_cost(folder):.0f} ms",
            "Shuttle, one setting, 1 GB: peak memory of the command": f"{peak / 1e9:.2f} GB",
            "The same search against scikit-learn's": str(Ratio(peer.seconds / timing.seconds)),
        }
    for title, figure in figures.items():
        yield {"": title, "measured": figure}
