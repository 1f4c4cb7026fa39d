"""Where a service keeps things, and its limits."""

from dataclasses import dataclass
from pathlib import Path

TOKEN_VARIABLE, UPLOADS = "TUNER_TOKEN", "uploads"
SPARE_DISK = 10**9  # bytes that uploads leave for the results


@dataclass(frozen=True)
class Settings:
    root: Path  # resolved
    jobs: int  # at a time
    threads: int  # of each job
    memory: int  # for each job's kernel values
    tracking_uri: str
    max_upload: int
    max_trials: int
    max_queue: int

    def folder(self, job_id: str) -> Path:
        return self.root / "jobs" / job_id

    def result(self, job_id: str) -> Path:
        return self.folder(job_id) / "result"
