"""Links into MLflow's UI, and the views of its table of runs that they open."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, urlencode

from tuner.records.files import REPORT
from tuner.records.job import Entry, JobRecord, Tracked
from tuner.tracking.location import JOBS_VIEW, TRAINING_VIEW, view_page

LONGEST_TAG, LENGTH_OF_ID = 5000, 39  # that an MLflow 2 server takes; of a run's id in a link
MOST_TRIALS, MOST_COLUMNS = 80, 16
HEADLINES = "assessed/best", "assessed/default", "assessed/p_value"


class View(NamedTuple):
    """An address can hold a filter, but only a tag of the experiment can hold columns."""

    key: str
    query: str
    order: str
    metrics: Sequence[str]
    params: Iterable[str]
    tags: Sequence[str] = ()

    @property
    def tag(self) -> tuple[str, str]:
        kinds = {
            "metrics": self.metrics,
            "params": [*self.params][:MOST_COLUMNS],
            "tags": self.tags,
        }
        columns = [f"{kind}.`{name}`" for kind, names in kinds.items() for name in names]
        state = {"searchFilter": self.query, "orderByKey": self.order, "orderByAsc": False}
        return f"mlflow.sharedViewState.{self.key}", json.dumps(
            state | {"selectedColumns": columns}
        )


JOBS = View(
    JOBS_VIEW,
    "tags.tuner.kind = 'job'",
    "attributes.start_time",
    HEADLINES,
    ["metric", "model", "budget", "training_samples"],
    ["tuner.best"],
)


def trials_view(run_id: str, trials: Iterable[Entry]) -> View:
    names = dict.fromkeys(name for trial in trials for name in trial.params)
    query = f"tags.tuner.job = '{run_id}' and tags.tuner.kind = 'trial'"
    return View(f"trials-{run_id}", query, "metrics.`cv_score`", ["cv_score", "seconds"], names)


def _link(text: str, page: str, **query: str | list[str]) -> str:
    lists = {k: json.dumps(v).replace(" ", "") for k, v in query.items() if isinstance(v, list)}
    plain = query | lists
    return f"[{text}](#/{page}?{urlencode(plain | TRAINING_VIEW, quote_via=quote, safe=',')})"


def description(
    result: JobRecord, job: Tracked, finalists: list[str], trials: Sequence[tuple[Entry, str]]
) -> str:
    """Markdown for the job's page: the verdict, and links to the runs that are worth comparing."""
    experiments, experiment = [job.experiment_id], f"experiments/{job.experiment_id}/runs"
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
    every = f"[All trials]({view_page(job.experiment_id, trials_view(job.run_id, ()).key)})"
    jobs = f"[All jobs]({view_page(job.experiment_id, JOBS_VIEW)})"

    def text(count: int) -> str:
        runs = [run for _, run in alike[:count]]
        best = _link("Parallel coordinates", "compare-runs", runs=runs, experiments=experiments)
        # On one line and first, since the page folds a tall description.
        links = " · ".join([report, curves, table, best, every, jobs])
        return f"{links}\n\n{result.verdict} {result.estimates}"

    return text(max(1, (LONGEST_TAG - len(text(0))) // LENGTH_OF_ID))[:LONGEST_TAG]
