"""The result folder: claimed before the first trial, filled as the job goes, and read back."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from tuner.data.writing import write_table
from tuner.errors import InputError
from tuner.files import SCRATCH, clear_scratch, write_whole
from tuner.geo.picture import Picture
from tuner.result.journal import read_entries
from tuner.result.model import Model, read_versioned
from tuner.result.record import FORMAT, Result
from tuner.result.ticket import TICKET, Ticket

JOB, TRIALS, PREDICTIONS, MODELS = "job.yaml", "trials.jsonl", "predictions.csv", "models"
POLYGONS, RESULT, LOCK = "polygons.gpkg", "result.json", ".lock"
REPORT, TABLES, PICTURE = "report.html", "tables", "quicklook.png"
CONTENT = (JOB, TRIALS, PREDICTIONS, POLYGONS, MODELS, REPORT, TABLES, PICTURE, RESULT)
SAMPLES = "# samples: "  # starts job.yaml, with their digest


def _may_write(path: Path, job: str) -> bool:
    """Whether the folder is empty, or holds nothing but a run of this job on these samples."""
    names = {item.name for item in path.iterdir() if not item.name.startswith(SCRATCH)}
    if not (names := names - {LOCK, TICKET}):
        return True
    return JOB in names and names <= set(CONTENT) and (path / JOB).read_bytes() == job.encode()


def is_unfinished(path: Path) -> bool:
    return (path / JOB).is_file() and not (path / RESULT).is_file()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock's file stays, or two processes could each lock one of that name."""
    lock = FileLock(path / LOCK, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another job is working in {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error}). Choose another --out.") from error
    try:
        clear_scratch(path)
        yield
    finally:
        lock.release()


@contextmanager
def claim(path: Path, job: str, ticket: Ticket) -> Iterator[Ticket]:
    """Take a folder for the job whose job.yaml is `job`, unless that would lose anything.

    If the job was stopped there, its trials are kept, and the ticket gets its key.
    """
    occupied = InputError(f"{path} already holds something else. Choose another --out.")
    if path.exists() and not (path.is_dir() and _may_write(path, job)):
        raise occupied
    with locked(path):
        if not _may_write(path, job):  # another job may have finished in between
            raise occupied
        stopped = is_unfinished(path)
        ticket = ticket.continuing(Ticket.read(path) if stopped else None)
        ticket.write(path)
        if not stopped:
            for name in RESULT, TRIALS:
                (path / name).unlink(missing_ok=True)
        write_whole(path / JOB, job.encode())
        yield ticket


def write_result(result: Result, path: Path) -> None:
    write_table(dict(result.predictions), path / PREDICTIONS)
    for name, model in result.fitted.items():
        model.save(path / MODELS / name)
    if result.picture:
        (path / PICTURE).write_bytes(result.picture.png)
    write_whole(path / RESULT, result.to_json().encode())  # it says that the rest is complete


def load(path: str | Path) -> Result:
    """Open a result folder."""
    folder = Path(path)
    if is_unfinished(folder):
        raise InputError(f"{folder} is an unfinished job. `tuner resume` finishes it.")
    if not (folder / RESULT).is_file():
        raise InputError(
            f"{folder} is not a result folder: it has no {RESULT}. Give a run's --out."
        )
    try:
        content = read_versioned(folder / RESULT, FORMAT)
        result = Result(
            **content,
            folder=folder,
            trials=read_entries(folder / TRIALS),
            predictions=pd.read_csv(
                folder / PREDICTIONS, dtype="string", keep_default_na=False, na_values=[""]
            ).astype({"row": int}),
            fitted={name: Model.load(folder / MODELS / name) for name in content["models"]},
        )
        counts = Counter(trial.search for trial in result.trials if trial.outer_fold is None)
        if any(counts[name] != model.trials for name, model in result.models.items()):
            raise ValueError(f"{TRIALS} lacks trials")
        if (folder / PICTURE).exists():
            result.picture = Picture.read(folder / PICTURE, result.model().profile.palette)
        return result
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"The result in {folder} is damaged ({cause}). Run the job again."
        ) from error


def load_model(path: str | Path) -> Model:
    """Open one model's folder, such as a result's models/grid."""
    return Model.load(Path(path))
