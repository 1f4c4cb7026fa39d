"""What a job needs, beyond job.yaml and its trials, to go on as it began."""

import secrets
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_serializer

from tuner._common.addresses import without_passwords
from tuner._common.errors import InputError
from tuner._common.files import write_whole
from tuner.records.job import Cuts

RESUME = "resume.json"
ADDRESSES = ("tracking_uri", "scheduler")


class DataSet(BaseModel):
    name: str
    digest: str
    rows: int
    context: str  # MLflow's word for its use


class ResumeInfo(BaseModel):
    key: str = Field(default_factory=lambda: secrets.token_hex(16))  # marks its runs in MLflow
    terms: dict[str, Any] = {}  # the keys of the job that its trials depend on
    # The keys of the job that job.yaml leaves out. Format 1 has them under the second name.
    runtime: dict[str, Any] = Field(
        default={}, validation_alias=AliasChoices("runtime", "circumstances")
    )
    # job.yaml has its choices filled in, so reading it would not give these again.
    notes: list[str] = []
    remarks: list[str] = []
    data: list[DataSet] = []
    extensions: int = 0  # of a finished job's budget
    cuts: Cuts | None = None  # once a job with a timeout has settled them
    used: bool = Field(default=False, exclude=True)  # whether MLflow may have its key already

    @field_serializer("runtime")
    def _without_passwords(self, runtime: dict[str, Any]) -> dict[str, Any]:
        given = {key: address for key in ADDRESSES if (address := runtime.get(key))}
        return runtime | {key: without_passwords(address) for key, address in given.items()}

    def continuing(self, earlier: "ResumeInfo | None") -> Self:
        """With the key of an earlier attempt at the job, so that its runs are taken up."""
        if not earlier:
            return self
        kept = {"key": earlier.key, "used": True, "extensions": earlier.extensions}
        return self.model_copy(update=kept | {"cuts": earlier.cuts})

    def write(self, folder: Path) -> None:
        write_whole(folder / RESUME, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (path := folder / RESUME).exists():
            return None
        try:
            return cls.model_validate_json(path.read_bytes()).model_copy(update={"used": True})
        except (OSError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Delete it, and resume without it.") from error
