"""The result folder: claimed before the first trial, filled as the job goes, and read back."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from tuner.data.writing import write_table
from tuner.errors import InputError
from tuner.files import replacing
from tuner.geo.picture import Picture
from tuner.result.model import Model, read_versioned
from tuner.result.record import FORMAT, Entry, Result

JOB, TRIALS, PREDICTIONS, MODELS = "job.yaml", "trials.jsonl", "predictions.csv", "models"
POLYGONS, RESULT, LOCK = "polygons.gpkg", "result.json", ".lock"
REPORT, TABLES, PICTURE = "report.html", "tables", "quicklook.png"
CONTENT = (JOB, TRIALS, PREDICTIONS, POLYGONS, MODELS, REPORT, TABLES, PICTURE, RESULT)


def _may_write(path: Path, job: str) -> bool:
    """Whether the folder is empty, or holds nothing but a run of this job on these samples."""
    names = {item.name for item in path.iterdir()} - {LOCK}
    if not names:
        return True
    return JOB in names and names <= set(CONTENT) and (path / JOB).read_bytes() == job.encode()


class ResultFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, entries: Sequence[Entry]) -> None:
        lines = ({"strategy": entry.strategy} | asdict(entry) for entry in entries)
        with (self.path / TRIALS).open("a", encoding="utf-8") as journal:
            journal.write("".join(json.dumps(line) + "\n" for line in lines))

    def write(self, result: Result) -> None:
        write_table(dict(result.predictions), self.path / PREDICTIONS)
        for name, model in result.fitted.items():
            model.save(self.path / MODELS / name)
        if result.picture:
            (self.path / PICTURE).write_bytes(result.picture.png)
        # Its presence says that the rest is complete.
        with replacing(self.path / RESULT) as scratch:
            scratch.write_bytes(result.to_json().encode())


@contextmanager
def claim(path: Path, job: str) -> Iterator[ResultFolder]:
    """Take a folder for the job whose job.yaml is `job`, unless that would lose anything."""
    occupied = InputError(f"{path} already holds something else. Choose another --out.")
    lock = FileLock(path / LOCK, blocking=False)
    try:
        if path.exists() and not (path.is_dir() and _may_write(path, job)):
            raise occupied
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another job is writing to {path}. Choose another --out.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error}). Choose another --out.") from error
    try:
        if not _may_write(path, job):  # another job may have finished in between
            raise occupied
        (path / RESULT).unlink(missing_ok=True)
        (path / JOB).write_bytes(job.encode())
        (path / TRIALS).write_bytes(b"")
        yield ResultFolder(path)
    finally:
        lock.release()
        (path / LOCK).unlink(missing_ok=True)


def load(path: str | Path) -> Result:
    """Open a result folder."""
    folder = Path(path)
    if not (folder / RESULT).is_file():
        state = "an unfinished job" if (folder / JOB).is_file() else "not a result folder"
        raise InputError(
            f"{folder} is {state}: it has no {RESULT}. Give the --out of a finished run."
        )
    try:
        content = read_versioned(folder / RESULT, FORMAT)
        entry = TypeAdapter(Entry)
        result = Result(
            **content,
            folder=folder,
            trials=list(map(entry.validate_json, (folder / TRIALS).read_bytes().splitlines())),
            predictions=pd.read_csv(
                folder / PREDICTIONS, dtype="string", keep_default_na=False, na_values=[""]
            ).astype({"row": int}),
            fitted={name: Model.load(folder / MODELS / name) for name in content["models"]},
        )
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
