from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops
from sklearn.decomposition import PCA

import tuner
from tests.helpers import cli
from tests.scenes import bands, job, pixel_of, raster, read, train
from tuner.geo.features.cooccurrence import measure_texture
from tuner.geo.features.smoothing import interpolate, whittaker
from tuner.geo.scene.stack import Scene
from tuner.preprocessing import builtin

BANDS = ["blue", "swir3", "red", "nir"]
EVERYTHING = (
    "bands, ndvi, savi: {scale: 10000}, pca: 2, gaussian: {window: 5}, glcm: [nir], "
    "glcm: {bands: ndvi, window: 3, measures: [entropy]}"
)


def computed(features, values=None, descriptions=BANDS, **data):
    names = tuner.write_features(job(values, features, descriptions, **data), "f.tif")
    with rasterio.open("f.tif") as dataset:
        assert list(dataset.descriptions) == names
        return dict(zip(names, dataset.read(), strict=True))


def test_indices():
    blue, swir3, red, nir = bands().astype(float)
    found = computed(
        "ndvi, savi: {scale: 10000}, carbonate: {swir5: 1}, ratio: [nir, 3], "
        "normalized_difference: {a: Blue, b: nir, name: mine}"
    )
    expected = {
        "ndvi": (nir - red) / (nir + red),
        "savi": 1.5 * (nir - red) / 1e4 / ((nir + red) / 1e4 + 0.5),
        "carbonate": blue / swir3,
        "nir/red": nir / red,
        "mine": (blue - nir) / (blue + nir),
    }
    assert list(found) == list(expected)
    assert np.allclose(list(found.values()), list(expected.values()), atol=1e-6)


def test_a_band_named_like_a_feature_is_that_band():
    assert np.array_equal(computed("ndvi", None, ["a", "b", "c", "ndvi"])["ndvi"], bands()[3])


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ("savi", "scale: 10000"),
        ("ndvi: {red: B4}", r"Unknown band 'B4'.*'nir'.*ndvi: \{nir: BAND, red: BAND\}"),
        ("glmc: {}", "Did you mean 'glcm'"),
        ("glcm: {windw: 3}", "Did you mean 'window'"),
        ("glcm: {window: 4}", "odd"),
        ("glcm: {range: [5, 5]}", "range must be"),
        ("pca: 9", "4 bands cannot give 9"),
        ("whittaker", "needs a time series"),
        ("ratio: 3", "not a mapping"),
        ("ndvi: {", "is not a list"),
    ],
)
def test_wrong_features_are_refused(features, words):
    with pytest.raises(tuner.InputError, match=words):
        computed(features)
    assert not Path("f.tif").exists()


def test_gaussian_is_scipys_and_ignores_gaps():
    found = computed("gaussian: {bands: nir, sigma: 1}")["nir gaussian7"]
    assert np.allclose(found[3:-3, 3:-3], gaussian_filter(bands()[3], 1, truncate=3)[3:-3, 3:-3])
    flat = np.full((4, 60, 60), 7.0)
    flat[:, 5, 5] = np.nan
    assert np.allclose(computed("gaussian: red", flat)["red gaussian3"], flat[0], equal_nan=True)


@given(st.integers(0, 999), st.sampled_from([2, 8, 256]), st.sampled_from([3, 5, 9]), st.data())
def test_glcm_is_scikit_images(seed, levels, window, data):
    rng, half = np.random.default_rng(seed), window // 2
    angles = data.draw(st.lists(st.sampled_from([0, 45, 90, 135]), min_size=1, unique=True))
    grey = rng.integers(0, levels, (11, 13)).astype(np.int16)
    grey[:5, :5] = levels - 1
    found = measure_texture(grey[None], levels, window, angles)[:, 0]
    for row, col in [(0, 0), (2, 2), (10, 12), rng.integers(0, 11, 2)]:
        patch = grey[max(0, row - half) : row + half + 1, max(0, col - half) : col + half + 1]
        matrix = graycomatrix(patch, [1], np.radians(angles), levels, symmetric=True, normed=True)
        names = "contrast", "correlation", "ASM", "homogeneity", "entropy"
        assert found[:, row, col] == pytest.approx(
            [graycoprops(matrix, n).mean() for n in names], abs=1e-9
        )


def test_glcm_spreads_its_levels_over_the_range_and_skips_gaps():
    values = np.tile([10.0, 90.0], (1, 60, 30))
    values[0, 7, 7] = np.nan
    found = computed("glcm: {levels: 10, range: [0, 100], angles: [0]}", values, ["a"])
    assert np.array_equal(found["a contrast9"], 0 * values[0] + 64, equal_nan=True)


def _series(seed, even=False):
    rng = np.random.default_rng(seed)
    days = 16 * np.arange(12) if even else np.cumsum(rng.integers(1, 30, 12))
    values = np.where(rng.random((12, 1, 9)) < 0.4, np.nan, rng.normal(size=(12, 1, 9)))
    values[:, 0, :2], values[5, 0, 1], values[[3, 8], 0, 2:] = np.nan, 4, 1
    return values, days


@given(st.integers(0, 999))
def test_gaps_are_filled_as_numpy_interpolates(seed):
    values, days = _series(seed)
    filled = interpolate(values, days)[:, 0].T
    assert np.isnan(filled[0]).all()
    for own, y in zip(filled[1:], values[:, 0].T[1:], strict=True):
        assert own == pytest.approx(np.interp(days, days[~np.isnan(y)], y[~np.isnan(y)]), abs=1e-6)


@given(st.integers(0, 999), st.sampled_from([0.1, 10, 1000]))
def test_whittaker_solves_eilers_system(seed, smoothing):
    values, days = _series(seed, even=True)
    smooth, d = whittaker(values, days, smoothing)[:, 0].T, np.diff(np.eye(12), 2, axis=0)
    assert np.isnan(smooth[0]).all()
    assert smooth[1] == pytest.approx([4] * 12)
    for own, y in zip(smooth[2:], values[:, 0].T[2:], strict=True):
        system = np.diag(~np.isnan(y)) + smoothing * d.T @ d
        assert own == pytest.approx(np.linalg.solve(system, np.nan_to_num(y)), abs=1e-7)


def test_whittaker_keeps_a_line_at_uneven_and_repeated_dates():
    days = np.array([0, 3, 3, 20, 21, 60])
    line = (2.0 + 0.5 * days)[:, None, None]
    assert whittaker(np.where(days[:, None, None] == 21, np.nan, line), days, 50) == pytest.approx(
        line
    )


def test_periods_pool_the_clear_dates_of_all_years():
    dates = pd.date_range("2019-01-05", periods=24, freq="30D")
    rng = np.random.default_rng(0)
    values, clouds = rng.random((24, 60, 60)), (rng.random((24, 60, 60)) < 0.1).astype(np.uint8)
    clouds[dates.quarter == 2, 0, 0] = 1
    data = {"descriptions": list(dates.strftime("%Y-%m-%d")), "mask": raster("m.tif", clouds)}
    found = computed("periods", values, **data)
    clear = pd.DataFrame(np.where(clouds, np.nan, values)[:, 1]).groupby(dates.quarter)
    expected = {
        "mean": clear.mean(),
        "median": clear.median(),
        "variance": clear.var(ddof=0),
        "std": clear.std(ddof=0),
    }
    assert len(found) == 16
    for name, table in expected.items():
        assert np.allclose([found[f"scene q{q} {name}"][1] for q in table.index], table)
    assert 0 < found["scene q2 mean"][0, 0] < 1
    yearly = computed("periods: {every: year, by_year: true, statistics: [mean]}", values, **data)
    assert list(yearly) == ["scene 2019 year mean", "scene 2020 year mean"]


def test_components_are_scikit_learns_and_fitted_inside_each_fold(monkeypatch):
    sizes, fit = [], builtin.Projection.fit
    monkeypatch.setattr(builtin.Projection, "fit", lambda x, c: sizes.append(len(x)) or fit(x, c))
    result = train(None, "nir, pca: {components: 2, bands: [1, 2, 3]}", BANDS)
    assert result.features == ["nir", "pc1", "pc2"]
    assert min(sizes) < 0.7 * result.n_train
    assert len(sizes) > 5 * 5
    assert cli("features", "out", "--out", "f.tif").exit_code == 0
    pixels = tuner.extract(job(None, None, BANDS))
    expected = PCA(2).fit_transform(pixels[BANDS[:3]])
    assert np.allclose(read("f.tif")[1:, *pixel_of(pixels)].T, expected, atol=0.01)


@pytest.mark.parametrize("shape", [(7, 13), (1, 60), (32, 32)])
def test_no_window_leaves_a_seam_and_the_map_is_the_models_prediction(monkeypatch, shape):
    values = bands(noise=600)
    values[:, 20:24, 3:5] = np.nan
    coarse = raster(
        "dem.tif",
        values[0, ::3, ::3],
        crs="EPSG:32633",
        transform=rasterio.Affine(31, 0, 499_990, 0, -31, 5_000_010),
    )
    data = {"image": [raster("scene.tif", values, BANDS), coarse]}
    result = train(None, EVERYTHING, **data)
    pixels = tuner.extract(job(None, EVERYTHING, **data))
    monkeypatch.setattr(Scene, "windows", lambda scene, *_: scene.grid.windows(60, 60))
    tuner.write_features("out", "whole.tif")
    tuner.predict_map("out", data["image"], "whole_map.tif")
    monkeypatch.setattr(Scene, "windows", lambda scene, *_: scene.grid.windows(*shape))
    tuner.write_features("out", "tiled.tif")
    tuner.predict_map("out", data["image"], "tiled_map.tif")
    assert pixels.equals(tuner.extract(job(None, EVERYTHING, **data)))
    assert np.array_equal(read("whole.tif"), read("tiled.tif"), equal_nan=True)
    assert np.array_equal(read("whole_map.tif"), read("tiled_map.tif"))
    mapped = np.array(["", *result.classes])[read("tiled_map.tif", 1)[pixel_of(pixels)]]
    assert mapped.tolist() == result.predict(pixels).tolist()
    assert len(set(mapped)) == 3


def test_a_result_folder_gives_the_table_of_its_jobs_pixels():
    content = job(None, "bands, ndvi", BANDS)
    train(None, "bands, ndvi", BANDS)
    expected = tuner.extract(content)
    pd.testing.assert_frame_equal(tuner.extract("out"), expected)
    assert cli("features", "out", "--out", "pixels.csv").exit_code == 0
    assert np.allclose(pd.read_csv("pixels.csv")["ndvi"], expected["ndvi"])
    stored = Path("out/predictions.csv").read_bytes()
    assert cli("features", "out", "--out", "out/predictions.csv").exit_code == 2
    assert Path("out/predictions.csv").read_bytes() == stored


def test_a_model_of_pixel_features_predicts_a_table_of_raw_bands():
    result = train(None, "ndvi, pca: 2", BANDS)
    assert cli("features", "out/job.yaml", "--features", "bands", "--out", "raw.csv").exit_code == 0
    assert cli("predict", "out", "raw.csv", "--out", "labelled.csv").exit_code == 0
    table = pd.read_csv("labelled.csv")
    assert (table["predicted"] == table["class"]).mean() > 0.99
    assert result.predict(table[BANDS].to_numpy()).tolist() == table["predicted"].tolist()
