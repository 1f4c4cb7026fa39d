"""One small piece of ground, as each maker would deliver it."""

import json
import shutil
import tarfile
import threading
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import uvicorn
from rasterio.crs import CRS
from scipy.io import netcdf_file
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from tests.geo.products import REFLECTANCE, landsat, sentinel_metadata
from tests.scenes import ORIGIN, UTM, raster

WHOLE = slice(0, 60)
LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
FINE = "B02", "B03", "B04", "B08"
# A plane, which bilinear resampling gives back exactly and the nearest neighbour does not.
SWIR = 0.1 + np.add.outer(np.arange(60) * 2e-4, np.arange(60) * 4e-4)
CLEAR = np.zeros((60, 60), bool)


def cloud(rows, cols):
    mask = CLEAR.copy()
    mask[rows, cols] = True
    return mask


def coarser(values, factor):
    height, width = values.shape
    return values.reshape(height // factor, factor, width // factor, factor).mean(axis=(1, 3))


def _outlines(cloudy):
    rows, cols = np.nonzero(cloudy)
    corners = [(cols.min(), rows.min()), (cols.max() + 1, rows.max() + 1)] if len(rows) else []
    features = ""
    if corners:
        (x0, y0), (x1, y1) = (ORIGIN @ corner for corner in corners)
        features = (
            "<eop:MaskFeature><eop:maskType>OPAQUE</eop:maskType><eop:extentOf><gml:Polygon>"
            '<gml:exterior><gml:LinearRing><gml:posList srsDimension="2">'
            f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1} {x0} {y0}</gml:posList></gml:LinearRing>"
            "</gml:exterior></gml:Polygon></eop:extentOf></eop:MaskFeature>"
        )
    return (
        '<eop:Mask xmlns:eop="http://www.opengis.net/eop/2.0" xmlns:gml="http://www.opengis.net/'
        f'gml/3.2"><eop:maskMembers>{features}</eop:maskMembers></eop:Mask>'
    )


def safe(day="20230612", baseline="0509", level="2A", tile="33TUL", cols=WHOLE, cloudy=CLEAR):
    """A SAFE folder of those columns of the ground. Its clouds are bright."""
    offset = -1000 if baseline >= "0400" else 0
    top = Path(f"S2A_MSIL{level}_{day}T100601_N{baseline}_R022_T{tile}_{day}T140000.SAFE")
    granule = top / f"GRANULE/L{level}_T{tile}_A041632_{day}T100601"
    (granule / "QI_DATA").mkdir(parents=True)

    def write(path, values, metres):
        path.parent.mkdir(parents=True, exist_ok=True)
        place = ORIGIN @ ORIGIN.translation(cols.start, 0) @ ORIGIN.scale(metres // 10)
        raster(path, values, transform=place, **LOSSLESS)

    def image(band, metres):
        inner, end = (f"R{metres}m", f"_{metres}m") if level == "2A" else ("", "")
        return granule / "IMG_DATA" / inner / f"T{tile}_{day}T100601_{band}{end}.jp2"

    layers = [(band, values, 10) for band, values in zip(FINE, REFLECTANCE, strict=True)]
    layers += [("B11", SWIR, 20), ("B01", REFLECTANCE[0], 60)]
    layers += [("B04", REFLECTANCE[2], 20)] * (level == "2A")
    for band, values, metres in layers:
        seen = coarser(np.where(cloudy & (metres == 10), 0.8, values)[:, cols], metres // 10)
        write(image(band, metres), np.uint16((seen * 10_000).round() - offset), metres)
    write(image("TCI", 10), np.uint8(REFLECTANCE[:3, :, cols] * 255), 10)
    if level == "2A":
        write(image("SCL", 20), np.uint8(np.where(coarser(cloudy[:, cols], 2), 9, 4)), 20)
    elif offset:
        kinds = [coarser(mask[:, cols], 6) > 0 for mask in (CLEAR, cloudy, ~CLEAR)]  # snow is last
        write(granule / "QI_DATA/MSK_CLASSI_B00.jp2", np.uint8(kinds), 60)
    else:
        (granule / "QI_DATA/MSK_CLOUDS_B00.gml").write_text(_outlines(cloudy))
    write(granule / "QI_DATA/MSK_DETFOO_B04.jp2", np.ones((60, 60), np.uint8), 10)
    sentinel_metadata(top / f"MTD_MSIL{level}.xml", day, offset, level)
    return top


def zipped(folder):
    name = shutil.make_archive(folder.name, "zip", base_dir=folder)
    shutil.rmtree(folder)
    return Path(Path(name).name)


def landsat_folder(day="20210814", cloudy=CLEAR, **more):
    files, metadata = landsat(day=day, **more)
    name = metadata.name.rpartition("_")[0]
    files.append(
        raster(f"{name}_QA_PIXEL.TIF", np.uint16(np.where(cloudy, 22280, 21824)), nodata=1)
    )
    files.append(raster(f"{name}_QA_RADSAT.TIF", np.uint16(CLEAR)))
    Path(name).mkdir()
    for file in *files, metadata:
        Path(file).rename(Path(name, file))
    return Path(name)


def tarred(folder):
    with tarfile.open(f"{folder}.tar", "w") as tar:
        for file in sorted(folder.iterdir()):
            tar.add(file, file.name)
    shutil.rmtree(folder)
    return Path(f"{folder}.tar")


def hls(sensor="S30", day="2023-06-12", cloudy=CLEAR):
    name = f"HLS.{sensor}.T33TUL.{date.fromisoformat(day):%Y%j}T100601.v2.0"
    bands = ["B02", "B03", "B04", "B8A" if sensor == "S30" else "B05"]
    layers = dict(zip(bands, np.int16((REFLECTANCE * 10_000).round()), strict=True))
    layers |= {"B05": layers["B04"] + 7} if sensor == "S30" else {}
    layers |= {"Fmask": np.uint8(np.where(cloudy, 66, 64)), "SZA": np.uint16(CLEAR)}
    return [raster(f"{name}.{band}.tif", values) for band, values in layers.items()]


def item(name="a", day="2023-06-12", cloudy=CLEAR, form="1.0", shifted=True, base=".", **facts):
    """As Earth Search writes it, or in the `form` 1.1, or "bare" as the Planetary Computer does."""
    Path(name).mkdir()
    assets = {"thumbnail": {"href": "missing.tif", "roles": ["thumbnail"]}}
    numbers = np.uint16((REFLECTANCE * 10_000).round() + 1000 * shifted)
    for band, role, values in zip(FINE, ("blue", "green", "red", "nir"), numbers, strict=True):
        raster(f"{name}/{band}.tif", values, driver="COG")
        scaling = {"nodata": 0, "scale": 1e-4, "offset": -0.1}
        described = {
            "1.0": {"eo:bands": [{"name": role, "common_name": role}], "raster:bands": [scaling]},
            "1.1": {"bands": [{"name": band}], "raster:scale": 1e-4, "raster:offset": -0.1},
            "bare": {},
        }[form]
        assets[role if form == "1.0" else band] = {"href": f"{base}/{name}/{band}.tif", **described}
    assets["red-jp2"] = {"href": "s3://elsewhere/B04.jp2", "type": "image/jp2"}
    raster(f"{name}/SCL.tif", np.uint8(np.where(cloudy, 9, 4)), driver="COG")
    assets["scl"] = {"href": f"{base}/{name}/SCL.tif"}
    if form != "1.0":
        del assets["red-jp2"]
    facts |= {"datetime": f"{day}T10:06:01Z", "platform": "sentinel-2a"}
    return {
        **{"type": "Feature", "stac_version": "1.0.0", "id": name, "geometry": None, "links": []},
        **{"properties": facts | {"s2:processing_baseline": "05.09"}, "assets": assets},
    }


def cube_values(steps=3, side=60):
    """(time, row, column), each with a number of its own."""
    return np.arange(1, 1 + steps * side**2).reshape(steps, side, side) % 2**15


def cube(
    steps=(0, 30, 59),
    time=None,
    names=("B04", "B08"),
    side=60,
    order=("time", "y", "x"),
    rising=False,
    described=True,
    corner=None,
    **attributes,
):
    """A NetCDF file. `time` are its axis's attributes, and `corner` replaces a pixel's values."""
    values, (x, y) = cube_values(len(steps), side), ORIGIN @ ((np.arange(side) + 0.5,) * 2)
    values[:, 0, 0] = values[:, 0, 0] if corner is None else corner
    values, y = (values[:, ::-1], y[::-1]) if rising else (values, y)
    axes = {"time": list(steps), "y": y, "x": x}
    with netcdf_file("cube.nc", "w") as file:

        def add(name, kind, dimensions, content, facts):
            (variable := file.createVariable(name, kind, dimensions))[:] = content
            for key, value in facts.items():
                setattr(variable, key, value)

        for name, places in axes.items():
            file.createDimension(name, len(places))
            facts = {"standard_name": f"projection_{name}_coordinate"} if described else {}
            if name == "time":
                facts = {"units": "days since 2023-01-01"} | (time or {})
            add(name, "d", (name,), places, facts)
        file.createVariable("crs", "i", ()).spatial_ref = CRS.from_string(UTM).to_wkt()
        turned = values.transpose([list(axes).index(name) for name in order])
        for name in names:
            add(name, "h", order, turned, {"grid_mapping": "crs", **attributes})
    return "cube.nc"


def saved(content, name="item.json"):
    if isinstance(content, list):
        content = {"type": "FeatureCollection", "features": content}
    Path(name).write_text(json.dumps(content))
    return name


@contextmanager
def serving():
    """The current folder on a loopback server, which answers requests for ranges."""
    app = Starlette(routes=[Mount("/", StaticFiles(directory=Path.cwd()))])
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", 0, log_level="critical"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        while not server.started:
            thread.join(0.01)
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
