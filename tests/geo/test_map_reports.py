"""A map's report, the change between two maps, and where to label next."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from rasterio import warp
from rasterio.transform import Affine, from_origin
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

import tuner
from tests.helpers import cli
from tests.scenes import NAMES, ORIGIN, pixel_of, raster, rasterio, read, train, truth
from tuner.geo.maps.palette import make_palette

EARLIER = np.uint8(truth() + 1)
LATER = np.where((EARLIER == 1) & (np.arange(60) < 25), 2, EARLIER).astype(np.uint8)
CLEARED = (EARLIER != LATER).sum() / 100  # hectares


def named(name, values, names=NAMES, **profile):
    raster(name, values, nodata=0, **profile)
    with rasterio.open(name, "r+") as dataset:
        dataset.update_tags(**{f"CLASS_{code}": text for code, text in enumerate(names, 1)})
    return name


def page(folder="report"):
    return BeautifulSoup(Path(folder, "report.html").read_text(), "html.parser")


def labelled(source, name="points.csv", **truths):
    points = tuner.sample_map(source, "equal", 200)
    for field, codes in truths.items():
        points[field] = np.array(NAMES)[codes[pixel_of(points)] - 1]
    points.to_csv(name, index=False)
    return points


def test_the_report_has_the_map_its_areas_and_how_they_were_found():
    points = labelled(named("map.tif", EARLIER), **{"class": LATER})
    assert cli("compare", "map.tif", "--labels", "points.csv", "--out", "report").exit_code == 0
    areas = pd.read_csv("report/areas.csv").set_index("class")
    assert areas["mapped ha"].to_dict() == dict.fromkeys(NAMES, 12.0)
    shares = pd.crosstab(points["stratum"], points["class"], normalize="index")
    assert np.allclose(areas["adjusted ha"], 12 * shares.sum())
    assert areas.loc["forest", "95% low"] < 12 - CLEARED < areas.loc["forest", "95% high"]
    errors = pd.read_csv("report/errors.csv", index_col=0).iloc[:3, :3]
    assert np.array_equal(errors, pd.crosstab(points["stratum"], points["class"]))
    html = page()
    assert [entry.text for entry in html.select("[aria-label=Legend] li")] == list(NAMES)
    bar = html.select_one(".scale")
    assert (bar.text, bar["style"]) == ("100 m", "width:16.67%")
    assert all(word in html.text for word in ("Olofsson", "GDAL", "points.csv", "SHA-256"))
    assert {link["href"] for link in html("a")} == {f.name for f in Path("report").glob("*.csv")}


@pytest.mark.parametrize(
    ("place", "north"),
    [
        ({}, 0),
        ({"transform": ORIGIN @ Affine.rotation(30)}, -30),
        ({"transform": ORIGIN @ Affine.scale(1, -1)}, 0),
        ({"crs": "EPSG:3031", "transform": from_origin(10**6, 300, 10, 10)}, 90),
    ],
)
def test_the_arrow_points_north(place, north):
    tuner.compare_maps(named("map.tif", EARLIER, **place), out="report")
    turn = page().select_one(".north g")["transform"]
    assert float(turn[7:-1]) == pytest.approx(north, abs=0.2)


def test_a_class_that_has_vanished_is_pointed_out_and_names_stay_text():
    names = "forest", "=1+1", "<script>x</script>"
    done = cli("compare", named("map.tif", EARLIER.clip(max=2), names), "--out", "report")
    assert "no pixel of '<script>" in done.stdout
    assert "<script>x" in page().select_one(".warning").text and not page()("script")
    areas = pd.read_csv("report/areas.csv")
    assert list(areas["class"][:2]) == ["forest", "'=1+1"] and areas["mapped ha"][2] == 0


def test_a_report_replaces_only_an_earlier_one():
    labelled(named("map.tif", EARLIER), **{"class": LATER})
    tuner.compare_maps("map.tif", "points.csv", out="report")
    Path("report/mine.csv").write_text("a")
    tuner.compare_maps("map.tif", out="report")
    assert {f.stem for f in Path("report").glob("*.csv")} == {"areas", "inputs", "mine"}
    Path("areas.csv").write_text("mine")
    with pytest.raises(tuner.InputError, match="of no earlier report"):
        tuner.compare_maps("map.tif", out=".")
    assert Path("areas.csv").read_text() == "mine"


def test_change_is_mapped_and_tabulated_in_hectares():
    later = named("later.tif", np.uint8(4 - LATER) * (np.arange(60) < 59), NAMES[::-1])
    assert cli("change", named("earlier.tif", EARLIER), later, "--out", "change").exit_code == 0
    expected = (100 * EARLIER.astype(int) + LATER) * (np.arange(60) < 59)
    assert np.array_equal(read("change/transitions.tif", 1), expected)
    table = pd.read_csv("change/from_to.csv", index_col=0)
    counts = pd.crosstab(EARLIER[:, :59].ravel(), LATER[:, :59].ravel())
    assert np.allclose(table.iloc[:3, :3], counts / 100)
    assert table.loc["forest", "urban"] == pytest.approx(CLEARED)
    assert "forest → urban" in page("change").select_one("[aria-label=Legend]").text


def test_areas_in_degrees_are_those_on_the_ellipsoid():
    place = {"crs": "EPSG:4326", "transform": from_origin(10, 70, 0.1, 0.1)}
    maps = named("a.tif", EARLIER, **place), named("b.tif", LATER, **place)
    x, y = np.array(
        warp.transform(
            "EPSG:4326", "EPSG:6933", [10, 10.1] + [10] * 61, [0, 0, *(70 - np.arange(61) / 10)]
        )
    )
    hectares = (x[1] - x[0]) * -np.diff(y[2:]) / 1e4  # of a pixel in each row, by an equal-area CRS
    found = tuner.map_change(*maps, "change").agreements[0].areas[0][1]
    assert found == pytest.approx((EARLIER != LATER).sum(axis=1) @ hectares, rel=1e-4)


def test_a_sample_adjusts_the_area_of_change():
    maps = named("earlier.tif", EARLIER), named("later.tif", LATER)
    really = np.where(np.arange(60) < 15, LATER, EARLIER)
    tuner.map_change(*maps, "change")
    points = labelled("change/transitions.tif", earlier=EARLIER, later=really)
    assert cli("change", *maps, "--labels", "points.csv", "--out", "change").exit_code == 0
    changed = (points["earlier"] != points["later"]).groupby(points["stratum"]).mean()
    row = pd.read_csv("change/changed.csv").iloc[0]
    assert row["adjusted ha"] == pytest.approx(changed["forest → urban"] * CLEARED)
    assert row["95% low"] < (really != EARLIER).sum() / 100 < row["95% high"] < CLEARED + 3
    each = pd.read_csv("change/transitions.csv").set_index(["from", "to"])["adjusted ha"]
    assert each["forest", "urban"] == pytest.approx(row["adjusted ha"])
    points[["x", "y", "earlier", "later"]].to_csv("bare.csv", index=False)
    with pytest.raises(tuner.InputError, match="--probability-sample"):
        tuner.map_change(*maps, "change", labels="bare.csv")
    found = tuner.map_change(*maps, "change", labels="bare.csv", probability_sample=True)
    assert found.changes.areas["changed"].value == pytest.approx(row["adjusted ha"])
    points.assign(later="forrest").to_csv("wrong.csv", index=False)
    with pytest.raises(tuner.InputError, match="'forrest'"):
        tuner.map_change(*maps, "change", labels="wrong.csv")


def test_uncertain_points_lie_spread_out_where_the_map_is_in_doubt():
    first = np.full((200, 200), 0.98)
    first[20:60], first[140:180, :100], first[100] = 0.52, 0.56, 0.5
    first[:, 190:] = np.nan
    raster("p.tif", np.float32([first, 1 - first]), ["a", "b"])
    points = tuner.sample_map("p.tif", "uncertain", 20)
    rows, cols = pixel_of(points)
    assert set(first[rows, cols]) == {0.52, 0.56}, "and not the thin line"
    assert len(points) == 20 and pdist(np.column_stack([rows, cols])).min() > 10
    assert (set(points["likeliest"]), points["margin"][0]) == ({"a"}, pytest.approx(0.04))


def test_uncertain_points_are_never_a_probability_sample():
    tuner.predict_map(train(), None, "map.tif", probabilities="p.tif")
    assert (
        "--probabilities"
        in cli("sample", "map.tif", "--design", "uncertain", "--out", "a.csv").stderr
    )
    assert cli("sample", "p.tif", "--design", "uncertain", "--out", "next.csv").exit_code == 0
    points = pd.read_csv("next.csv")
    points.assign(**{"class": points["likeliest"]}).to_csv("next.csv", index=False)
    found = tuner.compare_maps("map.tif", "next.csv")
    assert len(points) == 50 and not found.adjusted and "most in doubt" in found.estimates
    labelled("map.tif", **{"class": EARLIER})
    for files, declared in ("next.csv", True), (["points.csv", "next.csv"], False):
        with pytest.raises(tuner.InputError, match="no probability sample"):
            tuner.compare_maps("map.tif", files, probability_sample=declared)


# Viénot, Brettel and Mollon's (1999) simulations, in linear RGB: another model than the product's.
DICHROMATS = [
    np.eye(3),
    [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
]


@pytest.mark.parametrize(
    ("names", "least"),
    [
        (["forest", "urban", "water", "cropland"], 18),
        (["Forest", "Soybean-maize", "Soybean-millet", "Soybean-cotton", "Cotton-fallow"], 18),
        (["trees", "shrub", "grass", "crop", "built", "bare", "snow", "water", "wetland"], 12),
        (list(range(8)), 12),
        (list(range(16)), 7),
    ],
)
def test_default_colours_are_apart_for_colour_blind_readers(names, least):
    linear = (np.array([entry.rgb for entry in make_palette(names)]) / 255) ** 2.2
    for eye in DICHROMATS:
        seen = rgb2lab((linear @ np.transpose(eye)).clip(0, 1) ** (1 / 2.2))
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > least
