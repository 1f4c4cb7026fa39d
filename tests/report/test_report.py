import io
import re
from base64 import b64decode
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import Point, Polygon

import tuner
from tests.helpers import blobs, cli, frame, run, save, tune
from tests.scenes import bands, raster, read, train, truth
from tuner.job import scenes
from tuner.report import charts
from tuner.report.charts import Axis

ODD = ("<b>", "=1+1", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} & forêt")
SECTIONS = ["Finalists", "What mattered", "McNemar tests (exact)", "Best so far", "Landscape"]
SECTIONS += ["Error matrices", "F1 by class", "What was left out, and why", "Methods"]


def test_22_classes_with_odd_names_in_a_browser(page):
    names = [*ODD, *(f"a rather long name for class {n}" for n in range(18))]
    table = frame((12,) * 22, names)
    table.loc[0, ["red", "nir", "swir"]] = np.nan
    test = save(frame((12,) * 22, names, seed=1), "test.csv")
    options = {"strategies": "grid,ga", "budget": 12, "kernel": None, "repeats": 2}
    result = run(save(table), test=test, name="<i>job</i>", out="out", **options)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(address := Path("out/report.html").resolve().as_uri())
    assert (requests, errors) == ([address], [])
    assert page.locator("h1").inner_text() == "<i>job</i>"
    assert page.locator("h1 + p").inner_text() == result.verdict
    assert page.locator("h2").all_inner_texts() == SECTIONS
    assert page.locator("b, img, script").count() == 0
    assert set(names) <= set(page.locator("td").all_inner_texts())
    assert "<b>: 1" in page.locator("#left-out + ul").inner_text()
    assert "the seed 0" in page.locator("section").last.inner_text()
    assert page.locator(".matrix").first.locator("td.n").count() == 22 * 22
    for width, media in (1280, "screen"), (360, "screen"), (673, "print"):  # A4 within its margins
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        clipped = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
        assert width > 360 or not page.locator(".scroll:not(:has(.matrix))").evaluate_all(clipped)


@pytest.mark.parametrize(
    ("names", "heads"),
    [((2, 5, 71), ["2", "5", "71"]), (("1 forest", "3 town", "4 water"), ["A", "B", "C"])],
)
def test_no_heading_of_an_error_matrix_can_be_taken_for_another_class(names, heads):
    result, labels = run(save(frame(names=names)), out="out"), np.array(names, str)
    result.models["default"].test = tuner.assess(labels[1:], labels[1:])  # which lacks a class
    page = BeautifulSoup(tuner.write_report(result).read_text(), "html.parser")
    found = [[cell.text for cell in matrix.select("th.n")] for matrix in page.select(".matrix")]
    assert sorted(found, key=len) == [heads[1:], heads]


def test_the_tables_are_saved_with_every_digit_and_no_formula():
    result = run(save(frame((20,) * 4, ODD)), out="out")
    found = pd.read_csv("out/tables/finalists.csv", index_col=0, float_precision="round_trip")
    test = result.models["grid"].test
    assert tuple(found.loc["grid", ["95% interval low", "95% interval high"]]) == test.interval
    errors = pd.read_csv("out/tables/errors_grid.csv", index_col=0)
    assert errors.index.name == "predicted \\ reference"
    assert errors.to_numpy().tolist() == test.error_matrix
    expected = [label.replace("=1+1", "'=1+1") for label in test.classes]
    assert list(errors.index) == list(errors.columns) == expected


def test_the_charts_show_the_trials():
    result = tune(*blobs(spread=2), strategies="ga", budget=20, kernel="rbf,linear")
    trials = [trial for trial in result.trials if trial.outer_fold is None]
    by_trial, _ = charts.curves(result)
    (_, places), scores = by_trial.lines[1], [t.score for t in trials if t.name == "ga"]
    best = np.maximum.accumulate(scores)
    rises = [0, *np.flatnonzero(np.diff(best)) + 1, 19]
    assert places == [by_trial.place(number + 1, best[number]) for number in rises]

    rbf, linear = charts.landscapes(result)
    assert (rbf.x.title, rbf.y.title, linear.x.title, linear.y.title) == (
        "C",
        "gamma",
        "C",
        "CV score",
    )
    assert len(rbf.marks) + len(linear.marks) == len(trials)
    assert sum(mark.best for mark in (*rbf.marks, *linear.marks)) == 1
    for mark in rbf.marks:
        shade = next(
            shade for shade, outline in rbf.cells if Polygon(outline).covers(Point(mark.place))
        )
        score = float(mark.text.split()[-1])
        assert shade == pytest.approx(max(0, rbf.shade.share(score)), abs=0.01)


@given(st.lists(st.floats(1e-12, 1e12) | st.just(0.0), min_size=1), st.booleans())
def test_an_axis_holds_its_values_and_has_true_ticks(values, may_log):
    axis = Axis.around("", values, may_log)
    assert all(0 < axis.share(value) < 1 for value in values)
    assert 2 <= len(axis.ticks) <= 7
    for share, text in axis.ticks:
        assert axis.share(float(text)) == pytest.approx(share, abs=1e-3)


def test_many_classes_get_their_commonest_errors():
    tune(*blobs((6,) * 40), test=blobs((6,) * 40, seed=1), out="out", budget=1)
    page = Path("out/report.html").read_text()
    assert "commonest errors" in page
    assert 'class="matrix' not in page


def shown(name="out/report.html"):
    content = b64decode(re.search(r'base64,([^"]+)', Path(name).read_text())[1])
    return np.array(Image.open(io.BytesIO(content)))


def test_a_scene_shows_its_map():
    tuner.predict_map(train(bands(side=90, noise=900)), None, "map.tif")
    assert np.array_equal(shown()[::10, ::10], read("map.tif", 1))
    before = Path("out/report.html").read_bytes()
    assert b"<code>tuner sample</code>" in before and b"`" not in before
    assert tuner.write_report("out", "again.html").read_bytes() == before


def test_a_large_scene_shows_an_excerpt_until_it_is_mapped(monkeypatch):
    monkeypatch.setattr(scenes, "MOST_PIXELS", 30**2)
    tuner.predict_map(train(bands(side=90, noise=900)), None, "map.tif")
    assert "an excerpt of 30 × 30 of its 90 × 90 pixels" in Path("out/report.html").read_text()
    assert np.array_equal(shown()[::30, ::30], read("map.tif", 1)[12:42, 12:42])
    assert cli("report", "out", "--map", "map.tif").exit_code == 0
    assert np.array_equal(shown()[::10, ::10], read("map.tif", 1))
    assert (
        "which this result lacks" in cli("report", "out", "--map", raster("x.tif", truth())).stderr
    )
    assert "End the name in .html" in cli("report", "out", "--out", "map.tif").stderr


def test_a_notebook_gets_the_verdict_and_keeps_its_own_style(page):
    result = tune(*blobs(), name="<b>")
    page.set_content("<table><td>theirs</td></table>")
    style = "JSON.stringify(getComputedStyle(document.querySelector('td')))"
    before = page.evaluate(style)
    page.set_content("<table><td>theirs</td></table>" + result._repr_html_())
    assert page.evaluate(style) == before
    assert page.locator(".verdict").inner_text() == result.verdict
    assert page.locator("figure").count() == 2


def test_the_landscape_of_any_regular_grid_fills_its_frame():
    result = tune(*blobs(), test=blobs(seed=1))
    for rows, cols in (2, 2), (6, 8), (11, 10), (34, 29), (35, 28), (50, 41), (100, 100):
        points = product(np.geomspace(0.5, 2048, rows), np.geomspace(2**-9, 2, cols))
        result.trials = [
            replace(result.trials[-1], params={"C": c, "gamma": g}, score=round(np.sin(c * g), 2))
            for c, g in np.array([*points]).tolist()
        ]
        (chart,) = charts.landscapes(result)
        assert sum(Polygon(corners).area for _, corners in chart.cells) == pytest.approx(1)
