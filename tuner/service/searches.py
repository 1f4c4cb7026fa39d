"""Searches whose trials are run by the service's clients. Their journals are their whole state."""

import json
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tuner._common.errors import InputError
from tuner._common.files import write_whole
from tuner._common.limits import MOST_SEARCHES, check_limit
from tuner.objective.folder import Folder
from tuner.objective.numbered import MOST_DRAWS, NumberedSearch
from tuner.objective.plan import Direction, Plan, read_plan
from tuner.objective.tracked import record_trials
from tuner.search.loop import DEFAULT_BUDGET
from tuner.search.trial import Trial
from tuner.service.settings import Settings
from tuner.tracking.tracker import Tracker

REQUEST, ENDED, LOGGED = "request.json", "ended", "logged"  # files; the last two are marks
MOST_OPEN = 200  # searches that are kept in memory


class SearchRequest(BaseModel):
    """The arguments of `tuner.Search`."""

    model_config = ConfigDict(extra="forbid")

    space: dict[str, Any] | list[dict[str, Any]]
    strategy: str | dict[str, dict[str, Any]] = "optuna"
    budget: int | None = None
    direction: Direction = "maximize"
    seed: int = 0
    name: str = Field("search", min_length=1, max_length=200)
    lease: float = Field(
        600, gt=0, le=10**7, description="Seconds until an untold trial is handed out again"
    )
    tracking: bool = True

    def plan(self) -> Plan:
        strategy = self.strategy
        if (
            strategy == "random"
        ):  # which learns nothing from a batch, so no worker need wait for one
            strategy = {strategy: {"batch": max(1, min(self.budget or DEFAULT_BUDGET, MOST_DRAWS))}}
        return read_plan(self.space, strategy, self.budget, self.direction, self.seed)


class SearchSummary(BaseModel):
    id: str
    name: str
    owner: str
    submitted: datetime


class Stored(SearchSummary):
    key: str | None
    request: SearchRequest

    @classmethod
    def read(cls, folder: Path) -> "Stored":
        return cls(**json.loads((folder / REQUEST).read_bytes()))


class Told(BaseModel):
    trial: int
    params: dict[str, Any]
    score: float | None
    error: str | None


class Hosted:
    """For one thread at a time."""

    def __init__(self, path: Path, request: SearchRequest) -> None:
        self._path, self._lease, self.plan = path, request.lease, request.plan()
        self.search = NumberedSearch(self.plan)
        record_trials(self.search, Folder(path / "search", self.plan, request.name), Tracker())
        self._handed: dict[int, float] = {}  # when; the oldest first
        self._spare: dict[int, None] = {}  # pending, though this process has not handed them out

    @property
    def done(self) -> bool:
        if (done := self.search.done) and not (self._path / ENDED).exists():
            (self._path / ENDED).touch()
        return done

    @property
    def out(self) -> int:
        return len(self._handed)

    def ask(self) -> int | None:
        now, oldest = time.monotonic(), next(iter(self._handed), None)
        number: int | None
        if oldest is not None and now - self._handed[oldest] > self._lease:
            del self._handed[number := oldest]
        elif self._spare:
            del self._spare[number := next(iter(self._spare))]
        elif (number := self.search.ask()) is None:
            return None
        self._handed[number] = now
        return number

    def tell(self, number: int, score: float | None, error: str | None) -> bool:
        """Whether it counts, which only the first does."""
        search = self.search
        if number in search.finished:
            return False
        while number not in search.pending:  # it may have been handed out before a restart
            if (other := search.ask()) is None:
                raise InputError(f"Trial {number} has not been handed out.")
            self._spare[other] = None
        seconds = time.monotonic() - self._handed.get(number, time.monotonic())
        trial = Trial(search.pending[number], score, seconds=seconds)
        if error or score is None:
            trial = Trial(
                trial.params, seconds=seconds, state="failed", error=error or "It had no score."
            )
        search.tell(number, trial)
        self._handed.pop(number, None)
        self._spare.pop(number, None)
        return True

    def params(self, number: int) -> dict[str, Any]:
        return self.plan.parameters.params(self.search.pending[number])

    def told(self, number: int) -> Told:
        trial = self.plan.parameters.trial(self.search.finished[number])
        return Told(trial=number, params=trial.params, score=trial.score, error=trial.error)


class Searches:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        stored = map(Stored.read, (file.parent for file in settings.searches.glob(f"*/{REQUEST}")))
        self._stored = {one.id: one for one in sorted(stored, key=lambda one: one.submitted)}
        self._locks = {search_id: threading.Lock() for search_id in self._stored}
        self._open: OrderedDict[str, Hosted] = OrderedDict()
        # Those of which MLflow lacks something, as a queue.
        self._unlogged = {
            one.id: None
            for one in self._stored.values()
            if one.request.tracking and not (settings.searches / one.id / LOGGED).exists()
        }

    def add(self, request: SearchRequest, owner: str, key: str | None) -> Stored:
        """A search whose `key` was seen before is that search."""
        plan, most = request.plan(), self._settings.max_trials
        check_limit(plan.budget, most, "The budget is {}", "Give a smaller one.")
        NumberedSearch(plan)  # which refuses a strategy that does not suit the space
        with self._lock:
            for one in self._stored.values() if key else ():
                if (one.owner, one.key) == (owner, key):
                    return one
            finding = "The service would hold {} searches"
            check_limit(len(self._stored) + 1, MOST_SEARCHES, finding, "Delete some.")
            names = {"id": secrets.token_hex(8), "name": request.name, "owner": owner}
            new = Stored(**names, submitted=datetime.now(UTC), key=key, request=request)
            # As json writes it, which keeps an infinity where pydantic would write null.
            content = json.dumps(new.model_dump(), default=str).encode()
            write_whole(self._settings.searches / new.id / REQUEST, content)
            self._locks[new.id], self._stored[new.id] = threading.Lock(), new
            return new

    def newest(self, owner: str | None) -> list[Stored]:
        return [one for one in [*self._stored.values()][::-1] if owner in (None, one.owner)]

    def find(self, search_id: str, owner: str | None) -> Stored | None:
        found = self._stored.get(search_id)
        return found if found and owner in (None, found.owner) else None

    @contextmanager
    def held(self, stored: Stored) -> Iterator[Hosted]:
        with self._locks[stored.id]:
            if stored.id not in self._stored:
                raise InputError("The search has been deleted.")
            with self._lock:
                hosted = self._open.pop(stored.id, None)
            hosted = hosted or Hosted(self._settings.searches / stored.id, stored.request)
            before = (
                len(hosted.search.finished),
                (self._settings.searches / stored.id / ENDED).exists(),
            )
            try:
                yield hosted
            except InputError:
                self._keep(stored, hosted, changed=False)
                raise
            # After any other failure, it is read again from its journal.
            self._keep(stored, hosted, before != (len(hosted.search.finished), hosted.done))

    def _keep(self, stored: Stored, hosted: Hosted, changed: bool) -> None:
        with self._lock:
            self._open[stored.id] = hosted
            if len(self._open) > MOST_OPEN:
                self._open.popitem(last=False)
            if changed and stored.request.tracking:
                self._unlogged[stored.id] = None

    def delete(self, stored: Stored) -> None:
        with self._locks[stored.id], self._lock:
            (self._settings.searches / stored.id / REQUEST).unlink(missing_ok=True)
            for known in self._stored, self._open, self._unlogged:
                known.pop(stored.id, None)
        shutil.rmtree(self._settings.searches / stored.id, ignore_errors=True)

    def next_to_log(self, busy: Container[str]) -> str | None:
        with self._lock:
            if found := next((one for one in self._unlogged if one not in busy), None):
                del self._unlogged[found]
            return found
