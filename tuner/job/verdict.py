"""The comparison in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tuner._common.errors import listed
from tuner.job.data import Data
from tuner.job.searches import Search
from tuner.job.splits import Splits
from tuner.records.job import BASELINE, Entry, Finalist
from tuner.search.space import Space
from tuner.stats.accuracy import METRIC_TITLES
from tuner.stats.mcnemar import ALPHA, FEWEST_GROUPS, Comparison, p_text
from tuner.tasks.splits import ALWAYS_TRAINS, DOMINANT, fold_numbers

CLEAR_LEAD, CLEAR_SAMPLES = 0.001, 3  # a lead is clear if it exceeds both
ON_TRAINING = (
    "Every test sample trains too, so they cannot tell whether tuning helped on new samples. "
    "This holds for them alone:"
)
OF_THE_MAP = (
    "It holds for pixels like the labelled ones, and is not the map's accuracy: labels that were "
    "chosen by hand are usually easier than the rest of the ground. For the map's, draw points "
    "with `tuner sample`, label them, and give them to `tuner compare`."
)
OF_A_MAP = (
    "It holds for samples like these; a map's accuracy needs `tuner sample` and `tuner compare`."
)


def _default_stays(
    finalists: Mapping[str, Finalist], comparisons: Sequence[Comparison], metric: str, scope: str
) -> str:
    figure = (
        f"(the default's {METRIC_TITLES[metric]} is {finalists[BASELINE].test.score(metric):.4f}"
    )
    ways = defaultdict(list)
    for pair in comparisons:
        if pair.a == BASELINE and pair.p_holm < ALPHA:
            rival = f"{pair.b} ({finalists[pair.b].test.score(metric):.4f})"
            ways["better" if pair.lead > 0 else "worse"].append(rival)
    finding = "tuning makes no significant difference"
    if ways:
        found = (f"significantly {way} than {', '.join(rivals)}" for way, rivals in ways.items())
        finding = f"it stays. On the assessed samples it is {', and '.join(found)}"
    return f"No search beat the default in cross-validation, so {finding} {figure}{scope})."


def verdict(
    finalists: Mapping[str, Finalist],
    winner: str,
    comparisons: Sequence[Comparison],
    metric: str,
    scope: str,
) -> str:
    """The best model against the default. `scope` follows the figures, and limits them."""
    if winner == BASELINE:
        return _default_stays(finalists, comparisons, metric, scope)
    best = finalists[winner]
    ours, theirs = (finalists[name].test.score(metric) for name in (winner, BASELINE))
    test = next(c for c in comparisons if (c.a, c.b) == (BASELINE, winner))
    method = "McNemar" if metric == "accuracy" else "permutation"
    figures = (
        f"({METRIC_TITLES[metric]} {ours:.4f} against {theirs:.4f}, "
        f"{method} {p_text(test.p_value)}{scope})"
    )
    if test.discordant_groups < FEWEST_GROUPS:
        unit = "group" if best.test.grouped else "sample"
        count = f"{test.discordant_groups} {unit}{'' if test.discordant_groups == 1 else 's'}"
        return (
            f"The best model, {best.name}, and the default differ on {count}: "
            f"too few to tell which is better {figures}."
        )
    if test.p_value >= ALPHA:
        return (
            f"There is no significant difference between the best model, {best.name}, "
            f"and the default {figures}."
        )
    way = "better" if test.lead < 0 else "worse"
    return f"The best model, {best.name}, is significantly {way} than the default {figures}."


def family_verdicts(
    finalists: Mapping[str, Finalist],
    leaders: Mapping[str, str],
    winning: str,
    comparisons: Sequence[Comparison],
    metric: str,
) -> list[str]:
    """A sentence on the winner against the best of each other family."""
    winner, sentences = leaders[winning], []
    for family, name in leaders.items():
        if family != winning and name != BASELINE:  # the verdict itself is on the default
            test = next(c for c in comparisons if {c.a, c.b} == {name, winner})
            ours, theirs = (finalists[model].test.score(metric) for model in (winner, name))
            finding = f"it is significantly {'better' if ours > theirs else 'worse'}"
            if test.discordant_groups < FEWEST_GROUPS:
                finding = "the differences are too few to tell"
            elif test.p_holm >= ALPHA:
                finding = "there is no significant difference"
            figures = f"{METRIC_TITLES[metric]} {theirs:.4f}, {p_text(test.p_holm)} after Holm"
            sentences.append(f"Against the best {family} ({name}; {figures}), {finding}.")
    return sentences


def estimates(data: Data, splits: Splits, assessed: int) -> str:
    """What the accuracy figures are estimates of."""
    total = len(data.samples)
    if splits.design == "test":
        return f"Accuracy is that of the saved models on the {assessed:,} test samples."
    if splits.design == "holdout":
        return (
            f"Accuracy is that of models trained without {assessed:,} held-out samples. The saved "
            f"models use the same settings and all {total:,}, so it is a little cautious."
        )
    return (
        f"Accuracy is from nested cross-validation over {len(splits.rounds) - 1} outer folds. It "
        "estimates how each way of tuning does on new samples like these; the saved models were "
        f"then tuned and trained on all {total:,}."
    )


def caveats(data: Data, splits: Splits) -> list[str]:
    """What else limits the meaning of the accuracy."""
    found = [data.survey.caveat] if data.survey and data.survey.caveat else []
    if data.test_trains:
        found.append("They all train too, which flatters it.")
    if data.broad:
        found.append(f"It is for the {len(set(data.assessed_classes))} broad classes.")
    unheld = fold_numbers(splits.folds, len(data.samples)) == ALWAYS_TRAINS
    shares = np.bincount(data.y, unheld) / np.bincount(data.y)
    partly = [c for c, share in zip(data.classes, shares, strict=True) if DOMINANT < share < 1]
    if partly and splits.design != "test":
        found.append(
            f"It leaves out the one group that is nearly all of {listed(partly)} and so always "
            "trains; --blocks would assess that too."
        )
    if data.samples.weights is not None and splits.design != "test":
        found.append("Each sample is weighted by the number of labels that it was drawn from.")
    return [*found, OF_THE_MAP if data.survey else OF_A_MAP]


def search_notes(
    space: Space, samples: int, searches: Mapping[str, Search], winner: Entry
) -> list[str]:
    """Trials that could not compete, and a clear winner on the edge of its range."""
    notes = []
    for name, search in searches.items():
        if search.fault:
            notes.append(f"{name} ended after {len(search.trials)} trials. {search.fault}")
        causes = Counter(trial.error for trial in search.trials if trial.score is None)
        if causes:
            notes.append(
                f"{name}: {causes.total()} of {len(search.trials)} trials have no score. "
                f"{causes.most_common(1)[0][0]}"
            )
    if winner.strategy == BASELINE:
        return notes
    assert winner.score is not None
    rivals = [
        (trial.score, space.edges(trial.params))
        for search in searches.values()
        for trial in search.trials
        if trial.score is not None and trial.family == winner.family and trial.strategy != BASELINE
    ]
    for name, end in space.edges(winner.params):
        inside = [score for score, edges in rivals if (name, end) not in edges]
        if inside and winner.score - max(inside) > max(CLEAR_LEAD, CLEAR_SAMPLES / samples):
            notes.append(
                f"The winner's {name} = {winner.params[name]:.4g} is on the {end} edge of its "
                "range. A wider range may do better."
            )
    return notes
