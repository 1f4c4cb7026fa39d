"""The `data` section of a job on imagery."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from tuner._common.errors import InputError
from tuner._common.files import as_url
from tuner._common.validation import split_commas
from tuner.data.places import Length
from tuner.data.source import Files, Source
from tuner.geo.features.recipe import BANDS, read_steps, written_steps
from tuner.geo.products.metadata import metadata_files
from tuner.geo.scene.dates import are_files


def _as_list(value: Any) -> Any:
    value = split_commas(value)
    return value if isinstance(value, list | tuple) else [value]


def _files_or_dates(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return list(map(Path, value)) if are_files(value) else list(map(str, value))


Dates = str | Path | Sequence[object] | None  # files of them, or the dates themselves
Resampling = Literal["bilinear", "nearest"]
NONE = "none"
SECRET = re.compile(r"(^|&)[\w-]*(token|key|sig|signature|secret|password)=", re.I)
Listed = BeforeValidator(_as_list)


class Gaps(BaseModel):
    """How pixels are read, and which were not observed. A model remembers it."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    nodata: float | None = Field(
        default=None,
        description="The value that marks a missing pixel, in files that declare none.",
    )
    mask_values: Annotated[list[int], Listed] = Field(
        default=[], description="Hides only the pixels where the mask has one of these values."
    )
    mask_bits: Annotated[list[Annotated[int, Field(ge=0, lt=32)]], Listed] = Field(
        default=[], description="Hides only the pixels where the mask has one of these bits set."
    )

    resampling: Resampling = "nearest"  # of coarser bands

    def check_masked(self, masks: object) -> None:
        if (self.mask_values or self.mask_bits) and not masks:
            raise InputError("There are mask values or bits, but no mask. Give it with --mask.")


class SceneSource(Gaps, Source):
    image: list[Path] = Field(
        min_length=1, description="The scene: raster files, downloaded products or STAC items."
    )
    mask: list[Path] = Field(
        default=[],
        description="A raster that hides clouds wherever it is not 0, or one for each date. By "
        "default a product's own quality band is used.",
    )
    resampling: Resampling = Field(
        default="bilinear",
        description="How coarser bands are brought to the scene's grid: `bilinear` or `nearest`.",
    )
    aoi: Path | None = Field(
        default=None,
        description="A file of polygons around the area of interest. The rest of the scene is not "
        "read.",
    )
    season: str | None = Field(
        default=None,
        description="The day on which each season of a series begins, such as `09-01`, or `none` "
        "to give every label all the dates. By default it follows from the labels' "
        "dates.",
    )
    dates: Annotated[list[str] | Files | None, BeforeValidator(_files_or_dates)] = Field(
        default=None,
        description="The dates of a time series, as a list or as a text file with one on each "
        "line. By default they are read from the names of the files or the bands.",
    )
    features: Annotated[list[Any], BeforeValidator(written_steps)] = Field(
        [BANDS],
        min_length=1,
        description="What the model sees: a list of bands, indices, formulas, texture and "
        "statistics over time. By default it sees the bands.",
    )

    labels: Files | None = Field(
        default=None,
        description="The known classes or quantities on the ground, as polygons, points or a "
        "raster. Only `tuner features` can do without them.",
    )
    crs: str | None = Field(
        default=None,
        description="The labels' coordinate system, such as `EPSG:4326`, if their file lacks it "
        "or has a wrong one.",
    )
    legend: Files | None = Field(
        default=None,
        description="A table that gives the labels' codes their names and colours. Codes with the "
        "same name merge.",
    )
    ignore: Annotated[list[str], Listed] | None = Field(
        default=None, description="The labels to leave out, such as a raster's background."
    )
    shrink: Length | None = Field(
        default=None,
        description="Moves the polygons' edges inward by so much, such as `10m` or `1px`, to "
        "avoid mixed pixels.",
    )
    group: str | None = Field(
        default=None,
        description="A field of the labels. Polygons or points that share its value stay on one "
        "side of every split. `year` leaves out each year in turn.",
    )
    split: Literal["polygon", "pixel"] = Field(
        default="polygon",
        description="Either `polygon`, which holds out polygons whole, or `pixel`, which holds "
        "out single pixels and overstates the accuracy.",
    )
    max_samples: int | None = Field(
        None,
        ge=10,
        description="Trains on a random sample of at most this many labelled pixels. The default "
        "is 500,000, or fewer if there are over 30 features.",
    )

    test_label: str | None = Field(
        default=None,
        description="The field that holds the labels of `test`. By default it is `label`.",
    )
    test_image: list[Path] = Field(
        default=[], description="The scene in which the labels of `test` lie, if it is not `image`."
    )
    test_mask: list[Path] = Field(default=[], description="The cloud mask of `test_image`.")
    _as_before: bool = False

    @field_validator("features")
    @classmethod
    def _features(cls, written: list[Any]) -> list[Any]:
        read_steps(written)
        return written

    @field_validator("season", mode="before")
    @classmethod
    def _season(cls, written: Any) -> Any:
        if written is None or str(written).casefold() == NONE:
            return written and NONE
        try:
            return date.fromisoformat(f"2001-{written}").strftime("%m-%d")
        except ValueError:
            raise InputError(f"season: write its first day as 09-01, not {written!r}.") from None

    @field_validator("image", "test_image")
    @classmethod
    def _links(cls, paths: list[Path]) -> list[Path]:
        for parts in (urlsplit(as_url(path)) for path in paths):
            if parts.username or SECRET.search(parts.query):
                raise InputError(
                    f"The link to {parts.hostname} holds a password or a signature, which the job "
                    "would record. Save the STAC item as a file, and give that."
                )
        return paths

    @field_serializer("image", "test_image", when_used="json")
    def _with_slashes(self, paths: list[Path]) -> list[str]:
        return [as_url(path) or str(path) for path in paths]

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
        gaps = Gaps(**{key: getattr(self, key) for key in Gaps.model_fields})
        return gaps.model_copy(update={"resampling": "nearest"}) if self.as_before else gaps

    @property
    def as_before(self) -> bool:
        """Whether it is read as before format 4: by nearest neighbour, and without seasons."""
        return self._as_before

    def read_as_before(self) -> Self:
        (earlier := self.model_copy())._as_before = True
        return earlier
