"""Which words are an option's files, once a shell has expanded its patterns."""

from pathlib import Path

import numpy as np
import pytest
import typer
import yaml

import tuner
from tests.helpers import QUICK_OPTIONS, cli
from tests.scenes import bands, raster, squares, vectors
from tuner.cli.main import app

MASKS = "m.tif s_mask.tif c_may.tif c_june.tif 20210101_scl.tif 20210202_scl.tif L8_QA_PIXEL.tif"
MAPS = "a.tif b.tif ref.tif ref_n.tif ref_s.tif ref_a.tif map_a.tif map_b.tif x_ref.tif x_rf.tif"


def _parsed(line):
    name, *words = line.split()
    words += ["--out", "o.tif"] * (name in ("predict", "features"))
    found = typer.main.get_command(app).commands[name].make_context(name, words).params
    lists = {key: files for key, files in found.items() if isinstance(files, list | tuple)}
    return "; ".join(f"{key} {' '.join(map(str, v))}" for key, v in sorted(lists.items()) if v)


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("run --test test.csv train.csv", "sources train.csv; test test.csv"),
        ("run --test s1.csv s2.csv", "sources s2.csv; test s1.csv"),
        ("run --test t.csv a.csv --broad b.csv", "broad b.csv; sources a.csv; test t.csv"),
        ("run a.csv b.csv --test c.csv d.csv", "sources a.csv b.csv; test c.csv d.csv"),
        ("run --test test_a.csv test_b.csv tr.csv", "sources tr.csv; test test_a.csv test_b.csv"),
        ("run --test x_te.csv x_tr1.csv x_tr2.csv", "sources x_tr1.csv x_tr2.csv; test x_te.csv"),
        ("run --test te_a.csv tr_a.csv tr_b.csv", "sources tr_a.csv tr_b.csv; test te_a.csv"),
        ("run --test t.csv u.csv --json -- a.csv", "sources a.csv; test t.csv u.csv"),
        ("run --image a.tif job.yaml", "image a.tif; sources job.yaml"),
        ("run --image=a.tif a.tif.aux.xml b.tif", "image a.tif b.tif"),
        ("run --labels n.json s.json job.json", "labels n.json s.json; sources job.json"),
        ("run --image a.tif --mask m.tif b.tif --mask c", "image a.tif; mask m.tif b.tif c"),
        ("run j.yaml --test-image a b --test-mask c d",
         "sources j.yaml; test_image a b; test_mask c d"),
        ("run j.yaml --legend a b --dates c d", "dates c d; legend a b; sources j.yaml"),
        ("features --image a.tif b.tif result", "image a.tif b.tif; sources result"),
        ("predict --mask m.tif result s.tif", "inputs s.tif; mask m.tif"),
        ("predict --mask m.tif a.tif result", "mask m.tif a.tif"),
        ("predict result --mask m.tif s.tif", "inputs s.tif; mask m.tif"),
        ("predict result --mask s_mask.tif s_bands.tif", "inputs s_bands.tif; mask s_mask.tif"),
        ("predict result --mask L8_QA_PIXEL.tif L8_SR_B1.tif",
         "inputs L8_SR_B1.tif; mask L8_QA_PIXEL.tif"),
        ("predict result --mask c_may.tif c_june.tif", "mask c_may.tif c_june.tif"),
        ("predict result --mask 20210101_scl.tif 20210202_scl.tif s.tif",
         "inputs s.tif; mask 20210101_scl.tif 20210202_scl.tif"),
        ("predict result s.tif --mask m.tif a.tif", "inputs s.tif; mask m.tif a.tif"),
        ("predict result --dates d.txt e.txt s.tif", "dates d.txt e.txt; inputs s.tif"),
        ("compare --labels p.gpkg a.tif b.tif", "inputs a.tif b.tif; labels p.gpkg"),
        ("compare --labels p.gpkg q.csv a.tif", "inputs a.tif; labels p.gpkg q.csv"),
        ("compare --legend l.csv a.tif b.tif", "inputs a.tif b.tif; legend l.csv"),
        ("compare a.tif --labels ref.tif b.tif", "inputs a.tif b.tif; labels ref.tif"),
        ("compare a.tif --labels ref_n.tif ref_s.tif", "inputs a.tif; labels ref_n.tif ref_s.tif"),
        ("compare --labels ref_a.tif map_a.tif map_b.tif",
         "inputs map_a.tif map_b.tif; labels ref_a.tif"),
        ("compare --labels x_ref.tif x_rf.tif", "inputs x_rf.tif; labels x_ref.tif"),
    ],
)  # fmt: skip
def test_words_go_to_their_option_unless_they_are_arguments(line, meaning):
    Path("result").mkdir()
    for name in *MASKS.split(), *MAPS.split(), "L8_SR_B1.tif":
        raster(name, np.ones((2, 2), np.uint8))
    raster("s.tif", bands(2)), raster("s_bands.tif", bands(2))
    vectors("n.json", squares()), vectors("s.json", squares())
    Path("job.json").write_text("{}")
    assert _parsed(line) == meaning


@pytest.mark.parametrize("tables", ["a.csv b.csv train.csv", "s_1.csv s_2.csv s_3.csv"])
def test_tables_that_could_train_or_test_are_refused(tables):
    done = cli("run", "--test", *tables.split())
    assert done.exit_code == 2
    assert "Put the training tables before the options" in done.stderr


def test_a_series_from_patterns_is_run_stored_and_mapped():
    for n in 1, 2, 3:
        cloud = np.zeros((60, 60), np.uint8)
        cloud[:20] = n == 2
        raster(f"bands{n}.tif", np.where(cloud, 9000, bands(seed=n)), list("abcd"))
        raster(f"cloud{n}.tif", cloud)
        vectors(f"labels{n}.geojson", squares(rows=[2 * n - 2, 2 * n - 1]))
        Path(f"dates{n}.txt").write_text(f"2021-0{n}-01\n")
    masks = sorted(Path().glob("cloud?.tif"))
    files = "--image", "bands?.tif", "--mask", *masks, "--dates", "dates?.txt"
    labels = "--labels", "labels[12].geojson", "--test", "labels3.geojson"
    done = cli("run", *files, *labels, *QUICK_OPTIONS, "--no-tracking", "--out", "out")
    assert done.exit_code == 0, done.stderr
    assert (tuner.load("out").n_train, tuner.load("out").n_test) == (24 * 36, 12 * 36)
    data = yaml.safe_load(Path("out/job.yaml").read_text())["data"]
    assert [len(data[key]) for key in ("image", "mask", "dates", "labels")] == [3, 3, 3, 2]
    assert data["test"] == str(Path("labels3.geojson").resolve())
    done = cli("predict", "out", "--mask", *masks, "--dates", "dates?.txt", "--out", "map.tif")
    assert done.exit_code == 0, done.stderr
    assert "`tuner compare map.tif --labels points.gpkg --out report`" in done.stderr
    again = tuner.extract("out/job.yaml", labels=Path().glob("labels[21]*"))
    assert len(again) == 24 * 36
