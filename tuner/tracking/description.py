"""The description on a job's page in MLflow: the verdict, and links to what is worth comparing."""

import json
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlencode

from tuner.records.files import REPORT
from tuner.records.job import Entry, JobRecord, Tracked
from tuner.tracking.location import TRAINING_VIEW

MOST_SEARCHES, MOST_TRIALS = 30, 80
LONGEST_TAG, LENGTH_OF_ID = 5000, 39  # that an MLflow 2 server takes; of a run's id in a link


def _link(text: str, page: str, **query: str | list[str]) -> str:
    lists = {k: json.dumps(v).replace(" ", "") for k, v in query.items() if isinstance(v, list)}
    plain = query | lists
    return f"[{text}](#/{page}?{urlencode(plain | TRAINING_VIEW, quote_via=quote, safe=',')})"


def describe_result(
    result: JobRecord,
    job: Tracked,
    searches: Mapping[str, str],
    trials: Sequence[tuple[Entry, str]],
) -> str:
    """Markdown. `searches` and `trials` come with the ids of their runs."""
    experiments, experiment = [job.experiment_id], f"experiments/{job.experiment_id}/runs"
    finalists = [searches[name] for name in result.models][:MOST_SEARCHES]
    kind = result.best.family, result.best.params.get("kernel")
    alike = sorted(
        (-entry.score, run)
        for entry, run in trials
        if entry.score is not None and (entry.family, entry.params.get("kernel")) == kind
    )[:MOST_TRIALS]
    report = _link("Report", f"{experiment}/{job.run_id}/artifacts/{REPORT}")
    curves = _link(
        "Curves",
        "metric",
        runs=finalists,
        experiments=experiments,
        metric='"best_cv_score"',
        plot_metric_keys=["best_cv_score"],
        x_axis="step",
    )
    table = _link("Side by side", "compare-runs", runs=finalists, experiments=experiments)
    every = _link(
        "All trials",
        experiment,
        searchFilter=f"tags.tuner.job = '{job.run_id}' and tags.tuner.kind = 'trial'",
        orderByKey="metrics.`cv_score`",
        orderByAsc="false",
    )

    def text(count: int) -> str:
        runs = [run for _, run in alike[:count]]
        best = _link("Parallel coordinates", "compare-runs", runs=runs, experiments=experiments)
        # On one line and first, since the page folds a tall description.
        links = " · ".join([report, curves, table, best, every])
        return f"{links}\n\n{result.verdict} {result.estimates}"

    return text(max(1, (LONGEST_TAG - len(text(0))) // LENGTH_OF_ID))[:LONGEST_TAG]
