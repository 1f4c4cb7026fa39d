"""Several files of labels, and what a file of labels says of itself."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from rasterio.crs import CRS
from rasterio.warp import transform_geom

import tuner
from tests.scenes import NAMES, ORIGIN, UTM, box, job, layer, raster, squares, train, truth, vectors

ED50 = "EPSG:23033"  # the same numbers as UTM, some 200 m away


def _in(crs, features):
    return [(shapely.geometry.shape(transform_geom(UTM, crs, s)), name) for s, name in features]


def _shapefile(name, features, crs=UTM):
    shapes, labels = zip(*features, strict=True)
    fields = [np.array(labels, object)], ["Class"]
    pyogrio.raw.write(name, shapely.to_wkb(shapes), *fields, geometry_type="Polygon", crs=crs)
    return name


def _assert_as_one_clean_file(**data):
    found, clean = tuner.extract(job(**data)), tuner.extract(job())
    assert found.drop(columns="group").equals(clean.drop(columns="group"))
    assert np.array_equal(pd.factorize(found["group"])[0], pd.factorize(clean["group"])[0])


def _codes():
    inner = np.isin(np.arange(60) % 10, range(2, 8))
    return ((truth() + 1) * np.outer(inner, inner)).astype(np.uint8)


def test_files_of_any_kind_and_crs_all_count():
    vectors("part_1.geojson", _in("EPSG:4326", squares(rows=[0, 1])), "EPSG:4326")
    _shapefile("part_2.shp", _in(ED50, squares(rows=[2])), ED50)
    pd.DataFrame(squares(rows=[3]), columns=["wkt", "class"]).to_csv("part_3.csv")
    raster("part_4.tif", _codes()[40:], nodata=0, transform=ORIGIN @ ORIGIN.translation(0, 40))
    with pytest.raises(tuner.InputError, match=r"part_4\.tif labels by codes.*--legend"):
        tuner.extract(job(labels="part_*"))
    Path("legend_a.csv").write_text("code,class\n1,forest\n2,urban\n")
    Path("legend_b.csv").write_text("code;class\n3;water\n")
    _assert_as_one_clean_file(labels="part_*", legend="legend_?.csv")
    train(labels="part_*", legend=["legend_a.csv", "legend_b.csv"])
    polygons = layer("out/polygons.gpkg").set_index("source_id")
    assert polygons["pixels"].tolist() == [36] * 36
    assert polygons.loc["part_2.shp:0", "shape"].hausdorff_distance(box(2, 22)) < 0.1
    assert polygons.loc["part_4.tif:1", "shape"].equals(box(2, 42))


def test_a_field_that_crosses_two_rasters_is_one_and_disputed_pixels_are_left_out(caplog):
    raster("top.tif", _codes()[:25], nodata=0)
    raster("low.tif", _codes()[23:], nodata=0, transform=ORIGIN @ ORIGIN.translation(0, 23))
    pixels = tuner.extract(job(labels=["top.tif", "low.tif"]))
    assert pixels.groupby("group").size().tolist() == [36] * 36
    other = vectors("other.geojson", [(box(2, 2, 3), 2)])
    assert len(tuner.extract(job(labels=["top.tif", "low.tif", other]))) == 36 * 36 - 9
    assert "different classes are left out: 9" in caplog.text


def test_a_group_binds_across_files():
    for half in 0, 1:
        features = squares(rows=range(3 * half, 3 * half + 3))
        vectors(f"half{half}.geojson", [(*f, {"farm": n % 6}) for n, f in enumerate(features)])
    pixels = tuner.extract(job(labels="half?.geojson", group="farm"))
    assert pixels.groupby("group").size().tolist() == [216] * 6


def test_a_given_crs_is_for_the_files_that_lack_one():
    pd.DataFrame(_in(ED50, squares(rows=range(3))), columns=["wkt", "class"]).to_csv("bare.csv")
    known = vectors("known.geojson", squares(rows=range(3, 6)))
    _assert_as_one_clean_file(labels=["bare.csv", known], crs=ED50)
    result = train(labels=known, test="bare.csv", crs=ED50)
    assert (result.n_train, result.n_test, result.best.test.overall_accuracy) == (648, 648, 1)


@pytest.mark.parametrize("form", ["declared", "wkt", "missing", "null", "geoarrow"])
def test_geoparquet_says_its_crs(form):
    crs = {"missing": "EPSG:4326", "null": UTM}.get(form, ED50)
    shapes, labels = zip(*_in(crs, squares()), strict=True)
    column = {"encoding": "WKB", "crs": CRS.from_string(crs).to_dict(projjson=True)}
    cells = pa.array(shapely.to_wkb(shapes))
    if form == "geoarrow":
        column["encoding"] = "polygon"
        cells = pa.array([[[{"x": x, "y": y} for x, y in s.exterior.coords]] for s in shapes])
    elif form == "missing":
        del column["crs"]
    elif form != "declared":
        column["crs"] = CRS.from_string(crs).to_wkt() if form == "wkt" else None
    geo = {"primary_column": "outline", "columns": {"outline": column}}
    table = pa.table({"class": labels, "outline": cells}, metadata={"geo": json.dumps(geo)})
    pyarrow.parquet.write_table(table, "labels.parquet")
    _assert_as_one_clean_file(labels="labels.parquet")


@pytest.mark.parametrize("form", ["text", "hex"])
def test_postgis_says_its_srid(form):
    shapes, labels = zip(*_in(ED50, squares()), strict=True)
    cells = shapely.to_wkb(shapely.set_srid(shapes, 23033), hex=True, include_srid=True)
    cells = [f"SRID=23033;{shape.wkt}" for shape in shapes] if form == "text" else cells
    pd.DataFrame({"geom": cells, "class": labels}).to_csv("labels.csv")
    _assert_as_one_clean_file(labels="labels.csv")


def test_a_shapefile_in_a_folder_of_a_zip():
    _shapefile("sites.shp", squares())
    with zipfile.ZipFile("sites.zip", "w") as archive:
        for file in Path().glob("sites.[scdp]*"):
            archive.write(file, f"field work/2024/{file}")
            archive.writestr(f"__MACOSX/field work/2024/._{file}", b"\0\5\26\7")
    _assert_as_one_clean_file(labels="sites.zip")
    _assert_as_one_clean_file(labels="sites.zip#sites")


def test_kml_with_a_folder_for_each_class():
    def placemark(shape):
        ring = " ".join(f"{x},{y}" for x, y in shape.exterior.coords)
        return (
            "<Placemark><Polygon><outerBoundaryIs><LinearRing><coordinates>"
            f"{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
        )

    features = _in("EPSG:4326", squares())
    folders = "".join(
        f"<Folder><name>{name}</name>"
        + "".join(placemark(shape) for shape, label in features if label == name)
        + "</Folder>"
        for name in NAMES
    )
    document = f"<Document><Folder><name>Sites</name>{folders}</Folder></Document>"
    Path("sites.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{document}</kml>')
    _assert_as_one_clean_file(labels="sites.kml")
