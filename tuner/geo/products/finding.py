"""From what a user gives as the image to the bands of its products, and the other files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tuner._common.errors import InputError, listed
from tuner._common.limits import MOST_PRODUCT_FILES, check_limit
from tuner.geo.io.gdal import is_raster
from tuner.geo.products.asset import Asset
from tuner.geo.products.kinds import (
    HLS_FILE,
    LANDSAT_METADATA,
    is_holder,
    is_metadata,
    is_named_as_product,
    is_stac,
    marks_product,
)
from tuner.geo.products.landsat import HLS, hls_asset, landsat_assets
from tuner.geo.products.members import TARS, ZIP, Member, is_archive, members
from tuner.geo.products.metadata import LANDSAT_ID
from tuner.geo.products.sensors import ASIDE, BANDS, ESSENTIAL
from tuner.geo.products.sentinel import sentinel_assets

type Found = Asset | Path


def _check_essential(assets: Sequence[Asset]) -> None:
    """A product of one or two bands was plainly downloaded so."""
    roles = {asset.role for asset in assets} - {""}
    table = next((t for sensor, t in BANDS.items() if assets[0].sensor.startswith(sensor)), {})
    lacking = [band for band, role in table.items() if role in ESSENTIAL and role not in roles]
    if len(roles) > 2 and lacking:
        raise _lacks(assets[0], lacking, "")


def _lacks(asset: Asset, bands: Sequence[str], other: str) -> InputError:
    return InputError(
        f"{asset.product} lacks the band {listed(bands)}{other and f', which {other} has'}. "
        "Download it again, or name the files of the bands that are there."
    )


def _described_by(metadata: Member, files: Sequence[Member]) -> list[Asset]:
    below = [file for file in files if file.path.is_relative_to(metadata.path.parent)]
    reader = landsat_assets if LANDSAT_METADATA.fullmatch(metadata.name) else sentinel_assets
    _check_essential(assets := reader(metadata, below))
    return assets


def _held_in(holder: Path) -> Iterator[Found]:
    files, described = members(holder), set()
    if not (marks := list(filter(marks_product, files))):
        packed = [file.name for file in files if file.name.lower().endswith((ZIP, *TARS))]
        if packed and is_archive(holder):
            raise InputError(f"{holder} holds the archives {listed(packed, 3)}. Unpack it.")
        if is_named_as_product(holder) or not is_raster(holder):
            raise InputError(
                f"{holder} holds no product that tuner knows: it has no MTD_MSIL2A.xml, "
                "MTD_MSIL1C.xml, MTL file or file of HLS. Name its rasters instead."
            )
        yield holder
    for file in marks:
        if is_holder(file.path):
            yield from _held_in(file.path)
        elif not is_metadata(file.name):
            yield from filter(None, [hls_asset(file.address, file.path)])
        elif (product := file.path.with_suffix("")) not in described:  # an MTL has three forms
            described.add(product)
            yield from _described_by(file, files)


def _found(paths: Sequence[Path]) -> Iterator[Found]:
    # A pattern that matches an MTL file matches the rest of its product too.
    landsat = {
        path.with_name(found[0]): path
        for path in paths
        if LANDSAT_METADATA.fullmatch(path.name) and (found := LANDSAT_ID.match(path.name))
    }
    for path in paths:
        product = LANDSAT_ID.match(path.name)
        if is_holder(path):
            yield from _held_in(path)
        elif product and landsat.get(path.with_name(product[0]), path) != path:
            continue
        elif is_metadata(path.name):
            yield from _described_by(Member(path.parent, path.name), members(path.parent))
        elif HLS_FILE.fullmatch(path.name):
            yield from filter(None, [hls_asset(str(path), path)])
        elif is_stac(path):
            from tuner.geo.products.stac import stac_assets  # pystac takes long to load

            yield from stac_assets(path)
        else:
            yield path


def _harmonised(assets: list[Asset]) -> list[Asset]:
    """HLS's two sensors number their bands differently, so together they go by their roles."""
    roles = defaultdict(set)
    for asset in assets:
        roles[asset.product[:7]].add(asset.role)
    if assets[0].sensor != HLS or len(roles) == 1:
        return assets
    shared = set.intersection(*roles.values()) | set(ESSENTIAL)
    return [replace(a, band=a.role or a.band) for a in assets if a.role in shared]


def _check_alike(assets: Sequence[Asset]) -> None:
    kinds = {asset.sensor: asset.product for asset in assets}
    if len(kinds) > 1:
        (first, a), (second, b), *_ = kinds.items()
        raise InputError(
            f"The products mix sensors or levels: {a} is {first}, and {b} is {second}. Their "
            "bands do not match, so give products of one kind."
        )


def _check_complete(assets: Sequence[Asset]) -> None:
    products = defaultdict(list)
    for asset in assets:
        products[asset.product].append(asset)
    owners = {asset.band: asset.product for asset in assets if asset.role not in ASIDE}
    for bands in products.values():
        if lacking := sorted(owners.keys() - {asset.band for asset in bands}):
            raise _lacks(bands[0], lacking, owners[lacking[0]])


def find_bands(paths: Sequence[Path]) -> list[Found]:
    """The products' bands, and then the files that are no product's."""
    found = list(_found(paths))
    check_limit(len(found), MOST_PRODUCT_FILES, "The scene has {} files", "Give fewer.")
    assets = list(dict.fromkeys(one for one in found if isinstance(one, Asset)))
    if assets:
        _check_alike(assets)
        _check_complete(assets := _harmonised(assets))
    if not found:
        raise InputError(f"{paths[0]} holds no band of the ground. Give the product's bands too.")
    return [*assets, *(one for one in found if isinstance(one, Path))]
