"""The folder from which a search goes on: its terms, and a line of the journal for each trial."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from tuner._common.errors import InputError
from tuner._common.files import SCRATCH, unwritable, write_whole
from tuner.objective.plan import Plan
from tuner.records.files import LOCK, TRIALS
from tuner.records.job import Entry
from tuner.records.resume import ResumeInfo
from tuner.result.folder import locked
from tuner.result.journal import Journal
from tuner.result.stored import read_versioned
from tuner.search.choices import label

SEARCH, FORMAT = "search.json", 1


def _new_key() -> str:
    return secrets.token_hex(16)


class _Stored(BaseModel):
    format: int = FORMAT
    terms: dict[str, Any]  # which no later call may change
    name: str
    budget: int
    key: str = Field(default_factory=_new_key)  # marks its runs in MLflow


def _terms(plan: Plan) -> dict[str, Any]:
    return {
        "space": plan.parameters.stored(),
        "strategy": {plan.strategy: to_jsonable_python(plan.options, fallback=label)},
        "direction": plan.direction,
        "seed": plan.seed,
    }


def _earlier(path: Path, terms: dict[str, Any]) -> _Stored | None:
    """What an earlier call left, if it was for the same search."""
    occupied = InputError(f"{path} already holds something else. Choose another `out`.")
    if not (path / SEARCH).is_file():
        names = (item.name for item in path.glob("*"))
        if path.is_file() or any(name != LOCK and not name.startswith(SCRATCH) for name in names):
            raise occupied
        return None
    try:
        stored = _Stored.model_validate(read_versioned(path / SEARCH, FORMAT))
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise occupied from error
    for key, value in terms.items():
        # As text, in which 1, 1.0 and True differ.
        before, now = (json.dumps(term, sort_keys=True) for term in (stored.terms.get(key), value))
        if before != now:
            raise InputError(
                f"{path} holds a search with another {key}: {before:.500}. Change it back, or "
                "choose another `out`."
            )
    return stored


class Folder:
    def __init__(self, path: Path, plan: Plan, name: str) -> None:
        self._path = path
        self._stored = stored = _Stored(terms=_terms(plan), name=name, budget=plan.budget)
        earlier = _earlier(path, stored.terms)
        # A run cannot change its parameters in MLflow, so another budget is another run.
        if earlier and (earlier.name, earlier.budget) == (name, plan.budget):
            stored.key = earlier.key
        self.tracking = ResumeInfo(key=stored.key, used=bool(earlier))
        self._write()
        self._journal = Journal(path / TRIALS, "and the next call computes them again")
        batches, _ = self._journal.replay(plan.strategy, None)
        self.entries = [entry for batch in batches for entry in batch]  # as they had finished

    def _write(self) -> None:
        write_whole(self._path / SEARCH, json.dumps(dict(self._stored), indent=1).encode())

    def append(self, entry: Entry) -> None:
        try:
            self._journal.append([entry])
        except OSError as error:
            raise unwritable(self._journal.path, error) from error

    def start_new_runs(self) -> None:
        """For the next call, since runs that have finished in MLflow take no more trials."""
        self._stored.key = _new_key()
        self._write()

    def clear(self) -> None:
        for name in TRIALS, SEARCH:
            (self._path / name).unlink()


@contextmanager
def claimed(path: Path | None, plan: Plan, name: str) -> Iterator[Folder | None]:
    """None without a path."""
    if path is None:
        yield None
        return
    path = path.expanduser().resolve()  # the objective may change the working folder
    _earlier(path, _terms(plan))  # so that no lock is left in a folder that is not ours
    with locked(path):
        yield Folder(path, plan, name)
