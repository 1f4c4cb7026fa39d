"""The last stage: the winner, and the words that go with the figures."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np

from tuner._common.errors import listed
from tuner.evaluation.vote import Committee
from tuner.job.assessing import Assessed
from tuner.job.config.schema import Job
from tuner.job.data import Data
from tuner.job.methods import methods
from tuner.job.plan import Plan
from tuner.job.searches import Search, best_of
from tuner.job.splits import Splits
from tuner.records.job import BASELINE, VOTE, WEIGHT, Entry
from tuner.result.model import Model
from tuner.result.result import Result
from tuner.search.parameters import setting_text
from tuner.search.space import Space
from tuner.stats.accuracy import METRICS as OF_MATRICES
from tuner.stats.mcnemar import ALPHA, FEWEST_GROUPS, p_text
from tuner.tasks.metrics import Metric, figure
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
OF_QUANTITIES = "It holds for samples like these, and not for others that lie beyond their range."
PACKAGES = ("svm-tuner", "numba", "numpy", "scikit-learn", "deap", "pyswarms", "optuna", "mlflow")


def _default_stays(assessed: Assessed, metric: Metric, scope: str) -> str:
    scores = {name: figure(score.value) for name, score in assessed.scores.items()}
    figures = f"(the default's {metric.title} is {scores[BASELINE]}"
    ways = defaultdict(list)
    for pair in assessed.comparisons:
        if pair.a == BASELINE and pair.p_holm < ALPHA:
            rival = f"{pair.b} ({scores[pair.b]})"
            ways["better" if pair.lead > 0 else "worse"].append(rival)
    finding = "tuning makes no significant difference"
    if ways:
        found = (f"significantly {way} than {', '.join(rivals)}" for way, rivals in ways.items())
        finding = f"it stays. On the assessed samples it is {', and '.join(found)}"
    return f"No search beat the default in cross-validation, so {finding} {figures}{scope})."


def _verdict(assessed: Assessed, winner: str, metric: Metric, scope: str) -> str:
    """The best model against the default. `scope` follows the figures, and limits them."""
    if winner == BASELINE:
        return _default_stays(assessed, metric, scope)
    best = assessed.finalists[winner]
    ours, theirs = (figure(assessed.scores[name].value) for name in (winner, BASELINE))
    test = next(c for c in assessed.comparisons if (c.a, c.b) == (BASELINE, winner))
    method = "McNemar" if metric.name == "accuracy" else "permutation"
    figures = f"({metric.title} {ours} against {theirs}, {method} {p_text(test.p_value)}{scope})"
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
    found = f"The best model, {best.name}, is significantly {way} than the default {figures}."
    if test.p_holm < ALPHA:
        return found
    return (
        f"{found} That is the one test that was planned. Corrected for all "
        f"{len(assessed.comparisons)} pairs of models, as in their table, it is not significant "
        f"({p_text(test.p_holm)})."
    )


def _setting(model: Model) -> str:
    if isinstance(vote := model.predictor, Committee) and vote.members[1:]:
        return f"The vote joins {len(vote.members)} settings, led by {setting_text(model.params)}."
    return f"The best setting is {setting_text(model.params)}."


def _family_verdicts(
    assessed: Assessed, leaders: Mapping[str, str], winning: str, metric: Metric
) -> list[str]:
    """A sentence on the winner against the best of each other family."""
    winner, sentences = leaders[winning], []
    for family, name in leaders.items():
        if family != winning and name != BASELINE:  # the verdict itself is on the default
            test = next(c for c in assessed.comparisons if {c.a, c.b} == {name, winner})
            ours, theirs = (assessed.scores[one].value for one in (winner, name))
            finding = (
                f"it is significantly {'better' if metric.sign * (ours - theirs) > 0 else 'worse'}"
            )
            if test.discordant_groups < FEWEST_GROUPS:
                finding = "the differences are too few to tell"
            elif test.p_holm >= ALPHA:
                finding = "there is no significant difference"
            figures = f"{metric.title} {figure(theirs)}, {p_text(test.p_holm)} after Holm"
            sentences.append(f"Against the best {family} ({name}; {figures}), {finding}.")
    return sentences


def _estimates(data: Data, splits: Splits, assessed: int) -> str:
    """What the accuracy figures are estimates of."""
    total, subject = len(data.samples), "The error" if data.task.continuous else "Accuracy"
    which = "the " * (data.test is not None and assessed == len(data.test))
    if splits.thinned:
        return (
            f"{subject} is that of the saved models, which trained on {len(splits.widest.train):,} "
            f"of the {total:,} samples, on {which}{assessed:,} "
            f"{'test' if splits.design == 'test' else 'held-out'} samples."
        )
    if splits.design == "test":
        return f"{subject} is that of the saved models on {which}{assessed:,} test samples."
    if splits.design == "holdout":
        return (
            f"{subject} is that of models trained without {assessed:,} held-out samples. The saved "
            f"models use the same settings and all {total:,}, so it is a little cautious."
        )
    return (
        f"{subject} is from nested cross-validation over {len(splits.rounds) - 1} outer folds. It "
        "estimates how each way of tuning does on new samples like these; the saved models were "
        f"then tuned and trained on all {total:,}."
    )


def by_year(data: Data, splits: Splits) -> bool:
    return bool(data.survey and data.survey.by_year and splits.design != "test")


def _caveats(data: Data, splits: Splits) -> list[str]:
    """What else limits the meaning of the accuracy."""
    found = [data.survey.caveat] if data.survey and data.survey.caveat else []
    if splits.reach and not by_year(data, splits):
        found.append(
            f"It is for pixels over {splits.reach.pixels} pixels from any that trained; the map is "
            "usually better nearer to the labels."
        )
    elif splits.reach is not None and splits.reach.margin:
        found.append(
            f"The features see {splits.reach.margin} pixels around, and no buffer was kept, so "
            "assessed pixels that near to a training pixel flatter it."
        )
    if data.test_trains:
        found.append("They all train too, which flatters it.")
    if data.task.continuous:
        return [*found, OF_QUANTITIES]
    if data.broad:
        found.append(f"It is for the {len(set(data.assessed_classes))} broad classes.")
    unheld = fold_numbers(splits.folds, len(data.samples)) == ALWAYS_TRAINS
    if splits.reach:  # those in a hold-out's buffer do not train either
        unheld &= np.isin(np.arange(len(unheld)), splits.rounds[0].rows)
    shares = np.bincount(data.y, unheld) / np.bincount(data.y)
    partly = [c for c, share in zip(data.classes, shares, strict=True) if DOMINANT < share < 1]
    if partly and splits.design != "test" and not splits.one_fold:
        found.append(
            f"It leaves out the one group that is nearly all of {listed(partly)} and so always "
            "trains; --blocks would assess that too."
        )
    if data.samples.weights is not None and splits.design != "test":
        found.append("Each sample is weighted by the number of labels that it was drawn from.")
    return [*found, OF_THE_MAP if data.survey else OF_A_MAP]


def _search_notes(
    space: Space, metric: Metric, samples: int, searches: Mapping[str, Search], winner: Entry
) -> list[str]:
    """Trials that could not compete, and a clear winner on the edge of its range."""
    notes = []
    for name, search in searches.items():
        if search.fault:
            notes.append(f"{name} ended after {len(search.trials)} trials. {search.fault}")
        causes = Counter(trial.error for trial in search.trials if trial.error)
        if causes:
            notes.append(
                f"{name}: {causes.total()} of {len(search.trials)} trials have no score. "
                f"{causes.most_common(1)[0][0]}"
            )
    if winner.strategy in (BASELINE, VOTE):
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
        unit = 1 if metric.name in OF_MATRICES else abs(winner.score)
        if inside and winner.score - max(inside) > unit * max(CLEAR_LEAD, CLEAR_SAMPLES / samples):
            notes.append(
                f"The winner's {name} = {winner.params[name]:.4g} is on the {end} edge of its "
                "range. A wider range may do better."
            )
    return notes


def note_extensions(result: Result, extensions: int) -> None:
    """Whoever extends a job has seen its figures, and may have gone on because of them."""
    if extensions:
        result.assessments = 1 + extensions
        what = "test set has" if result.assessment == "test" else "held-out samples have"
        times = "twice" if extensions == 1 else f"{1 + extensions} times"
        note = f"The job was extended, so its {what} been used {times}, which may flatter it."
        result.verdict, result.methods = f"{result.verdict} {note}", f"{result.methods} {note}"


def conclude(
    job: Job,
    data: Data,
    plan: Plan,
    splits: Splits,
    searches: Mapping[str, Search],
    assessed: Assessed,
    models: Mapping[str, Model],
    trials: list[Entry],
) -> Result:
    finalists, scores, comparisons, repeats, table, unassessed = assessed
    metric = plan.metric
    bests = [best for name in finalists if (best := searches[name].best)]
    if votes := [best for best in bests if best.strategy == VOTE]:
        # Its members' scores are the luckiest of many, so it need not beat them to stand for them.
        bests = votes + [best for best in bests if best.family != votes[0].family]
    winner = best_of(bests)
    assert winner is not None
    leaders = {
        family: leader.name
        for family in job.families
        if (leader := best_of(best for best in bests if best.family == family))
    }
    lacking, scope = [], "; on the labelled pixels, not the whole map" * bool(data.survey)
    if unassessed:
        cause = "The test set lacks" if splits.design == "test" else "One sample or group is all of"
        cause = "No held-out pixel beyond the buffer is of" if splits.reach else cause
        cause = "One year has all of" if by_year(data, splits) else cause
        cause = "The one held-out fold lacks" if splits.cuts.holdout else cause
        lacking.append(f"{cause} {listed(unassessed, most=50)}: trained on, but not assessed.")
        classes = len(set(data.assessed_classes))
        scope += f"; {classes - len(unassessed)} of {classes} classes assessed"
    sentences = [
        _verdict(assessed, winner.name, metric, scope),
        *_family_verdicts(assessed, leaders, winner.family, metric),
        *[_setting(models[winner.name])] * bool(winner.params),
    ]
    space = plan.spaces[winner.family]
    versions = {package: version(package) for package in PACKAGES}
    return Result(
        name=job.name,
        verdict=" ".join([ON_TRAINING] * data.test_trains + sentences),
        best=winner.name,
        leaders=leaders,
        task=str(job.task),
        metric=metric.name,
        lower_is_better=metric.negated,
        tested_metric=metric.name,
        weighted=WEIGHT in table,
        assessment=splits.design,
        estimates=" ".join([_estimates(data, splits, len(table)), *_caveats(data, splits)]),
        n_train=len(splits.rounds[-1].rows),
        n_searched=len(splits.rounds[-1].seen.rows) if splits.sampled else None,
        cuts=splits.cuts if job.timeout else None,
        in_cells=plan.local,
        n_test=len(table),
        classes=[str(label) for label in data.classes],
        unassessed=unassessed,
        features=data.samples.model_features,
        models=finalists,
        scores=scores,
        comparisons=comparisons,
        repeats=repeats,
        methods=methods(job, data, plan, splits, finalists[winner.name], models, versions),
        left_out=lacking,
        notes=[*_search_notes(space, metric, len(data.y), searches, winner), *lacking],
        digest=data.digest,
        versions=versions,
        folder=job.out,
        trials=trials,
        predictions=table,
        fitted=models,
    )
