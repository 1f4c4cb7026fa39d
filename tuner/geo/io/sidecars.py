"""The files beside a map in which GIS programs look for its legend."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from tuner._common.errors import printable
from tuner.geo.maps.palette import Swatch

COLOUR_TYPES = ("uint8", "uint16")  # GeoTIFF has colour tables for no others
# GDAL's field types and usages in a raster attribute table.
FIELDS = (("Value", 0, 5), ("Class", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))
OURS = 'writer="tuner"'


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def write_attributes(path: Path, palette: Sequence[Swatch], dtype: str) -> None:
    """GDAL's class names, and a table that has the colours of codes of any type."""
    root = Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = {entry.code: printable(entry.name) for entry in palette}
    if dtype in COLOUR_TYPES:
        categories = SubElement(band, "CategoryNames")
        for code in range(max(names) + 1):
            SubElement(categories, "Category").text = names.get(code)
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for number, field in enumerate(FIELDS):
        definition = SubElement(table, "FieldDefn", index=str(number))
        for key, value in zip(("Name", "Type", "Usage"), field, strict=True):
            SubElement(definition, key).text = str(value)
    for number, entry in enumerate(palette):
        row = SubElement(table, "Row", index=str(number))
        for value in (entry.code, names[entry.code], *entry.rgb):
            SubElement(row, "F").text = str(value)
    ElementTree(root).write(sidecar(path), "utf-8")


def write_style(path: Path, palette: Sequence[Swatch], replaced: Path) -> None:
    """Without this QGIS lists every entry of a colour table. A style of the user's own stays."""
    earlier = replaced.with_suffix(".qml")
    if earlier.exists() and OURS.encode() not in earlier.read_bytes():
        return
    root = Element("qgis", version="3.22", styleCategories="Symbology", writer="tuner")
    renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1")
    colours = SubElement(renderer, "colorPalette")
    for entry in palette:
        look = {"value": str(entry.code), "label": printable(entry.name), "color": entry.colour}
        SubElement(colours, "paletteEntry", look, alpha="255")
    ElementTree(root).write(path.with_suffix(".qml"), "utf-8")
