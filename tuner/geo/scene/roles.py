"""What the name of a file or a band says that it holds."""

import re
from typing import NamedTuple

import numpy as np

from tuner._common.arrays import Floats, Mask

BRIGHTEST_REFLECTANCE = 2.0
ROLES = {
    *("coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir", "nir08"),
    *("broadnir", "nir09", "cirrus", "swir1", "swir2", "pan", "thermal", "thermal2"),
}
SYNONYMS = {"swir16": "swir1", "swir22": "swir2", "lwir12": "thermal2"}
SYNONYMS |= {"lwir": "thermal", "lwir11": "thermal"}


def _words(choices: str) -> re.Pattern[str]:
    """Any of the choices as whole words. `_` in them stands for any gap between words, or none."""
    choices = choices.replace("_", "[-_. ]?")
    return re.compile(rf"(?<![a-z\d])(?:{choices})(?![a-z\d])", re.IGNORECASE)


SPECTRAL = _words(r"b\d+a?|band_\d+|blue|green|red|red_edge\d?|nir\d*|swir\d*|coastal")
TERRAIN = _words("dem|dsm|dtm|chm|srtm|elev|elevation|altitude|height|slope|aspect|hillshade")
PREVIEW = _words(r"(tci|pvi)_(\d+m_)?([rgb]|band[123])")
SENTINEL_MASK = _words("msk_(cldprb|snwprb|classi|detfoo|qualit)")  # these name a band, too
QUALITY = _words(
    "scl|qa[126]0|qa|qc|bqa|c?fmask|cloud_mask|cloud_prob(ability)?|cldprb|snwprb|data_mask|udm2?"
    "|aot|wvp|atmos_opacity|st_(atran|cdist|drad|emis|emsd|trad|urad)|[sv][az]a"
    "|(detailed|summary)_qa|pixel_reliability|vi_quality|state_(1km|500m)|cs_cdf"
)


def band_key(name: str) -> str:
    """B08, b8, B_8 and Landsat's SR_B8 are one name."""
    return re.sub(r"^s[rt]_(?=b\d+$)|(?<![\d.])0+(?=\d)|[\s_-]", "", name.casefold())


def as_role(name: str) -> str:
    """The role that a word stands for, if any. STAC has other words for some."""
    key = re.sub(r"[\s_-]", "", name.casefold())
    return key if key in ROLES else SYNONYMS.get(key, "")


def is_quality(name: str) -> bool:
    """Whether it is a product's record of clouds, air or angles, and not of the ground."""
    return bool(SENTINEL_MASK.search(name) or (QUALITY.search(name) and not SPECTRAL.search(name)))


def spectral_words(name: str) -> tuple[str, ...]:
    return () if is_quality(name) else tuple(SPECTRAL.findall(name.casefold()))


class Clouds(NamedTuple):
    """The values and bits with which a kind of quality band marks cloud, its shadow and faults."""

    values: tuple[int, ...] = ()
    bits: tuple[int, ...] = ()
    largest: int = 2**16 - 1

    def fits(self, codes: Floats) -> bool:
        """Averaged or rescaled codes have lost their meaning."""
        codes = codes[np.isfinite(codes)]
        return bool(((codes % 1 == 0) & (codes >= 0) & (codes <= self.largest)).all())

    def hides(self, codes: Floats) -> Mask:
        whole, bits = codes.astype(np.int64), sum(1 << bit for bit in set(self.bits))
        return np.asarray(np.isin(whole, self.values) | (whole & bits != 0))

    @property
    def option(self) -> str:
        key = "values" if self.values else "bits"
        return f"--mask-{key} {','.join(map(str, self.values or self.bits))}"


KNOWN_CLOUDS = {
    _words("scl"): Clouds(values=(1, 3, 8, 9, 10), largest=11),  # fault, shadow, clouds, cirrus
    _words("qa60"): Clouds(bits=(10, 11)),  # cloud, cirrus
    _words("qa_pixel"): Clouds(bits=(0, 1, 2, 3, 4)),  # fill, cloud's edge, cirrus, cloud, shadow
    # Other programs' Fmask bands hold classes, and do not agree on their numbers.
    _words("hls.*fmask"): Clouds(bits=(1, 2, 3), largest=255),  # cloud, its edge, shadow
}


def known_clouds(name: str) -> Clouds | None:
    return next((clouds for kind, clouds in KNOWN_CLOUDS.items() if kind.search(name)), None)
