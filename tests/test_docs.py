"""The manual's examples, as they stand there."""

import glob
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from tests import scenes
from tests.geo.downloads import safe, zipped
from tests.helpers import QUICK_OPTIONS, ROOT, blocks, cli, frame, python, run, save
from tuner.cli.main import app
from tuner.data.legend import read_legend
from tuner.geo.io.vectors import write_vectors
from tuner.job.config.reading import read_job

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```.*?\n(.*?)^```", re.S | re.M)
# These need a server, or are one. Their own tests run them, and here they are only parsed.
SERVED = re.compile(r"^tuner (ui|serve)|--server|--scheduler")


def commands(page):
    code = "".join(FENCED.findall(page.read_text()))
    return re.findall(r"^tuner .*", code, re.M)


def prose(page):
    return FENCED.sub("", page.read_text())


def lay_out_the_files(page):
    bands, truth = scenes.bands(), (scenes.truth() + 1).astype(np.uint8)
    for name, band in zip(["B2", "B3", "B4", "B8"], bands, strict=True):
        scenes.raster(f"{name}.tif", band)
    scenes.raster("scene.tif", bands)
    if page.name == "products.md":
        zipped(safe())
    scenes.raster("clouds.tif", np.eye(60, dtype=np.uint8))
    scenes.raster("other.tif", np.roll(truth, 2), nodata=0)
    shapes, names = zip(*scenes.squares(), strict=True)
    crs = scenes.rasterio.CRS.from_string(scenes.UTM)
    write_vectors(Path("polygons.gpkg"), "a", np.array(shapes), crs, {"class": names})
    write_vectors(Path("area.gpkg"), "a", np.array([scenes.box(0, 0, 50)]), crs, {})
    heights = {"height": np.linspace(1, 30, len(shapes)) ** 1.1}
    write_vectors(Path("plots.gpkg"), "a", np.array(shapes), crs, heights)
    Path("classes.csv").write_text("from,to\n1,forest\n2,urban\n3,water\n")
    for seed, name in enumerate(["train.csv", "test.csv", "new.csv"]):
        save(frame(seed=seed), name)
    labels = frame()["class"]
    save(
        pd.DataFrame({"truth": labels, "polygon": labels.index // 3, "a": labels[::-1]}),
        "labels.csv",
    )
    if page.name == "features.md":
        Path("job.yaml").write_text(blocks(page.name, "yaml")[0])
    else:
        Path("job.yaml").write_text(blocks("jobs.md", "yaml")[0].replace("budget: 48", ""))
    lines = "\n".join(commands(page))
    if " result" in lines and "--out result" not in lines:
        run({"data": {"image": "B*.tif", "labels": "polygons.gpkg"}}, out="result")


def fill_in_the_points():
    points = scenes.layer("points.gpkg")
    fields = dict(points.drop(columns="shape").assign(**{"class": points["stratum"]}))
    Path("points.gpkg").unlink()
    crs = scenes.rasterio.CRS.from_string(scenes.UTM)
    write_vectors(Path("points.gpkg"), "a", points["shape"].to_numpy(), crs, fields)


@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
def test_the_commands_run(page):
    lay_out_the_files(page)
    for line in commands(page):
        words = shlex.split(line, comments=True)[1:]
        name, *words = [own for word in words for own in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        if SERVED.search(line):
            assert get_command(app).commands[name].make_context(name, words).params
            continue
        if "points.gpkg" in words and name == "compare":
            fill_in_the_points()
        # The page's own options come last, so they win.
        done = cli(name, *([*QUICK_OPTIONS, "--no-tracking"] if name == "run" else []), *words)
        assert done.exit_code == 0, (line, done.stderr)


@pytest.mark.parametrize(
    "page", ["python", "scikit-learn", "mlflow", "regression", "estimators", "metrics", "optimize"]
)
def test_the_python_examples_run(page):
    assert python("\n".join(blocks(f"{page}.md", "python"))).stdout


def test_the_job_file_is_valid():
    Path("job.yaml").write_text(blocks("jobs.md", "yaml")[0])
    assert list(read_job("job.yaml").strategies) == ["grid", "ga"]


def test_the_job_file_of_an_estimator_is_valid():
    Path("job.yaml").write_text(blocks("estimators.md", "yaml")[0])
    assert read_job("job.yaml").families == ["sklearn.ensemble.ExtraTreesClassifier"]


def test_the_default_jobs_parts_go_with_a_space():
    data = "data: {image: scene.tif, labels: polygons.gpkg}\n"
    scenes.raster("scene.tif", scenes.bands())
    Path("polygons.gpkg").touch()
    Path("job.yaml").write_text(data + blocks("accuracy.md", "yaml")[0])
    job = read_job("job.yaml")
    assert (job.vote, job.context, job.preprocessing[-1]) == (7, ["means", "smoothing"], "weights")


def test_the_examples_of_families_and_feature_groups_are_valid():
    Path("job.yaml").write_text("".join(blocks("models.md", "yaml")))
    job = read_job("job.yaml")
    assert job.families == [part["model"] for part in job.space] == ["svm", "random_forest"]
    assert list(job.feature_groups) == ["texture", "thermal", "winter"]


@pytest.mark.parametrize(("page", "code"), [("imagery.md", 41), ("maps.md", 4)])
def test_the_legends_are_valid(page, code):
    text = re.search(r"```\n((?:code|map),.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
    Path("legend.csv").write_text(text)
    assert read_legend(Path("legend.csv"), ["SENTINEL2"]).find(code).casefold() == "forest"


@pytest.mark.parametrize(
    "page",
    [*ROOT.glob("*.md"), *ROOT.glob("experiments/*.md"), *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.M)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{file}#{anchor}"
