"""A raster of class codes, with the names and colours that it brings."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
from rasterio.windows import Window

from tuner._common.arrays import Floats, Ints
from tuner._common.errors import InputError, listed
from tuner._common.limits import MOST_CLASSES
from tuner.geo.io.grid import Grid
from tuner.geo.io.raster import USUAL_FILLS, Raster

NAME_TAG = "CLASS_"
NO_CLASS = -1
NO_DATA = ("nodata", "nodatavalue", "maskedpixels")  # at any code, without spaces or case
BACKGROUND = "background"
NO_LABEL = (  # only at code 0: elsewhere such a name may be a class of the map
    *(BACKGROUND, "unclassified", "notclassified", "unlabelled", "unlabeled", "notlabelled"),
    *("notlabeled", "nolabel", "noclass", "unassigned", "undefined", "none", "null", "fill"),
)
NAME_USAGE, VALUE_USAGE = "2", "5"  # GDAL's, for a table's columns
NAME_COLUMN = re.compile(r"(.*[_ ])?(class|class_?names?|category|label|(land[_ ]?)?cover)|name")
ESRI_TABLE = ".vat.dbf"


def _from_columns(columns: dict[str, Sequence[Any]], rows: Sequence[float]) -> dict[int, str]:
    """`rows` are the codes if no column has them."""
    texts = (
        values
        for name, values in columns.items()
        if NAME_COLUMN.fullmatch(name) and any(isinstance(value, str) for value in values)
    )
    pairs = zip(columns.get("value", rows), next(texts, ()), strict=False)
    return {int(float(code)): name for code, name in pairs if name}


def _gdal_table(table: Element) -> dict[int, str]:
    rows = [[cell.text or "" for cell in row] for row in table.iterfind("Row")]
    columns: dict[str, Sequence[Any]] = {}
    for field, values in zip(table.iterfind("FieldDefn"), zip(*rows, strict=False), strict=False):
        name, usage = field.findtext("Name", "").casefold(), field.findtext("Usage")
        if usage == NAME_USAGE:
            columns = {"name": values} | {k: v for k, v in columns.items() if k != "name"}
        elif usage == VALUE_USAGE or name == "value":
            columns["value"] = values
        elif field.findtext("Type") == "2":  # text
            columns.setdefault(name, values)
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    return _from_columns(columns, [first + step * row for row in range(len(rows))])


def _esri_table(file: Path) -> dict[int, str]:
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        meta, _, _, values = pyogrio.raw.read(file, read_geometry=False)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{file} cannot be read ({error}). Mend or remove it.") from error
    return _from_columns(dict(zip(map(str.casefold, meta["fields"]), values, strict=True)), ())


def _category_names(raster: Raster) -> dict[int, str]:
    """The names that it gives its codes: as categories, or in an attribute table."""
    band, file = raster.virtual_band(), raster.file
    entries = band.iterfind("CategoryNames/Category")
    if names := {code: entry.text for code, entry in enumerate(entries) if entry.text}:
        return names
    try:
        if (table := band.find("GDALRasterAttributeTable")) is not None:
            names = _gdal_table(table)
        beside = file.with_name(file.name + ESRI_TABLE)
        return _esri_table(beside) if not names and beside.is_file() else names
    except (ValueError, TypeError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{file}: its attribute table has a value that is no code.") from error


def _without_class(names: dict[int, str]) -> list[int]:
    """The codes whose names say that they are no class."""
    keys = {code: re.sub(r"[\W_]", "", name.casefold()) for code, name in names.items()}
    codes = [code for code, key in keys.items() if key in NO_DATA]
    # In a map of one thing, such as buildings, the background is the other class.
    binary = keys.get(0) == BACKGROUND and len(keys) - len(codes) == 2
    return codes + [0] * (keys.get(0) in NO_LABEL and not binary)


class ClassMap:
    def __init__(self, path: Path, grid: Grid | None = None, owner: Path | None = None) -> None:
        """Read on `grid`, that of the file `owner`, if one is given."""
        self.path, self._raster = path, Raster(path, USUAL_FILLS)
        if self._raster.count != 1:
            raise InputError(f"{path} has {self._raster.count} bands. A map of classes has one.")
        if grid and owner:
            self._raster.align(grid, owner)
        self.grid = grid or self._raster.grid
        tags, names = self._raster.tags, _category_names(self._raster)
        found = self._count()
        # A map of tuner's own has these tags, and all that they name are classes.
        tagged = any(f"{NAME_TAG}{code:.0f}" in tags for code in found.index)
        present = dict.fromkeys(found.index.astype(np.int64), "")
        self._blank = [] if tagged else _without_class(present | names)
        found = found[~found.index.isin(self._blank)]
        if found.empty:
            raise InputError(f"{self.path} has nothing but nodata within {self.grid.extent}.")
        self._codes, self.counts = found.index, found.to_numpy(np.int64)
        self.codes: list[int] = self._codes.astype(np.int64).tolist()
        self.on_its_own_grid = self._raster.target is self._raster.grid
        numbered = (key.removeprefix(NAME_TAG) for key in tags if key.startswith(NAME_TAG))
        legend = names | {int(n): tags[NAME_TAG + n] for n in numbered if re.fullmatch(r"-?\d+", n)}
        unused = legend.keys() - {*self.codes, *self._blank, self._raster.fill}
        self.absent = {code: legend[code].strip() for code in sorted(unused)}  # its legend's
        names = {code: tags.get(f"{NAME_TAG}{code}", names.get(code, "")) for code in self.codes}
        self.names = {code: name.strip() or str(code) for code, name in names.items()}
        self.colours = {
            code: "#" + bytes(self._raster.colours[code][:3]).hex()
            for code in self.codes
            if code in self._raster.colours
        }

    def overview(self, shape: tuple[int, int]) -> Floats:
        """Its codes at so many rows and columns, with NaN where there is no class."""
        if self.on_its_own_grid:
            codes = self._raster.overview(shape)
        else:
            rows, cols = (
                ((np.arange(n) + 0.5) * size / n).astype(int)
                for n, size in zip(shape, (self.grid.height, self.grid.width), strict=True)
            )
            parts = (
                (strip, rows[(rows >= strip.row_off) & (rows < strip.row_off + strip.height)])
                for strip in self.grid.strips()
            )
            codes = np.vstack(
                [self._raster.read(s)[0][np.ix_(some - s.row_off, cols)] for s, some in parts]
            )
        return np.where(np.isin(codes, self._blank), np.nan, codes)

    def doubtful_share(self, code: int) -> float:
        """The share of its pixels with that code, if nothing says that it is a class or nodata."""
        if self._raster.declares_nodata or self.names.get(code) != str(code):
            return 0.0
        return float(self.counts[self.codes.index(code)] / self.counts.sum())

    def fills_corners(self, code: int) -> bool:
        width, last = self.grid.width, self.grid.width * self.grid.height - 1
        corners = self.at(np.array([0, width - 1, last - width + 1, last]))
        return bool((corners == self.codes.index(code)).all())

    def check_zeros(self) -> list[str]:
        """Refuse a map whose 0 looks like a background. Returns a note if it may be one."""
        if not (share := self.doubtful_share(0)):
            return []
        finding = f"{self.path.name} declares no nodata"
        if len(self.codes) > 2 and self.fills_corners(0):
            raise InputError(
                f"{finding}, and 0 fills its corners. If 0 is the background, say so with `rio "
                f"edit-info --nodata 0 {self.path.name}`; if it is a class, give an unused value."
            )
        return [
            f"{finding}, so 0 ({share:.0%} of it) counts as a class. If it is the "
            "background, declare it as the file's nodata."
        ]

    def _count(self) -> pd.Series:
        counts: pd.Series = pd.Series(dtype=np.int64)
        for strip in self.grid.strips():
            found = pd.Series(self._raster.read(strip).ravel()).value_counts()
            counts = counts.add(found, fill_value=0)
            if len(counts) > MOST_CLASSES + 1 or (counts.index.to_numpy() % 1 != 0).any():
                raise InputError(
                    f"{self.path} is not a map of classes: it holds {listed(counts.index, 3)}. "
                    f"A map has whole numbers, and at most {MOST_CLASSES} different ones."
                )
        return counts.sort_index()

    def read(self, window: Window) -> Ints:
        """Each pixel's place in `codes`, or NO_CLASS."""
        values = self._raster.read(window)[0]
        return self._codes.get_indexer(pd.Index(values.ravel())).reshape(values.shape)

    def areas(self) -> Floats:
        """Of each of `codes`, in the grid's `area_unit`."""
        if self.grid.has_equal_areas:
            return self.counts * self.grid.areas(np.zeros(1, np.int64)) / self.grid.area_unit[1]
        totals = np.zeros(len(self.codes))
        for strip in self.grid.strips():
            found = self.read(strip).ravel()
            given = np.flatnonzero(found != NO_CLASS)
            sizes = self.grid.areas(given + strip.row_off * strip.width)
            totals += np.bincount(found[given], sizes, len(totals))
        return totals / self.grid.area_unit[1]

    def at(self, positions: Ints) -> Ints:
        """As `read`, for single pixels."""
        found = np.full(len(positions), NO_CLASS)
        for strip in self.grid.strips():
            local = positions - strip.row_off * self.grid.width
            if (inside := (local >= 0) & (local < strip.height * strip.width)).any():
                found[inside] = self.read(strip).ravel()[local[inside]]
        return found
