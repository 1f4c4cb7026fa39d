"""A map as a picture with a legend."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

from tuner._common.errors import printable
from tuner.geo.io.gdal import open_dataset
from tuner.geo.io.grid import Grid
from tuner.geo.maps.palette import Swatch
from tuner.geo.maps.picture import paint, picture_shape

DPI = 120
LEGEND_ROWS, LONGEST_NAME = 30, 40


def draw_preview(source: Path, palette: Sequence[Swatch], grid: Grid, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    height, width = picture_shape(grid)
    with open_dataset(source) as dataset:
        codes = dataset.read(1, out_shape=(height, width))
    figure = Figure((width / DPI, height / DPI), DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(paint(codes, palette, grid).convert("RGBA"), interpolation="none")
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
