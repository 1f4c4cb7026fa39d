"""A map as a picture with a legend."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tuner.errors import printable
from tuner.geo.gdal import open_dataset
from tuner.geo.grid import Grid
from tuner.geo.palette import Entry

SIDE, DPI = 900, 120  # pixels of the map's longer side
LEGEND_ROWS, LONGEST_NAME = 30, 40


def draw_preview(source: Path, palette: Sequence[Entry], grid: Grid, path: Path) -> None:
    from matplotlib.colors import to_rgba
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    ground = grid.pixel_size * (grid.width, grid.height)
    width, height = np.maximum(1, np.rint(SIDE * ground / ground.max())).astype(int)
    with open_dataset(source) as dataset:
        codes = dataset.read(1, out_shape=(height, width))
    picture = np.zeros((height, width, 4), np.uint8)
    for entry in palette:
        picture[codes == entry.code] = np.rint(np.multiply(255, to_rgba(entry.colour)))
    figure = Figure((width / DPI, height / DPI), DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(
        picture[::-1] if grid.crs and grid.transform.e > 0 else picture, interpolation="none"
    )
    axes.set_axis_off()
    legend = axes.legend(
        [Patch(facecolor=entry.colour, edgecolor="0.4", linewidth=0.5) for entry in palette],
        [" " + textwrap.fill(printable(entry.name), LONGEST_NAME) for entry in palette],
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        ncols=math.ceil(len(palette) / LEGEND_ROWS),
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(path, bbox_inches="tight", pil_kwargs={"compress_level": 3})
