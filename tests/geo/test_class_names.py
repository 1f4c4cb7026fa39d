"""A label raster's own names for its codes."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest

import tuner
from tests.scenes import NAMES, job, raster, read, train, truth

INNER = np.isin(np.arange(60) % 10, range(2, 8))
CODES = np.uint8((truth() + 1) * np.outer(INNER, INNER))


def envi(names, codes=CODES):
    raster("roi.dat", codes, driver="ENVI")
    header = Path("roi.hdr").read_text().replace("ENVI Standard", "ENVI Classification")
    listed = ",\n ".join(names)
    Path("roi.hdr").write_text(f"{header}classes = {len(names)}\nclass names = {{\n {listed}}}\n")
    Path("roi.dat.aux.xml").unlink(missing_ok=True)
    return "roi.dat"


def _beside(content):
    raster("roi.tif", CODES)
    band = f'<PAMDataset><PAMRasterBand band="1">{content}</PAMRasterBand></PAMDataset>'
    Path("roi.tif.aux.xml").write_text(band)
    return "roi.tif"


def categories(names):
    entries = "".join(f"<Category>{name}</Category>" for name in names)
    return _beside(f"<CategoryNames>{entries}</CategoryNames>")


def gdal_table(names):
    fields = "".join(
        f'<FieldDefn index="{n}"><Name>{name}</Name><Type>{kind}</Type><Usage>0</Usage></FieldDefn>'
        for n, (name, kind) in enumerate([("Value", 0), ("Class_Name", 2)])
    )
    rows = "".join(f'<Row index="{n}"><F>{3 - n}</F><F>{names[3 - n]}</F></Row>' for n in range(4))
    return _beside(f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>")


def esri_table(names):
    columns = [np.arange(4), np.array(names, object)], ["VALUE", "CLASSNAME"]
    pyogrio.raw.write("roi.tif.vat.dbf", None, *columns, driver="ESRI Shapefile")
    return raster("roi.tif", CODES)


@pytest.mark.parametrize("form", [envi, categories, gdal_table, esri_table])
@pytest.mark.parametrize("zero", ["Unclassified", "No Data", "background"])
def test_names_are_taken_and_one_that_is_no_class_is_unlabelled(form, zero):
    pixels = tuner.extract(job(labels=form([zero, *NAMES])))
    assert pixels["class"].value_counts().to_dict() == dict.fromkeys(NAMES, 432)


def test_a_legend_that_leaves_every_code_out_is_refused():
    Path("legend.csv").write_text("code,class\n0,\n1,\n2,\n3,\n")
    with pytest.raises(tuner.InputError, match=r"roi\.tif leaves no labelled pixel"):
        tuner.extract(job(labels=raster("roi.tif", CODES), legend="legend.csv"))


def test_the_map_keeps_the_codes_of_the_names():
    result = train(labels=envi(["Unclassified", "c", "a", "b"]))
    tuner.predict_map(result, None, "map.tif")
    assert sorted(result.classes) == ["a", "b", "c"]
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["background", "building"], {"background", "building"}),
        (["water", "land"], {"water", "land"}),
        (["Unclassified", "a", "b", "Masked Pixels"], {"a", "b"}),
    ],
)
def test_0_is_a_class_if_it_is_named_as_one(names, classes):
    labels = envi(names, CODES.clip(0, len(names) - 1))
    assert set(tuner.extract(job(labels=labels))["class"]) == classes
