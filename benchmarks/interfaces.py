"""The part that times every feature through every interface that offers it, at three sizes."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import pandas as pd
import yaml

import tuner
from benchmarks import inputs
from benchmarks.page import seconds
from benchmarks.process import TUNER, measure
from tests.service.running import service

QUICK = {"strategies": "random", "budget": 8, "tracking": False}
FEATURES = {
    "Indices": "ndvi, savi: {scale: 10000}, ratio: [swir1, swir2]",
    "Principal components": "pca",
    "Gaussian": "gaussian",
    "GLCM, two bands": "glcm: [red, nir]",
    "Whittaker, 24 dates": "whittaker",
    "Periods, 24 dates": "periods",
}

_numbers = count()


@dataclass
class Work:
    command: list
    python: Callable[[], object]
    job: dict | None = None  # if the service offers it


def _new(suffix=""):
    return f"out-{next(_numbers)}{suffix}"


def _job(content):
    Path(name := _new(".yaml")).write_text(yaml.safe_dump(content))
    return Work(["run", name, "--out", _new()], lambda: tuner.run(name, out=_new()), content)


def _tables(rows):
    return {"train": inputs.table(rows), "test": inputs.table(1000, seed=1)}


def _family(model, rows):
    return _job(QUICK | {"data": _tables(rows), "model": model, "memory": "8GB"})


def _trials(strategy, budget, tracking=False):
    job = {"strategies": strategy, "budget": budget, "tracking": tracking}
    return _job(job | {"data": _tables(300), "space": {"kernel": "rbf"}})


@cache
def _result(kind, budget=8):
    data = _tables(2000 if budget == 8 else 300)
    if kind == "scene":
        data = {"image": inputs.scene(10**5), "labels": inputs.polygons(200, 10**5)}
    job = QUICK | {"data": data, "budget": budget, "space": {"kernel": "rbf"}}
    return str(tuner.run(job, out=_new()).folder)


def _report(budget):
    folder = _result("table", budget)
    return Work(["report", folder], lambda: tuner.write_report(folder))


def _predict_table(rows):
    folder, table = _result("table"), inputs.table(rows)
    return Work(
        ["predict", folder, table, "--out", _new(".csv")],
        lambda: tuner.load(folder).predict(pd.read_csv(table, engine="pyarrow")),
    )


def _read_table(rows):
    job = _job(QUICK | {"data": _tables(rows) | {"max_samples": 200}, "budget": 1})
    return replace(job, python=lambda: tuner.read_labelled(inputs.table(rows)))


def _compare_table(rows):
    def python():
        frame = pd.read_csv(table, engine="pyarrow")
        for a, b in "ab", "bc", "ca":
            tuner.assess(frame["reference"], frame[a])
            tuner.mcnemar(frame["reference"], frame[a], frame[b])

    return Work(["compare", table := inputs.labels(rows)], python)


def _labelled_scene(polygons):
    pixels = max(10**5, 20 * polygons)
    return {"image": inputs.scene(pixels), "labels": inputs.polygons(polygons, pixels)}


def _extract(polygons):
    data = _labelled_scene(polygons)
    command = ["features", "--image", data["image"], "--labels", data["labels"]]
    return Work([*command, "--out", _new(".parquet")], lambda: tuner.extract({"data": data}))


def _features(features, pixels):
    image = inputs.scene(pixels, features in ("whittaker", "periods"))
    return Work(
        ["features", "--image", image, "--features", features, "--out", _new(".tif")],
        lambda: tuner.write_features({}, _new(".tif"), image=image, features=features),
    )


def _map(options, pixels):
    folder, image = _result("scene"), inputs.scene(pixels)
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    keys = {key.replace("-", "_"): value for key, value in options.items()}
    return Work(
        ["predict", folder, image, "--out", _new(".tif"), *flags],
        lambda: tuner.predict_map(folder, image, _new(".tif"), **keys),
    )


def _sample(pixels):
    path = inputs.class_map(pixels, 0)
    command = ["sample", path, "--out", _new(".gpkg")]
    return Work(command, lambda: tuner.sample_map(path, out=_new(".gpkg")))


def _compare_maps(pixels):
    maps, labels = [inputs.class_map(pixels, n) for n in (0, 1)], inputs.polygons(500, pixels)
    return Work(["compare", *maps, "--labels", labels], lambda: tuner.compare_maps(maps, labels))


# The title, what the sizes count, the small and the large size, and the work for a size.
CASES = [
    *(
        (f"A job with `{model}`", "rows", 200, 1000, partial(_family, model))
        for model in ("svm", "lssvm", "rvm", "random_forest", "cart")
    ),
    ("A job on a scene", "polygons", 50, 500, lambda n: _job(QUICK | {"data": _labelled_scene(n)})),
    *(
        (f"`{name}`", "trials", 20, 1000, partial(_trials, name))
        for name in ("grid", "random", "ga", "pso", "optuna", "sweep")
    ),
    ("`random`, with MLflow", "trials", 20, 1000, partial(_trials, "random", tracking=True)),
    ("The report", "trials", 20, 1000, _report),
    ("Reading a table", "rows", 1000, 10**6, _read_table),
    ("Predicting a table", "rows", 1000, 10**6, _predict_table),
    ("Comparing labels", "rows", 1000, 10**6, _compare_table),
    ("Extracting", "polygons", 50, 50_000, _extract),
    *(
        (title, "pixels", 10**4, 10**6, partial(_features, features))
        for title, features in FEATURES.items()
    ),
    ("A map", "pixels", 10**4, 10**6, partial(_map, {})),
    *(
        (f"with `--{key}`", "pixels", 10**4, 10**6, partial(_map, {key: value}))
        for key, value in (("probabilities", "p.tif"), ("novelty", "n.tif"), ("min-unit", "9"))
    ),
    ("Sampling a map", "pixels", 10**4, 10**7, _sample),
    ("Comparing maps", "pixels", 10**4, 10**7, _compare_maps),
]


def _once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _over_http(server, job):
    """From the request to the result, with the files under the service's root."""
    number = server("POST", "/jobs", json=job).json()["id"]
    assert server.outcome(number)["state"] == "finished", server.status(number)
    server("GET", f"/jobs/{number}/result").raise_for_status()


def _row(server, title, unit, small, large, make):
    def cell(times):
        return " / ".join(seconds(taken).removesuffix(" s") for taken in times)

    make(small).python()  # so that imports and compiling count only for the command
    works = make(small), make(large)
    commands = [measure([TUNER, *work.command], ".") for work in (*works, make(10 * large))]
    (_, _), (taken, memory), (longer, more) = commands
    return {
        "": title,
        "small / large": f"{small:,} / {large:,} {unit}",
        "command, s": cell(taken for taken, _ in commands[:2]),
        "Python, s": cell(_once(work.python) for work in works),
        "HTTP, s": cell(_once(partial(_over_http, server, w.job)) for w in works if w.job),
        "10 × large, s": cell([longer]) + f" ({longer / taken:.1f}×)",
        "GB, large / 10 ×": f"{memory / 1e9:.2f} / {more / 1e9:.2f}",
    }


def interfaces(options):
    chosen = [case for case in CASES if any(word in case[0] for word in options.cases or [""])]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start = time.perf_counter()
        with service(Path(folder).resolve(), "--jobs", "1", "--memory", "8GB") as server:
            starts = {"HTTP, s": time.perf_counter() - start}
            starts["command, s"] = measure([TUNER, "--help"], folder)[0]
            starts["Python, s"] = measure([sys.executable, "-c", "from tuner import tune"], folder)[
                0
            ]
            _over_http(server, _trials("random", 2, tracking=True).job)
            for case in chosen:
                yield _row(server, *case)
                for path in Path().glob("out-*.*"):  # some take gigabytes
                    path.unlink()
        yield {"": "Start-up"} | {key: f"{value:.2g}" for key, value in starts.items()}
