import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil

import tuner
from tests.disks import contents
from tests.helpers import background, cli, frame, run, save, wait_until
from tests.scenes import bands, raster, train, truth
from tuner._common.files import check_outputs, expand, replacing_all, write_whole
from tuner.apply.inputs import job_files
from tuner.geo.io.parts import with_parts

WRITER = """
import pathlib, time
from tuner._common.files import replacing
with replacing(pathlib.Path("slow.txt")) as draft:
    draft.write_text("half")
    time.sleep(600)
"""


def test_the_next_writer_clears_a_killed_ones_draft_and_not_a_living_ones():
    with background([sys.executable, "-c", WRITER]) as writer:
        wait_until(lambda: list(Path().glob(".tuner-*/slow.txt")))
        write_whole(Path("a.txt"), b"a")
        assert list(Path().glob(".tuner-*/slow.txt"))
        writer.kill()
        writer.wait()
        write_whole(Path("b.txt"), b"b")
    assert sorted(path.name for path in Path().iterdir()) == ["a.txt", "b.txt"]


def test_many_writers_in_one_folder_leave_each_other_alone():
    names = [str(number) for number in range(600)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: write_whole(Path(name), name.encode()), names))
    assert contents(".") == {name: name.encode() for name in names}


def test_if_one_file_cannot_take_its_place_the_others_are_taken_back():
    Path("old.txt").write_text("earlier")
    paths = [Path("old.txt"), Path("new.txt"), Path("blocked.txt")]
    with pytest.raises(tuner.InputError, match=r"blocked\.txt"), replacing_all(paths) as drafts:
        for draft in drafts:
            draft.write_text("later")
        Path("blocked.txt").mkdir()
    assert contents(".") == {"old.txt": b"earlier"}


def check_refused(*arguments):
    before = contents(".")
    done = cli(*arguments)
    assert (done.exit_code, "Choose another" in done.stderr) == (2, True), done.stderr
    assert contents(".") == before


def test_no_raster_replaces_a_file_of_the_job_by_any_name():
    raster("part.tif", bands())
    rasterio.shutil.copy("part.tif", "inner.vrt", driver="VRT")
    text = Path("inner.vrt").read_text().replace("part.tif", "inner.vrt")
    Path("scene.vrt").write_text(text)
    labels = raster("labels.png", truth().astype("uint8") + 1, driver="PNG")
    clouds = raster("clouds.tif", np.zeros((60, 60), "uint8"))
    train(image="scene.vrt", labels=labels, mask=clouds)
    other = raster("other.tif", bands(seed=1))
    Path("link.tif").symlink_to("part.tif")
    Path("here").symlink_to(".")
    os.link("part.tif", "twin.tif")
    assert cli("predict", "out", "--out", "map.tif").exit_code == 0
    names = "part.tif", "link.tif", "here/part.tif", "twin.tif", "clouds.tif", "other.tif"
    for name in *names, "labels.tif", "out/quicklook.tif":  # whose previews are the files at risk
        check_refused("predict", "out", other, "--out", name)
    for name in names:
        check_refused("predict", "out", other, "--out", "map.tif", "--novelty", name)
        check_refused("features", "out", "--image", other, "--out", name)
    check_refused("features", "--image", "scene.vrt", "--out", "part.tif")
    rasterio.shutil.copy("map.tif", "map.vrt", driver="VRT")
    shutil.copy("map.tif", "second.tif")
    check_refused("compare", "map.vrt", "second.tif", "--agreement", "map.tif")
    for _ in range(2):  # a map in the result's folder, and the one before it, are no inputs
        assert cli("predict", "out", "--out", "out/map.tif").exit_code == 0


def test_a_jobs_files_are_its_data_and_its_folders_even_without_its_plug_in():
    run(save(frame()), test=save(frame(seed=1), "test.csv"), out="out")
    job = Path("out/job.yaml")
    job.write_text(job.read_text().replace("grid:", "absent:"))
    result = tuner.load("out")
    for name in "train.csv", "test.csv", "out/predictions.csv", *Path("out/tables").iterdir():
        with pytest.raises(tuner.InputError, match="the input"):
            check_outputs([Path(name)], job_files(result))
    check_outputs([Path("out/report.html"), Path(save(frame(), "other.csv"))], job_files(result))
    Path("page.html").symlink_to("train.csv")
    check_refused("report", "out", "--out", "page.html")


def test_the_parts_of_a_file_are_found():
    raster("scene.img", bands(), driver="ENVI")
    source = '<SrcDataSource relativeToVRT="1">points.csv</SrcDataSource>'
    Path("p.vrt").write_text(
        f"<OGRVRTDataSource><OGRVRTLayer>{source}</OGRVRTLayer></OGRVRTDataSource>"
    )
    Path("a.shp").touch()
    found = {path.name for path in with_parts(map(Path, ["scene.img", "p.vrt", "a.shp#layer"]))}
    assert found >= {"scene.hdr", "points.csv", "a.dbf", "a.prj"}


def test_a_sample_replaces_no_part_of_another_file():
    raster("map.bil", truth().astype("uint8") + 1, driver="EHdr")
    assert Path("map.prj").exists()
    check_refused("sample", "map.bil", "--out", "map.shp")


def test_a_pattern_may_name_a_part_of_each_file():
    for name in "s_2.tif", "s_10.tif":
        Path(name).touch()
    assert expand("s_*.tif#fmask") == [Path("s_2.tif#fmask"), Path("s_10.tif#fmask")]
