"""Band arithmetic."""

from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.geo.downloads import safe
from tests.geo.products import REFLECTANCE, sentinel
from tests.helpers import cli
from tests.scenes import raster, read, train, truth

BLUE, GREEN, RED, NIR = REFLECTANCE
EVI = "evi: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)"


def features(steps, image=None):
    image = image or raster("scene.tif", REFLECTANCE, ["blue", "green", "red", "nir"])
    names = tuner.write_features({"data": {"image": image, "features": steps}}, "f.tif")
    return names, read("f.tif")


def test_evi_of_a_product_on_the_command_line():
    assert cli("features", "--image", safe(), "--features", EVI, "--out", "f.tif").exit_code == 0
    assert np.allclose(read("f.tif", 1), 2.5 * (NIR - RED) / (NIR + 6 * RED - 7.5 * BLUE + 1))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-sqrt(NIR) + log(red) * exp(blue)", -np.sqrt(NIR) + np.log(RED) * np.exp(BLUE)),
        ("1 + 2 × nir^2 − red", 1 + 2 * NIR**2 - RED),
        ("max(red, min(nir, 0.2)) / abs(-2)", np.maximum(RED, np.minimum(NIR, 0.2)) / 2),
        ("(red - red) / (nir - nir)", 0 * RED),
        ("red / (nir - nir)", np.nan * RED),
        ("red * 9 ** 9 ** 9 ** 9", np.nan * RED),
        ("sqrt(red - 0.1)", np.where(RED < 0.1, np.nan, np.abs(RED - 0.1) ** 0.5)),
    ],
)
def test_values(formula, expected):
    assert np.allclose(features([{"x": formula}])[1][0], expected, equal_nan=True)


def test_a_formula_may_use_earlier_ones_series_and_undated_bands():
    files = [raster(f"nir_2021-0{n}-01.tif", NIR * n) for n in (1, 2, 3)]
    steps = [
        {"formula": {"name": "twice", "formula": "2 * nir", "use": False}},
        {"y": "twice + dem"},
    ]
    names, found = features(steps, [*files, raster("dem.tif", RED)])
    assert names == [f"y 2021-0{n}-01" for n in (1, 2, 3)]
    assert np.allclose(found, [2 * n * NIR + RED for n in (1, 2, 3)])


def test_it_is_saved_with_the_model():
    train(image=safe(), features=f"{EVI}, red")
    tuner.predict_map("out", safe("20210612", "0300"), "map.tif")
    assert np.array_equal(read("map.tif", 1), truth() + 1)


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('pathlib').Path('ran').touch()",
        "red.tofile('ran')",
        "(lambda: red)()",
        "[red for _ in (1, 2)][0]",
        "red * 'a'",
        "sqrt(red, nir)",
        "sqrt(red, out=nir)",
        "(red +",
        "1 + 2",
        "-" * 900 + "red",
    ],
)
def test_nothing_but_arithmetic_is_taken(formula):
    with pytest.raises(tuner.InputError, match="is no formula"):
        features([{"x": formula}])
    assert not Path("ran").exists()


def test_an_unknown_band_and_an_unknown_offset_are_named():
    with pytest.raises(tuner.InputError, match=r"'swir'.*formula of x"):
        features([{"x": "swir / red"}])
    files, metadata = sentinel()
    metadata.unlink()
    with pytest.raises(tuner.InputError, match="evi depends on the bands' scale and offset"):
        features(EVI, files)
