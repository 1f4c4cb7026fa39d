"""A study's scene in memory: its features, and any labels or maps on its grid."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import rasterio
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray
from rasterio.vrt import WarpedVRT

import tuner
from experiments.study import Study, panels, without_notes

Array = NDArray[Any]
Data = dict[str, Any]  # the `data` section of a job
LABEL_KEYS = (
    "example",
    "labels",
    "label",
    "legend",
    "ignore",
    "crs",
    "shrink",
    "group",
    "label_case",
    "decimal",
)
SCENE_KEYS = ("image", "mask", "mask_values", "mask_bits", "nodata", "dates")
UNLABELLED = -1
MAPS_IN_A_ROW = 4

warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)


def write_raster(path: Path, bands: Array, names: Sequence[str] = (), **profile: Any) -> str:
    count, height, width = bands.shape
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile
    ) as raster:
        raster.write(bands)
        raster.descriptions = names or [None] * count
    return str(path)


def write_map(path: Path, codes: Array, classes: Sequence[str], **place: Any) -> Data:
    """Places in `classes` as a raster that counts from 1, and its legend, as a job names them."""
    labels = write_raster(path, (codes[None] + 1).astype(np.uint8), nodata=0, **place)
    legend = pd.DataFrame({"code": range(1, len(classes) + 1), "class": classes})
    legend.to_csv(path.with_suffix(".csv"), index=False)
    return {"labels": labels, "legend": str(path.with_suffix(".csv"))}


def _check_keys(source: Mapping[str, Any]) -> None:
    known = SCENE_KEYS + LABEL_KEYS
    if others := sorted(source.keys() - set(known)):
        raise tuner.InputError(f"A study cannot use {others}. It takes {', '.join(known)}.")


class Scene:
    def __init__(
        self, study: Study, data: Data, features: Any, keys: str, name: str = "features"
    ) -> None:
        """`keys` are those of the design that gave the features."""
        _check_keys(data)
        self._home, self._path = study.home, study.out / f"{name}.tif"
        try:
            with chdir(study.home):
                self.names = tuner.write_features(
                    {"data": data | {"features": features}}, self._path
                )
        except tuner.InputError as error:
            raise tuner.InputError(f"{error} In the config, see data, {keys}.") from error
        with rasterio.open(self._path) as raster:
            self.shape = raster.shape
            self.place = {"crs": raster.crs, "transform": raster.transform}
            self.x: Array = raster.read().reshape(raster.count, -1).T.copy()  # (pixel, feature)
        self.observed = np.flatnonzero(np.isfinite(self.x).all(axis=1))

    def pixels(self, points: pd.DataFrame) -> Array:
        """The rows of `x` at the coordinates `x` and `y`."""
        cols, rows = ~self.place["transform"] @ (points["x"].to_numpy(), points["y"].to_numpy())
        return np.asarray(rows.astype(int) * self.shape[1] + cols.astype(int))

    def labelled(self, source: Mapping[str, Any]) -> pd.DataFrame:
        """`class` and `group` by pixel, from the keys of a job's data that concern its labels.

        A pixel is there once, so that it cannot both train and test.
        """
        _check_keys(source)
        data = {key: source[key] for key in LABEL_KEYS if key in source}
        data |= {"image": str(self._path), "features": [1], "max_samples": 2 * len(self.x) + 10**6}
        with chdir(self._home):
            table = tuner.extract({"data": data})
        table = table[["class", "group"]].astype(str).set_index(self.pixels(table))
        classes = table.groupby(level=0)["class"].nunique()
        if contested := (classes > 1).sum():
            print(f"Left out {contested:,} pixels with points of several classes.", file=sys.stderr)
        return table[~table.index.duplicated()].drop(classes.index[classes > 1])

    def codes(self, labels: pd.Series, classes: list[str], name: str = "The reference") -> Array:
        """Each pixel's place in `classes`, or UNLABELLED. A class that is new is added to them."""
        codes = np.full(len(self.x), UNLABELLED)
        spelling = {known.casefold(): known for known in classes}
        labels = labels.map({text: spelling.get(text.casefold(), text) for text in labels.unique()})
        if len(new := sorted(set(labels) - set(classes))) == labels.nunique():
            raise tuner.InputError(f"{name} has none of {classes}. Give it a legend.")
        if new:
            print(f"The reference has no {new}, so those count as errors.", file=sys.stderr)
        classes += new
        codes[labels.index] = pd.Index(classes).get_indexer(pd.Index(labels))
        return codes

    def read_map(self, source: Mapping[str, Any], classes: list[str]) -> Array:
        with without_notes():
            labels = self.labelled(source)["class"]
        return self.codes(labels, classes, source.get("labels", "A map"))

    def read_mask(self, path: Path) -> Array:
        """Whether each pixel is above zero in a raster, which may be on another grid."""
        grid = {"height": self.shape[0], "width": self.shape[1], **self.place}
        try:
            with rasterio.open(self._home / path) as source, WarpedVRT(source, **grid) as raster:
                return np.asarray(raster.read(1, masked=True).filled(0) > 0).ravel()
        except rasterio.errors.RasterioError as error:
            raise tuner.InputError(f"The mask cannot be read: {error}") from error

    def write_map(self, path: Path, codes: Array, classes: Sequence[str]) -> Data:
        return write_map(path, codes.reshape(self.shape), classes, **self.place)

    def draw_maps(self, study: Study, maps: Mapping[str, Array], classes: Sequence[str]) -> None:
        """Write each map as a raster, and all of them side by side as one figure."""
        rows = -(-len(maps) // MAPS_IN_A_ROW)
        figure, axes = panels(rows, -(-len(maps) // rows), (2.6, 2.5))
        palette = colormaps["tab10" if len(classes) <= 10 else "turbo"]
        colours = palette(np.arange(len(classes)) / max(len(classes), 10) + 0.01)
        for panel in axes.flat:
            panel.set_axis_off()
        for panel, (name, codes) in zip(axes.flat, maps.items(), strict=False):
            picture = np.ma.masked_equal(codes, UNLABELLED).reshape(self.shape)
            ends = {"vmin": -0.5, "vmax": len(classes) - 0.5, "interpolation": "nearest"}
            panel.imshow(picture, ListedColormap(colours), **ends)
            panel.set_title(name, parse_math=False)
            self.write_map(study.out / "maps" / f"{quote(name, ' ,')}.tif", codes, classes)
        keys = [Patch(color=colour) for colour in colours]
        for text in figure.legend(keys, classes, loc="outside right").get_texts():
            text.set_parse_math(False)
        study.figure("maps", figure)
