"""The description on a job's page in MLflow: the verdict, and links to what is worth comparing."""

import json
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlencode

from tuner.result.folder import REPORT
from tuner.result.record import Entry, Result, Tracked
from tuner.tracking.location import TRAINING_VIEW

# Each is about 40 characters of a link, and MLflow keeps 8,000.
MOST_SEARCHES, MOST_TRIALS = 30, 80


def _link(text: str, page: str, **query: str | list[str]) -> str:
    lists = {k: json.dumps(v).replace(" ", "") for k, v in query.items() if isinstance(v, list)}
    plain = query | lists
    return f"[{text}](#/{page}?{urlencode(plain | TRAINING_VIEW, quote_via=quote, safe=',')})"


def describe_result(
    result: Result, job: Tracked, searches: Mapping[str, str], trials: Sequence[tuple[Entry, str]]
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
    links = [
        _link("Report", f"{experiment}/{job.run_id}/artifacts/{REPORT}"),
        _link(
            "Curves",
            "metric",
            runs=finalists,
            experiments=experiments,
            metric='"best_cv_score"',
            plot_metric_keys=["best_cv_score"],
            x_axis="step",
        ),
        _link("Side by side", "compare-runs", runs=finalists, experiments=experiments),
        _link(
            "Parallel coordinates",
            "compare-runs",
            runs=[run for _, run in alike],
            experiments=experiments,
        ),
        _link(
            "All trials",
            experiment,
            searchFilter=f"tags.tuner.job = '{job.run_id}' and tags.tuner.kind = 'trial'",
            orderByKey="metrics.`cv_score`",
            orderByAsc="false",
        ),
    ]
    # On one line and first, since the page folds a tall description.
    return f"{' · '.join(links)}\n\n{result.verdict}"
