"""Which columns become features."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import save
from tuner.data.categories import why_not
from tuner.data.source import TableSource, read_samples

POLYGON = np.repeat(np.arange(30), 16)
LABEL = POLYGON // 10 + 1
BANDS = ["v0", "v1", "v2"]


def draws(seed=1):
    return np.random.default_rng(seed)


def read(columns, shuffled=False):
    values = draws(0).normal(size=(30, 3))[POLYGON] + draws(2).normal(0, 0.1, (480, 3))
    table = pd.DataFrame(values, columns=BANDS).assign(**columns, **{"class": LABEL})
    table = table.sample(frac=1, random_state=0) if shuffled else table
    return read_samples(TableSource(train=save(table)))[0]


def changed(values, to):
    return np.where(np.arange(480) % 37 == 0, to, values)


GIVEAWAYS = {
    "recoded": {"a": np.array([0, 7.5, 3, 12])[LABEL]},
    "one-hot": {f"is{n}": (n == LABEL) * 1 for n in (1, 2, 3)},
    "ticked": {"a": np.where(LABEL == 2, 1, np.nan)},
    "coarser": {"a": LABEL > 1},
    "finer": {"a": 10 * LABEL + POLYGON % 3},
    "edited": {"a": changed(LABEL, LABEL % 3 + 1)},
    "gaps": {"a": changed(LABEL, np.nan), "b": changed(LABEL, -9999), "c": changed(LABEL, 0)},
    "composed": {"a": 100 * LABEL + POLYGON, "b": 100 * LABEL + POLYGON % 10},
    "blurred": {"a": LABEL + draws().normal(0, 0.05, 480), "b": LABEL + draws().random(480) / 9},
    "polygon": {"a": POLYGON},
    "constant": {"hectares": draws().uniform(1, 9, 30)[POLYGON]},
    "colour": {"RED": np.array([0, 255, 0, 0])[LABEL], "GREEN": np.array([0, 9, 128, 9])[LABEL]},
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("form", GIVEAWAYS)
def test_a_column_that_gives_the_label_away_is_no_feature(form, shuffled):
    samples = read(GIVEAWAYS[form], shuffled)
    assert (samples.features, len(samples)) == (BANDS, 480)


@pytest.mark.parametrize("ids", [POLYGON * 7, np.char.add("wood ", POLYGON.astype(str))])
def test_a_polygon_id_of_any_name_gives_the_groups(ids):
    assert read({"Schlag": ids}).group_codes().tolist() == POLYGON.tolist()
    assert read({"subclass": 10 * LABEL + POLYGON % 3}).groups is None


def test_a_serial_number_that_follows_the_classes_is_no_feature():
    entered = 1.6e9 + np.cumsum(draws().integers(1, 9000, 480))
    assert read({"entered": entered}).features == BANDS


def test_bookkeeping_is_no_feature():
    names = "originfid cell Shape_Area Shape_Leng TARGET_FID Join_Count FID_fields pointid random"
    names += " random_1 fold kfold split is_train level_0 coverage_fraction system:time_start ...1"
    names += " fold_1 ID1 record_no predicted classification"
    assert read({name: draws().random(480) for name in names.split()}).features == BANDS


REAL = {
    "x": {"x": draws().random(480)},
    "y": {"Y": draws().normal(50, 9, 480)},
    "xyz": dict(zip("xyz", draws().normal(40, 9, (3, 480)), strict=True)),
    "shape": {"Area": draws().integers(9, 900, 480), "Length": draws().random(480)},
    "separating": {"a": (100 * LABEL + draws().normal(0, 4, 480)).round()},
    "clean": {"a": np.array([0, 120, 2600, 3600])[LABEL] + draws().normal(0, 5, 480)},
    "index": {"index": draws().random(480), "site_index": draws(5).uniform(10, 40, 480)},
    "flat": {"a": 100 * LABEL + draws().integers(0, 20, 480)},
    "binary": {"a": draws().random(480) < 0.2 * LABEL, "b": (LABEL == 1) & (POLYGON % 4 == 0)},
    "rare": {"a": np.arange(480) < 3},
    "coarse": {"B9": draws().integers(0, 9000, 30)[POLYGON]},
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("form", REAL)
def test_a_real_feature_stays(form, shuffled):
    assert read(REAL[form], shuffled).features == [*BANDS, *REAL[form]]


def test_x_and_y_on_a_map_are_no_features_even_beside_a_height():
    x, y, z = draws().normal([5e5, 4e6, 300], 90, (480, 3)).T
    assert read({"x": x, "y": y, "z": z}).features == [*BANDS, "z"]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d-%b-%y", "%B %d, %Y", "%d %B %Y", "%m/%d/%y %H:%M"]
)
def test_a_few_dates_are_no_categories_however_a_spreadsheet_writes_them(form):
    days = pd.to_datetime(["2021-03-14", "2021-04-15", "2021-05-16"] * 10).strftime(form)
    assert why_not(days.to_numpy(object)) == "a date"
    assert why_not(np.array(["2 marsh", "March", "May 3"] * 10, object)) is None
