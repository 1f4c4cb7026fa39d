"""The part that times every feature through every interface that offers it, at three sizes."""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.cases import CASES, trials
from benchmarks.page import seconds
from benchmarks.process import TUNER, measure
from tests.service.running import service


def _once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _cell(times):
    return " / ".join(seconds(taken).removesuffix(" s") for taken in times)


def _row(server, title, unit, small, large, make):
    make(small).python()  # so that imports and compiling count only for the command
    *works, tenfold = make(small), make(large), make(10 * large)
    in_python = [_once(work.python) for work in works]
    row = {"": title, "small / large": f"{small:,} / {large:,} {unit}", "command, s": ""}
    row["Python, s"] = _cell(in_python)
    row["HTTP, s"] = _cell(_once(work.http(server)) for work in works if work.http)
    if tenfold.command:
        times, peaks = zip(
            *(measure([TUNER, *w.command], ".") for w in (*works, tenfold)), strict=True
        )
        row["command, s"], memory = _cell(times[:2]), f"{peaks[1] / 1e9:.2f} / {peaks[2] / 1e9:.2f}"
    else:
        times, memory = [*in_python, _once(tenfold.python)], ""
    longer = f"{_cell(times[2:])} ({times[2] / times[1]:.1f}×)"
    return row | {"10 × large, s": longer, "GB, large / 10 ×": memory}


def interfaces(options):
    chosen = [case for case in CASES if any(word in case[0] for word in options.cases or [""])]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start = time.perf_counter()
        with service(Path(folder).resolve(), "--jobs", "1", "--memory", "8GB") as server:
            starts = {"HTTP, s": time.perf_counter() - start}
            starts["command, s"] = measure([TUNER, "--help"], folder)[0]
            importing = [sys.executable, "-c", "from tuner import tune"]
            starts["Python, s"] = measure(importing, folder)[0]
            trials("random", 2, tracking=True).http(server)()
            for case in chosen:
                yield _row(server, *case)
                for path in Path().glob("out-*.*"):  # some take gigabytes
                    path.unlink()
        yield {"": "Start-up"} | {key: f"{value:.2g}" for key, value in starts.items()}
