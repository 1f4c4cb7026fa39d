from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.warp import reproject
from rasterio.windows import Window

import tuner
from tests.helpers import cli
from tests.scenes import ORIGIN, UTM, bands, job, raster, read, train, truth
from tuner.geo.scene.layers import File, find_layers
from tuner.geo.scene.source import Gaps
from tuner.geo.scene.stack import Scene

DATES = ["2020-01-01", "2020-01-11", "2020-02-10", "2020-02-20"]


def whole(image, mask=(), **gaps):
    scene = Scene([Path(p) for p in image], [Path(p) for p in mask], Gaps(**gaps))
    return scene.read(Window(0, 0, scene.grid.width, scene.grid.height))


@pytest.mark.parametrize(
    ("files", "layers", "named"),
    [
        ({"LT5_224_B1": [""], "LT5_224_B10": [""]}, {"B1": [0], "B10": [1]}, True),
        (
            {"T32_20210101T1030_B02_10m": [""], "T32_20210101T1030_B11_20m": [""]},
            {"B02": [0], "B11": [1]},
            True,
        ),
        ({"s": ["red", "nir"], "dem": ["Band 1"]}, {"red": [0], "nir": [1], "dem": [2]}, True),
        ({"s": ["red", "red"]}, {"red": [0], "red (2)": [1]}, False),
        ({"s": ["", ""]}, {"band1": [0], "band2": [1]}, False),
        ({"ndvi": DATES[2::-1], "dem": [""]}, {"ndvi": [2, 1, 0], "dem": [3]}, True),
        (
            {f"S2_{d}": ["red", "nir"] for d in DATES[:3]},
            {"red": [0, 2, 4], "nir": [1, 3, 5]},
            True,
        ),
        (
            {
                f"{s}_{d}_{b}": [""]
                for s, d in zip("ABA", DATES, strict=False)
                for b in ("B4", "B8")
            },
            {"B4": [0, 2, 4], "B8": [1, 3, 5]},
            True,
        ),
        (
            {f"{s}_{d}": [""] for s, d in zip("ABA", DATES, strict=False)},
            {"band1": [0, 1, 2]},
            False,
        ),
    ],
)
def test_bands_get_their_names_and_dates(files, layers, named):
    found, trusted = find_layers([File(*item) for item in files.items()])
    assert ({layer.name: list(layer.bands) for layer in found}, trusted) == (layers, named)


def test_coarser_bands_are_warped_to_the_finest_grid():
    values = bands()
    coarse = raster("B1.tif", values[0, ::2, ::2], transform=ORIGIN @ ORIGIN.scale(2))
    stack = whole([coarse, raster("B2.tif", values[1])])
    assert np.array_equal(stack, [values[0, ::2, ::2].repeat(2, 0).repeat(2, 1), values[1]])


def test_a_band_in_another_crs_is_warped_and_nodata_beyond_its_edge():
    dem, place = reproject(
        np.add.outer(np.arange(60.0), np.arange(30.0)) + 1,
        src_crs=UTM, src_transform=ORIGIN, dst_crs="EPSG:4326", dst_nodata=0,
    )  # fmt: skip
    raster("dem.tif", dem, crs="EPSG:4326", transform=place, nodata=0)
    stack = whole([raster("scene.tif", bands()), "dem.tif"])
    expected = np.add.outer(np.arange(60.0), np.arange(30.0)) + 1
    assert np.abs(stack[4, 2:-2, 2:28] - expected[2:-2, 2:28]).max() <= 2
    assert np.isnan(stack[4, :, 32:]).all()


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"transform": ORIGIN @ ORIGIN.translation(900, 0)}, r"b\.tif lies outside a\.tif.*509000"),
        ({"crs": None, "transform": ORIGIN @ ORIGIN.scale(2)}, r"b\.tif has no CRS"),
    ],
)
def test_files_that_cannot_be_aligned_are_refused(profile, words):
    with pytest.raises(tuner.InputError, match=words):
        whole([raster("a.tif", bands()), raster("b.tif", bands()[0], **profile)])


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [("ENVI", "dat"), ("HFA", "img"), ("netCDF", "nc"), ("JP2OpenJPEG", "jp2"), ("VRT", "vrt")],
)
def test_other_formats(driver, suffix):
    values, name = bands().clip(1).astype(np.uint16), f"scene.{suffix}"
    options = {"reversible": True, "quality": 100} if driver == "JP2OpenJPEG" else {}
    rasterio.shutil.copy(raster("plain.tif", values), name, driver=driver, **options)
    files = [name]
    if driver == "netCDF":
        assert np.array_equal(whole(files), values)
        files = [f"{name}#Band{n}" for n in (1, 2, 3, 4)]
    assert np.array_equal(whole(files), values)


def test_scales_offsets_mask_bands_and_fill_are_honoured():
    values = bands().clip(1).astype(np.uint16)
    values[:, 0, 0], values[1, 0, 1] = 0, 0
    assert np.isnan(whole([raster("fill.tif", values)])).sum(axis=0)[0, :3].tolist() == [4, 0, 0]
    assert not np.isnan(whole(["fill.tif"], nodata=np.nan)).any()
    assert np.isnan(whole(["fill.tif"], nodata=0)[1, 0, 1])
    with rasterio.open("fill.tif", "r+") as dataset:
        dataset.scales, dataset.offsets = [0.5] * 4, [-1] * 4
        dataset.write_mask(truth() > 0)
    assert np.array_equal(whole(["fill.tif"]), np.where(truth(), values / 2 - 1, np.nan), True)


@pytest.mark.parametrize("warped", [False, True])
def test_near_infrared_tagged_as_alpha_is_a_band(warped):
    values = (bands() / 16).clip(1, 255).astype(np.uint8)
    values[3][truth() == 2] = 0
    with rasterio.open(raster("rgbn.tif", values)) as dataset:
        assert dataset.colorinterp[3] == ColorInterp.alpha
    fine = (np.ones((120, 120), np.uint8),)
    others = [raster("pan.tif", fine, transform=ORIGIN @ ORIGIN.scale(0.5))] if warped else []
    step = 1 + warped
    assert np.array_equal(whole(["rgbn.tif", *others])[:4, ::step, ::step], values)


def test_real_transparency_hides_pixels():
    values = (bands() / 16).clip(1, 255).astype(np.uint8)
    values[3] = 255 * (truth() > 0)
    assert np.array_equal(
        whole([raster("rgba.tif", values)]), np.where(truth(), values[:3], np.nan), True
    )


def test_nodata_is_left_out_counted_and_blank_in_every_output(caplog):
    values = bands(side=200).astype(np.float64)
    values[0, 2, 2], values[2, 3, 3], values[:, 64:] = np.nan, -1.7e308, -1.7e308
    train(image=raster("gaps.tif", values, list("abcd"), nodata=-1.7e308))
    assert "left out 2 of 1,296 pixels for nodata in 'a', 'c' (forest: 2)" in caplog.text
    tuner.predict_map("out", "gaps.tif", "map.tif", probabilities="p.tif", novelty="n.tif")
    tuner.write_features("out", "f.tif")
    blank = ~(np.abs(values) < 1e30).all(axis=0)
    assert np.array_equal(read("map.tif", 1) == 0, blank)
    for name in "p.tif", "n.tif", "f.tif":
        assert (np.isnan(read(name)) == blank).all()


def test_a_class_that_vanishes_is_named_with_its_band():
    values = bands()
    values[3][truth() == 2] = -9999
    result = train(image=raster("gaps.tif", values, ["b", "g", "r", "nir"], nodata=-9999))
    assert "The class 'water' is lost to nodata in 'nir'." in result.notes


def test_a_mask_with_classes_or_bits_needs_them_named():
    image, mask = [raster("s.tif", bands())], [raster("scl.tif", np.uint8([4, 8, 9])[truth()])]
    with pytest.raises(tuner.InputError, match=r"scl\.tif holds 4, 8, 9.*--mask-values"):
        whole(image, mask)
    assert np.array_equal(np.isnan(whole(image, mask, mask_values="8, 9")[0]), truth() > 0)
    assert np.array_equal(np.isnan(whole(image, mask, mask_bits=[0, 2])[3]), truth() != 1)


def _cloudy():
    values, clouds = bands(), np.random.default_rng(0).random((4, 60, 60)) < 0.2
    clouds[:, 0, 0], clouds[:, 2, 2] = True, [False, True, False, False]
    return np.where(clouds, 9000, values), clouds.astype(np.uint8)


def test_masks_by_date_fill_gaps_and_blank_only_unseen_pixels():
    values, clouds = _cloudy()
    masks = [raster(f"cloud_{DATES[d]}.tif", clouds[d]) for d in (2, 0, 3, 1)]
    content = job(values, descriptions=DATES, mask=masks)
    first = tuner.extract(content).iloc[0, 4:].to_numpy(float)
    assert first[1] == pytest.approx(0.75 * values[0, 2, 2] + 0.25 * values[2, 2, 2])
    train(values, descriptions=DATES, mask=masks)
    tuner.predict_map("out", "scene.tif", "map.tif")  # its own scene brings its own masks
    assert np.array_equal(read("map.tif", 1) == 0, clouds.all(axis=0))
    with pytest.raises(tuner.InputError, match="no mask for '2020-01-11'"):
        tuner.extract(job(values, descriptions=DATES, mask=masks[:3]))

    raster("next.tif", values + 1)
    with pytest.raises(tuner.InputError, match="Give the masks of next"):
        tuner.predict_map("out", "next.tif", "next_map.tif")
    tuner.predict_map("out", "next.tif", "next_map.tif", mask=raster("all.tif", clouds))
    assert np.mean(read("next_map.tif") == read("map.tif")) > 0.99


def test_a_stack_of_masks_makes_a_series_without_dates():
    values, clouds = _cloudy()
    first = tuner.extract(job(values, mask=raster("all.tif", clouds))).iloc[0, 4:].to_numpy(float)
    assert first[1] == pytest.approx(values[[0, 2], 2, 2].mean())


def test_dates_come_from_a_file_and_a_bad_one_is_named():
    Path("dates.txt").write_text("date\r\n" + "\r\n".join(DATES).replace("-", "") + "\r\n\r\n")
    assert list(tuner.extract(job(dates="dates.txt")))[4:] == [f"scene {date}" for date in DATES]
    Path("dates.txt").write_text("01/02/2020\n")
    with pytest.raises(tuner.InputError, match="line 1: '01/02/2020' is not a date"):
        tuner.extract(job(dates="dates.txt"))
    with pytest.raises(tuner.InputError, match="3 dates or masks, but the files have 4 bands"):
        tuner.extract(job(dates=DATES[:3]))


@pytest.mark.parametrize(("dtype", "fill"), [(np.float32, -9999), (np.int16, -32768)])
def test_a_usual_fill_is_nodata_though_undeclared(dtype, fill):
    values = bands().astype(dtype)
    values[1, :3] = fill
    tuner.predict_map(train(), raster("filled.tif", values), "map.tif")
    assert np.array_equal(read("map.tif", 1) == 0, values[1] == fill)
    assert not np.isnan(whole(["filled.tif"], nodata=np.nan)).any()


def test_another_scene_may_have_its_own_nodata_and_kind_of_mask():
    scl = raster("scl.tif", np.where(np.arange(60) < 2, 9, np.uint8([4, 5, 6])[truth()]))
    train(mask=scl, mask_values=[8, 9])
    values, cloud = bands(seed=1), np.uint8(truth() == 1)
    values[0, 0] = -1
    arguments = "predict", "out", raster("new.tif", values), "--out", "map.tif", "--nodata", "-1"
    arguments += "--mask", raster("cloud.tif", cloud)
    assert "cloud.tif holds 0, 1, none of which was cloud" in cli(*arguments).stderr
    assert cli(*arguments, "--mask-values", "1").exit_code == 0
    assert np.array_equal(read("map.tif", 1) == 0, (cloud == 1) | (values[0] == -1))


def test_masks_that_cannot_mean_what_was_meant_are_named(caplog):
    with pytest.raises(tuner.InputError, match="mask values or bits, but no mask"):
        train(mask_values=[3])
    with pytest.raises(tuner.InputError, match=r"chance\.tif holds fractions"):
        train(mask=raster("chance.tif", truth() / 3))
    train(mask=raster("half.tif", np.zeros((30, 60), np.uint8)))
    assert "half.tif covers only part of the scene" in caplog.text


def test_a_scene_with_only_control_points_is_refused():
    corners = [GroundControlPoint(r, c, *ORIGIN @ (c, r)) for r in (0, 60) for c in (0, 60)]
    with pytest.raises(tuner.InputError, match=r"raw\.tif is placed by control points"):
        train(image=raster("raw.tif", bands(), transform=None, gcps=corners))
