"""Regression on scenes: from plots or from a raster of the quantity, to a map of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from scipy.ndimage import gaussian_filter

import tuner
from tests import scenes
from tests.helpers import cli, frame, run, save
from tuner.geo.io.vectors import write_vectors

SIDE = 60


@pytest.fixture
def heights():
    """Writes scene.tif, whose bands tell the heights but for noise. One corner is nodata."""
    rng = np.random.default_rng(0)
    found = 20 + 60 * gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3)
    bands = np.stack([found, np.square(found) / 40, 0 * found]) + rng.normal(size=(3, SIDE, SIDE))
    bands[:, :3, :3] = np.nan
    scenes.raster("scene.tif", bands.astype(np.float32))
    return found


def write_plots(heights, count, radius=0, name="plots.gpkg"):
    rows, cols = np.divmod(np.random.default_rng(count).permutation(SIDE**2)[:count], SIDE)
    with rasterio.open("scene.tif") as scene:
        shapes = shapely.points(*scene.xy(rows, cols))
        shapes = shapely.buffer(shapes, radius * scene.res[0]) if radius else shapes
        write_vectors(Path(name), "a", shapes, scene.crs, {"height": heights[rows, cols].round(2)})
    return name


def error_of(path, heights):
    return np.sqrt(np.nanmean(np.square(scenes.read(path).reshape(-1, SIDE, SIDE)[0] - heights)))


@pytest.mark.parametrize("radius", [0, 1.2])
def test_plots_become_a_float_map_with_intervals(heights, radius):
    data = {"image": "scene.tif", "labels": write_plots(heights, 150, radius), "label": "height"}
    result = tuner.run({"data": data}, strategies="ga", budget=8, tracking=False, out="result")
    assert result.task == "regression" and (result.best.test.grouped or not radius)
    assert cli("predict", "result", "--out", "map.tif", "--interval", "0.9").exit_code == 0
    with rasterio.open("map.tif") as written:
        assert written.descriptions == ("predicted", "low", "high")
        assert written.dtypes[0] == "float32" and np.isnan(written.nodata)
        value, low, high = written.read()
    assert np.isnan(value).sum() == np.isnan(low).sum() == 9
    assert error_of("map.tif", heights) < heights.std() / 4
    assert np.mean((low < heights) & (heights < high)) > 0.85
    plots = scenes.layer("result/polygons.gpkg")
    assert plots["observed"].corr(plots["predicted"]) > 0.9
    assert " to " in result.picture.palette[1].name
    assert "The map map.tif" in tuner.write_report("result", map="map.tif").read_text()


def test_a_raster_of_the_quantity_is_split_by_blocks(heights):
    lidar = heights.astype(np.float32)
    lidar[:, 40:] = -9999
    data = {"image": "scene.tif", "labels": scenes.raster("lidar.tif", lidar), "max_samples": 500}
    result = run({"data": data}, out="result")
    assert result.task == "regression" and result.best.test.grouped
    assert np.isin(result.predictions["reference"], lidar[:, :40]).all()
    assert tuner.predict_map(result, None, "map.tif") == {"predicted": SIDE**2 - 9}
    assert error_of("map.tif", heights) < heights.std() / 4


def test_a_background_that_is_not_declared_is_asked_about(heights):
    cover = np.where(np.arange(SIDE) < 40, heights.clip(0, 100), 255).astype(np.uint8)
    data = {"image": "scene.tif", "labels": scenes.raster("cover.tif", cover), "max_samples": 200}
    with pytest.raises(tuner.InputError, match="--ignore 255"):
        run({"data": data}, task="regression")
    assert run({"data": data}, task="regression", ignore=[255]).best.test.r2 > 0.8


def test_a_finer_raster_is_averaged(heights):
    fine = np.kron(heights, np.ones((2, 2))) + np.tile([[5, -5], [-5, 5]], (SIDE, SIDE))
    with rasterio.open("scene.tif") as scene:
        place = {"crs": scene.crs, "transform": scene.transform * scene.transform.scale(0.5)}
    with rasterio.open("fine.tif", "w", "GTiff", *fine.shape, 1, dtype="float64", **place) as out:
        out.write(fine, 1)
    result = run({"data": {"image": "scene.tif", "labels": "fine.tif", "max_samples": 200}})
    nearest = np.abs(result.predictions["reference"].to_numpy()[:, None] - heights.ravel()).min(1)
    assert nearest.max() < 1e-6


def test_separate_test_plots_are_assessed(heights):
    data = {"image": "scene.tif", "labels": write_plots(heights, 100), "label": "height"}
    result = run({"data": data}, test=write_plots(heights, 40, name="test.gpkg"))
    assert result.assessment == "test" and result.best.test.r2 > 0.9


def test_options_of_the_other_task_are_refused(heights):
    result = run(
        {"data": {"image": "scene.tif", "labels": write_plots(heights, 60), "label": "height"}}
    )
    for option in {"probabilities": "p.tif"}, {"min_unit": 9}, {"interval": 0.99}:
        with pytest.raises(tuner.InputError):
            tuner.predict_map(result, "scene.tif", "map.tif", **option)
    with pytest.raises(tuner.InputError, match="Intervals are for a regression"):
        tuner.predict_map(run(save(frame())), "scene.tif", "map.tif", interval=0.9)
    assert not Path("map.tif").exists()


def test_a_tables_model_leaves_nodata_pixels_blank_though_it_fills_a_rows_gaps(heights):
    bands = scenes.read("scene.tif")
    table = pd.DataFrame(bands.reshape(3, -1).T).assign(y=heights.ravel())[200::12]
    table.iloc[::9, 2] = np.nan
    result = tuner.tune(table[[0, 1, 2]], table["y"], budget=2, strategies="ga", tracking=False)
    bands[2, 30, 30] = np.nan
    counts = tuner.predict_map(result, scenes.raster("gappy.tif", bands), "map.tif")
    assert counts == {"predicted": SIDE**2 - 10}
