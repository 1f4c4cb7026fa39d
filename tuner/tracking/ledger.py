"""Creates runs and logs to them, leaving out what an earlier process did for the same job."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from tuner.tracking.embedded import EndedRun, insert_runs
from tuner.tracking.location import database_of

Points = list[tuple[str, float | None, int]]  # key, value, step


def _all_runs(client: MlflowClient, experiments: list[str], query: str) -> Iterator[Run]:
    page = None
    while page is None or page.token:
        token = page.token if page else None
        page = client.search_runs(experiments, query, order_by=["start_time"], page_token=token)
        yield from page


def tags_of(kind: str, name: str, parent: str | None = None, **more: str) -> dict[str, str]:
    tags = {f"tuner.{key}": value for key, value in (more | {"kind": kind, "name": name}).items()}
    return tags | ({"mlflow.parentRunId": parent} if parent else {})


class Ledger:
    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client, self.experiment = client, experiment
        self._database = database_of(client.tracking_uri.partition("?")[0])
        self._named: dict[tuple[str, str], Run] = {}  # by kind, and the name that we gave it
        self.earlier: dict[str, Run] = {}
        self._steps = cache(self._read_steps)

    def adopt(self, key: str) -> None:
        """Take up the runs of the job with this key, wherever they are."""
        experiments = [own.experiment_id for own in self._client.search_experiments()]
        job = next(_all_runs(self._client, experiments, f"tags.tuner.key = '{key}'"), None)
        if job is None:
            return
        self.experiment = job.info.experiment_id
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

    def add_ended(self, runs: Sequence[EndedRun]) -> Iterator[str]:
        """Each run's id, as soon as it is logged."""
        earlier = any((run.tags["tuner.kind"], run.name) in self._named for run in runs)
        if self._database and not earlier:
            yield from insert_runs(self._database, self.experiment, runs)
            return
        for run in runs:
            run_id = self.create(run.name, run.tags)
            if self.status(run_id) in (None, "RUNNING"):
                self.log(run_id, run.params, [(*item, 0) for item in run.metrics.items()])
                self._client.set_terminated(run_id, run.status)
            yield run_id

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
