"""Dated labels take their own season, and a model maps other years and other dates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import QUICK, cli
from tests.scenes import NAMES, box, pixel_of, raster, read, train, truth, vectors

PEAKS = np.array([60, 180, 300])  # each class's greenest day of the season


def classes(year):
    """They rotate, so a label that took another year's features would be wrong."""
    return (truth() + year) % 3


def curve(days, peaks):
    return 0.2 + 0.6 * np.exp(-(((days - peaks) / 70) ** 2))


def series(years, start="01-01", offsets=range(10, 360, 20), name="series.tif"):
    images, dates = [], []
    for year in years:
        days = np.array(offsets) + 2 * (year % 3)
        noise = np.random.default_rng(year).normal(0, 0.01, (len(days), 60, 60))
        images += list(curve(days[:, None, None], PEAKS[classes(year)]) + noise)
        dates += list(np.datetime64(f"{year}-{start}") + days)
    return raster(name, np.float32(images), [f"ndvi {date}" for date in dates])


def labels(years, fields, name="labels.geojson", rows=range(6), value=lambda code: NAMES[code]):
    features = [
        (box(10 * c + 3, 10 * r + 3, 3), value(classes(year)[10 * r, 10 * c]), fields(year))
        for year in years
        for r in rows
        for c in range(6)
    ]
    return vectors(name, features)


def period(year):
    return {"from": f"{year}-09-01", "to": f"{year + 1}-08-31"}


DATINGS = {
    "period": (period, "09-01", {}),
    "year": (lambda year: {"year": year}, "01-01", {}),
    "date": (lambda year: {"Date": f"{year}/07/15"}, "01-01", {}),
    "date in a season": (lambda y: {"date": f"{y + 1}-02-15"}, "09-01", {"season": "09-01"}),
    "respelt": (lambda y: {"from": f"01/09/{y}", "to": f"31.8.{y + 1}"}, "09-01", {}),
    "years as a period": (lambda year: {"from": year, "to": year}, "01-01", {}),
}


@pytest.mark.parametrize("dating", DATINGS)
def test_labels_of_two_years_map_all_four(dating):
    fields, start, options = DATINGS[dating]
    train(image=series(range(2019, 2023), start), labels=labels([2019, 2021], fields), **options)
    assert cli("predict", "out", "--out", "map.tif", "--probabilities", "p.tif").exit_code == 0
    assert sorted(map(str, Path().glob("p*.tif"))) == [f"p_{y}.tif" for y in range(2019, 2023)]
    for year in range(2019, 2023):
        assert np.array_equal(read(f"map_{year}.tif", 1), classes(year) + 1)


def test_a_labels_features_are_its_own_seasons_on_the_calendar():
    image = series([2019, 2020, 2021], "09-01")
    pixels = tuner.extract({"data": {"image": image, "labels": labels([2019, 2020, 2021], period)}})
    columns, stored = list(pixels.columns[5:]), read(image).reshape(3, -1, 60, 60)
    assert columns[:2] == ["ndvi 09-13", "ndvi 10-03"]
    for _, pixel in pixels.sample(20, random_state=0).iterrows():
        days, (row, col) = np.arange(10, 360, 20) + 2 * (pixel.year % 3), pixel_of(pixel)
        nodes = np.arange(12, 360, 20)
        nodes += (nodes > 180) * (pixel.year == 2019)  # after its leap day
        expected = np.interp(nodes, days, stored[pixel.year - 2019, :, row, col])
        assert np.allclose(pixel[columns].astype(float), expected)
    assert pixels.groupby(["x", "y"])["group"].nunique().max() == 1, "a place is one group"


@pytest.mark.parametrize("dated", [False, True])
def test_another_year_may_have_other_dates_and_lack_a_month(dated):
    result = train(
        image=series([2019], "09-01"), labels=labels([2019], period if dated else lambda _: {})
    )
    days = [day for day in range(3, 360, 13) if not 150 < day < 200]
    tuner.predict_map(result, series([2023], "09-01", days, "new.tif"), "map.tif")
    assert np.array_equal(read("map.tif", 1), classes(2023) + 1)
    with pytest.raises(tuner.InputError, match="cover too little of the model's season"):
        tuner.predict_map(result, series([2023], "09-01", range(5, 150, 10), "new.tif"), "map.tif")


def test_one_year_can_be_chosen():
    train(image=series([2019, 2020], "09-01"), labels=labels([2019], period))
    assert cli("predict", "out", "--year", 2020, "--out", "map.tif").exit_code == 0
    assert np.array_equal(read("map.tif", 1), classes(2020) + 1)
    assert "covers 2019, 2020" in cli("predict", "out", "--year", 2030, "--out", "map.tif").stderr
    assert len(tuner.write_features("out", "f.tif", year=2019)) == 18


@pytest.mark.parametrize("quantity", [False, True])
def test_each_year_is_left_out_in_turn(quantity):
    years = range(2015, 2021)
    value = (lambda code: 1.25 + 10.5 * code) if quantity else NAMES.__getitem__
    data = {"image": series(years, "09-01"), "labels": labels(years, period, value=value)}
    options = {"task": "regression"} if quantity else {}
    result = tuner.run({"data": data}, group="year", out="out", **QUICK, **options)
    held = tuner.extract({"data": data}, **options)["year"].to_numpy()[result.predictions["row"]]
    assert len({trial.outer_fold for trial in result.trials} - {None}) == 6
    assert {y: one.samples for y, one in result.years.items()} == dict.fromkeys(years, 324)
    assert set(held) == set(years)
    assert all(one.best < 1 if quantity else one.best == 1 for one in result.years.values())
    assert list(pd.read_csv("out/tables/years.csv")["year"]) == list(years)
    assert "in each year, when it is left out" in Path("out/report.html").read_text()


def test_the_default_job_smooths_and_tests_each_label_in_its_own_year():
    data = {
        "image": series([2019, 2020, 2021], "09-01"),
        "labels": labels([2019, 2020], period, rows=range(3)),
    }
    data["test"] = labels([2020, 2021], period, "test.geojson", [4, 5])
    result = tuner.run({"data": data}, strategies="grid", budget=4, tracking=False, out="out")
    assert {year: one.best for year, one in result.years.items()} == {2020: 1, 2021: 1}


def test_a_long_period_labels_each_of_its_seasons_and_the_rest_are_counted(caplog):
    dates = [
        ("2019-01-01", "2020-12-31"),
        ("2021-01-01", "2021-12-31"),
        ("1999-01-01", "1999-12-31"),
        ("", ""),
    ]
    features = [(box(10 * n, 2, 1), "a", {"from": a, "to": b}) for n, (a, b) in enumerate(dates)]
    data = {"image": series([2019, 2020, 2021]), "labels": vectors("labels.geojson", features)}
    assert sorted(tuner.extract({"data": data})["year"]) == [2019, 2020, 2021]
    assert "without a date are left out: 1" in caplog.text
    assert "outside the scene's seasons are left out: 1" in caplog.text


def test_dates_that_say_nothing_of_the_series_change_nothing():
    image = series([2019, 2020])
    drawn = labels([2019], lambda _: {"date": "2026-03-03"})
    assert "year" not in tuner.extract({"data": {"image": image, "labels": drawn}})
    dated = labels([2019], lambda _: {"date": "2019-03-03"})
    assert "year" not in tuner.extract({"data": {"image": image, "labels": dated}}, season="none")
    assert "year" not in tuner.extract({"data": {"image": series([2019]), "labels": dated}})


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"date": "03/04/2019"}, {}, "Write dates as 2021-06-30"),
        ({"from": "2020-01-01", "to": "2019-01-01"}, {}, "has its to before its from"),
        ({"from": "2001-01-01", "to": "2001-12-31"}, {}, "Its dates run from 2019"),
        ({"year": 2019}, {"group": "year"}, "needs labels of 3 years"),
        ({}, {"season": "09-01"}, "--season needs"),
        ({}, {"season": "autumn"}, "first day as 09-01"),
    ],
)
def test_dates_that_cannot_be_used(fields, options, cause):
    with pytest.raises(tuner.InputError, match=cause):
        train(image=series([2019, 2020]), labels=labels([2019], lambda _: fields), **options)
