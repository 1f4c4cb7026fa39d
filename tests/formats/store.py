"""Store what today's tuner writes, as the fixtures of a new format.

    python -m tests.formats.store tests/formats/NUMBER

Fixtures are never stored again: they stand for what users have on their disks.
"""

import json
import lzma
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import tuner
from tests import scenes
from tests.geo.test_years import labels, period, series
from tests.helpers import blobs, frame, save
from tests.job.test_categories import soils
from tuner.job import splits
from tuner.models.svm import cells
from tuner.result.stored import save_model
from tuner.service.access import Access, User
from tuner.service.queue import Queue
from tuner.service.searches import Searches, SearchRequest
from tuner.service.settings import Settings

FAMILIES = ["svm", "lssvm", "rvm", "random_forest", "cart"]
SEED = 1  # with which the scene's vote is smoothed
ELSEWHERE = "/elsewhere"  # stands for the folder in which they were made


def _table():
    save(frame((12, 12, 12)))
    new = pd.read_csv(save(frame((10, 10, 10), seed=1), "test.csv"))
    job = {"data": {"train": "train.csv", "test": "test.csv"}, "model": FAMILIES, "budget": 2}
    job |= {"space": {"random_forest": {"n_estimators": 5}, "svm": {"kernel": "poly"}}}
    job |= {"preprocessing": "standardise,weights", "vote": 3}
    result = tuner.run(job, strategies="random", out="table")
    for name in result.models:
        chances = pd.DataFrame(result.predict_proba(new, name), columns=result.classes).round(9)
        chances.assign(predicted=result.predict(new, name)).to_csv(
            f"expected/{name}.csv", index=False
        )


def _quantity():
    table, new = (soils(60, seed).drop(columns="class") for seed in (0, 1))
    table["height"] = table["rain"].fillna(0) + table["soil"].str.count("a")
    job = {"data": {"train": save(table, "heights.csv"), "label": "height"}, "budget": 2}
    job |= {"model": ["svm", "cart", "sklearn.linear_model.Ridge"], "space": {"alpha": [0.1]}}
    result = tuner.run(job, strategies="random", vote=2, folds=2, out="quantity", tracking=False)
    for name in result.models:
        new[name], new[f"{name} low"] = (
            result.predict(new, name),
            result.predict_interval(new, use=name)[:, 0],
        )
    save(new, "expected/quantity.csv")


def _boosting():
    x, y = blobs((20, 20, 20), spread=0.5)
    job = {"model": "boosting", "space": {"max_iter": 5, "min_samples_leaf": 5}, "folds": 2}
    result = tuner.tune(x, y, (x + 0.1, y), strategies="grid", tracking=False, **job)
    save_model(result.model("grid"), Path("boosting"))
    np.save("expected/boosting.npy", np.hstack([x + 0.2, result.predict_proba(x + 0.2, "grid")]))


def _cells():
    x, y = blobs((60, 60, 20), spread=0.5)
    with (
        patch.multiple(splits, MOST_EXACT=50, SEARCHED_FOR_CELLS=50),
        patch.multiple(cells, CORE=30, BORDER=5),
    ):
        result = tuner.tune(
            x, y, (x + 0.1, y), strategies="random", budget=2, tracking=False, out="cells"
        )
    np.save("expected/cells.npy", np.hstack([x + 0.2, result.predict_proba(x + 0.2)]))


def _scene():
    image = scenes.raster("scene.tif", scenes.bands(60, noise=900).astype(np.int16))
    codes = (scenes.truth(60) + 1).astype(np.uint8)
    left = np.arange(60) < 25
    data = {"image": image, "max_samples": 90}
    data["labels"] = scenes.raster("labels.tif", codes * left, nodata=0)
    data["test"] = scenes.raster("reference.tif", codes * (np.arange(60) > 56), nodata=0)
    result = tuner.run({"data": data}, out="scene", strategies="grid", seed=SEED, tracking=False)
    assert result.model().lone and result.model().margin
    tuner.predict_map(result, None, "map.tif")
    shutil.copy("map.tif", "expected")


def _seasons():
    """The test makes the series again, as it is too large to keep."""
    data = {"image": series([2019, 2020], "09-01"), "labels": labels([2019], period)}
    data["features"] = "twice: 2 * ndvi"
    keys = {"strategies": "grid", "budget": 2, "plain": True, "tracking": False}
    tuner.run({"data": data}, max_samples=60, out="seasons", **keys)
    for name in "series.tif", "labels.geojson":
        Path(name).unlink()


def _root():
    """A service's root with a user, a finished job and an open search. The test adds the result."""
    Path("root").mkdir()
    settings = Settings(Path("root").resolve(), 1, 1, 1, "", 1, 99, 9)
    queue, searches = Queue(settings.root / "jobs.db", 9), Searches(settings)
    token = Access(settings.root).add("analyst", admin=False)
    job = queue.add("table", {"data": "uploads/a/train.csv"}, User("analyst", False), None)
    queue.move(job.id, ["queued"], "finished")
    request = SearchRequest(space={"x": {"low": 0, "high": 1}}, budget=9, tracking=False)
    with searches.held(searches.add(request, "analyst", None)) as hosted:
        params = hosted.params(number := hosted.ask())
        hosted.tell(number, 0.5, None)
    Path("expected/root.json").write_text(json.dumps({"token": token, "params": params}))


def store(target):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("expected").mkdir()
        _table()
        _scene()
        _quantity()
        _boosting()
        _cells()
        _seasons()
        _root()
        with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
            dump = "\n".join(database.iterdump()).replace(str(Path.cwd()), ELSEWHERE)
        Path("mlflow.sql.xz").write_bytes(lzma.compress(dump.encode()))
        for path in *Path().glob("*/job.yaml"), *Path().glob("*/*.json"):
            path.write_text(path.read_text().replace(str(Path.cwd()), ELSEWHERE))
        ignored = shutil.ignore_patterns(
            ".lock", "mlruns", "tables", "report.html", "map.[pq]*", "*.xml"
        )
        for name in "map.tif", "labels.tif", "reference.tif", "train.csv", "heights.csv":
            Path(name).unlink()
        shutil.copytree(".", target, ignore=ignored)


if __name__ == "__main__":
    store(Path(sys.argv[1]).resolve())
