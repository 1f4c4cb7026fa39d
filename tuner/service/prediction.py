"""A finished job's model, applied to another table or scene."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tuner._common.errors import InputError
from tuner._common.files import split_part
from tuner._common.keywords import given
from tuner._common.progress import Watch
from tuner.apply.tables import predict_table
from tuner.data.table import named_as_table
from tuner.data.writing import FORMATS
from tuner.geo.scene.source import NONE
from tuner.result.folder import load
from tuner.service.confinement import admitted_files

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
FILES, FOR_TABLES = ("input", "mask", "dates", "aoi"), {"input", "use", "probabilities", "interval"}


class Prediction(BaseModel):
    """The options of `tuner predict`. Paths are as for a job."""

    model_config = ConfigDict(extra="forbid")

    input: Names = Field([], description="A table, or a scene's files. By default the job's scene")
    use: str | None = None
    probabilities: bool = False
    novelty: bool = False
    interval: float | None = Field(None, gt=0, lt=1)
    min_unit: str | None = None
    aoi: str | None = None
    year: int | None = None
    mask: Names = []
    dates: Names = []
    force: bool = False

    def files(self, home: Path) -> dict[str, Any]:
        """By their keys, unless one leads outside `home`."""
        named = {key: getattr(self, key) for key in FILES if getattr(self, key)}
        if self.aoi == NONE:
            return {**self.model_copy(update={"aoi": None}).files(home), "aoi": NONE}
        found = {key: admitted_files(value, home, key == "input") for key, value in named.items()}
        return found | ({"aoi": found["aoi"][0]} if self.aoi else {})


def predict(
    content: Mapping[str, Any], result: Path, home: Path, out: Path, threads: int, watch: Watch
) -> None:
    asked, found = Prediction(**content), load(result)
    files = asked.files(home)
    inputs = files.pop("input", None)
    if inputs and named_as_table(inputs[0]):
        if inputs[1:] or asked.model_dump(exclude_defaults=True).keys() - FOR_TABLES:
            raise InputError("Give one table, without the options that are for scenes.")
        suffix = split_part(inputs[0])[0].suffix.lower()
        table = out / f"predicted{suffix if suffix in FORMATS else '.csv'}"
        chances = table.with_stem("probabilities") if asked.probabilities else None
        model = found.model(asked.use)
        predict_table(model, inputs[0], table, chances, workers=threads, interval=asked.interval)
        return
    from tuner.apply.mapping import predict_map  # which loads GDAL

    options = given(asked.model_dump(include={"use", "interval", "min_unit", "year", "force"}))
    options |= {
        key: out / f"{key}.tif" for key in ("probabilities", "novelty") if getattr(asked, key)
    }
    predict_map(found, inputs, out / "map.tif", workers=threads, watch=watch, **options, **files)
