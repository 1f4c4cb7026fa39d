import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError


def sample(
    source: Annotated[Path, Argument(metavar="MAP", help="A raster of classes: the strata.")],
    out: Annotated[Path, Option(help="The points: .gpkg, .geojson, .shp or a table.")],
    design: Annotated[Literal["equal", "proportional", "systematic"], Option()] = "proportional",
    size: Annotated[int | None, Option(help="Points in all.  [default: Cochran's]")] = None,
    margin: Annotated[float, Option(help="For Cochran's size: half the interval's width.")] = 0.05,
    confidence: Annotated[float, Option(help="For Cochran's size.")] = 0.95,
    expected: Annotated[float, Option(help="For Cochran's size: the likely accuracy.")] = 0.5,
    spacing: Annotated[
        str | None, Option(help="Systematic, for a size: 300m, 10px, or forest=600,water=90.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Draw a stratified sample of a map, as points to label."""
    from rich.console import Console

    from tuner.geo.maps.sampling import STRATUM, Spacing, sample_map
    from tuner.report.console import table
    from tuner.report.sheet import Heading, Sheet
    from tuner.stats.areas import cochran_size

    steps: Spacing | None = spacing
    if spacing and "=" in spacing:
        pairs = [part.rpartition("=") for part in spacing.split(",")]
        if not all(name for name, _, _ in pairs):
            raise InputError(f"--spacing {spacing!r}: write it as forest=600,water=90.")
        steps = {name.strip(): length for name, _, length in pairs}
    if size is None and spacing is None:
        size = cochran_size(margin, confidence, expected)
    points = sample_map(source, design, size, spacing=steps, seed=seed, out=out)
    rows = list(points[STRATUM].value_counts().items())
    headings = [Heading("stratum"), Heading("points", "d")]
    Console().print(table(Sheet(f"A sample of the {design} design", headings, rows)))
    print(f"Wrote {len(points):,} points to {out}. Fill in their `class`.", file=sys.stderr)
