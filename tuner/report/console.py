"""Results as tables in a terminal. Users' text goes in as `Text`, never as markup."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tuner.errors import printable
from tuner.models.parameters import setting_text
from tuner.result.findings import Findings
from tuner.result.record import Result
from tuner.search.registry import BASELINE
from tuner.stats.accuracy import Assessment
from tuner.stats.areas import AreaAssessment, Estimate
from tuner.stats.mcnemar import ALPHA, FEWEST_GROUPS, Comparison, p_text

LARGEST_MATRIX = 12  # classes; a larger one does not fit a terminal


def _text(text: str) -> Text:
    return Text(printable(text))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Table:
    """The first `left` columns hold words; the others hold numbers."""
    grid = Table(
        title=_text(title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        min_width=len(title),
    )
    for number, name in enumerate(header):
        words = number < left
        grid.add_column(_text(name), justify="left" if words else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    return grid


def _number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def _accuracy(test: Assessment) -> list[str]:
    interval = f"{test.interval[0]:.3f}–{test.interval[1]:.3f}"
    return [f"{test.overall_accuracy:.4f}", interval, f"{test.kappa:.4f}", f"{test.f1_macro:.4f}"]


ACCURACY = ["accuracy", "95% interval", "kappa", "macro F1"]


def _by_class(name: str, test: Assessment, change: Mapping[str, float | None] | None) -> Table:
    header = ["class", "producer's", "user's", "F1", *(["F1 vs default %"] if change else [])]
    rows = [
        [
            f"{number} {label}",
            *(_number(v[label]) for v in (test.producers_accuracy, test.users_accuracy, test.f1)),
            *([_number(change[label], "+.2f")] if change else []),
        ]
        for number, label in enumerate(test.classes, start=1)
    ]
    return table(f"Accuracy by class: {name}", header, rows)


def _matrix(title: str, axes: str, classes: Sequence[str], counts: list[list[int]]) -> Table | Text:
    if len(classes) > LARGEST_MATRIX:
        return _text(f"{title} is too wide for a terminal; the JSON result has it.") + "\n"
    numbers = [str(number) for number in range(1, len(classes) + 1)]
    rows = [
        [f"{number} {label}", *map(str, row)]
        for number, label, row in zip(numbers, classes, counts, strict=True)
    ]
    return table(title, [axes, *numbers], rows)


def _errors(name: str, test: Assessment) -> Table | Text:
    axes = "predicted \\ reference"
    return _matrix(f"Error matrix: {name}", axes, test.classes, test.error_matrix)


def _estimate(estimate: Estimate | None, form: str = ".3f") -> str:
    return "-" if estimate is None else f"{estimate.value:{form}} ± {estimate.margin:{form}}"


def _areas(name: str, found: AreaAssessment, unit: str | None) -> Table:
    form = ",.0f" if found.total_area >= 10_000 else ",.2f"
    rows = [
        [
            label,
            *(_estimate(v[label]) for v in (found.producers_accuracy, found.users_accuracy)),
            _estimate(found.areas[label], form),
        ]
        for label in found.classes
    ]
    title = (
        f"Area-adjusted, with 95% intervals: {name}, accuracy {_estimate(found.overall_accuracy)}"
    )
    return table(title, ["class", "producer's", "user's", f"area, {unit}"], rows)


def _finding(pair: Comparison) -> str:
    if pair.discordant_groups < FEWEST_GROUPS:
        return "too few to tell"
    if pair.p_holm >= ALPHA:
        return "not significant"
    return f"{pair.a if pair.only_a > pair.only_b else pair.b} is better"


def _mcnemar(comparisons: Sequence[Comparison]) -> Table:
    rows = [
        [
            *(pair.a, pair.b, str(pair.only_a), str(pair.only_b), f"{pair.statistic:.2f}"),
            *(p_text(p).removeprefix("p ").removeprefix("= ") for p in (pair.p_value, pair.p_holm)),
            _finding(pair),
        ]
        for pair in comparisons
    ]
    header = ["a", "b", "only a", "only b", "chi2", "p", "p Holm", "after Holm"]
    return table(f"McNemar tests ({comparisons[0].method})", header, rows, left=2)


def print_comparison(console: Console, found: Findings) -> None:
    for pair in found.agreements:
        title = f"a: {pair.a}, b: {pair.b}"
        console.print(_matrix(f"Pixels by class in {title}", "a \\ b", pair.classes, pair.matrix))
        figures = f"{pair.share:.2%} of {pair.pixels:,} pixels (kappa {pair.kappa:.3f})"
        console.print(_text(f"They agree on {figures}.") + "\n")
    for name, test in found.models.items():
        console.print(_by_class(name, test, None), _errors(name, test))
    if rows := [[name, *_accuracy(test)] for name, test in found.models.items()]:
        console.print(table(f"Accuracy on {found.n:,} samples", ["model", *ACCURACY], rows))
    if found.comparisons:
        console.print(_mcnemar(found.comparisons))
    for name, adjusted in found.adjusted.items():
        console.print(_areas(name, adjusted, found.area_unit))


def print_result(console: Console, result: Result) -> None:
    best, models = result.best, result.models.values()
    searches = [
        [m.name, setting_text(m.params), f"{m.cv_score:.4f}", str(m.trials), f"{m.seconds:.1f}"]
        for m in models
    ]
    tests = [
        [m.name, *_accuracy(m.test), _number(m.deviation.overall_accuracy, "+.2f")] for m in models
    ]
    console.print(
        _by_class(best.name, best.test, None if best.name == BASELINE else best.deviation.f1),
        _errors(best.name, best.test),
        _mcnemar(result.comparisons),
        table(
            f"Searches on {result.n_train:,} samples, tuned for {result.metric}",
            ["model", "best setting", "CV score", "trials", "seconds"],
            searches,
            left=2,
        ),
        table(
            f"Assessment on {result.n_test:,} samples", ["model", *ACCURACY, "vs default %"], tests
        ),
    )
    console.print(Text(result.estimates), Text(result.verdict, "bold"), sep="\n", soft_wrap=True)
