"""What a column's name says of it: an id, a coordinate, bookkeeping or a measurement."""

import re
from collections.abc import Iterable, Sequence

from tuner._common.arrays import Array
from tuner.data.labels import as_text
from tuner.data.table import Table

# Names are compared in lower case, without spaces and punctuation. docs/tables.md lists them.
AREAS = ("polygon", "poly", "field", "parcel", "plot", "segment", "stand", "roi", "site", "group")
NUMBERED_AREAS = tuple(
    area + word for area in AREAS for word in ("id", "no", "nr", "num", "number", "fid", "index")
) + tuple(f"id{area}" for area in AREAS)
AREA_IDS = NUMBERED_AREAS + AREAS
FEATURE_IDS = ("originfid", "origfid", "id", "fid", "objectid", "oid", "gid", "featureid")
EARTH_ENGINE_INDEX = "systemindex"
OTHER_IDS = re.compile(
    r"(index|level|indexlevel|unnamed)\d+|index(right|left)?|row(names?|num|number)?|rn|cid"
    r"|(row|u|uu|gu|sample|point|pixel|cell|obj|tile|class|record)(id|no|nr|num|number|idx|index)"
    r"|idx|cells?|(ogc|target|join|near|in|src|input)fid|(f|object)?id\d+|systemindex"
)
ID_ENDING = re.compile(r"(?i:[ _.]id)$|[a-z]I[dD]$")
ID_START = re.compile(r"(?i)(f?id|objectid)[ _.]|\.\.\.\d+$")  # readr names a nameless column ...1
BOOKKEEPING = re.compile(
    r"(shape|geom)(st)?(area|len|leng|length|le)\d*|st(area|length)(shape|geom)|joincount|neardist"
    r"|vertex(index|part|partindex|partring)|coverage(fraction|area)|systemtime(start|end)"
    r"|(rand|rnd|random)(col|column|num|number|val|value|split|uniform)?\d*|seed"
    r"|(k|cv|spatial|test)?folds?(no|nr|num|number|id|index|\d+)?|(data|traintest|trainval)?(split|set)"
    r"|subset|partition|(is|in)?(train|training|test|testing|val|valid|validation|holdout)(set)?"
    r"|traintest|sampleweights?|pred|predicted|prediction|classification|classified|remapped"
)
# Text under such a name tells how a sample was recorded, or what it was taken for.
REMARKS = re.compile(
    r"(.*(notes?|comments?|remarks?|descr(iption)?|file(name)?|path|url|photo|date|timestamp))\d*"
    r"|name|source|layer|scene|image|tile|author|editor|operator|observer|annotator|surveyor"
    r"|labell?er|interpreter|user(name)?|(created|edited)(by|user)|confidence|colou?r(code|hex)|crs"
)
LABEL_WORDS = re.compile(r"class|label|legend|cover|lulc|pred|truth|target")
KEPT_BY_TOOLS, COORDINATE = "bookkeeping", "a coordinate"
# Bookkeeping only in each other's company: terra's weights, and the edges of QGIS's cells.
COMPANIES = (("id", "weight"), ("id", "fraction"), ("left", "top", "right", "bottom"))
# Ids or bookkeeping only if their numbers are whole. A site index is a height of trees.
WHOLE_IF_KEPT = ("index", "siteindex", "val")
# A coarse band or a terrain model may have one value in each polygon, and still be a feature.
MEASUREMENT = re.compile(
    r"(sr|st|toa)?(b|band)\d+a?|blue|green|red|nir|swir\d*|tir\d*|thermal|vv|vh|bio\d+"
    r"|[gm]?nd[a-z]i|ndre|evi2?|[mo]?savi|nbr2?|lai|lst"
    r"|(elev|altitude|dem|dtm|dsm|srtm|slope|aspect|temp|precip|rain).*"
)

Pairs = Sequence[tuple[str, str]]  # the names that two columns of coordinates may have
# What may stand before or after the name of an axis, as in POINT_X, X (m) or decimalLatitude.
QUALIFIERS = (
    "coord coords coordinate point centroid center centre pos gps map geo utm proj inside near "
    "wgs84 decimal dd deg m"
)
PROJECTION = re.compile(r"utm\d+[ns]?(?=[xy]?$)|epsg\d+$|(?<=^[xy])32[67]\d\d$")  # any is "utm"


def _qualified(*axes: tuple[str, str]) -> Pairs:
    words = QUALIFIERS.split()
    forms = ["{}", *(f"{{}}{word}" for word in words), *(f"{word}{{}}" for word in words)]
    return [(form.format(x), form.format(y)) for form in forms for x, y in axes]


DEGREES = _qualified(("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
PIXEL_NUMBERS = (
    ("col", "row"),
    ("column", "row"),
    ("pixelx", "pixely"),
    ("pixelcol", "pixelrow"),
    ("colindex", "rowindex"),
    ("filex", "filey"),
    ("imagex", "imagey"),
)
PLAIN_PAIR = ("x", "y")
PAIRS = (
    *DEGREES,
    *_qualified(PLAIN_PAIR, ("easting", "northing"), ("east", "north")),
    ("coordsx1", "coordsx2"),
    ("utme", "utmn"),
    ("rechtswert", "hochwert"),
    *PIXEL_NUMBERS,
)
GEOMETRIES = ("geometry", "geom", "thegeom", "wkt", "wktgeom", "wkbgeometry", "geo")
# Alone, these may well be measurements.
NEED_A_PARTNER = {"x", "y", "xm", "ym", "mx", "my", "long", "longm", "column", "east", "north"}
PLACE_NAMES = {*GEOMETRIES, *(bare for pair in PAIRS for bare in pair)}


def bare_name(name: str) -> str:
    return PROJECTION.sub("utm", re.sub(r"[\W_]", "", name.casefold()))


def place_pairs(measured_xy: bool) -> Pairs:
    return [pair for pair in PAIRS if not (measured_xy and pair == PLAIN_PAIR)]


def named_reasons(names: Iterable[str], measured_xy: bool) -> dict[str, str | None]:
    """For each column of a table, why its name rules it out as a feature or a model's labels."""
    bares = {name: bare_name(name) for name in names}
    present = set(bares.values())
    paired = {bare for pair in place_pairs(measured_xy) if set(pair) <= present for bare in pair}
    accompanied = {bare for group in COMPANIES if present.issuperset(group) for bare in group}

    def reason(name: str, bare: str) -> str | None:
        if bare in paired:
            return COORDINATE
        if bare in (*AREA_IDS, *FEATURE_IDS) or OTHER_IDS.fullmatch(bare):
            return "an id"
        if ID_ENDING.search(name) or ID_START.match(name):
            return "an id"
        if bare in PLACE_NAMES and bare not in NEED_A_PARTNER:
            return COORDINATE
        return KEPT_BY_TOOLS if bare in accompanied or BOOKKEEPING.fullmatch(bare) else None

    return {name: reason(name, bare) for name, bare in bares.items()}


def group_names(table: Table, names: list[str]) -> Array:
    """Each row's group from one or more columns, or None where a cell is empty."""
    groups, *others = (as_text(table.columns[name]) for name in names)
    missing = groups == ""
    for other in others:
        groups, missing = groups + " " + other, missing | (other == "")
    groups[missing] = None
    return groups
