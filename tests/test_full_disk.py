import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.disks import PAGE, contents, leaving, small_disk
from tests.helpers import QUICK_OPTIONS, TUNER, cli, essence, frame, run, save
from tests.scenes import bands, layer, raster, read, train
from tuner.data.writing import write_tables
from tuner.geo.io.writing import Draft


@pytest.fixture
def disk():
    with small_disk() as folder:
        yield folder


def sweep(disk, arguments, check, earlier=(), steps=6):
    """Run a command with ever more nearly enough room, as found by bisection, and with far less.

    It must either write what `check` accepts, or say why not and leave the `earlier` files.
    """

    def succeeds(pages):
        shutil.rmtree(disk / "to", ignore_errors=True)
        (disk / "to").mkdir()
        for name in earlier:
            (disk / "to" / name).write_text('earlier writer="tuner"')
        before = contents(disk / "to")
        with leaving(disk, pages * PAGE):
            done = cli(*arguments)
        if done.exit_code == 0:
            check(disk / "to")
            return True
        assert (done.exit_code, done.stderr.count("Error")) == (1, 1), done.stderr
        assert "space left" in done.stderr.lower() or "disk is full" in done.stderr
        assert ".tuner-" not in done.stderr
        assert contents(disk / "to") == before
        assert sorted(path.name for path in (disk / "to").iterdir()) == sorted(earlier)
        return False

    low, high = 0, 4096
    assert succeeds(high)
    assert not succeeds(low)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if succeeds(middle) else (middle, high)
    for pages in {int(pages) for pages in np.linspace(1, high, steps)}:
        succeeds(pages)


@pytest.mark.parametrize(
    "more",
    [
        ["--probabilities", "{}/p.tif", "--novelty", "{}/n.tif"],
        ["--min-unit", "9"],
    ],
)
def test_rasters_are_replaced_all_whole_or_not_at_all(disk, more, capfd):
    train()
    raster("large.tif", bands(540, noise=600))

    def command(folder):
        options = (option.format(folder) for option in more)
        return "predict", "out", "large.tif", "--force", "--out", f"{folder}/map.tif", *options

    assert cli(*command("roomy")).exit_code == 0
    expected = contents("roomy")

    def check(folder):
        assert contents(folder) == expected

    sweep(disk, command(disk / "to"), check, list(expected))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_table_is_replaced_whole_or_not_at_all(disk, name):
    run(save(frame((400, 400, 400))), out="out")
    workbook = partial(pd.read_excel, engine="openpyxl")
    reader = {"t.csv": pd.read_csv, "t.parquet": pd.read_parquet, "t.xlsx": workbook}[name]
    assert cli("predict", "out", "train.csv", "--out", name).exit_code == 0

    def check(folder):
        pd.testing.assert_frame_equal(reader(folder / name), reader(name))

    sweep(disk, ["predict", "out", "train.csv", "--out", disk / "to" / name], check, [name])


def test_of_two_tables_none_is_replaced_if_the_second_does_not_fit(disk):
    first, second = disk / "first.csv", disk / "second.csv"
    first.write_text("earlier")
    with leaving(disk, 4 * PAGE), pytest.raises(tuner.Outage, match=r"second\.csv .* No space"):
        write_tables({first: {"a": np.arange(9.0)}, second: {"a": np.arange(99_999.0)}})
    assert contents(disk) == {"first.csv": b"earlier"}


@pytest.mark.parametrize("name", ["p.gpkg", "p.shp", "p.geojson"])
def test_a_sample_appears_whole_or_not_at_all(disk, name):
    raster("map.tif", np.arange(3600).reshape(60, 60).astype("uint8") % 3 + 1)
    assert cli("sample", "map.tif", "--out", f"roomy/{name}").exit_code == 0
    sizes = {file: len(content) for file, content in contents("roomy").items()}

    def check(folder):
        pd.testing.assert_frame_equal(layer(folder / name), layer(f"roomy/{name}"))
        assert {file: len(content) for file, content in contents(folder).items()} == sizes

    sweep(disk, ["sample", "map.tif", "--out", disk / "to" / name], check, steps=20)


def test_a_report_is_replaced_whole_or_not_at_all(disk):
    run(save(frame()), out="out")

    def check(folder):
        assert (folder / "r.html").read_bytes() == Path("out/report.html").read_bytes()

    sweep(disk, ["report", "out", "--out", disk / "to/r.html"], check, ["r.html"], steps=3)


@pytest.mark.parametrize("again", [False, True])
def test_a_job_says_that_the_disk_is_full_keeps_its_earlier_result_and_goes_on(disk, again):
    train(out="whole")
    size, out = sum(map(len, contents("whole").values())), disk / "out"
    command = "run", "whole/job.yaml", "--no-tracking", "--out", out
    statuses = set()
    for free in np.linspace(0, 2.6 if again else 1.6, 8) * size:
        shutil.rmtree(out, ignore_errors=True)
        if again:
            shutil.copytree("whole", out)
        with leaving(disk, int(free)):
            done = cli(*command)
        statuses.add(done.exit_code)
        assert done.stderr.count("Error") == done.exit_code, done.stderr
        if again:
            assert essence(out) == essence("whole")
        if done.exit_code:
            assert cli(*command).exit_code == 0
        assert essence(out) == essence("whole")
        assert contents(out).keys() == contents("whole").keys()
        assert len(layer(out / "polygons.gpkg")) == 36
    assert statuses == {0, 1}


def test_standard_output_on_a_full_disk_is_an_outage_too(disk):
    command = *TUNER, "run", save(frame()), *QUICK_OPTIONS, "--no-tracking", "--json"
    with (disk / "result.json").open("w") as output, leaving(disk, 0):
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: The output cannot be written: No space")


def test_blocks_that_a_draft_loses_without_a_word_are_noticed(monkeypatch):
    """As when a disk is full for a moment: the file has its length, and a hole."""
    train()
    tuner.predict_map("out", None, "map.tif", novelty="n.tif")
    before, close = read("n.tif"), Draft.close

    def losing(draft):
        close(draft)
        if draft.dtype == "float32" and draft.path.exists():
            size = draft.path.stat().st_size
            os.truncate(draft.path, PAGE)
            os.truncate(draft.path, size)

    monkeypatch.setattr(Draft, "close", losing)
    with pytest.raises(tuner.Outage, match=r"n\.tif cannot be written"):
        tuner.predict_map("out", None, "map.tif", novelty="n.tif")
    assert np.array_equal(read("n.tif"), before)
