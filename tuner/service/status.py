"""What the service tells of a job."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from tuner._common.files import write_whole

State = Literal["queued", "running", "finished", "failed", "cancelled"]
ACTIVE: tuple[State, ...] = "queued", "running"
PROGRESS = "progress.json"


class Tally(BaseModel):
    done: int
    total: int


class Progress(BaseModel):
    """Written by the job's own process."""

    steps: dict[str, Tally] = {}
    notes: list[str] = []
    error: str | None = None
    wrong_input: bool = Field(default=False, description="Whether the error lies in the job")

    def write(self, folder: Path) -> None:
        write_whole(folder / PROGRESS, self.model_dump_json().encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / PROGRESS).read_bytes())
        except (FileNotFoundError, ValidationError):  # not begun, or cut short by a power failure
            return cls()


class Summary(BaseModel):
    id: str
    name: str
    state: State
    submitted: datetime
    owner: str = ""
    parent: str | None = Field(default=None, description="Of a prediction: the job of its model")


class Status(Progress, Summary):
    request: dict[str, Any] = Field(default={}, description="As it was submitted")
    predictions: list[Summary] = Field(default=[], description="Made with this job's model")
    outputs: list[str] = Field(default=[], description="Of a prediction that has finished")
