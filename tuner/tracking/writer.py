"""Opens a store, creates runs and logs to them, without touching MLflow's global state.

It is safe beside other jobs, and leaves out what an earlier process did for the same job.
"""

import re
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import cache, partial
from itertools import batched, count
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param, Run, RunTag

from tuner._common.environment import environment
from tuner.tracking.database import (
    BESIDE,
    artifacts_of,
    check_schema,
    create_store,
    follow_move,
    quietly,
)
from tuner.tracking.location import Destination, database_of, is_database

KIND = {"mlflow.experimentKind": "custom_model_development"}  # so that it opens on its runs
Points = list[tuple[str, float | None, int]]  # key, value, step
MOST_EXPERIMENTS = 100  # in one search for runs
NO_LINKS = "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"
LONGEST_KEY, LONGEST_VALUE = 250, 5000  # characters of a parameter, which MLflow takes


def _key(name: str) -> str:
    """A parameter's name as MLflow takes it. A checksum keeps apart those that had to change."""
    key = re.sub(r"[^\w.\- ]|^\.|[. ]$", "_", name)
    if key == name and len(key) <= LONGEST_KEY:
        return key
    checksum = f"-{zlib.crc32(name.encode()):08x}"
    return key[: LONGEST_KEY - len(checksum)] + checksum


def _experiment(client: MlflowClient, destination: Destination) -> str:
    """The id of the experiment to log in, which is created if need be."""
    if destination.experiment_id:
        return destination.experiment_id
    name, database = destination.experiment, database_of(client.tracking_uri)
    # A deleted experiment keeps its name, and restoring it would bring its runs back.
    for attempt in count(1):
        numbered = name if attempt == 1 else f"{name}-{attempt}"
        found = client.get_experiment_by_name(numbered)
        if found is None:
            try:
                location = artifacts_of(database).as_uri() if database else None
                tags = KIND | {BESIDE: str(bool(database))}
                return client.create_experiment(numbered, location, tags)
            except MlflowException:  # another job may have just made it
                if (found := client.get_experiment_by_name(numbered)) is None:
                    raise
        if found.lifecycle_stage == "active":
            break
    assert found is not None
    return str(found.experiment_id)


def open_store(uri: str) -> MlflowClient:
    """A store is created if there is none, and migrated only if tuner made it."""
    database = database_of(uri)
    if is_database(uri) and (database is None or database.exists()):
        check_schema(uri)
    if database is None:
        with quietly() if is_database(uri) else nullcontext():
            return MlflowClient(uri)
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock"), quietly():
        if not database.exists():
            create_store(database)
        client = MlflowClient(uri)
        follow_move(database)
    return client


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = None
    while page is None or page.token:
        page = search(page_token=None if page is None else page.token)
        yield from page


def _all_runs(client: MlflowClient, experiments: list[str], query: str) -> Iterator[Run]:
    for some in map(list, batched(experiments, MOST_EXPERIMENTS, strict=False)):
        yield from _all_pages(partial(client.search_runs, some, query, order_by=["start_time"]))


def tags_of(kind: str, name: str, parent: str | None = None, **more: str) -> dict[str, str]:
    tags = {f"tuner.{key}": value for key, value in (more | {"kind": kind, "name": name}).items()}
    return tags | ({"mlflow.parentRunId": parent} if parent else {})


class RunWriter:
    def __init__(self, uri: str, destination: Destination, key: str | None = None) -> None:
        """With the `key` of a job that has runs already, they are taken up wherever they are."""
        self.client = client = open_store(uri)
        self._named: dict[tuple[str, str], Run] = {}  # by kind, and the name that we gave it
        self.earlier: dict[str, Run] = {}
        self._steps = cache(self._read_steps)
        job = self._find(key) if key else None
        self.experiment: str = job.info.experiment_id if job else _experiment(client, destination)
        if job:
            self._adopt(job)

    def _find(self, key: str) -> Run | None:
        ids = [found.experiment_id for found in _all_pages(self.client.search_experiments)]
        return next(_all_runs(self.client, ids, f"tags.tuner.key = '{key}'"), None)

    def _adopt(self, job: Run) -> None:
        below = f"tags.tuner.job = '{job.info.run_id}' and tags.tuner.kind != 'job'"
        finished = job.info.status == "FINISHED"
        for run in job, *(() if finished else _all_runs(self.client, [self.experiment], below)):
            identity = run.data.tags["tuner.kind"], run.data.tags["tuner.name"]
            if self._named.setdefault(identity, run) is run:
                self.earlier[run.info.run_id] = run
            else:  # a request that was sent again after its answer was lost
                self.client.delete_run(run.info.run_id)

    def status(self, run_id: str) -> str | None:
        """As an earlier process left it."""
        return self.earlier[run_id].info.status if run_id in self.earlier else None

    def create(self, name: str, tags: Mapping[str, str]) -> str:
        if run := self._named.get((tags["tuner.kind"], name)):
            return str(run.info.run_id)
        run = self.client.create_run(self.experiment, tags=dict(tags), run_name=name)
        return str(run.info.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        # MLflow prints two links for each run that ends on a server. The caller's own keep theirs.
        with environment(NO_LINKS, "true"):
            self.client.set_terminated(run_id, status)

    def _read_steps(self, run_id: str, key: str) -> set[int]:
        return {point.step for point in self.client.get_metric_history(run_id, key)}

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
        self.client.log_batch(
            run_id,
            metrics,
            [Param(_key(key), str(value)[:LONGEST_VALUE]) for key, value in (params or {}).items()],
            [RunTag(f"tuner.{key}", value) for key, value in tags.items()],
            synchronous=True,
        )
