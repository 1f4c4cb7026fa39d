"""STAC items, whose assets are files or cloud-optimised GeoTIFFs over HTTP."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pystac
import requests
from pystac.utils import make_absolute_href

from tuner._common.errors import InputError
from tuner._common.files import as_url
from tuner._common.limits import LARGEST_METADATA, MOST_PRODUCT_FILES, check_limit
from tuner.geo.io.gdal import open_asset, reporting
from tuner.geo.products.asset import Asset
from tuner.geo.products.kinds import HLS_FILE
from tuner.geo.products.landsat import hls_asset
from tuner.geo.products.metadata import FIRST_OFFSET, Scaling, damage_in
from tuner.geo.products.sensors import BANDS, SENTINEL, landsat_sensor, role_of
from tuner.geo.scene.roles import as_role, is_quality, known_clouds

SECONDS, MOST_PAGES = 60, 200
NOT_DATA = {"thumbnail", "overview", "visual", "metadata"}  # roles of assets
RASTERS = ".tif", ".tiff", ".jp2"
# Earth Search has taken Sentinel-2's offset out of many files, but lists it all the same. Its flag
# is reliable only when it says so as its own tracker shows.
OFFSET_REMOVED, GLANCE, TOO_DARK, FEW = "earthsearch:boa_offset_applied", 256, -0.02, 0.005


def _is_remote(location: str) -> bool:
    return urlsplit(location).scheme in ("http", "https")


def _fetch(location: str) -> Any:
    try:
        if _is_remote(location):
            with requests.get(location, timeout=SECONDS, stream=True) as answer:
                answer.raise_for_status()
                content = answer.raw.read(LARGEST_METADATA + 1, decode_content=True)
        else:
            with Path(location).open("rb") as file:
                content = file.read(LARGEST_METADATA + 1)
    except OSError as error:
        raise InputError(f"{location} cannot be read: {error.strerror or error}") from error
    finding = f"{location} has at least {{}} bytes"
    check_limit(len(content), LARGEST_METADATA, finding, "Give fewer items in each file.")
    return json.loads(content)


def _items(location: str) -> Iterator[pystac.Item]:
    """A search that is given by its address goes on from page to page."""
    for _ in range(MOST_PAGES):
        if isinstance(content := _fetch(location), list):  # as a program may save its items
            content = {"type": "FeatureCollection", "features": content}
        if content.get("type") not in ("Feature", "FeatureCollection"):
            raise InputError(f"{location} is no STAC item or item collection. Give one of those.")
        for item in content.get("features", [content]):
            yield pystac.Item.from_dict(item, migrate=False)
        following = [link["href"] for link in content.get("links", ()) if link["rel"] == "next"]
        if not (following and content.get("features") and _is_remote(location)):
            return
        location = make_absolute_href(following[0], location)
    raise InputError(f"The search has over {MOST_PAGES} pages. Narrow it.")


def _sensor(item: pystac.Item) -> tuple[str, str]:
    """The sensor if we know its bands, and what tells this item from those of another kind."""
    keys = "platform", "constellation", "s2:product_type", "product:type", "landsat:correction"
    facts = " ".join(map(str, [*map(item.properties.get, keys), item.collection_id, item.id]))
    if sensor := landsat_sensor(facts):
        return sensor, f"{sensor} Level {1 if re.search(r'[ _]L1[TG]', facts) else 2}"
    if re.search(r"sentinel.?2| S2[A-D]_", facts, re.I):
        return SENTINEL, f"{SENTINEL} {'L1C' if re.search('(L|MSI)1C', facts, re.I) else 'L2A'}"
    return "", str(item.collection_id or "an unnamed collection")


def _place(href: str, location: str) -> tuple[str, Path]:
    """For GDAL, and for messages, which must not show a link's signature."""
    href = make_absolute_href(href, location)
    parts = urlsplit(href)
    if _is_remote(href):
        return f"/vsicurl/{href}", Path(parts.hostname or "", unquote(parts.path).lstrip("/"))
    path = Path.from_uri(href) if parts.scheme == "file" else Path(href)
    if _is_remote(location) or "://" in href.removeprefix("file://") or href.startswith("/vsi"):
        raise InputError(
            f"{location} has an asset at {href.partition('?')[0]}. Assets are read over HTTP, or "
            "from the disk if the item is there too. Download them, or use their HTTP addresses."
        )
    path = path if path.exists() else Path(unquote(str(path)))  # some write %20, and some a space
    return str(path), path


def _listed_bands(asset: pystac.Asset) -> list[dict[str, Any]]:
    """What STAC 1.1 says in `bands` and in the asset, and 1.0 in two lists, by plain names."""
    fields, bands = asset.extra_fields, list[dict[str, Any]]()
    for key in "eo:bands", "raster:bands", "bands":
        for place, band in enumerate(fields.get(key) or ()):
            bands[place : place + 1] = [{**next(iter(bands[place:]), {}), **band}]
    return [
        {
            key.removeprefix("eo:").removeprefix("raster:"): value
            for key, value in (*fields.items(), *band.items())
            if value is not None
        }
        for band in bands or [{}]
    ]


def _identified(names: list[str], sensor: str) -> tuple[str, str]:
    """A band's name and role. A known sensor's is named as in its own products."""
    table = BANDS.get(sensor, {})
    for name in names:
        role = role_of(sensor, name) or as_role(name)
        role = "nir" if role == "nir08" and sensor != SENTINEL else role
        if band := next((band for band, known in table.items() if known == role), None):
            return band, role
    return names[0], next(filter(None, map(as_role, names)), "")


def _scaling(band: dict[str, Any], item: pystac.Item, sensor: str) -> Scaling | None:
    scale, offset = float(band.get("scale", 1)), float(band.get("offset", 0))
    fill = float(band.get("nodata", 0 if sensor else "nan"))
    if (scale, offset) != (1, 0):
        return Scaling.stated(scale, offset / scale, fill=fill)
    baseline = item.properties.get("s2:processing_baseline")
    if sensor == SENTINEL and baseline and "float" not in band.get("data_type", ""):
        return Scaling(1e-4, -1000 * (round(100 * float(baseline)) >= FIRST_OFFSET))
    return None


def _is_data(key: str, asset: pystac.Asset) -> bool:
    kind, name = asset.media_type or "", urlsplit(asset.href).path.lower()
    raster = "tiff" in kind or "jp2" in kind or name.endswith(RASTERS)
    return raster and not NOT_DATA & {*(asset.roles or ()), key}


def _assets(item: pystac.Item, location: str) -> Iterator[Asset]:
    """Where a band is offered in several formats or sizes, the finest GeoTIFF."""
    (sensor, kind), time = _sensor(item), item.datetime or item.common_metadata.start_datetime
    assert time
    offered = [(key, asset) for key, asset in item.assets.items() if _is_data(key, asset)]
    offered.sort(key=lambda one: ("jp2" in one[1].href, re.findall(r"_(\d\d)m$", one[0])))
    best: dict[str, pystac.Asset] = {}
    for key, listed in offered:
        best.setdefault(re.sub(r"(_\d\dm|-jp2)$", "", key), listed)
    for key, listed in best.items():
        address, path = _place(listed.href, location)
        if HLS_FILE.fullmatch(path.name):
            yield from filter(None, [hls_asset(address, path)])
            continue
        asset = Asset(address, path, str(item.id), kind, time.date().isoformat(), key)
        if clouds := known_clouds(key):
            yield replace(asset, band=key.upper(), clouds=clouds)
        elif not is_quality(key):
            yield from _bands_of(asset, _listed_bands(listed), item, sensor)


def _bands_of(
    asset: Asset, bands: list[dict[str, Any]], item: pystac.Item, sensor: str
) -> Iterator[Asset]:
    if not sensor and len(bands) == 1:  # the item may not say how many there are
        with reporting(asset.path), open_asset(asset) as dataset:
            if dataset.count > 1:
                bands = [bands[0] | {"name": text} for text in dataset.descriptions]
    for number, band in enumerate(bands, 1):
        key = asset.band if len(bands) == 1 else f"{asset.band} {number}"
        names = [name for name in (band.get("name"), key, band.get("common_name")) if name]
        name, role = _identified(names, sensor)
        if not sensor or name in BANDS[sensor]:
            scaling = _scaling(band, item, sensor)
            fill = scaling.fill if scaling else float(band.get("nodata", "nan"))
            yield replace(asset, band=name, role=role, number=number, scaling=scaling, fill=fill)


def _lacks_offset(item: pystac.Item, assets: list[Asset]) -> bool:
    """With the offset still in it, hardly a pixel would be far darker than black."""
    red = next((asset for asset in assets if asset.role == "red"), None)
    if (flag := item.properties.get(OFFSET_REMOVED)) is not False or not (red and red.scaling):
        return bool(flag)
    with reporting(red.path), open_asset(red) as dataset:
        numbers = dataset.read(red.number, out_shape=tuple(min(n, GLANCE) for n in dataset.shape))
    values = (numbers[numbers > 0].astype(float) + red.scaling.offset) * red.scaling.scale
    return bool((values < TOO_DARK).sum() > FEW * len(values))


def _of_item(item: pystac.Item, location: str) -> list[Asset]:
    best: dict[str, Asset] = {}
    for asset in _assets(item, location):
        best.setdefault(asset.band, asset)
    if not (assets := list(best.values())):
        raise InputError(f"{location}: the item {item.id} has no asset that is a raster of data.")
    if _lacks_offset(item, assets):
        assets = [replace(a, scaling=a.scaling and a.scaling._replace(offset=0)) for a in assets]
    if known := list(BANDS.get(_sensor(item)[0], ())):
        assets.sort(key=lambda asset: known.index(asset.band) if asset.band in known else 99)
    return assets


def stac_assets(path: Path) -> list[Asset]:
    location, assets = as_url(path) or str(path.absolute()), []
    with damage_in(location, "STAC items", pystac.STACError, pystac.STACTypeError):
        for item in _items(location):
            assets += _of_item(item, location)
            finding = f"{location} lists at least {{}} bands"
            check_limit(len(assets), MOST_PRODUCT_FILES, finding, "Give fewer items.")
    if not assets:
        raise InputError(f"{location} lists no item.")
    return assets
