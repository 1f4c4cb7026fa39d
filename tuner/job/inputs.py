"""The files that a job has read or left, none of which a later command may replace."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tuner.data.table import read_text
from tuner.errors import InputError
from tuner.files import expand
from tuner.geo.parts import with_parts
from tuner.geo.source import Dates
from tuner.job.reading import named_files, read_job
from tuner.result.folder import CONTENT, JOB, REPORT, RERUN
from tuner.result.record import Result
from tuner.result.ticket import TICKET
from tuner.yamltext import parse_yaml


def date_files(dates: Dates) -> list[Path]:
    return expand(named_files("dates", dates))


def job_files(result: Result) -> Iterator[Path]:
    """The job's inputs with their parts, and its folder's files but for the page."""
    if not (folder := result.folder):
        return
    yield from (folder / name for name in (*CONTENT, TICKET, RERUN) if name != REPORT)
    with suppress(InputError, OSError, KeyError, TypeError):  # a model needs no job.yaml to predict
        # The data alone, since the job's plug-ins may not be installed here.
        data = parse_yaml(read_text(folder / JOB), folder / JOB)["data"]
        yield from with_parts(read_job({"data": data}, folder).source.files)
