"""A scene classified window by window, into a finished map."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.features import sieve
from rasterio.windows import Window

from tuner._common.arrays import Array, Ints
from tuner._common.errors import InputError, listed, outages
from tuner._common.files import Paths, incomplete
from tuner._common.progress import Watch, unwatched
from tuner.apply.inputs import job_files
from tuner.apply.scenes import check_scene, in_years, open_scene
from tuner.geo.features.context import Around
from tuner.geo.features.extraction import PixelFunction, stream_scene
from tuner.geo.features.recipe import Recipe
from tuner.geo.io.gdal import anywhere, bounded_cache
from tuner.geo.io.grid import Grid
from tuner.geo.io.writing import QUICKLY, Draft, Output, check_rasters, writing
from tuner.geo.maps.palette import Swatch
from tuner.geo.scene.source import Dates
from tuner.geo.scene.stack import Scene
from tuner.models.family import get_family
from tuner.parallel.cluster import connected
from tuner.parallel.memory import DEFAULT_MEMORY
from tuner.parallel.workers import Workers
from tuner.result.folder import load
from tuner.result.model import UNUSABLE, Model
from tuner.result.result import Result

logger = logging.getLogger(__name__)


def _mapped(
    parts: Iterator[tuple[Window, list[Array]]], others: Sequence[Draft]
) -> Iterator[tuple[Window, Array]]:
    """Each window of the map. What else was computed goes to the other rasters."""
    for window, (mapped, *rest) in parts:
        if len(rest) < len(others):  # the probabilities come with the classes
            mapped, rest = mapped[:1], [mapped[1:], *rest]
        for draft, values in zip(others, rest, strict=True):
            draft.write(values, window)
        yield window, mapped


def _sieved(
    parts: Iterator[tuple[Window, Array]], grid: Grid, smallest: int, beside: Draft
) -> Generator[tuple[Window, Array]]:
    """The map again, with each patch of under `smallest` pixels given to its largest neighbour.

    The map is in bytes, 0 for nodata. Patches cross windows, so GDAL goes from one file to another,
    row by row, and keeps only a list of the patches.
    """
    if smallest >= grid.width * grid.height:
        raise InputError(f"A unit of {smallest:,} pixels is as large as the scene. Give a smaller.")
    paths = [beside.path.with_name(name) for name in ("unsieved", "sieved")]
    with (
        closing(Draft(paths[0], beside.output, grid, 1, "uint8", 0)) as before,
        closing(Draft(paths[1], beside.output, grid, 1, "uint8", 0)) as after,
    ):
        classified = 0
        for window, numbers in parts:
            before.write(numbers, window)
            classified += int(np.count_nonzero(numbers))
        band = rasterio.band(before.dataset, 1)
        # Once GDAL has filled the file, rasterio trips over the array that it has not got.
        with before.failures(), anywhere(), suppress(UnboundLocalError, TypeError):
            sieve(band, smallest, rasterio.band(after.dataset, 1), mask=band, connectivity=8)
        before.check(map(before.read, grid.strips()))
        for strip in grid.strips():
            yield strip, (numbers := after.read(strip))
            classified -= int(np.count_nonzero(numbers))
    if classified:  # a block that the disk has lost reads as nodata
        raise incomplete(beside.output)
    for path in paths:
        path.unlink()


def _paint(
    draft: Draft, palette: Sequence[Swatch], parts: Iterator[tuple[Window, Array]]
) -> list[int]:
    """Write the classes' codes, and count their pixels."""
    codes = np.array([draft.nodata, *(entry.code for entry in palette)]).astype(draft.dtype)
    counts = np.zeros(len(codes), np.int64)
    for window, numbers in parts:
        draft.write(codes[numbers], window)
        counts += np.bincount(numbers.ravel(), minlength=len(codes))
    return [int(count) for count in counts[1:]]


def _quantities(model: Model, coverage: float | None, around: Around) -> Array:
    values = model.map_answers(around)
    return np.column_stack([values, model.bounds(values, coverage)]) if coverage else values


def _with_probabilities(model: Model, order: Ints, around: Around) -> Array:
    return model.map_with_probabilities(around).T[[0, *(1 + order)]].T


def _products(
    model: Model,
    out: Path,
    probabilities: str | Path | None,
    novelty: str | Path | None,
    interval: float | None,
) -> tuple[list[Output], list[PixelFunction]]:
    """The map and the further rasters that were asked for, and what computes their bands."""
    palette = model.profile.palette
    outputs = [Output(out, ["class"], palette)]
    functions: list[PixelFunction] = [model.map_answers]
    if not model.classes:
        outputs = [Output(out, ["predicted", *["low", "high"] * bool(interval)])]
        functions = [partial(_quantities, model, interval)]
    if probabilities:
        by_code = np.argsort([entry.code for entry in palette])
        names = [str(model.classes[place]) for place in by_code]
        outputs.append(Output(Path(probabilities), names, packing=QUICKLY))
        functions = [partial(_with_probabilities, model, by_code)]
    if novelty:
        outputs.append(Output(Path(novelty), ["novelty"]))
        functions.append(lambda around: around.each(model.block_novelty))
    return outputs, functions


def _filled(draft: Draft, parts: Iterator[tuple[Window, Array]]) -> int:
    """Write quantities, and count the pixels that have one."""
    count = 0
    for window, values in parts:
        draft.write(values, window)
        count += int(np.isfinite(values[0]).sum())
    return count


def _write(
    model: Model,
    scene: Scene,
    recipe: Recipe,
    products: tuple[list[Output], list[PixelFunction]],
    smallest: int,
    stream: Callable[..., Iterator[tuple[Window, list[Array]]]],
) -> dict[Any, int]:
    outputs, functions = products
    depth = sum(len(output.bands) for output in outputs) + len(model.classes) * bool(model.margin)
    with (
        bounded_cache(scene.cache_bytes),
        writing(scene.grid, outputs) as (draft, *others),
        ExitStack() as stack,
    ):
        parts = _mapped(stream(scene, recipe, functions, depth), others)
        if model.classes:
            parts = ((at, (codes[0] - UNUSABLE).astype(np.uint8)) for at, codes in parts)
            if smallest > 1:  # its files must be closed while GDAL is still kept quiet
                parts = stack.enter_context(closing(_sieved(parts, scene.grid, smallest, draft)))
            counts = _paint(draft, model.profile.palette, parts)
        else:
            counts = [_filled(draft, parts)]
        if not any(counts):
            raise InputError(f"{scene.name} has no clear pixel with a value in every band.")
    found = dict(zip(model.classes or ["predicted"], counts, strict=True))
    if lost := [name for name, count in found.items() if not count]:
        logger.warning(f"{outputs[0].path.name} has no pixel of {listed(lost)}.")
    return found


class Mapped(dict[Any, int]):
    """The pixels of each class, in all of the `maps` that were written."""

    maps: list[Path]


def _in_year(path: str | Path | None, year: int) -> Path | None:
    return Path(path).with_stem(f"{Path(path).stem}_{year}") if path else None


@outages()
def predict_map(
    result: Result | str | Path,
    image: Paths | None,
    out: str | Path,
    *,
    use: str | None = None,
    aoi: str | Path | None = None,
    year: int | None = None,
    mask: Paths | None = None,
    mask_values: Sequence[int] | str | None = None,
    mask_bits: Sequence[int] | str | None = None,
    nodata: float | None = None,
    dates: Dates = None,
    probabilities: str | Path | None = None,
    novelty: str | Path | None = None,
    interval: float | None = None,
    min_unit: int | str | None = None,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    watch: Watch = unwatched,
) -> Mapped:
    """Write the map of a scene as a GeoTIFF, and for classes a PNG preview beside it.

    The other keywords are keys of a job, for the scene that is mapped.

    Args:
        result: A `Result`, or its folder.
        image: The scene's files, or None for the job's own scene.
        out: The GeoTIFF to write.
        use: The name of the model to use. By default it is the best.
        aoi: A file of polygons to map, by default the job's. `"none"` maps the whole scene.
        year: The one season to map. Otherwise each gets a map of its own, as in `map_2021.tif`.
        probabilities: A further raster to write, with each class's calibrated probability.
        novelty: A further raster to write, of how unlike the training samples each pixel is.
        interval: For a regression, a share such as 0.9. The map gains the bands `low` and `high`,
            which hold that share of the true values.
        min_unit: The smallest patch to keep, in pixels or as in `"0.5ha"`.
        force: Whether to map a scene whose values are unlike those that the model was trained on.
        watch: A function that is called with a step's title, the work done and the whole work, to
            show progress.

    Returns:
        The number of pixels in each class, or for a regression under `"predicted"`. Its attribute
        `maps` lists the maps that were written.
    """
    result = result if isinstance(result, Result) else load(result)
    model = result.model(use)
    if model.categories:
        raise InputError(
            f"The model needs the text of {listed(model.categories)}. Give it a table."
        )
    if min_unit and not model.classes:
        raise InputError("--min-unit is for a map of classes. Leave it out.")
    model.check_extras(probabilities is not None, interval)
    profile, gaps = model.profile, {"mask_values": mask_values, "mask_bits": mask_bits}

    with (
        bounded_cache(),
        connected(scheduler, DEFAULT_MEMORY) as cluster,
        # With a cluster, these threads read windows and wait for it.
        Workers(2 * cluster.count if cluster else workers) as pool,
    ):
        whole, same = open_scene(
            result, profile, image, mask, dates, force, aoi, nodata=nodata, **gaps
        )
        years, products = in_years(whole, profile, year), {}
        for key in years:
            paths = [
                _in_year(p, key) if len(years) > 1 else p for p in (out, probabilities, novelty)
            ]
            products[key] = _products(model, Path(paths[0] or out), paths[1], paths[2], interval)
        outputs = [output for found, _ in products.values() for output in found]
        check_rasters(outputs, chain(whole.paths, job_files(result)))
        smallest = whole.grid.pixels_within(str(min_unit)) if min_unit else 1
        recipe = profile.recipe.for_layers(next(iter(years.values())).layers, whole.name)
        recipe = recipe.without(model.idle, smoothed=bool(model.margin))
        for note in whole.notes:
            logger.warning(note)
        get_family(model.family).load()
        for scene in years.values():
            check_scene(model, recipe, scene, refuse=not (same or force))
        stream = partial(
            stream_scene, workers=pool, watch=watch, cluster=cluster, margin=model.margin
        )
        counts = [
            _write(model, years[key], recipe, products[key], smallest, stream) for key in years
        ]
    total = Mapped({name: sum(found[name] for found in counts) for name in counts[0]})
    total.maps = [found[0].path for found, _ in products.values()]
    return total
