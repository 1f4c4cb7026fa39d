"""The files that a job has read or left, none of which a later command may replace."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tuner._common.errors import InputError
from tuner._common.yamltext import parse_yaml
from tuner.data.table import read_text
from tuner.geo.io.parts import with_parts
from tuner.job.config.reading import read_job
from tuner.records.files import CONTENT, JOB, REPORT, RERUN
from tuner.records.resume import RESUME
from tuner.result.result import Result


def job_files(result: Result) -> Iterator[Path]:
    """The job's inputs with their parts, and its folder's files but for the page."""
    if not (folder := result.folder):
        return
    yield from (folder / name for name in (*CONTENT, RESUME, RERUN) if name != REPORT)
    with suppress(InputError, OSError, KeyError, TypeError):  # a model needs no job.yaml to predict
        # The data alone, since the job's plug-ins may not be installed here.
        data = parse_yaml(read_text(folder / JOB), folder / JOB)["data"]
        yield from with_parts(read_job({"data": data}, folder).source.files)
