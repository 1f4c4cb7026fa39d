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
    keep: float | None = None  # seconds, for jobs that have ended and uploads that none names
    keep_size: int | None = None  # of all jobs and uploads

    @property
    def searches(self) -> Path:
        return self.root / "searches"

    def folder(self, job_id: str) -> Path:
        return self.root / "jobs" / job_id

    def result(self, job_id: str) -> Path:
        return self.folder(job_id) / "result"

    def outputs(self, job_id: str) -> Path:
        """Of a prediction."""
        return self.folder(job_id) / "outputs"
