"""The scale and offset that Sentinel-2 and Landsat keep in a metadata file, not in their bands."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from tuner._common.errors import InputError
from tuner._common.files import split_part
from tuner.geo.products.members import Member
from tuner.geo.scene.roles import is_quality, spectral_words

LANDSAT_ID = re.compile(r"L[COTEM]0\d_(?:L[12][A-Z]{2}|CU|AK|HI)_\d{6}_\d{8}_\d{8}_0\d", re.I)
LANDSAT_HINT = re.compile(r"(?<![a-z])L2S[PR](?![a-z])", re.I)  # what is left in a shortened name
LANDSAT_FILE = re.compile(r"(.*_)?MTL\.(txt|xml|json)", re.I)
LANDSAT_BAND = re.compile(r"(?<![a-z\d])(?:(S[RT])_)?B0?(\d+(?:_VCID_\d)?)(?![a-z\d])", re.I)
LEVEL1 = "LEVEL1_RADIOMETRIC_RESCALING"
LEVEL2 = ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", "LEVEL2_SURFACE_TEMPERATURE_PARAMETERS")

SENTINEL_ID = re.compile(r"(?:T\d\d[A-Z]{3}|S2[A-D]_MSIL(?:1C|2A))_(\d{8})T\d{6}(?:_N(\d{4}))?")
SENTINEL_HINT = re.compile(
    r"(MSI|(?<![a-z\d])(S|Sentinel.?)2[A-D]?[-_ ](.*[-_ ])?)L(1C|2A)|\d{8}T\d{6}_T\d\d[A-Z]{3}",
    re.I,
)
SENTINEL_FILE = re.compile(r"(.*_)?MTD_MSIL(1C|2A)\.xml", re.I)
SENTINEL_BAND = re.compile(r"(?<![a-z\d])B0?(8A|1[0-2]|[1-9])(?![a-z\d])", re.I)
SENTINEL_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12")  # by band_id
SAFE_FOLDER = re.compile(r"R\d+m|IMG_DATA|L(1C|2A)_.*|GRANULE")  # between a band and its metadata
FIRST_OFFSET = 400  # processing baseline 04.00


class Scaling(NamedTuple):
    """A band's value is (number + offset) × scale. The number `fill` has no value."""

    scale: float
    offset: float
    largest: int = 2**16 - 1  # of the numbers
    fill: float = 0

    @classmethod
    def stated(cls, scale: float, offset: float, **more: Any) -> "Scaling":
        """From a file, whose numbers may be anything."""
        if not (scale and math.isfinite(scale) and math.isfinite(offset)):
            raise ValueError(f"the scale is {scale}, and the offset {offset}")
        return cls(scale, offset, **more)

    def is_number(self, value: float) -> bool:
        """Whether it is above all that scaling gives, and so has not been scaled."""
        return value > (self.largest + self.offset) * self.scale


class Doubt(NamedTuple):
    """A band that seems to be a product's, whose scaling is not known."""

    cause: str
    answer: str  # what an index would have to be told


SENTINEL_ANSWER = (
    "offset: -1000 for Sentinel-2's numbers since processing baseline 04.00, or offset: 0 for "
    "older or corrected ones"
)
LANDSAT_ANSWER = (
    "offset: -7273 for Landsat's Level-2 numbers, -5000 for Level-1 of Landsat 8 and 9, or "
    "offset: 0 for corrected ones"
)


@contextmanager
def damage_in(file: Path | str, content: str, *more: type[Exception]) -> Iterator[None]:
    """Whatever goes wrong in reading `content` from a file of metadata is that file's fault."""
    faults: tuple[type[Exception], ...] = (*more, ElementTree.ParseError, OSError, ValueError)
    faults += LookupError, ArithmeticError, AttributeError, TypeError, RecursionError
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(
            f"{file} should hold {content}, but cannot be read ({error}). Download it again."
        ) from error


def _folders(file: Path) -> Iterator[Path]:
    """The file's folder, and in a SAFE product those up to its top."""
    for folder in Path(os.path.normpath(file.absolute())).parents:
        yield folder
        if not SAFE_FOLDER.fullmatch(folder.name) and folder.parent.name != "GRANULE":
            return


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if pattern.fullmatch(name)]  # noqa: PTH208
    except OSError:
        return []


def _landsat_id(text: str) -> str:
    return found[0].upper() if (found := LANDSAT_ID.search(text)) else ""


def product_name(file: Path) -> str:
    """As the file's name or its folders' give it, with Sentinel-2's baseline if any has that."""
    names = file.name, *(folder.name for folder in _folders(file))
    if found := [match for name in names if (match := SENTINEL_ID.search(name))]:
        with_baseline = [match for match in found if match[2] and match[1] == found[0][1]]
        return _landsat_id(file.name) or (with_baseline + found)[0][0]
    return _landsat_id(" ".join(names))


def metadata_files(path: Path) -> list[Path]:
    """Every metadata file that may be read for a raster. It goes by names, and opens no file."""
    file = split_part(path)[0]
    folders, product = list(_folders(file)), product_name(file)
    landsat = _named(folders[0], LANDSAT_FILE)
    if _landsat_id(product):
        return [other for other in landsat if _landsat_id(other.name) in (product, "")]
    sentinel = (_named(folder, SENTINEL_FILE) for folder in folders)
    return next(filter(None, sentinel), []) + ([] if product else landsat)


def _landsat_groups(content: bytes, suffix: str) -> dict[str, Any]:
    if suffix.lower() == ".json":
        return dict(json.loads(content).get("LANDSAT_METADATA_FILE", {}))
    if suffix.lower() == ".xml":
        root = ElementTree.fromstring(content)
        return {group.tag: {entry.tag: entry.text for entry in group} for group in root}
    groups: dict[str, Any] = {}
    group: dict[str, str] = {}
    for key, value in re.findall(r'(\w+) *= *"?([^"\r\n]*)', content.decode("latin-1")):
        if key == "GROUP":
            group = groups.setdefault(value.strip(), {})
        else:
            group[key] = value
    return groups


def landsat_scaling(
    content: bytes, suffix: str, product: str, band: re.Match[str], largest: int = 2**16 - 1
) -> Scaling | None:
    """A Level-2 file repeats the keys of Level 1, with other values, in a group of their own."""
    groups, number, product = (
        _landsat_groups(content, suffix),
        band[2].upper(),
        _landsat_id(product),
    )
    stated = _landsat_id(groups.get("PRODUCT_CONTENTS", {}).get("LANDSAT_PRODUCT_ID", ""))
    if product and stated not in (product, ""):
        return None
    places = [(LEVEL1, "REFLECTANCE", number), (LEVEL1, "RADIANCE", number)]
    if band[1] or "_L2" in product or (not product and groups.keys() & LEVEL2):
        places = [(LEVEL2[1], "TEMPERATURE", f"ST_B{number}"), (LEVEL2[0], "REFLECTANCE", number)]
    for name, quantity, key in places:
        if factor := groups.get(name, {}).get(f"{quantity}_MULT_BAND_{key}"):
            added = float(groups[name][f"{quantity}_ADD_BAND_{key}"])
            return Scaling.stated(float(factor), added / float(factor), largest=largest)
    return None


def sentinel_scaling(content: bytes, day: str, band: str) -> Scaling | None:
    """None if the metadata is of another `day`."""
    root, number = ElementTree.fromstring(content), band.upper().lstrip("B0")
    stated = (root.findtext(".//{*}PRODUCT_START_TIME") or "")[:10].replace("-", "")
    if day and stated not in (day, ""):
        return None
    keys = "BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE"
    unit = next(filter(None, (root.findtext(f".//{{*}}{key}") for key in keys)), None)
    offsets = {
        entry.get("band_id"): entry.text or ""
        for key in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
        for entry in root.iterfind(f".//{{*}}{key}")
    }
    offset = offsets.get(str(SENTINEL_BANDS.index(number))) if offsets else "0"
    return Scaling.stated(1 / float(unit), float(offset)) if unit and offset else None


class Product:
    """What the names and the metadata say of the bands of one file."""

    def __init__(self, path: Path, count: int, dtype: str) -> None:
        self._file, self._count = split_part(path)[0], count
        self._largest = 255 if dtype == "uint8" else 2**16 - 1
        self.files = metadata_files(path)
        product = product_name(self._file)
        self._landsat, found = _landsat_id(product), SENTINEL_ID.search(product)
        self._day = found[1] if found else ""
        self._baseline = int(found[2]) if found and found[2] else None

    def scaling(self, description: str) -> Scaling | Doubt | None:
        """None for a band that nothing shows to be a product's measurement."""
        names = [description, self._file.stem] if self._count == 1 else [description]
        if any(map(is_quality, names)):
            return None
        landsat, sentinel = (
            next(filter(None, map(pattern.search, names)), None)
            for pattern in (LANDSAT_BAND, SENTINEL_BAND)
        )
        unnamed = self._count > 1 and not description
        if not (unnamed or landsat or any(map(spectral_words, names))):
            return None
        if self._landsat:
            return self._of_landsat(landsat) if self._landsat.endswith("02") else None
        if (landsat and landsat[1]) or LANDSAT_HINT.search(self._file.name):
            return self._of_landsat(landsat)
        clues = [file.name for file in (self._file, *self.files) if self._largest > 255]
        if clues and (self._day or any(map(SENTINEL_HINT.search, clues))):
            return self._of_sentinel(sentinel)
        bare = landsat and landsat[0] == self._file.stem
        if bare and isinstance(found := self._of_landsat(landsat), Scaling):
            return found
        # A file of the user's making beside a product's metadata may or may not be of it.
        return self._of_landsat(None) if any(map(LANDSAT_HINT.search, clues)) else None

    def _first(
        self, pattern: re.Pattern[str], read: Callable[[bytes, str], Scaling | None]
    ) -> Scaling | None:
        for file in (file for file in self.files if pattern.fullmatch(file.name)):
            with damage_in(file, f"the scale and offset of {self._file.name}"):
                if scaling := read(Member(file.parent, file.name).read_bytes(), file.suffix):
                    return scaling
        return None

    def _doubt(self, band: object, sensor: str, metadata: str, answer: str) -> Doubt:
        cause = f"no {metadata} beside it gives its offset. Put the product's there"
        if not band:
            cause = "does not say which of a product's bands it has. Give the product's own files"
        return Doubt(f"{self._file.name} seems to hold {sensor}'s numbers, and {cause}", answer)

    def _of_landsat(self, band: re.Match[str] | None) -> Scaling | Doubt:
        products = {_landsat_id(file.name) for file in self.files} - {""}
        found = None
        if band and len(products) <= 1:
            found = self._first(
                LANDSAT_FILE,
                partial(landsat_scaling, product=self._landsat, band=band, largest=self._largest),
            )
        return found or self._doubt(band, "Landsat Collection 2", "MTL file", LANDSAT_ANSWER)

    def _of_sentinel(self, band: re.Match[str] | None) -> Scaling | Doubt | None:
        found = band and self._first(
            SENTINEL_FILE, lambda content, _: sentinel_scaling(content, self._day, band[0])
        )
        if not found and self._baseline is not None and self._baseline < FIRST_OFFSET:
            return Scaling(1e-4, 0) if band else None
        metadata = "MTD_MSIL2A.xml or MTD_MSIL1C.xml"
        return found or self._doubt(band, "Sentinel-2", metadata, SENTINEL_ANSWER)
