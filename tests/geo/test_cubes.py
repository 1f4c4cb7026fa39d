"""NetCDF cubes as different programs save them."""

from pathlib import Path

import numpy as np
import pytest
from rasterio.windows import Window

from tests.geo.downloads import cube, cube_values
from tests.scenes import ORIGIN
from tuner import InputError
from tuner.geo.scene.source import Gaps
from tuner.geo.scene.stack import Scene

DATES = "2023-01-01", "2023-01-31", "2023-03-01"


def opened(name, dates=None, **gaps):
    scene = Scene([Path(name)], [], Gaps(**gaps), dates)
    return scene, scene.read(Window(0, 0, 60, 60))


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize("rising", [True, False])
def test_it_lies_in_its_place_whichever_way_y_runs(rising, described):
    scene, values = opened(cube(rising=rising, described=described))
    assert scene.grid.transform == ORIGIN
    assert np.array_equal(values, np.tile(cube_values(), (2, 1, 1)))


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize("order", ["time x y", "y x time", "x y time", "y time x"])
def test_dimensions_in_another_order_are_refused(order, described):
    with pytest.raises(InputError, match="y and x as its last dimensions"):
        opened(cube(order=order.split(), described=described))


@pytest.mark.parametrize(
    ("steps", "time", "dates"),
    [
        ((59, 0, 30), {}, DATES),
        ((0, 30, 59), {"units": "Days Since 2023-01-01T00:00:00Z", "calendar": "NOLEAP"}, DATES),
        ((0, 30, 59), {"calendar": "360_day"}, ("2023-01-01", "2023-02-01", "2023-02-28")),
        ((0, 30, 59), {"calendar": "all_leap"}, ("2023-01-01", "2023-01-31", "2023-02-28")),
        (
            (0, 1, 14),
            {"units": "months since 2021-12-15"},
            ("2021-12-15", "2022-01-15", "2023-02-15"),
        ),
        ((0, 1, 3), {"units": "years since 2020-7-1"}, ("2020-07-01", "2021-07-01", "2023-07-01")),
    ],
)
def test_calendars(steps, time, dates):
    scene, values = opened(cube(steps, time))
    assert [layer.times for layer in scene.layers] == [dates, dates]
    assert np.array_equal(values[:3], cube_values()[np.argsort(steps)])


@pytest.mark.parametrize(
    ("steps", "time", "cause"),
    [
        ((0, 0, 59), {}, "the same time"),
        ((0, 30, np.nan), {}, "no value"),
        ((0, 30, 1e300), {}, "cannot be read"),
        ((0, 30, 59), {"units": "days since 1850-01-01"}, "1850-01-01 is not within"),
        ((0, 30, 59), {"calendar": "none"}, "calendar must be"),
        ((20230101, 20230131, 20230301), {"units": "day as %Y%m%d.%f"}, "its unit is 'day as"),
    ],
)
def test_a_time_axis_without_clear_dates_is_named_and_can_be_given_them(steps, time, cause):
    scene, _ = opened(cube(steps, time))
    assert cause in scene.notes[-1] and "--dates" in scene.notes[-1]
    assert not any(layer.times for layer in scene.layers)
    scene, _ = opened("cube.nc", DATES)
    assert [layer.times for layer in scene.layers] == [DATES, DATES]
    assert "--dates" not in " ".join(scene.notes)


@pytest.mark.parametrize(
    ("corner", "attributes", "gaps"),
    [
        (-1, {"_FillValue": np.int16(-1)}, {}),
        (-1, {"_FillValue": np.int16(-2), "missing_value": np.int16(-1)}, {}),
        (-1, {"missing_value": np.int16([-2, -1])}, {}),
        (0, {"nodata": 0}, {}),
        (-9999, {}, {}),
        (-32767, {}, {}),
        (-5, {}, {"nodata": -5}),
    ],
)
def test_fill_values(corner, attributes, gaps):
    empty = np.isnan(opened(cube(corner=corner, **attributes), **gaps)[1])
    assert empty[:, 0, 0].all() and empty.sum() == 6
