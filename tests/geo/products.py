"""Small Sentinel-2 and Landsat products, named and laid out as their makers do."""

import json
from pathlib import Path

import numpy as np

from tests.scenes import bands, raster

REFLECTANCE = bands(noise=20).astype(float).round() / 10_000
NDVI = (REFLECTANCE[3] - REFLECTANCE[2]) / (REFLECTANCE[3] + REFLECTANCE[2])
SENTINEL_BANDS = "B02", "B03", "B04", "B08"


def sentinel_metadata(path, day, offset, level="2A"):
    unit, key = ("BOA_", "BOA") if level == "2A" else ("", "RADIO")
    offsets = "".join(
        f'<{key}_ADD_OFFSET band_id="{band}">{offset}</{key}_ADD_OFFSET>' for band in range(13)
    )
    Path(path).write_text(
        f'<n1:Level-{level}_User_Product xmlns:n1="urn:psd"><n1:General_Info>'
        f"<PRODUCT_START_TIME>{day[:4]}-{day[4:6]}-{day[6:]}T10:06:01Z</PRODUCT_START_TIME>"
        f"<{unit}QUANTIFICATION_VALUE>10000</{unit}QUANTIFICATION_VALUE>{offsets if offset else ''}"
        f"</n1:General_Info></n1:Level-{level}_User_Product>"
    )
    return Path(path)


def sentinel(day="20230612", baseline="0509", level="2A", safe=True):
    """The bands' files, and the metadata file."""
    offset = -1000 if baseline >= "0400" else 0
    top = Path(f"S2A_MSIL{level}_{day}T100601_N{baseline}_R022_T33TUL.SAFE" if safe else day)
    inner = f"GRANULE/L{level}_T33TUL_A041632/IMG_DATA{'/R10m' * (level == '2A')}"
    (folder := top / inner if safe else top).mkdir(parents=True)
    numbers = np.uint16((REFLECTANCE * 10_000).round() - offset)
    files = [
        raster(folder / f"T33TUL_{day}T100601_{name}_10m.tif", values)
        for name, values in zip(SENTINEL_BANDS, numbers, strict=True)
    ]
    return files, sentinel_metadata(top / f"MTD_MSIL{level}.xml", day, offset, level)


def landsat(form="txt", level="L2SP", day="20210814"):
    """As `sentinel`. A Level-2 file has Level 1's factors too."""
    name = f"LC09_{level}_190027_{day}_20230820_02_T1"
    factors = {"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": (2.75e-5, -0.2)} if level == "L2SP" else {}
    factors["LEVEL1_RADIOMETRIC_RESCALING"] = 2e-5, -0.1
    groups = {"PRODUCT_CONTENTS": {"LANDSAT_PRODUCT_ID": name}}
    for group, pair in factors.items():
        groups[group] = {
            f"REFLECTANCE_{kind}_BAND_{band}": str(value)
            for kind, value in zip(("MULT", "ADD"), pair, strict=True)
            for band in range(1, 8)
        }
    entry, section = {
        "xml": ("<{0}>{1}</{0}>", "<{0}>{1}</{0}>"),
        "txt": ('{0} = "{1}"\r\n', "GROUP = {0}\r\n{1}END_GROUP = {0}\r\n"),
    }.get(form, ("", ""))
    content = "".join(
        section.format(group, "".join(entry.format(*item) for item in entries.items()))
        for group, entries in groups.items()
    )
    whole = "LANDSAT_METADATA_FILE"
    metadata = Path(f"{name}_MTL.{form}")
    metadata.write_text(section.format(whole, content) or json.dumps({whole: groups}))
    scale, offset = next(iter(factors.values()))
    numbers = np.uint16(((REFLECTANCE - offset) / scale).round())
    prefix = f"{name}_{'SR_' * (level == 'L2SP')}B"
    return [raster(f"{prefix}{n}.TIF", values) for n, values in enumerate(numbers, 2)], metadata
