"""One band of one product, whatever its maker and wherever it lies."""

from dataclasses import dataclass, field
from pathlib import Path

from tuner.geo.products.metadata import Scaling
from tuner.geo.scene.roles import Clouds


@dataclass(frozen=True)
class Asset:
    address: str  # by which GDAL opens its file
    path: Path  # what messages call that
    product: str
    sensor: str  # with the level. Products of different ones do not make a scene
    day: str
    band: str
    role: str = ""
    number: int = 1  # in its file
    scaling: Scaling | None = None
    fill: float | None = None  # its nodata, if the file declares none
    clouds: Clouds | None = None  # if it is the product's mask
    holder: object = field(default=None, compare=False)  # keeps a file in memory alive

    @property
    def driver(self) -> str:
        """No other is tried, so a file cannot turn out to be a list of further files."""
        return "JP2OpenJPEG" if self.path.suffix.lower() == ".jp2" else "GTiff"
