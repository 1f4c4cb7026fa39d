"""What tuner reads in some files, for a person who is about to choose the label."""

import multiprocessing
import os
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from tuner._common.errors import InputError, Outage, outages
from tuner._common.files import expand
from tuner._common.limits import MOST_CLASSES
from tuner.data.labels import as_text
from tuner.data.layers import GEOMETRY
from tuner.data.source import TableSource
from tuner.data.table import Table, read_runs
from tuner.geo.scene.source import SceneSource
from tuner.service.confinement import admit, shown_from, without_exceptions_to_the_proxy
from tuner.service.settings import Settings

SECONDS, ROWS, MOST_COLUMNS, COMMONEST, LONGEST = 120, 5, 2000, 12, 80
LABELS = "class", "label", "target", "land_cover", "landcover", "class_name", "species"

_at_once = threading.Semaphore(2)


class Column(BaseModel):
    name: str
    first: list[str]
    distinct: int
    commonest: dict[str, int]


class SceneFacts(BaseModel):
    width: int
    height: int
    extent: str
    bands: list[str]
    notes: list[str]


class Preview(BaseModel):
    rows: int | None = None  # None for labels that are a raster
    whole: bool = True  # whether the counts are of all the rows, and not of the first ones
    columns: list[Column] = []
    label: str | None = None  # the likeliest column
    scene: SceneFacts | None = None


def _of_table(table: Table, whole: bool, **more: Any) -> Preview:
    names = [name for name in table.columns if name != GEOMETRY]
    columns = []
    for name in names[: MOST_COLUMNS - 1] + names[MOST_COLUMNS - 1 :][-1:]:
        texts = pd.Series(as_text(table.columns[name])).str[:LONGEST]
        counts = texts[texts != ""].value_counts()
        commonest = dict(zip(counts.index[:COMMONEST], counts.tolist(), strict=False))
        first, distinct = texts[:ROWS].tolist(), len(counts)
        columns.append(Column(name=name, first=first, distinct=distinct, commonest=commonest))
    few = [c for c in columns if 1 < c.distinct <= min(MOST_CLASSES, len(table.lines) / 2)]
    worded = [c for c in few if any(text[0].isalpha() for text in c.commonest)]
    usual = (c for key in LABELS for c in columns if c.name.casefold() == key)
    label = next((c.name for c in (*usual, *reversed(worded or few or columns))), None)
    return Preview(rows=len(table.lines), whole=whole, columns=columns, label=label, **more)


def _of_scene(source: SceneSource) -> Preview:
    from tuner.geo.io.vectors import holds_vectors, read_vectors
    from tuner.geo.labels.reading import label_files
    from tuner.geo.scene.stack import Scene

    scene = Scene(source.image, source.mask, source.gaps, source.dates, aoi=source.aoi)
    grid, bands = scene.grid, [layer.name for layer in scene.layers]
    facts = SceneFacts(
        width=grid.width, height=grid.height, extent=grid.extent, bands=bands, notes=scene.notes
    )
    if not source.labels:
        return Preview(scene=facts)
    if not holds_vectors(file := label_files(source.labels)[0]):
        return Preview(scene=facts)
    return _of_table(read_vectors(file, source.label, source.decimal).table, True, scene=facts)


def _read(source: TableSource | SceneSource) -> Preview:
    if isinstance(source, SceneSource):
        return _of_scene(source)
    runs = read_runs(expand(source.train)[0], [source.label])()
    return _of_table(next(runs), next(runs, None) is None)


def _answer(source: TableSource | SceneSource, home: Path, pipe: Connection) -> None:
    try:
        with outages(), without_exceptions_to_the_proxy():
            pipe.send(_read(source))
    except (InputError, Outage) as error:
        pipe.send(shown_from(home, error))
    os._exit(0)


def preview(data: Mapping[str, Any], settings: Settings, home: Path) -> Preview:
    """In a process of its own, where GDAL is confined as for a job and a crash costs nothing."""
    source, context = (
        admit({"data": data}, settings, home).source,
        multiprocessing.get_context("forkserver"),
    )
    with _at_once:
        reader, writer = context.Pipe(duplex=False)
        with reader:
            with writer:
                (process := context.Process(target=_answer, args=(source, home, writer))).start()
            try:
                found = (
                    reader.recv() if reader.poll(SECONDS) else "The files take too long to read."
                )
            except EOFError:
                found = "The files could not be read. Check that they are whole."
            finally:
                process.kill()
                process.join()
    if isinstance(found, Preview):
        return found
    raise InputError(found)
