"""Rows that are one sample, or pixels of one field, stay on one side of every split."""

import json

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import blobs, public, run, save, tune
from tuner.data.source import TableSource, read_samples


def read(train, test=None, **options):
    test = None if test is None else save(test, "test.csv")
    return read_samples(TableSource(train=save(train), test=test, **options))


def same_partition(samples, truth):
    return np.array_equal(samples.group_codes(), pd.factorize(np.asarray(truth))[0])


def undivided(samples, truth):
    """The share of the true groups that lie in one group."""
    return (pd.Series(samples.group_codes()).groupby(np.asarray(truth)).nunique() == 1).mean()


def noise(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 6))).add_prefix("v")
    return table.assign(**{"class": rng.choice(["u", "w"], rows)})


def pixels(side=4, count=60, seed=0):
    """Square fields with values of their own and a class that is not in them.

    The pixels differ too much to pass for copies, so only their places or ids can join them.
    """
    rng = np.random.default_rng(seed)
    field, pixel = np.divmod(np.arange(count * side**2), side**2)
    corners = 3 * side * np.array(np.divmod(rng.permutation(900)[:count], 30)).T
    values = rng.uniform(300, 3000, (count, 4))[field] + rng.normal(0, 120, (len(field), 4))
    table = pd.DataFrame(values).add_prefix("v").assign(**{"class": field % 3})
    return table, field, corners[field, 0] + pixel % side, corners[field, 1] + pixel // side


@pytest.mark.parametrize(
    "copy",
    [
        lambda table: table,
        lambda table: table.round(3),
        lambda table: table.round(1),
        lambda table: table.astype({f"v{n}": "float32" for n in range(6)}),
        lambda table: table.map(lambda v: float(f"{v:.3g}") if isinstance(v, float) else v),
    ],
)
def test_a_second_export_with_new_ids_joins_the_first(copy):
    table = noise().round(4)
    both = pd.concat([table, copy(table)]).sample(frac=1, random_state=0)
    samples = read(both.assign(fid=range(400)))[0]
    assert samples.features == list(table)[:-1]
    assert same_partition(samples, both.index)


def test_copies_join_the_groups_that_hold_them():
    table = pd.concat([noise()] * 2).assign(plot_id=np.arange(400) // 4)
    assert same_partition(read(table)[0], table.index // 4)


def test_an_oversampled_rare_class_of_whole_numbers_is_grouped():
    x, y = blobs((3000, 12), features=4)
    rows = np.r_[:3012, np.tile(np.arange(3000, 3012), 3)]
    table = pd.DataFrame((100 + 12 * x[rows]).round()).add_prefix("v").assign(**{"class": y[rows]})
    assert undivided(read(table)[0], rows) == 1


def test_repeated_arrays_do_not_flatter():
    table = pd.concat([noise()] * 4)
    x, y = table.drop(columns="class"), table["class"]
    assert tune(x, y).best.test.overall_accuracy < 0.65
    assert tuner.cross_validate(x, y, {"C": [100], "gamma": [5]})[0].score < 0.65


@pytest.mark.parametrize("features", [1, 2, 3, 4])
@pytest.mark.parametrize("scale", [0.5, 3, 10, 1e6])
def test_rows_that_repeat_by_chance_are_no_group(features, scale):
    x, y = blobs((700,) * 3, features)
    table = pd.DataFrame((scale * x).round() / 100).add_prefix("v").assign(**{"class": y})
    assert read(table, features=list(table)[:-1])[0].groups is None


def test_rounded_training_rows_are_left_out_of_a_test_table():
    train = noise()
    test = pd.concat([noise(seed=1), train[:50].round(2)])
    assert run(save(train), test=save(test, "test.csv")).n_test == 200


PLACES = {
    "metres": lambda c, r: {"x": 500005 + 10 * c, "y": 5000005 - 10 * r},
    "modis": lambda c, r: {"POINT_X": 463.3 * c, "POINT_Y": 463.3 * r},
    "drone": lambda c, r: {"easting": 5e5 + 0.05 * c, "northing": 5e6 + 0.05 * r},
    "degrees": lambda c, r: {"lon": (25 + 9e-5 * c).round(6), "lat": (62 + 9e-5 * r).round(6)},
    "arctic": lambda c, r: {"lon_dd": 25 + 9e-5 * c, "lat_dd": 78 + 9e-5 * r},
    "arctic metres": lambda c, r: {
        "decimalLongitude": 4.3e-4 * c,
        "decimalLatitude": 78 + 9e-5 * r,
    },
    "units": lambda c, r: {"X (m)": 10 * c, "Y (m)": 10 * r},
    "utm": lambda c, r: {"UTM Easting": 5e5 + 10 * c, "UTM Northing": 5e6 + 10 * r},
    "zone": lambda c, r: {"X_UTM33N": 5e5 + 10 * c, "Y_UTM33N": 5e6 + 10 * r},
    "epsg": lambda c, r: {"x_32633": 5e5 + 10 * c, "y_32633": 5e6 + 10 * r},
    "rows": lambda c, r: {"row": r + 1000 * (c // 12), "col": c},
    "turned": lambda c, r: {"X": 8 * c + 6 * r, "Y": 6 * c - 8 * r},
    "numbers": lambda c, r: {"PIXEL_X": c, "PIXEL_Y": r},
    "wkt": lambda c, r: {"WKT": [f"POINT ({30 * x} {30 * y})" for x, y in zip(c, r, strict=True)]},
    "geojson": lambda c, r: {
        ".geo": [json.dumps({"type": "Point", "coordinates": [*xy]}) for xy in np.c_[c, r] / 1e4]
    },
}


@pytest.mark.parametrize("form", PLACES)
def test_neighbouring_pixels_are_a_group(form):
    table, field, cols, rows = pixels()
    order = np.random.default_rng(0).permutation(len(table))
    samples = read(table.assign(**PLACES[form](cols, rows)).iloc[order])[0]
    assert samples.features == ["v0", "v1", "v2", "v3"]
    assert same_partition(samples, field[order])
    assert read(table.assign(**PLACES[form](cols, rows)), group=False)[0].groups is None


@pytest.mark.parametrize(("share", "jitter"), [(0.5, 0), (0.1, 0), (0.04, 0), (0.1, 1)])
def test_a_few_pixels_of_each_polygon_are_a_group(share, jitter):
    (table, field, cols, rows), rng = pixels(12), np.random.default_rng(1)
    x, y = np.array([cols, rows]) + jitter * rng.random((2, len(table)))
    chosen = rng.random(len(table)) < share
    samples = read(table.assign(x=10 * x, y=10 * y)[chosen])[0]
    assert undivided(samples, field[chosen]) > 0.9
    assert samples.group_codes().max() > 50


def test_polygons_are_found_among_scattered_points():
    (table, field, cols, rows), rng = pixels(count=15), np.random.default_rng(1)
    points = pixels(1, 600, seed=2)[0].assign(
        x=rng.uniform(0, 9e4, 600), y=rng.uniform(0, 9e4, 600)
    )
    samples = read(pd.concat([table.assign(x=10 * cols, y=10 * rows), points]))[0]
    assert same_partition(samples, np.r_[field, 100:700])


@pytest.mark.parametrize("count", [30, 300, 3000])
@pytest.mark.parametrize("zones", [False, True])
def test_scattered_points_stay_independent(count, zones):
    table, rng = noise(count), np.random.default_rng(3)
    table["x"], table["y"] = 30 * rng.integers(0, 2000, (2, count))
    if zones:
        table["class"] = table["x"] // 20_000
    assert read(table.drop_duplicates(["x", "y"]))[0].groups is None


def wall_to_wall(classes, seed=0):
    rng = np.random.default_rng(seed)
    rows, cols = np.divmod(np.arange(60 * 60), 60)
    parcel = rows // 5 * 12 + cols // 5
    values = rng.normal(size=(144, 4))[parcel] + rng.normal(0, 0.02, (3600, 4))
    labels = classes(rng, rows, cols, parcel)
    return pd.DataFrame(values).add_prefix("v").assign(col=cols, row=rows, **{"class": labels})


def test_a_whole_map_is_cut_into_blocks_that_do_not_flatter():
    table = wall_to_wall(lambda rng, rows, cols, parcel: rng.integers(2, size=144)[parcel])
    result = run(save(table), space={"C": [100], "gamma": [1, 10]})
    assert result.best.test.overall_accuracy < 0.65
    halves = read(wall_to_wall(lambda rng, rows, cols, parcel: cols // 30))[0]
    assert 10 < halves.group_codes().max() < 60


def earth_engine(seed=0, image=""):
    table, field, *_ = pixels(seed=seed)
    merged = np.array(["1_1_", "1_2_", "2_"])[field % 3]
    index = [
        f"{image}{m}{f // 3}_{n % 16}" for n, (m, f) in enumerate(zip(merged, field, strict=True))
    ]
    return table.assign(**{"system:index": index}), field


def test_earth_engines_index_names_the_polygon():
    table, field = earth_engine()
    assert same_partition(read(table)[0], field)
    dates = [earth_engine(n, f"LC08_190026_2020010{n}_")[0] for n in (1, 2)]
    assert same_partition(read(pd.concat(dates))[0], np.tile(field, 2))
    with pytest.raises(tuner.InputError, match="are in both"):
        read(table[::2], table[1::2])
    assert run(save(table), test=save(earth_engine(1)[0], "test.csv")).n_test == 960


@pytest.mark.parametrize("options", [{}, {"blocks": "300m"}])
@pytest.mark.parametrize("ids", [False, True])
def test_polygons_in_both_tables_are_refused(options, ids):
    table, field, cols, rows = pixels()
    table = table.assign(x=10 * cols, y=10 * rows, **({"polygon": field} if ids else {}))
    with pytest.raises(tuner.InputError, match="are in both"):
        read(table[::2], table[1::2], **options)
    assert len(read(table[:480], table[480:], **options)[1]) == 480


def test_a_few_test_pixels_in_training_fields_are_left_out():
    table, _, cols, rows = pixels()
    table = table.assign(x=10 * cols, y=10 * rows)
    test = read(table[:488], table[488:])[1]
    assert test.rows.tolist() == list(range(8, 472))
    assert "left out 8 of 472 rows that neighbour training pixels" in test.notes[0]


def test_ids_that_restart_in_each_file_are_different_groups():
    table, field, *_ = pixels()
    parts = table[:480].assign(poly=field[:480]), table[480:].assign(poly=59 - field[480:])
    files = [save(part, f"{n}.csv") for n, part in enumerate(parts)]
    assert same_partition(read_samples(TableSource(train=files))[0], field)
    later = save(pixels(seed=1)[0][480:].assign(poly=59 - field[480:]), "later.csv")
    samples = read_samples(TableSource(train=[*files, later]))[0]
    assert same_partition(samples, np.r_[field, field[480:]])
    with pytest.raises(tuner.InputError, match="are in both"):
        read_samples(TableSource(train=files, test=later))


@pytest.mark.parametrize(
    "name",
    [
        "landsat8_sr_samples/samples.csv",
        "modis_mato_grosso/samples_ndvi.csv",
        "shuttle/shuttle.csv",
        "statlog_landsat/train.csv",
        "uci_covertype_sample/covertype_15120.csv",
        "uci_crowdsourced_mapping/train.csv",
        "uci_urban_land_cover/train.csv",
        "uci_urban_land_cover/test.csv",
        "uci_wilt/train.csv",
    ],
)
def test_public_tables_are_taken_as_they_are(name):
    x, _, groups = tuner.read_labelled(public(name))
    pd.testing.assert_frame_equal(x, pd.read_csv(public(name)).drop(columns="class").astype(float))
    assert groups is None


def test_only_the_true_repeats_of_a_public_table_are_grouped():
    path = public("modis_mato_grosso/samples_4bands.csv")
    table, samples = pd.read_csv(path), read_samples(TableSource(train=path))[0]
    assert samples.features == list(table.drop(columns="class"))
    assert undivided(samples, table.groupby(list(table)).ngroup()) == 1
    assert len(set(samples.group_codes())) == len(table.drop_duplicates()) == len(table) - 15


@pytest.mark.parametrize("name", ["ndvi", "4bands"])
def test_a_class_in_one_cluster_of_points_can_still_be_assessed(name):
    table = pd.read_csv(public(f"modis_mato_grosso/samples_{name}.csv"))
    places = pd.read_csv(public(f"modis_mato_grosso/samples_{name}_locations.csv"))
    samples = read(table.assign(lon=places["longitude"], lat=places["latitude"]))[0]
    assert undivided(samples, places.groupby(["longitude", "latitude"]).ngroup()) == 1
    assert pd.Series(samples.group_codes()).groupby(samples.labels).nunique().min() > 1
