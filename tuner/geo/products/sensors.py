"""What each band of a sensor shows: its role, such as red, by which indices and models find it."""

import re
from collections.abc import Sequence

from tuner.geo.scene.roles import band_key

SENTINEL, OLI, TM = "Sentinel-2", "Landsat 8 or 9", "Landsat 4 to 7"
HLS_SENTINEL, HLS_LANDSAT = "S30", "L30"
VISIBLE = "blue", "green", "red"
_OLI = "coastal", *VISIBLE, "nir", "swir1", "swir2", "pan", "cirrus", "thermal", "thermal2"
_MSI = {
    **{"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red"},
    **{"B05": "rededge1", "B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08"},
    **{"B09": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2"},
}
BANDS = {
    SENTINEL: _MSI,
    OLI: {f"B{number}": role for number, role in enumerate(_OLI, 1)},
    TM: {
        f"B{number}": role
        for number, role in enumerate([*VISIBLE, "nir", "swir1", "thermal", "swir2", "pan"], 1)
    },
    HLS_SENTINEL: _MSI | {"B08": "broadnir", "B8A": "nir"},  # the narrow one matches Landsat's
    HLS_LANDSAT: {f"B{number:02}": role for number, role in enumerate(_OLI, 1)},
}
# Coarse, or of the air, or with gaps of their own. They are features only where they are named.
ASIDE = {"coastal", "nir09", "cirrus", "pan", "thermal", "thermal2"}
ESSENTIAL = *VISIBLE, "nir"

LANDSAT_NUMBER = re.compile(
    r"(?<![a-z])L[COTE]0?([45789])(?:_|\d{13})|landsat[-_ ]?([45789])", re.I
)


def landsat_sensor(name: str) -> str:
    """From a product's or a platform's name; "" if that is not Landsat's."""
    if not (found := LANDSAT_NUMBER.search(name)):
        return ""
    return OLI if (found[1] or found[2]) in "89" else TM


def sensor_of(files: str, bands: Sequence[str]) -> str:
    """Of loose files, by their names or by bands that no other sensor has."""
    keys = set(map(band_key, bands))
    if sensor := landsat_sensor(files):
        return sensor
    named = re.search(r"MSIL[12]|T\d\d[A-Z]{3}_\d{8}T\d{6}|sentinel.?2", files, re.I)
    telling = "b8a" in keys or ("b12" in keys and "b13" not in keys and not {"b9", "b10"} <= keys)
    chosen = {"B04", "B08"} <= {*bands} and "B07" not in bands  # and not merely counted
    return SENTINEL if named or telling or chosen else ""


def role_of(sensor: str, band: str) -> str:
    roles = {band_key(name): role for name, role in BANDS.get(sensor, {}).items()}
    return roles.get(band_key(band), "")
