"""The tables that results and comparisons are shown in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from pathlib import Path
from statistics import fmean, stdev
from string import ascii_uppercase
from typing import Any

import pandas as pd

from tuner.records.job import BASELINE, VOTE, Finalist, JobRecord, Voted
from tuner.search.parameters import setting_text
from tuner.stats.accuracy import METRICS, Assessment, percentage_deviation
from tuner.stats.areas import AreaAssessment, Estimate
from tuner.stats.errors import Errors
from tuner.stats.mcnemar import ALPHA, FEWEST_GROUPS, Comparison, p_text
from tuner.tasks.metrics import figure, title_of

FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts so
SCORE, SHARE, CHANGE, COUNT = ".4f", ".3f", "+.2f", ",d"
STEPS = {
    "tuning": "C and gamma",
    "kernel": "other kernels",
    "weights": "feature weights",
    "context": "context: neighbourhood means",
    "vote": "the vote",
    "smoothing": "context: smoothing",
}


@dataclass(frozen=True)
class Heading:
    title: str
    form: str | Callable[[Any], str] | None = None  # of a figure; None for words

    def text(self, value: Any) -> str:
        if value is None:
            return "-"
        ends = value if isinstance(value, tuple) else [value]
        if callable(self.form):
            return "–".join(map(self.form, ends))
        return "–".join(format(end, self.form or "") for end in ends)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA) else value


@dataclass(frozen=True)
class Sheet:
    """A table of figures, whether it goes to a terminal, a page or a CSV file."""

    title: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Any]]  # a pair of numbers is an interval
    scope: str = ""  # what its accuracy figures are of, which a file must say for itself

    @property
    def texts(self) -> Iterable[list[str]]:
        return ([h.text(v) for h, v in zip(self.headings, row, strict=True)] for row in self.rows)

    def save(self, path: Path) -> None:
        """With every digit, and with the mark by which Excel knows UTF-8."""
        titles: list[str] = []
        columns: list[tuple[Any, ...]] = []
        for heading, cells in zip(self.headings, zip(*self.rows, strict=True), strict=False):
            paired = isinstance(cells[0], tuple)
            titles += [heading.title + end for end in ((" low", " high") if paired else ("",))]
            columns += zip(*cells, strict=True) if paired else [tuple(map(_inert, cells))]
        frame = pd.DataFrame(zip(*columns, strict=True), columns=list(map(_inert, titles)))
        if self.scope:
            frame["scope"] = self.scope
        frame.to_csv(path, index=False, encoding="utf-8-sig")


MODEL, CLASS = Heading("model"), Heading("class")
INTERVAL = "95% interval"
ERRORS = "RMSE", INTERVAL, "MAE", "R²", "bias"
ACCURACY = (
    Heading("accuracy", SCORE),
    Heading(INTERVAL, SHARE),
    Heading("kappa", SCORE),
    Heading("macro F1", SCORE),
)


def _p(p: float) -> str:
    return p_text(p).removeprefix("p ").removeprefix("= ")


def _accuracy(test: Assessment) -> list[Any]:
    return [test.overall_accuracy, test.interval, test.kappa, test.f1_macro]


def accuracies(tests: Mapping[str, Assessment], samples: int) -> Sheet:
    rows = [[name, *_accuracy(test)] for name, test in tests.items()]
    return Sheet(f"Accuracy on {samples:,} samples", [MODEL, *ACCURACY], rows)


def _figures(result: JobRecord, model: Finalist) -> dict[Heading, Any]:
    """The first two are the figure that matters most, and its interval."""
    found: dict[Heading, Any]
    if isinstance(test := model.test, Errors):
        values = test.rmse, test.interval, test.mae, test.r2, test.bias
        found = {Heading(title, figure): value for title, value in zip(ERRORS, values, strict=True)}
    else:
        found = dict(zip(ACCURACY, _accuracy(test), strict=True))
    score, tuned = result.scores[model.name], Heading(title_of(result.metric), figure)
    if score.interval:
        others = {h: v for h, v in found.items() if h.title not in (INTERVAL, tuned.title)}
        return {tuned: score.value, Heading(INTERVAL, figure): score.interval} | others
    if model.deviation:
        found[Heading("vs default %", CHANGE)] = model.deviation.overall_accuracy
    return found | ({} if tuned.title in (h.title for h in found) else {tuned: score.value})


def finalists(result: JobRecord) -> Sheet:
    figures = {name: _figures(result, model) for name, model in result.models.items()}
    headings = list(figures[BASELINE])
    rows = [[name, *map(found.get, headings)] for name, found in figures.items()]
    title = f"Assessment on {result.n_test:,} labelled samples"
    return Sheet(title, [MODEL, *headings], rows, result.estimates)


def _cv_heading(result: JobRecord) -> Heading:
    return Heading(
        f"CV {title_of(result.metric)}" if result.lower_is_better else "CV score", figure
    )


def _cv_value(result: JobRecord, score: float | None) -> float | None:
    return score and -score if result.lower_is_better else score


def searches(result: JobRecord) -> Sheet:
    counts = Heading("saved vectors", COUNT), Heading("trials", COUNT), Heading("seconds", ".1f")
    return Sheet(
        f"Searches on {result.n_searched or result.n_train:,} samples, tuned for {result.metric}",
        [MODEL, Heading("best setting"), _cv_heading(result), *counts],
        [
            [
                m.name,
                _setting(result, m),
                _cv_value(result, m.cv_score),
                m.vectors,
                m.trials,
                m.seconds,
            ]
            for m in result.models.values()
        ],
    )


def _setting(result: JobRecord, model: Finalist) -> str:
    if not (result.vote and model.strategy == VOTE):
        return setting_text(model.params)
    smoothed = ", smoothed" * (result.vote.smoothing != "none")
    return f"{len(result.vote.members)} of the best settings{smoothed}"


def members(vote: Voted) -> Sheet:
    rows = [[number, setting_text(member)] for number, member in enumerate(vote.members, start=1)]
    return Sheet("The vote's members", [Heading("turn", COUNT), Heading("setting")], rows)


def gains(result: JobRecord) -> Sheet:
    headings = [Heading("step"), _cv_heading(result), Heading(title_of(result.metric), figure)]
    points = result.metric in METRICS
    headings.append(Heading("gain, points", CHANGE) if points else Heading("gain", "+.3g"))
    rows = [
        [STEPS[name], _cv_value(result, g.cv_score), g.score, g.gain * (100 if points else 1)]
        for name, g in result.gains.items()
    ]
    return Sheet("What each step added to the untuned SVM", headings, rows, result.estimates)


def years(result: JobRecord) -> Sheet:
    what = "RMSE" if result.continuous else "Accuracy"
    headings = [Heading("year"), Heading("samples", COUNT)]
    headings += [Heading(name, figure) for name in (result.best_name, BASELINE)]
    rows = [[year, one.samples, one.best, one.default] for year, one in result.years.items()]
    title = f"{what} in each year" + ", when it is left out" * result.years_left_out
    return Sheet(title, headings, rows, result.estimates)


def weights(kind: str, found: Mapping[str, float]) -> Sheet:
    rows = sorted(found.items(), key=lambda row: -row[1])
    return Sheet(f"Learned weight of each {kind}", [Heading(kind), Heading("weight", ".2f")], rows)


def repeats(result: JobRecord) -> Sheet:
    headings = [MODEL, Heading("seeds", COUNT), Heading("CV score", SCORE), Heading("SD", SCORE)]
    headings += [Heading("range", SCORE), Heading("p Holm", _p)]
    assessed = title_of(result.metric) if result.continuous else "accuracy"
    headings += [Heading(assessed, SCORE), Heading("its SD", SCORE)]
    rows = [
        [
            *(name, len(spread.seeds), fmean(spread.cv_scores), stdev(spread.cv_scores)),
            *((min(spread.cv_scores), max(spread.cv_scores)), spread.p_holm),
            *(fmean(spread.accuracies), stdev(spread.accuracies)),
        ]
        for name, spread in result.repeats.items()
    ]
    return Sheet("Means over seeds, with p against the highest CV score", headings, rows)


def _finding(pair: Comparison) -> str:
    if pair.discordant_groups < FEWEST_GROUPS:
        return "too few to tell"
    if pair.p_holm >= ALPHA:
        return "not significant"
    return f"{pair.a if pair.lead > 0 else pair.b} is better"


def mcnemar(
    comparisons: Sequence[Comparison],
    grouped: bool,
    weighted: bool,
    metric: str = "accuracy",
    continuous: bool = False,
) -> Sheet:
    method = comparisons[0].method
    chi2 = method in ("chi2", "corrected")  # no other p comes from it
    counts = ("a closer", "b closer") if continuous else ("only a", "only b")
    headings = [Heading("a"), Heading("b"), *(Heading(title, COUNT) for title in counts)]
    headings += [*[Heading("chi2", ".2f")] * chi2, Heading("p", _p), Heading("p Holm", _p)]
    rows = [
        [c.a, c.b, c.only_a, c.only_b, *[c.statistic] * chi2, c.p_value, c.p_holm, _finding(c)]
        for c in comparisons
    ]
    manner = method + ", on whole groups" * grouped + ", weighted" * weighted
    name = "McNemar tests" if metric == "accuracy" else f"Paired tests of {title_of(metric)}"
    return Sheet(f"{name} ({manner})", [*headings, Heading("after Holm")], rows)


def tests_of(result: JobRecord, comparisons: Sequence[Comparison]) -> Sheet:
    manner = result.best.test.grouped, result.weighted, result.tested_metric, result.continuous
    return mcnemar(comparisons, *manner)


def by_class(name: str, test: Assessment, default: Assessment | None = None) -> Sheet:
    columns = {"producer's": test.producers_accuracy, "user's": test.users_accuracy, "F1": test.f1}
    headings = [CLASS, *(Heading(title, SHARE) for title in columns)]
    rows = [[label, *(column[label] for column in columns.values())] for label in test.classes]
    if default:
        headings += [Heading("default's F1", SHARE), Heading("vs default %", CHANGE)]
        for row in rows:
            before = default.f1.get(row[0])
            row += [before, percentage_deviation(row[-1], before)]
    return Sheet(f"Accuracy by class: {name}", headings, rows)


def matrix(
    title: str, axes: str, classes: Sequence[str], counts: Sequence[Sequence[float]]
) -> Sheet:
    """Weighted counts are shown as whole numbers too."""
    headings = [Heading(axes), *(Heading(label, "d") for label in classes)]
    rows = [[label, *map(round, row)] for label, row in zip(classes, counts, strict=True)]
    return Sheet(title, headings, rows)


def short_names(classes: Iterable[str]) -> dict[str, str]:
    """For a matrix's columns. Codes stand for themselves, as a number beside one would mislead."""
    names = list(dict.fromkeys(map(str, classes)))
    if all(len(name) <= 3 or name.lstrip("-").isdigit() for name in names):
        return {name: name for name in names}
    letters = (a + b for a, b in product(["", *ascii_uppercase], ascii_uppercase))
    has_digits = any(name[0].isdigit() for name in names if name)
    return dict(zip(names, letters if has_digits else map(str, count(1)), strict=False))


def row_label(label: object, short: Mapping[str, str]) -> str:
    """A class at the start of a matrix's row, after the name that its column has."""
    return " ".join(dict.fromkeys([short[str(label)], str(label)]))


def errors(name: str, test: Assessment) -> Sheet:
    return matrix(
        f"Error matrix: {name}", "predicted \\ reference", test.classes, test.error_matrix
    )


def confusions(name: str, test: Assessment, most: int) -> Sheet:
    rows = [
        (test.classes[column], test.classes[row], round(samples))
        for row, counts in enumerate(test.error_matrix)
        for column, samples in enumerate(counts)
        if samples and row != column
    ]
    headings = [Heading("reference"), Heading("predicted"), Heading("samples", COUNT)]
    return Sheet(f"Commonest errors: {name}", headings, sorted(rows, key=lambda r: -r[2])[:most])


def _bounded(share: Estimate) -> str:
    low, high = share.interval
    return f"{share.value:{SHARE}} ({low:{SHARE}}–{high:{SHARE}})"


def adjusted_accuracy(name: str, found: AreaAssessment) -> Sheet:
    overall = _bounded(found.overall_accuracy)
    return Sheet(
        f"Area-adjusted, with 95% intervals: {name}, accuracy {overall}",
        [CLASS, Heading("producer's", _bounded), Heading("user's", _bounded)],
        [[c, found.producers_accuracy[c], found.users_accuracy[c]] for c in found.classes],
    )


def areas(name: str, found: AreaAssessment, unit: str | None) -> Sheet:
    """Papers print the margin too, though it understates the doubt about a rare class."""
    form = ",.0f" if found.total_area >= 10_000 else ",.2f"
    estimate = Heading("area ± 1.96 SE", lambda area: f"{area.value:{form}} ± {area.margin:{form}}")
    return Sheet(
        f"Adjusted areas in {unit}: {name}",
        [CLASS, estimate, Heading("95% interval", form)],
        [[label, area, area.interval] for label, area in found.areas.items()],
    )


def of_result(result: JobRecord) -> dict[str, Sheet]:
    """By the names of their files."""
    found = {"finalists": finalists(result), "searches": searches(result)}
    found["mcnemar"] = tests_of(result, result.comparisons)
    if result.repeats:
        found["repeats"] = repeats(result)
    if result.years:
        found["years"] = years(result)
    if result.vote:
        found["members"] = members(result.vote)
    if result.gains:
        found["gains"] = gains(result)
    if learned := result.weights:
        by_kind = {"date": learned.dates, "feature": learned.features}
        if len(learned.bands) < len(learned.features):  # else the features are the bands
            by_kind = {"band": learned.bands} | by_kind
        found |= {f"weights_{kind}s": weights(kind, one) for kind, one in by_kind.items() if one}
    if result.continuous:
        return found
    default = result.models[BASELINE].accuracy
    for name, model in result.models.items():
        classes = by_class(name, model.accuracy, None if name == BASELINE else default)
        found[f"classes_{name}"] = replace(classes, scope=result.estimates)
        found[f"errors_{name}"] = errors(name, model.accuracy)
    return found
