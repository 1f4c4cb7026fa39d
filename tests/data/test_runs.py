"""A table that is predicted a run of rows at a time comes out as if it had been read whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely

import tuner
from tests.data.test_tables import FORMS
from tests.helpers import frame, run, save
from tuner.apply.tables import predict_table
from tuner.data import delimited, table

ROWS = frame((300, 300, 300), seed=1).drop(columns="class")


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr(table, "RUN_CELLS", 1)
    monkeypatch.setattr(table, "RUN_ROWS", 100)
    monkeypatch.setattr(delimited, "BLOCKS", (500, 50_000))


@pytest.fixture
def model():
    return run(save(frame())).model()


def predicted(model, name="new.csv", out="out.parquet"):
    assert len(list(table.read_runs(Path(name), ["red"])())) > 2
    predict_table(model, Path(name), Path(out), Path("chances.parquet"))
    return pd.read_parquet(out) if "parquet" in out else pd.read_csv(out, dtype=str)


@pytest.mark.parametrize("name", [name for name in FORMS if name.endswith(("sv", "txt"))])
def test_runs_join_up_to_the_whole_table(name):
    content = FORMS[name]
    Path(name).write_bytes(content + content[2 * ("utf16" in name) :] * 20)
    whole, runs = (
        table.read_table(Path(name), ["class"]),
        [*table.read_runs(Path(name), ["class"])()],
    )
    assert len(runs) > 2
    assert np.array_equal(np.concatenate([one.lines for one in runs]), whole.lines)
    assert pa.concat_tables(pa.table(one.columns) for one in runs) == pa.table(whole.columns)


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_labels_and_probabilities_are_the_models(model, name):
    ROWS.to_parquet(name) if "parquet" in name else save(ROWS, name)
    assert predicted(model, name).equals(ROWS.assign(predicted=model.predict(ROWS)))
    assert np.array_equal(pd.read_parquet("chances.parquet"), model.probabilities(ROWS))


def test_the_last_row_can_settle_the_decimal_mark_and_the_encoding(model):
    text = "red;nir;swir;note\n" + "1,250;2;3;\n" * 900 + "1,5;2;3;forêt\n"
    Path("new.csv").write_text(text, "cp1252")
    found = predicted(model, out="out.csv")
    assert found["red"].tolist() == ["1.25"] * 900 + ["1.5"]
    assert found["note"][900] == "forêt"


@pytest.mark.parametrize(("last", "gaps"), [(100, True), (-1200, False)])
def test_the_last_row_can_make_a_fill_a_value(model, last, gaps, caplog):
    rows = ROWS.copy()
    rows.loc[[0, 899], "red"] = -999, last
    predicted(model, save(rows, "new.csv"))
    assert ("1 of 900 rows have gaps" in caplog.text) == gaps


def test_one_word_keeps_all_of_its_column_as_text(model):
    rows = ROWS.astype(object)
    rows.loc[899, "red"] = "NA"
    found = predicted(model, save(rows, "new.csv"))
    assert found["red"].tolist() == list(map(str, rows["red"]))
    assert found["nir"].equals(ROWS["nir"])


def test_categories_are_read_and_counted_over_all_the_runs(caplog):
    model = run(save(frame().assign(soil=["1", "2", "3+"] * 30))).model()
    predicted(model, save(ROWS.assign(soil="1.0"), "new.csv"))
    assert "training had not" not in caplog.text
    predicted(model, save(ROWS.assign(soil=["1.0"] * 899 + ["3+"]), "new.csv"))
    assert "899 rows have values of 'soil' that training had not ('1.0')" in caplog.text


def test_a_long_cell_and_a_column_that_starts_late_are_kept(model):
    notes = [None] * 700 + ["a long\n" * 900 + "note"] + [None] * 199
    ROWS.assign(note=notes)[["note", *ROWS]].to_csv("new.csv", header=["", *ROWS], index=False)
    found = predicted(model)
    assert found[list(ROWS)].equals(ROWS)
    assert found["Unnamed: 0"].tolist() == [note or "" for note in notes]


def test_rows_without_a_shape_do_not_get_their_coordinates_for_one(model):
    shapes = [None] * 899 + [shapely.Point(5, 6).wkb]
    ROWS.assign(x=1, y=2, geometry=shapes).to_parquet("new.parquet")
    found = predicted(model, "new.parquet", "out.csv")
    assert found["geometry"].dropna().to_dict() == {899: "POINT (5 6)"}


@pytest.mark.parametrize(
    ("last", "cause"), [("1,oops,3", "row 902, column 'nir'"), ("1,2,3,4", "row 902: more cells")]
)
def test_a_late_error_names_its_row(model, last, cause):
    Path("new.csv").write_text(ROWS.to_csv(index=False) + last)
    with pytest.raises(tuner.InputError, match=cause):
        predict_table(model, Path("new.csv"), Path("out.csv"))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failure_half_way_leaves_the_earlier_output(model, name, monkeypatch):
    answers, calls = type(model).block_answers, iter(range(3))

    def failing(model, x):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return answers(model, x)

    (out := Path("to", name)).parent.mkdir()
    out.write_text("earlier")
    monkeypatch.setattr(type(model), "block_answers", failing)
    with pytest.raises(KeyboardInterrupt):
        predict_table(model, Path(save(ROWS, "new.csv")), out, Path("to/chances.csv"))
    assert {path.name: path.read_text() for path in out.parent.iterdir()} == {name: "earlier"}
