"""Cells, labels and files that are easily misread."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

import tuner
from tests.helpers import blobs, frame, run, save, tune
from tuner.apply.tables import predict_table
from tuner.data.labels import unify
from tuner.data.places import table_shapes
from tuner.data.source import TableSource, read_samples
from tuner.data.table import read_table

FEATURES = ["red", "nir", "swir"]


def read(train="train.csv", **options):
    return read_samples(TableSource(train=train, **options))[0]


@pytest.mark.parametrize("label", ["≥50% cover", "€", "−1 °C", "лес"])
def test_utf8_is_never_taken_for_a_code_page(label):
    assert set(read(save(frame(names=(label, "b", "c")))).labels) == {label, "b", "c"}


@pytest.mark.parametrize("fill", [-9999, -32768, -999, -8888, -99999, 65535, -3.4e38])
def test_a_fill_is_no_value(fill):
    table = frame()
    table.loc[[3, 40], "nir"] = fill
    samples = read(save(table))
    assert np.argwhere(np.isnan(samples.x)).tolist() == [[3, 1], [40, 1]]
    assert "nodata values" in samples.notes[0]
    assert tune(table[FEATURES], table["class"]).digest == samples.digest()


def test_a_fill_is_no_class_and_a_column_of_fills_no_feature():
    table = frame(names=(1, 2, -9999)).assign(thermal=-9999)
    samples = read(save(table))
    assert (samples.features, samples.labels.tolist()) == (FEATURES, [1] * 30 + [2] * 30)


def test_a_dark_pixel_below_zero_is_a_value():
    values = np.r_[-99, np.random.default_rng(0).integers(0, 3000, 89)]
    assert read(save(frame().assign(blue=values))).x[:, 3].tolist() == values.tolist()


def test_a_number_among_its_like_is_a_value():
    depths = np.linspace(-12_000, 500, 90).round(1)
    depths[[20, 80]] = -9999, -999
    assert read(save(frame().assign(depth=depths))).x[:, 3].tolist() == depths.tolist()


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_infinite_cells_are_called_so(options):
    table = frame()
    table.loc[3, "nir"] = -np.inf
    table.to_csv("train.csv", index=False, **options)
    assert "1 of 90 rows have infinite values in 'nir'" in read().notes[0]


def test_predict_copies_every_cell_and_writes_both_outputs_or_neither():
    model, new, out = run(save(frame())).model(), Path("new.csv"), Path("out.csv")
    new.write_text("red,nir,swir\n100.50,-9999.0,90\nNA,inf,-9999\n100.50,99,90\n")
    predict_table(model, new, out)
    given, copied = (pd.read_csv(p, dtype=str, keep_default_na=False) for p in (new, out))
    assert copied[FEATURES].equals(given)
    assert (copied["predicted"] == "").tolist() == [False, True, False]
    with pytest.raises(tuner.InputError, match="is the input"):
        predict_table(model, new, Path("train.csv"), inputs=[Path("train.csv")])
    with pytest.raises(tuner.InputError, match="cannot be written"):
        predict_table(model, new, new / "out.csv", Path("chances.csv"))
    assert not Path("chances.csv").exists()


@pytest.mark.parametrize("mark", [" ", "\t", ","])
@pytest.mark.parametrize("quoting", [2, 3])
@pytest.mark.parametrize("name", ["{}", "plot_{}"])
def test_rs_row_names(mark, quoting, name):
    table = frame().sample(frac=0.5, random_state=0).rename(index=name.format)
    table.to_csv("r.txt", sep=mark, index_label=False, quoting=quoting)
    samples = read("r.txt")
    assert (samples.features, samples.labels.tolist()) == (FEATURES, table["class"].tolist())
    assert np.array_equal(samples.x, table[FEATURES])


@pytest.mark.parametrize(
    "other",
    [
        "forest.",
        "forest,",
        "'forest'",
        "forest?",
        "_forest",
        "forest-",
        "forést",
        "for\u200best",
        "(forest)",
        "forest…",
    ],
)
def test_a_label_with_a_slip_is_asked_about(other):
    labels = [np.array(["forest", "forest", other], object)]
    with pytest.raises(tuner.InputError, match="one class"):
        unify(labels, None)
    assert unify(labels, "merge")[0].tolist() == ["forest"] * 3


def test_marks_that_carry_meaning_keep_labels_apart():
    labels = [
        "<5",
        ">5",
        "5",
        ".5",
        "-5",
        "5+",
        "1.1",
        "11",
        "1-1",
        "1 1",
        "A+",
        "A-",
        "A",
        "?",
        ".",
    ]
    assert unify([np.array(labels, object)], None)[0].tolist() == labels


@pytest.mark.parametrize("name", ["points.gpkg", "points.shp", "points.geojson"])
def test_a_point_layer_is_a_table(name):
    table, places = frame(), np.random.default_rng(0).uniform(10, 11, (90, 2))
    shapes, fields = shapely.points(places), [table[column].to_numpy() for column in table]
    pyogrio.raw.write(
        name, shapely.to_wkb(shapes), fields, list(table), crs="EPSG:4326", geometry_type="Point"
    )
    assert np.array_equal(read(name).x, table[FEATURES])
    assert 4 <= len(set(read(name, blocks="50km").groups)) <= 16
    result = run(save(frame(seed=1)), test=name)
    predict_table(result.model(), Path(name), Path("out.csv"))
    copied = pd.read_csv("out.csv")
    assert copied["predicted"].tolist() == result.predictions[result.best_name].tolist()
    assert shapely.equals_exact(shapely.from_wkt(copied["geometry"]), shapes, 1e-9).all()


def test_a_zipped_shapefile_is_a_table_and_other_archives_say_what_to_do():
    table, points = frame(), shapely.points(np.random.default_rng(0).uniform(10, 11, (90, 2)))
    Path("packed/survey").mkdir(parents=True)
    fields = [table[column].to_numpy() for column in table]
    pyogrio.raw.write(
        "packed/survey/points.shp",
        shapely.to_wkb(points),
        fields,
        list(table),
        crs="EPSG:4326",
        geometry_type="Point",
    )
    assert np.array_equal(read(shutil.make_archive("points", "zip", "packed")).x, table[FEATURES])
    for name in "table.zip", "table.csv.gz":
        with pytest.raises(tuner.InputError, match="Unpack it"):
            read(save(table, name))


def test_geoparquet_in_degrees_has_blocks_in_metres():
    shapes = shapely.to_wkb(shapely.points(np.arange(90) // 10 / 10, 0.001))
    table = pa.Table.from_pandas(frame().assign(shape=shapes), preserve_index=False)
    geo = '{"primary_column": "shape", "columns": {"shape": {"encoding": "WKB"}}}'
    pq.write_table(table.replace_schema_metadata({"geo": geo}), "t.parquet")
    assert len(set(read("t.parquet", blocks="1km").groups)) == 9


@pytest.mark.parametrize(("corner", "degrees"), [(15, True), (5e5, False)])
def test_a_geometry_wins_over_its_centre(corner, degrees):
    square = shapely.box(corner, 45, corner + 0.01, 45.01)
    save(pd.DataFrame({"lon": [15.005], "lat": 45.005, "wkt": square.wkt, "class": 1}))
    shapes, found = table_shapes(read_table(Path("train.csv"), ["class"]), None)
    assert (shapes.tolist(), found) == ([square], degrees)


def test_several_tables_are_joined_by_name():
    table = frame()
    second = table[40:][["class", "swir", "nir", "red"]].rename(columns=str.upper).assign(note="a")
    second.to_csv("b.csv", index=False, sep=";", decimal=",")
    samples = read([save(table[:40], "a.csv"), "b.csv"])
    assert np.array_equal(samples.x, table[FEATURES])
    assert samples.labels.tolist() == table["class"].tolist()
    save(second.drop(columns="NIR"), "b.csv")
    with pytest.raises(tuner.InputError, match=r"b\.csv: Unknown column 'nir'"):
        read(["a.csv", "b.csv"])
    save(second.astype(object).replace(second["NIR"].iloc[2], "9x"), "b.csv")
    with pytest.raises(tuner.InputError, match=r"b\.csv, row 4, column 'NIR': '9x'"):
        read(["a.csv", "b.csv"])


@pytest.mark.parametrize("most", [0, -5, 9, 2_000_001, 10.5, "many"])
def test_the_cap_on_arrays_has_the_bounds_of_a_jobs(most):
    with pytest.raises(tuner.InputError, match="max_samples"):
        tune(*blobs(), max_samples=most)


def test_a_workbook_is_held_to_the_limit_on_columns(monkeypatch):
    monkeypatch.setattr("tuner.data.table.MOST_COLUMNS", 3)  # no sheet holds the real one
    frame().to_excel("wide.xlsx", index=False)
    with pytest.raises(tuner.InputError, match="4 columns, over the limit"):
        read("wide.xlsx")
