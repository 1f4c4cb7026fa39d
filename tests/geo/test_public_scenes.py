"""Real scenes, from their files as they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio import warp

import tuner
from tests.helpers import ROOT, public, run
from tests.scenes import raster, read

SCENES = {
    "landsat": ("amazon_landsat5", "*_B?.TIF", "training_polygons_wgs84.geojson", {}, 4410, 0.98),
    "sentinel": ("amazon_sentinel2", "sen2.tif", "training_polygons.geojson", {}, 2370, 0.9),
    "leipzig": (
        "leipzig_sentinel2",
        "*.tif",
        "leipzig_points.gpkg",
        {"label": "land_cover"},
        97,
        0.8,
    ),
    "pines": ("indian_pines", "indian_pines.tif", "labels.tif", {}, 10_249, 0.35),
    "slovenia": (
        "slovenia_s2_ndvi",
        "ndvi.tif",
        "LULC.gpkg",
        {"label": "LULC_NAME", "max_samples": 2000},
        2000,
        0.8,
    ),
    "modis": ("modis_lucc_mt", "[en]*vi.tif", "samples.csv", {}, 603, 0.6),
}


def _trained(name):
    folder, image, labels, data, *_ = SCENES[name]
    folder = public(folder)
    data = data | {"image": folder / image, "labels": folder / labels}
    if name == "slovenia":
        data["mask"] = folder / "cloud_mask.tif"
    if name == "modis":
        data |= {"dates": folder / "timeline.txt", "features": "periods: {smoothing: 10}"}
        data["season"] = "none"
    return run({"data": data}, out="out"), data


@pytest.mark.parametrize("name", SCENES)
def test_it_runs_and_the_map_is_the_models_prediction(name):
    result, data = _trained(name)
    assert result.n_train == SCENES[name][4]
    assert result.best.test.overall_accuracy > SCENES[name][5]
    counts = tuner.predict_map("out", data["image"], "map.tif")
    assert sum(counts.values()) == read("map.tif").size
    pixels, model = tuner.extract({"data": data}), result.model()
    with rasterio.open("map.tif") as dataset:
        mapped = np.concatenate(list(dataset.sample(pixels[["x", "y"]].to_numpy())))
    codes = np.array([entry.code for entry in model.scene.palette])
    assert np.array_equal(mapped, codes[model.block_answers(pixels.iloc[:, 4:].to_numpy())])


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda v: v * 10_000, "10,000 times"), (lambda v: v - 0.1, "offset"), (np.flipud, "order")],
)
def test_a_changed_scene_is_refused_and_a_part_of_the_right_one_is_not(change, cause):
    values = read(_trained("sentinel")[1]["image"])
    tuner.predict_map("out", raster("part.tif", values[:, 30:, 30:]), "map.tif")
    with pytest.raises(tuner.InputError, match=f"Most likely.*{cause}"):
        tuner.predict_map("out", raster("wrong.tif", change(values)), "map.tif")


def test_the_rondonia_maps_agree_on_forest():
    rows = [f"PRODES,{code},cleared" for code in (11, 16, 17, 27, 29, 33)]
    rows += [f"SENTINEL2,{code},cleared" for code in (1, 2, 3)]
    rows += ["PRODES,1,forest", "PRODES,32,", "SENTINEL2,4,forest"]
    Path("legend.csv").write_text("\n".join(["map,from,to", *rows]))
    maps = [public("rondonia_two_maps") / pattern for pattern in ("S*.tif", "P*.tif")]
    (pair,) = tuner.compare_maps(maps, legend="legend.csv", out="report").agreements
    assert round(pair.share, 3) == 0.936
    areas = pd.read_csv("report/areas.csv").query("`class` == 'forest'")["mapped ha"].tolist()
    ours, theirs = (next(pattern.parent.glob(pattern.name)) for pattern in maps)
    with rasterio.open(theirs) as dataset:  # in degrees, so its rows differ in area
        rows = np.arange(dataset.height + 1)
        corners = dataset.transform @ (np.minimum(rows, 1), rows)
        x, y = np.array(warp.transform(dataset.crs, "EPSG:6933", *corners))
        forest = (dataset.read(1) == 1).sum(axis=1) @ (-np.diff(y) * (x[1] - x[0])) / 1e4
    assert areas == pytest.approx([(read(ours) == 4).sum() * 0.04, forest], rel=1e-4)


def test_mato_grosso_is_mapped_in_each_of_six_years_and_a_year_is_left_out():
    folder = public("modis_lucc_mt")
    data = {"image": folder / "[en]*vi.tif", "labels": folder / "samples.csv"}
    job = {"data": data | {"dates": folder / "timeline.txt"}}
    result = run(job, out="out")
    assert (result.n_train, len(result.features)) == (603, 2 * 23)
    assert result.best.test.overall_accuracy > 0.95
    maps = tuner.predict_map("out", None, "map.tif").maps
    assert maps == [Path(f"map_{year}.tif") for year in range(2007, 2013)]
    (pair,) = tuner.map_change(maps[3], maps[4], "change").agreements
    counts = pd.crosstab(read(maps[3]).ravel(), read(maps[4]).ravel()).to_numpy()
    assert np.sum(pair.areas) == pytest.approx(27 * 37 * 231.656**2 / 1e4, rel=0.01)
    assert sorted(filter(None, np.ravel(pair.matrix))) == sorted(filter(None, counts.ravel()))
    left_out = run(job, group="year", out="by_year")
    assert list(left_out.years) == list(range(2007, 2013)) and left_out.years_left_out
    assert left_out.unassessed == ["Cotton-fallow", "Soybean-cotton", "Soybean-maize"]


@pytest.mark.filterwarnings("error::rasterio.errors.NotGeoreferencedWarning")
def test_the_shipped_example_assesses_more_classes_by_blocks():
    by_field = run({"data": {"example": "indian_pines", "max_samples": 1500}})
    by_block = run(ROOT / "configs" / "indian_pines.yaml", max_samples=1500, out="out")
    assert "9 of 16 classes assessed" in by_field.verdict
    assert "12 of 16 classes assessed" in by_block.verdict
    assert len(tuner.predict_map("out", None, "map.tif")) == 16
