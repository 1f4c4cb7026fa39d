import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import frame, save
from tuner import InputError
from tuner.data.source import TableSource, read_samples

CLEAN = frame((8, 8, 8), names=("forêt", "water, deep", "urban")).assign(
    swir=lambda table: (table["swir"] * 20).round(2)
)
FEATURES = ["red", "nir", "swir"]


def read(path="train.csv", **options):
    return read_samples(TableSource(train=path, **options))[0]


def text(table=CLEAN, **options):
    return table.to_csv(index=False, **options)


def workbook(*sheets, **options):
    memory = io.BytesIO()
    with pd.ExcelWriter(memory, engine="openpyxl") as book:
        for number, sheet in enumerate(sheets):
            sheet.to_excel(book, sheet_name=f"s{number}", index=False, **options)
    return memory.getvalue()


def merged_labels():
    memory = io.BytesIO()
    CLEAN.set_index(["class", "red"]).to_excel(memory, engine="openpyxl", merge_cells=True)
    return memory.getvalue()


FORMS = {
    "merged.xlsx": merged_labels(),
    "semicolons.csv": text(sep=";", decimal=",").encode(),
    "quoted_commas.csv": text(decimal=",").encode(),
    "tabs.tsv": text(sep="\t").encode(),
    "bom.csv": text().encode("utf-8-sig"),
    "cp1252.csv": text(sep=";").encode("cp1252"),
    "utf16.txt": text(sep="\t").encode("utf-16"),
    "crlf.csv": text(lineterminator="\r\n").encode(),
    "cr.csv": text(lineterminator="\r").encode(),
    "title.csv": f"Samples, June\n\nclass,land cover\n{text()}".encode(),
    "padded_title.csv": f"Samples;;;\n;;;\n{text(sep=';')}".encode(),
    "sep_line.csv": f"sep=;\n{text(sep=';')}".encode(),
    "empty_rows.csv": text().replace("\n", "\n\n,,,\n  \n").encode(),
    "trailing_delimiter.csv": text().replace("\n", ",\n").encode(),
    "capital.csv": text().replace("class", " Class ").encode(),
    "spaces.csv": text(sep=";").replace(";", " ; ").encode(),
    "units.csv": text().replace("class\n", "class\n%,%,%,\n").encode(),
    "joined.csv": (text(CLEAN[:10]) + text(CLEAN[10:])).encode(),
    "index.csv": CLEAN.to_csv().encode(),
    "thousands.csv": text(float_format="{:,.2f}".format).encode(),
    "german.csv": text(
        sep=";", float_format=lambda v: f"{v:,.2f}".translate(str.maketrans(",.", ".,"))
    ).encode(),
    "book.xlsx": workbook(CLEAN),
    "low.xlsx": workbook(pd.DataFrame({"Read me": ["notes"]}), CLEAN, startrow=3, startcol=1),
    "table.parquet": CLEAN.to_parquet(),
    "categories.parquet": CLEAN.astype({"class": "category"}).to_parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_saved_forms_give_the_clean_result(name):
    Path(name).write_bytes(FORMS[name])
    samples = read(name)
    assert samples.features == FEATURES
    assert np.array_equal(samples.x, CLEAN[FEATURES])
    assert samples.labels.tolist() == CLEAN["class"].tolist()


def test_labels_stay_as_typed_less_the_spaces_round_them():
    names = ["NA", "None", "01", "1", "Forest (dense), 50%", "=1+1", "<b>"]
    table = frame((3,) * 7, [f" {name} " for name in names])
    assert list(dict.fromkeys(read(save(table)).labels)) == names


def test_whole_number_labels_become_integers_even_if_saved_as_floats():
    assert set(read(save(frame(names=(1.0, 2.0, 10.0)))).labels.tolist()) == {1, 2, 10}


def test_labels_that_differ_in_case_need_a_decision():
    save(frame((5, 2, 5), ("Forest", "forest", "water")))
    with pytest.raises(InputError, match=r"'Forest', 'forest'.*merge"):
        read()
    assert set(read(label_case="merge").labels) == {"Forest", "water"}
    assert set(read(label_case="keep").labels) == {"Forest", "forest", "water"}


def test_columns_that_give_the_answer_away_are_left_out_and_named():
    table = frame()
    codes = pd.factorize(table["class"])[0]
    extra = {
        "n": np.arange(90) + 1,
        "code": codes * 10,
        "class_id": codes,
        "system:index": [f"{n}_0" for n in range(90)],
        ".geo": '{"type":"MultiPoint","coordinates":[]}',
        "Longitude": np.linspace(10, 11, 90),
        "date": "2020-06-01",
    }
    separating = codes * 100 + table["red"] / 100
    samples = read(save(table.assign(**extra, separating=separating, flat=7)))
    assert samples.features == [*FEATURES, "separating", "flat"]
    assert samples.groups is None
    assert all(repr(name) in samples.notes[0] for name in extra)
    assert read(features=["N", "red"]).features == ["N", "red"]


@pytest.mark.parametrize(
    "columns", [["polygon_id"], ["PolyNum"], ["ID"], ["orchard_id"], ["lon", "lat"]]
)
def test_a_repeating_id_or_place_becomes_the_group(columns):
    save(frame().assign(**dict.fromkeys(columns, np.arange(90) // 5)))
    assert read().features == FEATURES
    assert np.array_equal(read().group_codes(), np.arange(90) // 5)
    assert read(group=False).groups is None


def test_a_row_without_a_group_is_a_group_of_one():
    save(frame((2, 2, 2)).assign(stand=["a", "a", "", "", "b", "b"]))
    assert read(group="stand").group_codes().tolist() == [0, 0, 2, 3, 1, 1]


@pytest.mark.parametrize("name", ["typo.csv", "typo.xlsx"])
def test_a_cell_that_is_no_number_is_named(name):
    table = CLEAN.astype(object)
    table.loc[4, "nir"] = "12,3x"
    titled = f"Title\n\n{text(table)}".encode()
    Path(name).write_bytes(workbook(table, startrow=2) if "xlsx" in name else titled)
    with pytest.raises(InputError, match="row 8, column 'nir': '12,3x'"):
        read(name)


def test_empty_cells_are_gaps_and_rows_of_nothing_else_are_left_out():
    table = frame().astype(object)
    table.loc[[0, 1, 40], "red"] = ["", "NaN", "#N/A"]
    table.loc[41, "nir"] = -3.4028235e38
    table.loc[[5, 6, 50], ["red", "nir", "swir"]] = -9999
    samples = read(save(table))
    assert sorted(set(range(90)) - set(samples.rows)) == [5, 6, 50]
    assert "forest: 2, water: 1" in samples.notes[0]
    assert samples.rows[np.isnan(samples.x).any(axis=1)].tolist() == [0, 1, 40, 41]


def test_a_comma_that_could_be_either_mark_needs_a_decision():
    Path("train.csv").write_text("a;class\n1,234;x\n2,500;y\n3,100;y\n")
    with pytest.raises(InputError, match=r"row 2.*'1,234'.*--decimal"):
        read()
    assert read(decimal=",").x[0, 0] == 1.234
    assert read(decimal=".").x[0, 0] == 1234


def test_two_likely_sheets_need_a_decision():
    Path("book.xlsx").write_bytes(workbook(CLEAN, CLEAN[::2]))
    with pytest.raises(InputError, match=r"book\.xlsx#s0"):
        read("book.xlsx")
    assert len(read("book.xlsx#s1")) == 12


def test_a_test_table_is_matched_by_name():
    save(
        CLEAN[["class", "swir", "red", "nir"]].rename(columns=str.upper).assign(more=1), "test.csv"
    )
    train, test = read_samples(TableSource(train=save(CLEAN), test="test.csv"))
    assert np.array_equal(train.x, test.x)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,b,class\n", "no rows"),
        ("t.csv", b"a,b,klass\n1,2,x\n", "Did you mean 'klass'"),
        ("t.csv", b"a,a,class\n1,2,x\n", "two columns named 'a'"),
        ("t.csv", b"a,class\n1,x\n2,y,z\n3,x\n", "row 3: more cells"),
        ("t.csv", b"name,class\nann,x\nbob,y\n", "no feature columns"),
        ("t.csv", bytes(range(256)) * 9, "t.csv"),
        ("t.xlsx", b"not a workbook", "cannot be read"),
        ("t.parquet", b"not parquet", "cannot be read"),
    ],
)
def test_bad_files_name_their_cause(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(name)


def test_row_numbers_are_recognised_after_filtering_and_shuffling():
    rng = np.random.default_rng(0)
    table = frame().assign(
        filtered=np.sort(rng.choice(300, 90, replace=False)),
        shuffled=rng.choice(95, 90, replace=False),
        height=rng.choice(5000, 90, replace=False),
        scene_id=np.arange(90) % 9,
    )
    samples = read(save(table))
    assert (samples.features, samples.groups) == ([*FEATURES, "height"], None)
