"""Every feature as a piece of work of any size, for each interface that offers it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import pandas as pd
import yaml
from scipy.stats import loguniform
from sklearn.svm import SVC, SVR

import tuner
from benchmarks import inputs

UNTRACKED = {"tracking": False}
QUICK = UNTRACKED | {"strategies": "random", "budget": 8}
FEATURES = {
    "Indices": "ndvi, savi: {scale: 10000}, ratio: [swir1, swir2]",
    "A formula": "evi: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 10000)",
    "Principal components": "pca",
    "Gaussian": "gaussian",
    "GLCM, two bands": "glcm: [red, nir]",
    "Whittaker, 24 dates": "whittaker",
    "Periods, 24 dates": "periods",
}
SPACE = {name: {"low": -5, "high": 5} for name in "xyz"}

_numbers = count()


@dataclass
class Work:
    command: list | None
    python: Callable[[], object]
    # Given the service, it does what is not to be timed, and returns what is.
    http: Callable[[object], Callable[[], object]] | None = None


def _new(suffix=""):
    return f"out-{next(_numbers)}{suffix}"


def served(server, route, content):
    """From the request to its end, with the files under the service's root."""
    answer = server("POST", route, json=content)
    assert answer.ok, answer.text
    tuner.Client(server.address, server.token).wait(number := answer.json()["id"])
    return number


def _job(content):
    Path(name := _new(".yaml")).write_text(yaml.safe_dump(content))
    return Work(
        ["run", name, "--out", _new()],
        lambda: tuner.run(name, out=_new()),
        lambda server: partial(served, server, "/jobs", content),
    )


def _tables(rows, kind="classes"):
    return {"train": inputs.table(rows, 0, kind), "test": inputs.table(1000, 1, kind)}


def _table_job(keys, rows, kind="classes"):
    return _job(keys | {"data": _tables(rows, kind)})


def _family(model, rows):
    return _table_job(QUICK | {"model": model, "memory": "8GB"}, rows)


def _estimator(rows):
    space = {"n_neighbors": {"low": 1, "high": 50, "integer": True}}
    keys = QUICK | {"model": "sklearn.neighbors.KNeighborsClassifier", "space": space}
    return replace(_table_job(keys, rows), http=None)


def trials(strategy, budget, tracking=False):
    job = {"strategies": strategy, "budget": budget, "tracking": tracking}
    return _job(job | {"data": _tables(300), "space": {"kernel": "rbf"}})


def _labelled_scene(polygons):
    pixels = max(10**5, 20 * polygons)
    return {"image": inputs.scene(pixels), "labels": inputs.polygons(polygons, pixels)}


def _content(kind):
    """The job whose models are applied."""
    one_svm, scene = QUICK | {"space": {"kernel": "rbf"}}, _labelled_scene(200)
    jobs = {
        "scene": lambda: one_svm | {"data": scene},
        "default": lambda: UNTRACKED | {"data": scene, "budget": 8},
        "heights": lambda: one_svm | {"data": scene | {"label": "height"}},
    }
    return jobs[kind]() if kind in jobs else one_svm | {"data": _tables(2000, kind)}


@cache
def _result(kind):
    return str(tuner.run(_content(kind), out=_new()).folder)


@cache
def _served_result(server, kind):
    return served(server, "/jobs", _content(kind))


def _served_prediction(kind, content, server):
    return partial(served, server, f"/jobs/{_served_result(server, kind)}/predict", content)


def _report(budget):
    folder = trials("random", budget).python().folder
    return Work(["report", folder], lambda: tuner.write_report(folder))


def _extend(budget):
    folders = [trials("random", budget).python().folder for _ in range(2)]
    return Work(
        ["resume", folders[0], "--budget", budget + 10],
        lambda: tuner.resume(folders[1], budget=budget + 10),
    )


def _objective(params):
    return sum(value**2 for value in params.values())


def _ask_and_tell(budget, server):
    def work():
        search = {"space": SPACE, "strategy": "ga", "budget": budget}
        connection = tuner.Client(server.address, server.token).connection
        route = f"/searches/{connection.post_once('/searches', search)}"
        while not (asked := connection.call("POST", f"{route}/ask").json())["done"]:
            told = {"trial": asked["trial"], "score": _objective(asked["params"])}
            connection.call("POST", f"{route}/tell", json=told)

    return work


def _optimize(budget):
    return Work(
        None,
        lambda: tuner.optimize(_objective, SPACE, strategy="ga", budget=budget, **UNTRACKED),
        partial(_ask_and_tell, budget),
    )


def _search_cv(estimator, kind, rows):
    table = pd.read_csv(inputs.table(rows, 0, kind))
    x, y = table[inputs.BANDS] / table[inputs.BANDS].std(), table["class"]
    space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}
    search = tuner.TunerSearchCV(estimator, space, n_iter=8, random_state=0, **UNTRACKED)
    return Work(None, lambda: search.fit(x, y))


def _predict_table(kind, rows):
    folder, table = _result(kind), inputs.table(rows, 0, kind)
    return Work(
        ["predict", folder, table, "--out", _new(".csv")],
        lambda: tuner.load(folder).predict(pd.read_csv(table, engine="pyarrow")),
        partial(_served_prediction, kind, {"input": table}),
    )


def _read_table(kind, rows):
    job = _job(QUICK | {"data": _tables(rows, kind) | {"max_samples": 200}, "budget": 1})
    return replace(job, python=lambda: tuner.read_labelled(inputs.table(rows, 0, kind)))


def _compare_table(rows):
    def python():
        frame = pd.read_csv(table, engine="pyarrow")
        for a, b in "ab", "bc", "ca":
            tuner.assess(frame["reference"], frame[a])
            tuner.mcnemar(frame["reference"], frame[a], frame[b])

    return Work(["compare", table := inputs.labels(rows)], python)


def _extract(polygons):
    data = _labelled_scene(polygons)
    command = ["features", "--image", data["image"], "--labels", data["labels"]]
    return Work([*command, "--out", _new(".parquet")], lambda: tuner.extract({"data": data}))


def _flags(options):
    return [
        part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", value)
    ]


def _written(**options):
    return Work(
        ["features", *_flags(options), "--out", _new(".tif")],
        lambda: tuner.write_features({}, _new(".tif"), **options),
    )


def _features(features, pixels):
    image = inputs.scene(pixels, features in ("whittaker", "periods"))
    return _written(image=image, features=features)


def _map(kind, options, pixels):
    folder, image = _result(kind), inputs.scene(pixels)
    asked = {key: str(value).endswith(".tif") or value for key, value in options.items()}
    return Work(
        ["predict", folder, image, "--out", _new(".tif"), *_flags(options)],
        lambda: tuner.predict_map(folder, image, _new(".tif"), **options),
        partial(_served_prediction, kind, asked | {"input": image}),
    )


def _sample(pixels):
    path = inputs.class_map(pixels, 0)
    command = ["sample", path, "--out", _new(".gpkg")]
    return Work(command, lambda: tuner.sample_map(path, out=_new(".gpkg")))


def _uncertain(pixels):
    tuner.predict_map(
        _result("scene"), inputs.scene(pixels), _new(".tif"), probabilities=(path := _new(".tif"))
    )
    command = ["sample", path, "--design", "uncertain", "--out", _new(".gpkg")]
    return Work(command, lambda: tuner.sample_map(path, "uncertain", out=_new(".gpkg")))


def _compare_maps(pixels):
    maps, labels = [inputs.class_map(pixels, n) for n in (0, 1)], inputs.polygons(500, pixels)
    return Work(
        ["compare", *maps, "--labels", labels, "--out", _new()],
        lambda: tuner.compare_maps(maps, labels, out=_new()),
    )


def _change(pixels):
    maps = [inputs.class_map(pixels, n) for n in (0, 1)]
    return Work(["change", *maps, "--out", _new()], lambda: tuner.map_change(*maps, _new()))


def _area(vertices):
    return _written(image=inputs.scene(10**6), aoi=inputs.area(vertices, 10**6))


ROWS, PIXELS = ("rows", 1000, 10**6), ("pixels", 10**4, 10**6)
# The title, what the sizes count, the small and the large size, and the work for a size.
CASES = [
    ("The default job", "rows", 200, 3000, partial(_table_job, UNTRACKED)),
    ("with categories and gaps", "rows", 200, 3000, partial(_table_job, UNTRACKED, kind="survey")),
    ("with a quantity", "rows", 200, 3000, partial(_table_job, UNTRACKED, kind="quantity")),
    ("with `log_loss`", "rows", 200, 3000, partial(_table_job, UNTRACKED | {"metric": "log_loss"})),
    ("on a scene", "polygons", 50, 500, lambda n: _job(UNTRACKED | {"data": _labelled_scene(n)})),
    *(
        (f"A job with `{model}`", "rows", 200, 1000, partial(_family, model))
        for model in ("svm", "lssvm", "rvm", "random_forest", "cart", "boosting")
    ),
    ("A job with nearest neighbours", "rows", 200, 3000, _estimator),
    ("`TunerSearchCV`, `SVC`", "rows", 200, 3000, partial(_search_cv, SVC(), "classes")),
    ("`TunerSearchCV`, `SVR`", "rows", 200, 3000, partial(_search_cv, SVR(), "quantity")),
    *(
        (f"`{name}`", "trials", 20, 1000, partial(trials, name))
        for name in ("grid", "random", "ga", "pso", "optuna", "sweep")
    ),
    ("`random`, with MLflow", "trials", 20, 1000, partial(trials, "random", tracking=True)),
    ("`optimize`, and ask and tell", "trials", 20, 1000, _optimize),
    ("Extending a job by 10 trials", "trials", 20, 300, _extend),
    ("The report", "trials", 20, 300, _report),
    ("Reading a table", *ROWS, partial(_read_table, "classes")),
    ("Reading categories and gaps", *ROWS, partial(_read_table, "survey")),
    ("Predicting a table", *ROWS, partial(_predict_table, "classes")),
    ("Predicting with categories and gaps", *ROWS, partial(_predict_table, "survey")),
    ("Comparing labels", *ROWS, _compare_table),
    ("Extracting", "polygons", 50, 50_000, _extract),
    *((title, *PIXELS, partial(_features, features)) for title, features in FEATURES.items()),
    ("A NetCDF cube, 24 dates", *PIXELS, lambda n: _written(image=inputs.cube(n))),
    ("Tiles from STAC", "tiles", 4, 100, lambda n: _written(image=inputs.catalogue(n, 1))),
    ("A series from STAC", "dates", 4, 100, lambda n: _written(image=inputs.catalogue(1, n))),
    ("An area of interest", "vertices", 10, 10**5 - 1, _area),
    ("A map", *PIXELS, partial(_map, "scene", {})),
    *(
        (f"with `{_flags(option)[0]}`", *PIXELS, partial(_map, "scene", option))
        for option in ({"probabilities": "p.tif"}, {"novelty": "n.tif"}, {"min_unit": "9"})
    ),
    ("A map by the default job", *PIXELS, partial(_map, "default", {})),
    (
        "A map of a quantity, with `--interval`",
        *PIXELS,
        partial(_map, "heights", {"interval": 0.9}),
    ),
    ("Sampling a map", "pixels", 10**4, 10**7, _sample),
    ("Sampling where a map is uncertain", *PIXELS, _uncertain),
    ("Comparing maps, with the report", "pixels", 10**4, 10**7, _compare_maps),
    ("Change between maps", "pixels", 10**4, 10**7, _change),
]
