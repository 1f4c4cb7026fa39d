"""The result folder: claimed before the first trial, filled as the job goes, and read back."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from PIL import Image

from tuner._common.errors import InputError, outages
from tuner._common.files import SCRATCH, clear_scratch, replacing, scratch_folder, write_whole
from tuner.data.writing import write_table
from tuner.geo.maps.picture import Picture
from tuner.records.files import (
    CONTENT,
    JOB,
    LOCK,
    MODELS,
    PICTURE,
    PREDICTIONS,
    REPORT,
    RERUN,
    RESULT,
    TABLES,
    TRIALS,
)
from tuner.records.job import FORMAT, WEIGHT, Score
from tuner.records.resume import RESUME, ResumeInfo
from tuner.result.journal import read_entries
from tuner.result.model import Model
from tuner.result.result import Result
from tuner.result.stored import load_model, read_versioned, save_model
from tuner.tasks.task import REGRESSION

logger = logging.getLogger(__name__)


def _may_write(path: Path, job: str) -> bool:
    """Whether the folder is empty, or holds nothing but a run of this job on these samples."""
    names = {item.name for item in path.iterdir() if not item.name.startswith(SCRATCH)}
    if not (names := names - {LOCK, RESUME, RERUN}):
        return True
    return JOB in names and names <= set(CONTENT) and (path / JOB).read_bytes() == job.encode()


def work_folder(path: Path) -> Path:
    """Where the latest run in a result folder keeps its trials and writes its files."""
    return path / RERUN if (path / RERUN).is_dir() else path


def is_unfinished(path: Path) -> bool:
    """Whether a run was stopped there. If it was not the first, the earlier result still loads."""
    return (path / JOB).is_file() and not (work_folder(path) / RESULT).is_file()


def adopt_rerun(path: Path) -> None:
    """Put a finished second run in the place of the first.

    Its files are copied, so that `load` finds them whole in RERUN until all are in place.
    """
    if not (path / RERUN / RESULT).is_file():
        return
    clear_scratch(path / RERUN)
    with replacing(path / RESULT) as draft:
        shutil.copytree(path / RERUN, draft.parent, dirs_exist_ok=True, copy_function=shutil.copy)
    with scratch_folder(path) as discarded:
        (path / RERUN).rename(discarded / RERUN)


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
        clear_scratch(path, patience=0)  # no other job is about to write there
        adopt_rerun(path)
        yield
    finally:
        lock.release()


@contextmanager
def claim(path: Path, job: str, info: ResumeInfo) -> Iterator[ResumeInfo]:
    """Take a folder for the job whose job.yaml is `job`, unless that would lose anything.

    If the job was stopped there, its trials are kept, and `info` gets its key. If it had
    finished, it starts anew in the `work_folder`.
    """
    occupied = InputError(f"{path} already holds something else. Choose another --out.")
    if path.exists() and not (path.is_dir() and _may_write(path, job)):
        raise occupied
    with locked(path):
        if not _may_write(path, job):  # another job may have finished in between
            raise occupied
        stopped = is_unfinished(path)
        info = info.continuing(ResumeInfo.read(path) if stopped else None)
        info.write(path)
        if (path / RESULT).is_file():
            (path / RERUN).mkdir(exist_ok=True)
        write_whole(path / JOB, job.encode())
        yield info


def write_result(result: Result, path: Path) -> None:
    from tuner.report.page import write_page, write_sheets

    write_sheets(result, path / TABLES)
    write_page(result, path / REPORT)
    write_table(dict(result.predictions), path / PREDICTIONS)
    for name, model in result.fitted.items():
        with replacing(path / MODELS / name) as draft:
            save_model(model, draft)
    if result.picture:
        write_whole(path / PICTURE, result.picture.png)
    write_whole(path / RESULT, result.to_json().encode())  # it says that the rest is complete


class _SavedModels(Mapping[str, Model]):
    """A damaged model raises its error when it is asked for, and leaves the others usable."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._names = list(names)
        self.sound: dict[str, Model] = {}
        self._damage: dict[str, str] = {}
        for name in self._names:
            try:
                self.sound[name] = load_model(folder / name)
            except InputError as error:
                if not error.__cause__:  # it is whole, but of a later format
                    raise
                self._damage[name] = str(error)
                logger.warning(f"The model {name} cannot be used. {error}")

    def __getitem__(self, name: str) -> Model:
        if name in self._damage:
            others = f" Or choose another with --use: {', '.join(self.sound)}."
            raise InputError(self._damage[name] + others * bool(self.sound))
        return self.sound[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _picture(path: Path, models: Iterable[Model]) -> Picture | None:
    model = next(iter(models), None)  # all have the same palette
    if not (model and path.exists()):
        return None
    try:
        with Image.open(path) as image:
            image.verify()
        return Picture.read(path, model.profile.palette)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        logger.warning(f"{path} is damaged, so the report has no picture unless you give --map.")
        return None


@outages()
def load(path: str | Path) -> Result:
    """Open the `Result` that a job saved.

    Args:
        path: The job's result folder.
    """
    given = Path(path)
    folder = given / RERUN if (given / RERUN / RESULT).is_file() else given
    if is_unfinished(folder) and not (folder / RESULT).is_file():
        raise InputError(f"{folder} is an unfinished job. `tuner resume` finishes it.")
    if not (folder / RESULT).is_file():
        raise InputError(
            f"{folder} is not a result folder: it has no {RESULT}. Give a run's --out."
        )
    try:
        content = read_versioned(folder / RESULT, FORMAT)
        models = _SavedModels(folder / MODELS, content["models"])
        predictions = pd.read_csv(
            folder / PREDICTIONS, dtype="string", keep_default_na=False, na_values=[""]
        )
        numbers = {"row": int} | ({WEIGHT: float} if content.get("weighted") else {})
        if content.get("task") == REGRESSION:
            numbers |= dict.fromkeys(["reference", *content["models"]], float)
        result = Result(
            **content,
            folder=given,
            trials=read_entries(folder / TRIALS),
            predictions=predictions.astype(numbers),
            fitted=models,
        )
        if not result.scores:  # before format 4, every metric was among a finalist's figures
            values = {
                name: one.accuracy.score(result.metric) for name, one in result.models.items()
            }
            result.scores = {name: Score(value=value) for name, value in values.items()}
        counts = Counter(trial.search for trial in result.trials if trial.outer_fold is None)
        if any(counts[name] != model.trials for name, model in result.models.items()):
            raise ValueError(f"{TRIALS} lacks trials")
        result.picture = _picture(folder / PICTURE, models.sound.values())
        return result
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"The result in {folder} is damaged ({cause}). Run the job again."
        ) from error
