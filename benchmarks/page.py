"""Measurements as the tables and the chart of docs/performance.md."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"

disagreements = []


@dataclass
class Ratio:
    """How many times longer the peer took."""

    times: float
    estimate: bool = False

    def __str__(self):
        return f"{'≈ ' * self.estimate}{self.times:.{int(self.times < 10)}f}×"


def seconds(value):
    return f"{value:.2g} s" if value < 10 else f"{value:.0f} s"


def check(holds, complaint):
    if not holds:
        print(f"DISAGREEMENT {complaint}", file=sys.stderr)
        disagreements.append(complaint)


def _ratios(rows):
    columns = {}
    for row in rows:
        for title, cell in row.items():
            if isinstance(cell, Ratio):
                columns.setdefault(title, {})[row[""]] = cell
    return columns


def markdown(rows):
    if len(rows) > 2 and (columns := _ratios(rows)):
        means = {
            title: Ratio(
                geometric_mean(r.times for r in ratios.values()),
                any(r.estimate for r in ratios.values()),
            )
            for title, ratios in columns.items()
        }
        rows = [*rows, {"": "geometric mean", **means}]
    titles = list(rows[0])
    rule = "---" if titles[0] else "---:"  # tables of figures have no title over their rows' names
    lines = [titles, ["---", *[rule] * (len(titles) - 1)]]
    lines += [[str(row.get(title, "")) for title in titles] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_table(part, rows):
    """Replace what stands between the part's two markers, on whichever page has them."""
    start, end = f"<!-- {part} -->\n", f"<!-- /{part} -->"
    for path in *PAGE.parent.glob("*.md"), PAGE.parent.with_name("README.md"):
        if start in (text := path.read_text()):
            table = start + markdown(rows) + end
            path.write_text(re.sub(f"{start}.*?{end}", lambda _, new=table: new, text, flags=re.S))


def draw_chart(rows):
    from matplotlib.figure import Figure

    figure = Figure((8, 5.5), layout="constrained")
    axes, columns, names = figure.subplots(), _ratios(rows), [row[""] for row in rows]
    height = 0.85 / len(columns)
    for number, (peer, ratios) in enumerate(columns.items()):
        places = [names.index(name) + (number - (len(columns) - 1) / 2) * height for name in ratios]
        lengths = [ratio.times - 1 for ratio in ratios.values()]
        bars = axes.barh(places, lengths, 0.9 * height, left=1, label=peer)
        axes.bar_label(bars, [str(ratio) for ratio in ratios.values()], padding=2, fontsize=8)
    axes.set(xscale="log", xlim=(0.5, 1000), xlabel="times as long as tuner takes (≈ estimate)")
    axes.set_title("48-point RBF grid, 5 folds, 2 cores", loc="left")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=110)
