"""Creates runs and logs to them, leaving out what an earlier process did for the same job."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from tuner._common.environment import environment
from tuner.tracking.location import Destination
from tuner.tracking.store import experiment_in

Points = list[tuple[str, float | None, int]]  # key, value, step
MOST_EXPERIMENTS = 100  # in one search for runs
NO_LINKS = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = None
    while page is None or page.token:
        page = search(page_token=None if page is None else page.token)
        yield from page


def _all_runs(client: MlflowClient, experiments: list[str], query: str) -> Iterator[Run]:
    for start in range(0, len(experiments), MOST_EXPERIMENTS):
        some = experiments[start : start + MOST_EXPERIMENTS]
        yield from _all_pages(partial(client.search_runs, some, query, order_by=["start_time"]))


def tags_of(kind: str, name: str, parent: str | None = None, **more: str) -> dict[str, str]:
    tags = {f"tuner.{key}": value for key, value in (more | {"kind": kind, "name": name}).items()}
    return tags | ({"mlflow.parentRunId": parent} if parent else {})


class RunWriter:
    def __init__(
        self, client: MlflowClient, destination: Destination, key: str | None = None
    ) -> None:
        """With the `key` of a job that has runs already, they are taken up wherever they are."""
        self._client = client
        self._named: dict[tuple[str, str], Run] = {}  # by kind, and the name that we gave it
        self.earlier: dict[str, Run] = {}
        self._steps = cache(self._read_steps)
        job = self._find(key) if key else None
        self.experiment: str = job.info.experiment_id if job else experiment_in(client, destination)
        if job:
            self._adopt(job)

    def _find(self, key: str) -> Run | None:
        ids = [found.experiment_id for found in _all_pages(self._client.search_experiments)]
        return next(_all_runs(self._client, ids, f"tags.tuner.key = '{key}'"), None)

    def _adopt(self, job: Run) -> None:
        below = f"tags.tuner.job = '{job.info.run_id}' and tags.tuner.kind != 'job'"
        finished = job.info.status == "FINISHED"
        for run in job, *(() if finished else _all_runs(self._client, [self.experiment], below)):
            identity = run.data.tags["tuner.kind"], run.data.tags["tuner.name"]
            if self._named.setdefault(identity, run) is run:
                self.earlier[run.info.run_id] = run
            else:  # a request that was sent again after its answer was lost
                self._client.delete_run(run.info.run_id)

    def status(self, run_id: str) -> str | None:
        """As an earlier process left it."""
        return self.earlier[run_id].info.status if run_id in self.earlier else None

    def create(self, name: str, tags: Mapping[str, str]) -> str:
        if run := self._named.get((tags["tuner.kind"], name)):
            return str(run.info.run_id)
        run = self._client.create_run(self.experiment, tags=dict(tags), run_name=name)
        return str(run.info.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        # MLflow prints two links for each run that ends on a server. The caller's own keep theirs.
        with environment(NO_LINKS, "true"):
            self._client.set_terminated(run_id, status)

    def _read_steps(self, run_id: str, key: str) -> set[int]:
        return {point.step for point in self._client.get_metric_history(run_id, key)}

    def _has(self, run_id: str, key: str, step: int) -> bool:
        if run_id not in self.earlier or key not in self.earlier[run_id].data.metrics:
            return False
        return step == 0 or step in self._steps(run_id, key)

    def log(
        self,
        run_id: str,
        params: Mapping[str, Any] | None = None,
        points: Points | None = None,
        **tags: str,
    ) -> None:
        now = int(time.time() * 1000)
        metrics = [
            Metric(key, value, now, step)
            for key, value, step in points or ()
            if value is not None and not self._has(run_id, key, step)
        ]
        self._client.log_batch(
            run_id,
            metrics,
            [Param(key, str(value)) for key, value in (params or {}).items()],
            [RunTag(f"tuner.{key}", value) for key, value in tags.items()],
            synchronous=True,
        )
