"""A scene that is sent to the service is read there as it is here."""

from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.geo.downloads import item, landsat_folder, safe, saved, tarred, zipped
from tests.geo.products import landsat, sentinel
from tests.geo.test_class_names import esri_table
from tests.helpers import QUICK_OPTIONS, cli
from tests.scenes import NAMES, bands, box, raster, read, squares, truth, vectors


def _old_sentinel():
    files, metadata = sentinel("20200612", "0214")
    metadata.unlink()  # so that only a folder's name says that it has no offset
    return files, None


def _check_the_same(api, *options):
    for out, more in ("here", ["--no-tracking"]), ("there", ["--server", api.address]):
        done = cli("run", *options, *QUICK_OPTIONS, *more, "--out", out)
        assert done.exit_code == 0, done.stderr
    here, there = tuner.load("here"), tuner.load("there")
    assert there.model().profile == here.model().profile
    assert (there.classes, there.notes) == (here.classes, here.notes)
    return there


@pytest.mark.parametrize("make", [sentinel, _old_sentinel, landsat])
def test_a_product_goes_with_its_metadata(api, make):
    options = "--labels", vectors("a.geojson", squares()), "--features", "ndvi: {red: 3, nir: 4}"
    result = _check_the_same(api, "--image", *make()[0], *options)
    assert result.model().profile.typical[0] == pytest.approx(0.083, abs=0.001)
    tuner.predict_map(result, None, "map.tif")
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.9


def test_a_band_as_the_mask_and_the_labels_names_arrive(api):
    stack = raster("stack.tif", np.float32([*bands(), np.eye(60)]))
    labels = esri_table(["Unclassified", *NAMES])
    result = _check_the_same(api, "--image", stack, "--mask", f"{stack}#5", "--labels", labels)
    assert (len(result.features), result.classes) == (4, list(NAMES))


@pytest.mark.parametrize("key", ["image", "test_image"])
def test_metadata_beyond_the_root_is_refused(api, key):
    files, metadata = landsat()
    (folder := api.root / Path.cwd().name).mkdir()
    (folder / metadata.name).symlink_to(metadata.resolve())
    band = str(Path(files[0]).rename(folder / files[0]))
    labels, plain = str(vectors(folder / "a.geojson", squares())), api.root / f"{key}.tif"
    data = {"image": str(raster(plain, bands())), "labels": labels, "test": labels, key: band}
    answer = api("POST", "/jobs", json={"data": data})
    assert (answer.status_code, f"{metadata.name} leads outside" in answer.text) == (422, True)


@pytest.mark.parametrize("make", [lambda: zipped(safe()), lambda: tarred(landsat_folder())])
def test_an_archive_is_read_in_place_within_its_area(api, make):
    files = "--labels", vectors("a.geojson", squares())
    files += "--aoi", vectors("area.geojson", [(box(0, 0, 50), "")])
    result = _check_the_same(api, "--image", make(), *files, "--features", "bands, ndvi")
    tuner.predict_map(result, None, "map.tif")
    assert np.array_equal(read("map.tif", 1), truth(50) + 1)


def test_no_stac_item_or_address_is_followed(api):
    labels = str(vectors(api.root / "stac_labels.geojson", squares()))
    listed = saved(item(base=str(Path.cwd())), api.root / "item.json")
    for image in listed, f"{api.address}/health", f"{api.address}/health".replace("//", "/"):
        answer = api("POST", "/jobs", json={"data": {"image": str(image), "labels": labels}})
        assert answer.status_code == 422
        assert ("is STAC" if image is listed else "leads outside") in answer.text
    done = cli("run", "--image", safe(), "--labels", labels, "--server", api.address)
    assert (done.exit_code, "as a zip" in done.stderr) == (2, True)
