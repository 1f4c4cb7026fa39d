"""Landsat Collection 2, and Harmonized Landsat Sentinel-2 (HLS), which is delivered like it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from tuner._common.errors import InputError
from tuner.geo.products.asset import Asset
from tuner.geo.products.kinds import AGAIN, HLS_FILE
from tuner.geo.products.members import Member
from tuner.geo.products.metadata import (
    LANDSAT_BAND,
    LANDSAT_ID,
    Scaling,
    damage_in,
    landsat_scaling,
)
from tuner.geo.products.sensors import ASIDE, BANDS, landsat_sensor, role_of
from tuner.geo.scene.dates import find_time
from tuner.geo.scene.roles import known_clouds

IMAGE = re.compile(
    rf"_((?:S[RT]_)?(B\d+)|QA_PIXEL){AGAIN}\.tiff?", re.I
)  # after the product's name
HLS = "HLS"
HLS_FILL, HLS_REFLECTANCE, HLS_DEGREES = -9999, 1e-4, 1e-2


def landsat_assets(metadata: Member, files: Sequence[Member]) -> list[Asset]:
    """`files` may be those of other products too."""
    product, content = metadata.name.rpartition("_")[0], metadata.read_bytes()
    sensor, day = landsat_sensor(product), find_time(product) or ""
    kind = f"{sensor or 'Landsat MSS'} Level {1 if '_L1' in product.upper() else 2}"
    if (named := LANDSAT_ID.match(product)) and not named[0].endswith("02"):
        raise InputError(f"{product} is not of Landsat's Collection 2. Name its bands' files.")
    assets = []
    for file in files:
        if file.name.startswith(product) and (found := IMAGE.fullmatch(file.name, len(product))):
            asset = Asset(file.address, file.path, product, kind, day, found[1].upper())
            if not (band := LANDSAT_BAND.search(found[1])):
                assets.append(replace(asset, clouds=known_clouds(asset.band)))
                continue
            role = role_of(sensor, found[2])
            with damage_in(metadata.path, f"the scale and offset of {file.name}"):
                scaling = landsat_scaling(content, metadata.path.suffix, product, band)
                if not scaling and role not in ASIDE:
                    raise ValueError("they are missing")
            assets.append(replace(asset, band=found[2].upper(), role=role, scaling=scaling, fill=0))
    if not any(asset.scaling for asset in assets):
        raise InputError(f"{metadata.path} has none of its product's bands beside it.")
    once = {asset.band: asset for asset in assets}
    return sorted(once.values(), key=lambda asset: asset.band.zfill(9))


def hls_asset(address: str, path: Path) -> Asset | None:
    """None for a file that is no band or mask of HLS, such as one of angles."""
    if not (found := HLS_FILE.fullmatch(path.name)):
        return None
    band, product = found["band"].upper(), found["product"].upper().replace(".V", ".v")
    role = BANDS[found["sensor"].upper()].get(band, "")
    day = date(int(found["year"]), 1, 1) + timedelta(int(found["day"]) - 1)
    asset = Asset(
        address, path, product, HLS, day.isoformat(), band if role else band.title(), role
    )
    if not role:
        return replace(asset, clouds=clouds) if (clouds := known_clouds(f"hls {band}")) else None
    scale = HLS_DEGREES if role.startswith("thermal") else HLS_REFLECTANCE
    return replace(asset, scaling=Scaling(scale, 0, fill=HLS_FILL), fill=HLS_FILL)
