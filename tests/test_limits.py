"""Input past a limit is refused before any work. Without the checks, these would not end."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import tuner
from tests.geo.downloads import cube
from tests.geo.products import landsat
from tests.helpers import ROOT, blobs, frame, run, save, tune
from tests.scenes import bands, box, job, read, vectors
from tuner._common import limits
from tuner.geo.io.gdal import open_dataset
from tuner.job.config.reading import read_job
from tuner.service.searches import Searches, SearchRequest
from tuner.service.settings import Settings

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 15)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 50)}]}}\n" for n in range(1, 8)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(BOMB, "over 200,000 values", id="aliases"),
        pytest.param(MERGES, "over 200,000 values", id="merges"),
        pytest.param("space: &a [*a]", "over 20 levels", id="endless"),
        pytest.param("space: " + "[" * 500_000, "over 20 levels", id="brackets"),
        pytest.param(
            "".join(f"{' ' * n}a:\n" for n in range(1200)), "over 20 levels", id="indents"
        ),
        pytest.param("#" * 1_000_001, "limit of 1,000,000", id="bytes"),
        pytest.param("budget: 100001", "100000", id="budget"),
    ],
)
def test_a_job_file(text, cause):
    Path("job.yaml").write_text(text)
    with pytest.raises(tuner.InputError, match=cause):
        read_job("job.yaml")


def test_a_job_as_a_mapping():
    endless = {}
    endless["data"] = endless
    with pytest.raises(tuner.InputError, match="over 20 levels"):
        tuner.run(endless)


@pytest.mark.parametrize(
    ("shape", "classes", "cause"),
    [
        ((20, 10_001), 2, "10,001 features"),
        ((2_000_001, 1), 2, "2,000,001 samples"),
        ((9000, 2), 256, "255"),
    ],
)
def test_samples(shape, classes, cause):
    with pytest.raises(tuner.InputError, match=cause):
        tune(np.zeros(shape), np.arange(shape[0]) % classes, task="classification")


def test_tables():
    Path("wide.csv").write_text("class" + ",b" * 20_000 + "\n")
    os.truncate(save(frame(), "long.csv"), limits.LARGEST_TABLE + 1)
    pd.DataFrame(np.zeros((1, 20_001))).rename(columns=str).to_parquet("wide.parquet")
    for name in "wide.csv", "wide.parquet", "long.csv":
        with pytest.raises(tuner.InputError, match=r"20,001 columns|2,000,000,001 bytes"):
            run(name)


def test_spaces():
    many = list(np.geomspace(0.01, 1, 1000))
    with pytest.raises(tuner.InputError, match="1,001 values"):
        tune(*blobs(), space={"C": [*many, 2]})
    with pytest.raises(tuner.InputError, match="1,000,000 settings"):
        tune(*blobs(), space={"C": many, "gamma": many}, budget=None)
    huge = {"C": {"low": 1, "high": 2}, "gamma": many, "coef0": many, "degree": [1, 2, 3]}
    trials = tune(*blobs(), test=blobs(seed=1), space=huge, kernel="poly").trials
    assert len({trial.params["gamma"] for trial in trials[1:]}) == 4


def test_the_values_of_categories():
    codes = np.arange(400) % 100
    table = pd.DataFrame({f"c{n}": pd.Categorical(np.roll(codes, n) ^ n) for n in range(101)})
    with pytest.raises(tuner.InputError, match="10,100 common values"):
        tune(table, np.arange(400) // 200)


def _sparse(name, size):
    os.truncate(save(frame(), name), size)
    return name


def _blank(name, count):
    open_dataset(name, "w", driver="GTiff", width=1, height=1, count=count, dtype="uint8").close()
    return name


def _ring():
    turns = np.linspace(0, 2 * np.pi, limits.MOST_VERTICES, endpoint=False)
    ring = shapely.Polygon(np.column_stack([np.cos(turns), np.sin(turns)]))
    pd.DataFrame({"geometry": [ring.wkb]}).to_parquet("ring.parquet")
    return "ring.parquet"


SCENES = {
    "501 variables": lambda: {
        "image": cube(steps=[0], names=[f"v{n}" for n in range(501)], side=2)
    },
    r"cube\.nc has 20,002 bands": lambda: {"image": cube(steps=range(10_001), side=2)},
    r"a\.tif has 20,001 bands": lambda: {"image": _blank("a.tif", 20_001)},
    "scene has 20,002 bands": lambda: {
        "image": [_blank(name, 10_001) for name in ("a.tif", "b.tif")]
    },
    "201 formulas": lambda: {"features": [{f"f{n}": "band1 + 1"} for n in range(201)]},
    "1,000,001 vertices": lambda: {"aoi": _ring()},
    "1,000,001 bytes": lambda: {"dates": _sparse("dates.csv", limits.LARGEST_DATES + 1)},
    "too small to hold a pixel": lambda: {"aoi": vectors("thin.json", [(box(5, 5, 1e-7, 50), "")])},
}


@pytest.mark.parametrize("cause", SCENES)
def test_scenes(cause):
    with pytest.raises(tuner.InputError, match=cause):
        tuner.write_features(job(**SCENES[cause]()), "features.tif")


def test_the_longest_chain_of_formulas_is_computed():
    steps = [{"f0": "red + 0"}] + [
        {"formula": {"name": f"f{n}", "formula": f"f{n - 1} + 1", "use": n == 199}}
        for n in range(1, limits.MOST_FORMULAS)
    ]
    tuner.write_features(job(bands()[0].round(), steps, ["red"]), "features.tif")
    assert np.array_equal(read("features.tif", 2), bands()[0].round() + 199)


def test_the_metadata_beside_a_products_bands():
    files, metadata = landsat()
    os.truncate(metadata, limits.LARGEST_METADATA + 1)
    with pytest.raises(tuner.InputError, match="64,000,001 bytes"):
        tuner.write_features(job(image=files), "features.tif")


@pytest.mark.parametrize("name", ["table.xlsx", "table.zip", "labels.zip", "labels.kmz"])
def test_what_an_archive_unpacks_to(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("a.shp", "")
        archive.getinfo("a.shp").file_size = limits.LARGEST_TABLE + 1
    with pytest.raises(tuner.InputError, match="unpacks to 2,000,000,001 bytes"):
        run(name if "table" in name else job(labels=name))


def test_hosted_searches(tmp_path, monkeypatch):
    searches = Searches(Settings(tmp_path, 1, 1, 10**6, "", 1, 10**6, 1))

    def add(space):
        return searches.add(SearchRequest(space=space, strategy="grid"), "admin", None)

    with pytest.raises(tuner.InputError, match="1,001 parameters"):
        add({f"p{n}": [0] for n in range(1001)})
    with pytest.raises(tuner.InputError, match="1,001 parts"):
        add([{"p": [n]} for n in range(1001)])
    monkeypatch.setattr("tuner.service.searches.MOST_SEARCHES", 2)
    first, _ = add({"p": [0]}), add({"p": [1]})
    with pytest.raises(tuner.InputError, match="3 searches"):
        add({"p": [2]})
    searches.delete(first)
    assert add({"p": [2]}).id


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert any(text in page for text in (f"{value:,}", f"{value // 10**6:,} MB")), name
