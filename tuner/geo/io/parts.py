"""The files that are read along with one that a user names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from tuner._common.errors import InputError
from tuner._common.files import split_part

SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")
WITHOUT_PARTS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".geojson", ".yaml", ".yml")


def shapefile_parts(path: Path) -> list[Path]:
    """Those that it has or may have, in either case. None for a file of another format."""
    suffixes = (*SHAPEFILE, *map(str.upper, SHAPEFILE)) if path.suffix.lower() == ".shp" else ()
    return [path.with_suffix(suffix) for suffix in suffixes]


def _parts(file: Path) -> Iterator[Path]:
    from tuner.geo.io.gdal import open_dataset, reporting  # which a command on tables need not load

    yield from shapefile_parts(file)
    with suppress(InputError), reporting(file), open_dataset(file) as dataset:
        yield from map(Path, dataset.files)
    if file.suffix.lower() == ".vrt":  # GDAL lists the sources of rasters only
        with suppress(OSError, ElementTree.ParseError):
            for source in ElementTree.parse(file).iter("SrcDataSource"):
                name = (source.text or "").strip().removeprefix("CSV:")
                yield from (Path(name), file.parent / name)


def with_parts(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file with its headers and sidecars, and a VRT with its sources and theirs."""
    waiting, seen = list(paths), set()
    while waiting:
        file = split_part(waiting.pop())[0]
        if (place := os.path.abspath(file)) not in seen:  # noqa: PTH100  a link has its own sidecars
            seen.add(place)
            yield file
            if file.suffix.lower() not in WITHOUT_PARTS and file.is_file():
                waiting += _parts(file)
