"""Each polygon's fold and error rate as a GeoPackage, in which bad labels stand out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner._common.arrays import Ints
from tuner._common.files import replacing
from tuner.geo.io.vectors import write_layer
from tuner.geo.labels.splitting import Part
from tuner.job.data import Data
from tuner.result.result import Result
from tuner.tasks.splits import ALWAYS_TRAINS, Fold, fold_numbers


def _commonest(pixels: pd.DataFrame, column: str) -> pd.Series:
    counts = pixels[["unit", column]].value_counts().reset_index()
    return counts.drop_duplicates("unit").set_index("unit")[column]


def _write_layer(draft: Path, path: Path, name: str, part: Part, pixels: pd.DataFrame) -> None:
    """`pixels` has each sample's `reference`, and its `predicted` and `fold` where it has them."""
    pixels = pixels.assign(
        unit=part.pixels.units,
        label=part.samples.labels,
        wrong=(pixels["predicted"] != pixels["reference"]).where(pixels["predicted"].notna()),
    )
    units = pixels.astype({"wrong": float}).groupby("unit")
    ids, shapes = part.labels.shapes(part.pixels)
    table = pd.DataFrame(
        {
            "class": units["label"].first(),
            "pixels": units.size(),
            "fold": _commonest(pixels, "fold").astype("Int32"),
            "folds": units["fold"].nunique(),
            "error_rate": units["wrong"].mean(),
            "mistaken_for": _commonest(pixels[pixels["wrong"].eq(True)], "predicted").astype(
                "string"
            ),
        }
    )
    fields = {"source_id": ids} | {
        key: pa.array(table[key], from_pandas=True) for key in table.columns
    }
    write_layer(draft, path, name, shapes, part.labels.crs, fields)


def write_polygons(
    data: Data, held: list[Fold], result: Result, held_out: Ints, path: Path
) -> None:
    """`held_out` has the codes that the best setting gives each sample when it is held out."""
    survey = data.survey
    assert survey
    names = np.array(list(map(str, data.assessed_classes)), object)
    folds = fold_numbers(held, len(data.samples))
    assessed = result.predictions.set_index("row")[["reference", result.best_name]].astype(object)
    assessed = assessed.set_axis(["reference", "predicted"], axis=1)
    train = pd.DataFrame({"reference": names[data.y], "predicted": names[held_out], "fold": folds})
    train[["predicted", "fold"]] = train[["predicted", "fold"]].where(
        train["fold"] != ALWAYS_TRAINS
    )
    if survey.test is None:  # the very predictions that the result counts
        train.loc[assessed.index, "predicted"] = assessed["predicted"]
    with replacing(path) as draft:
        _write_layer(draft, path, "train", survey.train, train)
        if survey.test:
            _write_layer(draft, path, "test", survey.test, assessed.assign(fold=np.nan))
