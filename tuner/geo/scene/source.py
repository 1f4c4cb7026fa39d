"""The `data` section of a job on imagery."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from tuner._common.errors import InputError
from tuner._common.validation import split_commas
from tuner.data.places import Length
from tuner.data.source import Files, Source
from tuner.geo.features.recipe import BANDS, read_steps, written_steps
from tuner.geo.scene.dates import are_files
from tuner.geo.scene.products import metadata_files


def _as_list(value: Any) -> Any:
    value = split_commas(value)
    return value if isinstance(value, list | tuple) else [value]


def _files_or_dates(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return list(map(Path, value)) if are_files(value) else list(map(str, value))


Dates = str | Path | Sequence[object] | None  # files of them, or the dates themselves
Listed = BeforeValidator(_as_list)


class Gaps(BaseModel):
    """Which values mean that a pixel was not observed. A model remembers them."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    nodata: float | None = None  # for files that declare none
    mask_values: Annotated[list[int], Listed] = []
    mask_bits: Annotated[list[Annotated[int, Field(ge=0, lt=32)]], Listed] = []

    def check_masked(self, masks: object) -> None:
        if (self.mask_values or self.mask_bits) and not masks:
            raise InputError("There are mask values or bits, but no mask. Give it with --mask.")


class SceneSource(Gaps, Source):
    image: list[Path] = Field(min_length=1)
    mask: list[Path] = []
    dates: Annotated[list[str] | Files | None, BeforeValidator(_files_or_dates)] = None
    features: Annotated[list[Any], BeforeValidator(written_steps)] = Field([BANDS], min_length=1)

    labels: Files | None = None  # not needed to write features
    crs: str | None = None
    legend: Files | None = None
    ignore: Annotated[list[str], Listed] | None = None
    shrink: Length | None = None
    group: str | None = None
    split: Literal["polygon", "pixel"] = "polygon"
    max_samples: int | None = Field(None, ge=10)  # None: as many as memory should hold

    test_label: str | None = None
    test_image: list[Path] = []
    test_mask: list[Path] = []

    @field_validator("features")
    @classmethod
    def _features(cls, written: list[Any]) -> list[Any]:
        read_steps(written)
        return written

    @model_validator(mode="after")
    def _masks(self) -> Self:
        self.check_masked(self.mask or self.test_mask)
        return self

    @property
    def files(self) -> list[Path]:
        """With the metadata of the scenes' products."""
        images = *self.image, *self.test_image
        return [*super().files, *{file for path in images for file in metadata_files(path)}]

    @property
    def gaps(self) -> Gaps:
        return Gaps(**{key: getattr(self, key) for key in Gaps.model_fields})
