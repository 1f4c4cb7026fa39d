"""Downloads and their companions, after people have renamed, repacked or saved them again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

import tuner
from tests.geo.downloads import hls, item, landsat_folder, safe, saved
from tests.geo.test_downloads import CLOUD, assert_ground, features
from tests.scenes import bands, box, raster, vectors
from tuner.geo.scene.dates import read_dates


def gathered(*paths, folder="downloads"):
    Path(folder).mkdir(exist_ok=True)
    for path in paths:
        shutil.move(path, folder)
    return Path(folder)


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def packed(folder, name="My scene (1).ZIP", inner=str):
    with zipfile.ZipFile(name, "w") as archive:
        for file in files_of(folder):
            archive.writestr(inner(file), file.read_bytes())
            archive.writestr(inner("__MACOSX" / file.with_name(f"._{file.name}")), b"\0\5")
    shutil.rmtree(folder)
    return Path(name)


def renamed(folder, rename, move=shutil.move):
    for file in files_of(folder):
        if (name := rename(file)) != file.name:
            move(file, file.with_name(name))
    return folder


def again(file):
    return f"{file.stem} (1){file.suffix}" if file.suffix.lower() in (".tif", ".jp2") else file.name


MAKERS = {
    "Sentinel-2": lambda: safe(cloudy=CLOUD),
    "Landsat": lambda: landsat_folder(cloudy=CLOUD),
    "HLS": lambda: gathered(*hls(cloudy=CLOUD), folder="hls"),
}
CHANGES = {
    "zipped on a Mac": packed,
    "zipped by PowerShell": lambda top: packed(top, inner=lambda f: str(f).replace("/", "\\")),
    "a renamed zip in a folder": lambda top: gathered(packed(top)),
    "small letters": lambda top: renamed(top, lambda file: file.name.lower()),
    "capitals": lambda top: renamed(top, lambda file: file.name.upper()),
    "downloaded again": lambda top: renamed(top, again),
    "downloaded twice": lambda top: renamed(top, again, shutil.copy),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("maker", MAKERS)
def test_it_gives_what_the_download_does(maker, change):
    assert_ground(features(CHANGES[change](MAKERS[maker]()))[1])


def test_no_date_of_a_folder_is_lost_for_its_name_or_for_being_a_link():
    folder = gathered(safe("20230612"), packed(safe("20230720"), "july.zip"))
    (folder / (third := safe("20230830"))).symlink_to(third.resolve())
    assert features(folder, "red")[0] == [f"B04 2023-{day}" for day in ("06-12", "07-20", "08-30")]


@pytest.mark.parametrize("other", [{"day": "20230720"}, {"tile": "33TUM"}])
def test_the_bands_of_two_products_under_one_metadata_file_are_refused(other):
    first, second = safe(), safe(**other)
    folder = gathered(*files_of(first), *second.rglob("T*.jp2"))
    with pytest.raises(tuner.InputError, match="several products together"):
        features(folder)


def test_an_order_of_zips_and_a_folder_without_products_say_what_they_are():
    with pytest.raises(tuner.InputError, match=r"holds the archives 'a\.zip'\. Unpack"):
        features(packed(gathered(packed(safe(), "a.zip")), "order.zip"))
    with pytest.raises(tuner.InputError, match="holds no product"):
        features(gathered(raster("scene.tif", bands())))


def test_stac_as_a_list_with_nulls_and_escaped_names():
    content = item("a b", cloudy=CLOUD)
    for asset in content["assets"].values():
        asset["href"] = asset["href"].replace(" ", "%20")
        asset.get("raster:bands", [{}])[0].update(nodata=None, unit=None)
    Path("items.json").write_text(json.dumps([content]))
    assert_ground(features("items.json")[1])
    content["assets"]["red"]["raster:bands"][0]["scale"] = float("nan")
    with pytest.raises(tuner.InputError, match="the scale is nan"):
        features(saved(content))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("around", ["{}", "Areas\n\n{}\n\n"])
def test_an_area_in_a_table(delimiter, around):
    table = pd.DataFrame({"name": ["pit"], "WKT": [box(5, 10, 20).wkt]})
    Path("area.csv").write_text(around.format(table.to_csv(sep=delimiter, index=False)))
    found = features(raster("scene.tif", bands()), "bands", aoi="area.csv")[1]
    assert np.array_equal(found, bands()[:, 10:30, 5:25])


def test_an_area_in_metres_that_passes_for_degrees_is_said_to_lack_its_crs():
    area = vectors("area.geojson", [(box(5, 10, 20), "pit")], "EPSG:4326")
    with pytest.raises(tuner.InputError, match="has no CRS"):
        features(raster("scene.tif", bands()), "bands", aoi=area)


def test_dates_under_comments_and_in_other_spellings():
    (path := Path("dates.csv")).write_text(
        "# Saved 2024-01-05\nSentinel-2 dates 2021\n# Source: here\n2021-03-01\n2021-06-13\n"
    )
    assert read_dates(path) == ["2021-03-01", "2021-06-13"]
    for first in "1 Feb 2021", "01-Feb-21", "February 1, 2021":
        path.write_text(f"{first}\n2021-03-01\n2021-06-13\n")
        with pytest.raises(tuner.InputError, match=f"line 1: '{first}' is not a date"):
            read_dates(path)
    pd.DataFrame({"date": ["2021-03-01", "2021-06-13"]}).to_excel("dates.xlsx")
    Path("folder").mkdir()
    for name, cause in ("dates.xlsx", "Save the dates as CSV"), ("folder", "cannot be read"):
        with pytest.raises(tuner.InputError, match=cause):
            read_dates(Path(name))


def test_many_features_are_stored_band_by_band():
    values = np.arange(1.0, 34 * 4 + 1).reshape(34, 2, 2)
    assert np.array_equal(features(raster("scene.tif", values), "bands")[1], values)
    with rasterio.open("f.tif") as dataset:
        assert dataset.profile["interleave"] == "band"
