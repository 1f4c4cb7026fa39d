"""What we parse of imagery ourselves, against references that share no code with it."""

import json
import math
import operator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.windows import Window

from tests.geo.downloads import item, landsat_folder, safe, saved
from tests.scenes import ORIGIN, UTM, vectors
from tests.test_fuzzing import atoms, damaged, fuzzed
from tuner import InputError
from tuner.data.table import Table
from tuner.geo.features.recipe import Recipe
from tuner.geo.io.grid import Grid
from tuner.geo.labels.periods import Dating, date_labels
from tuner.geo.products.finding import find_bands
from tuner.geo.products.landsat import hls_asset
from tuner.geo.products.metadata import LANDSAT_BAND, landsat_scaling, sentinel_scaling
from tuner.geo.products.stac import stac_assets
from tuner.geo.scene.area import Area, Outline
from tuner.geo.scene.dates import find_time
from tuner.geo.scene.layers import Layer
from tuner.geo.scene.seasons import Season, yearly_moves

on_files = settings(fuzzed, max_examples=100)
DAYS = st.dates(date(1972, 1, 1), date(2098, 12, 31))
PIXEL = {"red": 0.3, "B8A": 1.7}
SIGNS = {"+": operator.add, "-": operator.sub, "−": operator.sub, "*": operator.mul}
SIGNS |= {"×": operator.mul, "/": operator.truediv, "^": math.pow, "**": math.pow}
FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp, "abs": abs, "-": operator.neg}


def _value(function, *operands):
    """None where arithmetic has no answer, or one that rounding may decide."""
    with suppress(ArithmeticError, ValueError, TypeError):
        return value if 1e-6 < abs(value := function(*operands)) < 1e6 else None
    return None


def _larger(terms):
    """A term is its text and its value."""

    def joined(a, sign, b, gap):
        return f"({a[0]}){gap}{sign}{gap}({b[0]})", _value(SIGNS[sign], a[1], b[1])

    def called(name, a):
        return f"{name}({a[0]})", _value(FUNCTIONS[name], a[1])

    def chosen(pick, a, b):
        return f"{pick.__name__}({a[0]}, {b[0]})", _value(pick, a[1], b[1])

    return (
        st.builds(joined, terms, st.sampled_from([*SIGNS]), terms, st.sampled_from(["", " ", "\n"]))
        | st.builds(called, st.sampled_from([*FUNCTIONS]), terms)
        | st.builds(chosen, st.sampled_from([min, max]), terms, terms)
    )


def computed(formula):
    layers = [Layer(name, (n,)) for n, name in enumerate(PIXEL)]
    patches = np.reshape([*PIXEL.values()], (2, 1, 1, 1))
    return Recipe.settle(layers, [{"f": formula}], lambda _: patches)(patches).item()


LEAVES = st.sampled_from([*PIXEL.items(), ("2", 2), ("2.5", 2.5), ("1e-1", 0.1), (".5", 0.5)])


@fuzzed
@given(st.data(), st.recursive(LEAVES, _larger, max_leaves=6))
def test_a_formula_gives_what_python_does(data, term):
    assume(term[1] is not None)
    formula = f"{term[0]} - 2 * red ^ 2 / -B8A"
    assert computed(formula) == pytest.approx(term[1] - 2 * 0.3**2 / -1.7, rel=1e-6, abs=1e-9)
    with suppress(InputError):
        assert not math.isinf(computed(data.draw(damaged(formula))))


@fuzzed
@given(
    DAYS, st.sampled_from(["", *"-_./"]), st.sampled_from(["{}", "T33TUL_{}_B04", "190027_{}.tif"])
)
def test_the_date_in_a_name(day, mark, name):
    assert find_time(name.format(f"{day:%Y{mark}%m{mark}%d}")) == day.isoformat()
    assert find_time(name.format(f"{day:%Y%m%d}T100601")) == f"{day}T10:06:01"
    assert find_time(name.format(f"1{day:%Y%m%d}")) is None
    band = Path(f"HLS.L30.T33TUL.{day:%Y%j}T100601.v2.0.B05.tif")
    assert (hls_asset("", band).day, hls_asset("", band).role) == (day.isoformat(), "nir")


@fuzzed
@given(
    st.floats(1e-6, 1),
    st.floats(-200, 200),
    st.integers(1, 11),
    st.sampled_from(["{!r}", "{:.17E}", '"{!r}"']),
    st.sampled_from(["\n", "\r\n", " \n    "]),
    st.booleans(),
)
def test_landsats_metadata_in_its_three_forms(scale, added, band, number, end, backwards):
    def factors(scale, added):
        values = {"MULT": scale, "ADD": added}
        return {
            f"REFLECTANCE_{kind}_BAND_{n}": number.format(value if n == band else 7.0)
            for kind, value in values.items()
            for n in range(1, 12)
        }

    groups = [("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", factors(scale, added))]
    groups.insert(not backwards, ("LEVEL1_RADIOMETRIC_RESCALING", factors(3.0, 5.0)))

    def written(entry, section, strip):
        return "".join(
            section.format(name, "".join(entry.format(k, v.strip(strip)) for k, v in keys.items()))
            for name, keys in groups
        )

    bare = {name: {k: v.strip('"') for k, v in keys.items()} for name, keys in groups}
    tag = f"<{{0}}>{{1}}</{{0}}>{end}"
    for suffix, content in {
        ".TXT": written(f"{{}} = {{}}{end}", f"GROUP = {{0}}{end}{{1}}END_GROUP = {{0}}{end}", ""),
        ".xml": tag.format("LANDSAT_METADATA_FILE", written(tag, tag, '"')),
        ".json": json.dumps({"LANDSAT_METADATA_FILE": bare}),
    }.items():
        found = landsat_scaling(content.encode(), suffix, "", LANDSAT_BAND.search(f"SR_B{band}"))
        assert (9000 + found.offset) * found.scale == pytest.approx(9000 * scale + added, abs=1e-9)


@fuzzed
@given(st.permutations(range(13)), st.integers(0, 12), st.integers(1, 10**5))
def test_each_band_of_sentinel_2_has_its_own_offset(order, band, unit):
    names = [
        "B01",
        "B02",
        "B03",
        "B04",
        "B05",
        "B06",
        "B07",
        "B08",
        "B8A",
        "B09",
        "B10",
        "B11",
        "B12",
    ]
    content = (
        f"<a><BOA_QUANTIFICATION_VALUE>\n {unit} </BOA_QUANTIFICATION_VALUE>"
        + "".join(f'<BOA_ADD_OFFSET band_id="{n}">{-1000 - n}</BOA_ADD_OFFSET>' for n in order)
        + "</a>"
    )
    assert sentinel_scaling(content.encode(), "", names[band])[:2] == (1 / unit, -1000 - band)


def are_sound(assets):
    scalings = [asset.scaling[:2] for asset in assets if asset.scaling]
    return np.isfinite(scalings).all() and all(date.fromisoformat(a.day) for a in assets)


@pytest.mark.parametrize("form", ["txt", "xml", "json", "SAFE"])
def test_damaged_metadata_is_refused_or_gives_usable_scales(form):
    top = safe() if form == "SAFE" else landsat_folder(form=form)
    (file,) = top.glob("*MT[DL]*")

    @on_files
    @given(damaged(file.read_text()))
    def check(text):
        file.write_text(text)
        with suppress(InputError):
            assert are_sound(find_bands([top]))

    check()


def _places(value):
    """Each (list or mapping, key) within it."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


@pytest.mark.parametrize("form", ["1.0", "1.1", "bare"])
def test_stac_in_any_order_and_with_any_value_anywhere(form):
    sound = item(form=form)
    expected = stac_assets(Path(saved(sound)))

    @settings(fuzzed, max_examples=150)
    @given(
        st.data(), st.permutations([*sound["assets"].items()]), atoms | st.sampled_from([[], {}])
    )
    def check(data, assets, value):
        content = json.loads(json.dumps(sound | {"assets": dict(assets)}))
        assert repr(stac_assets(Path(saved(content)))) == repr(expected)
        holder, key = data.draw(st.sampled_from(list(_places(content))))
        holder[key] = value
        with suppress(InputError):
            assert are_sound(find_bands([Path(saved(content))]))

    check()


@fuzzed
@given(
    st.lists(st.dates(date(2018, 1, 1), date(2022, 12, 31)), min_size=1, max_size=5),
    st.dates(date(2001, 1, 1), date(2001, 12, 31)),
    st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y 00:00", "%d %b %Y", "%B %d, %Y"]
    ),
)
def test_a_dated_label_falls_in_its_season_or_its_spelling_is_asked_about(days, start, form):
    cells = pa.array([day.strftime(form) for day in days])
    table = Table(Path("labels.csv"), {"date": cells}, np.arange(len(days)))
    dating = Dating(["2018-01-01", "2022-12-31"], lambda _, years: years, f"{start:%m-%d}")
    numbers_only = form[1:2] in "dm" and "%b" not in form
    if numbers_only and all(d.day <= 12 for d in days) and any(d.day != d.month for d in days):
        with pytest.raises(InputError, match="could be read in two ways"):
            date_labels(table, dating)
        return
    members = date_labels(table, dating).members
    years = [[year for year in members if members[year][row]] for row in range(len(days))]
    assert years == [[d.year - ((d.month, d.day) < (start.month, start.day))] for d in days]


@fuzzed
@given(st.integers(1973, 2097), st.lists(st.integers(0, 29), min_size=12, max_size=12), st.data())
def test_another_years_dates_are_interpolated_as_numpy_does(year, shifts, data):
    days = [date(year, 1, 1) + timedelta(30 * n + shift) for n, shift in enumerate(shifts)]
    values = np.array(data.draw(st.lists(st.floats(-1, 1), min_size=12, max_size=12)))
    values[data.draw(st.lists(st.integers(0, 11), max_size=4))] = np.nan
    given_, wanted = (
        Layer("ndvi", tuple(range(12)), tuple(map(str, times)))
        for times in (days, [date(1, month, 15) for month in range(1, 13)])
    )
    ((found, (move,)),) = yearly_moves([given_], [wanted], Season()).items()
    nodes = [date(year, month, 15).toordinal() for month in range(1, 13)]
    seen = np.array([day.toordinal() for day in days])[clear := np.isfinite(values)]
    assert found == year
    assert move(values[:, None, None]).ravel() == pytest.approx(
        np.interp(nodes, seen, values[clear])
    )


# No edge between such corners passes through a pixel's centre.
CORNERS = st.tuples(st.integers(-10, 40), st.integers(-10, 40)).map(
    lambda xy: (xy[0] + math.pi / 10, xy[1] + math.e / 10)
)


@on_files
@given(st.lists(st.lists(CORNERS, min_size=3, max_size=3), min_size=1, max_size=3))
def test_an_area_holds_the_pixels_whose_centres_its_polygons_do(triangles):
    shapes = shapely.polygons(triangles)
    assume((shapely.area(shapes) > 0.1).all())
    rows, cols = np.mgrid[:30, :30] + 0.5
    expected = np.any([shapely.contains_xy(shape, cols, rows) for shape in shapes], axis=0)
    placed = (shapely.Polygon([ORIGIN @ corner for corner in corners]) for corners in triangles)
    outline = Outline(Path(vectors("area.geojson", [(shape, "") for shape in placed])))
    found = np.zeros((30, 30), bool)
    with suppress(InputError):  # which is right if it holds none
        area = Area(outline, Grid(CRS.from_string(UTM), ORIGIN, 30, 30))
        found[area.window.toslices()] = area.inside(
            Window(0, 0, area.window.width, area.window.height)
        )
    assert np.array_equal(found, expected)
