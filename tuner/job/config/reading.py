"""A job from a file, a mapping or a table's path, with options laid over it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tuner._common.errors import InputError
from tuner._common.files import JOB_SUFFIXES, Paths, expand
from tuner._common.limits import LARGEST_JOB, check_limit, check_nesting
from tuner._common.validation import validated
from tuner._common.yamltext import parse_yaml
from tuner.data.source import TableSource, example_data
from tuner.data.table import read_text
from tuner.geo.scene.dates import are_files
from tuner.geo.scene.source import SceneSource
from tuner.job.config.objects import named_objects
from tuner.job.config.preset import with_preset
from tuner.job.config.schema import Job, strategy_options
from tuner.job.config.space import with_kernels
from tuner.tracking.location import is_path

PATH_KEYS = ("train", "test", "labels", "legend", "broad", "dates", "aoi")  # one file is no list
IMAGES = "image", "test_image"
RASTER_KEYS = (*IMAGES, "mask", "test_mask")
DATA_KEYS = TableSource.model_fields | SceneSource.model_fields


def _read_file(path: Path) -> dict[str, Any]:
    try:
        check_limit(path.stat().st_size, LARGEST_JOB, f"{path} has {{}} bytes", "Is it a job file?")
        text = read_text(path)
        # JSON is YAML, except that tabs may indent it.
        content = parse_yaml(text.expandtabs() if path.suffix.lower() == ".json" else text, path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as `data: {{train: train.csv}}`.")
    return {"name": path.stem} | content


def _is_destination(key: str, value: Any) -> bool:
    if not isinstance(value, str | Path):
        return False
    return key == "out" or (key == "tracking_uri" and is_path(str(value)))


def named_files(key: str, value: Any) -> list[str | Path]:
    """The files or patterns that a key's value names, if it names any."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if key not in (*PATH_KEYS, *RASTER_KEYS) or not all(isinstance(i, str | Path) for i in items):
        return []
    return items if key != "dates" or are_files(value) else []


def _anchored(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The given values, with their paths made absolute from `folder`."""
    anchored = {key: value for key, value in content.items() if value is not None}
    for key, value in anchored.items():
        if isinstance(value, Iterator):  # such as Path.glob gives, in no order
            anchored[key] = value = sorted(value, key=str)
        if key in PATH_KEYS and key != "dates" and not named_files(key, value):
            raise InputError(f"{key}: {str(value)[:200]} is not a path or a list of paths.")
        try:
            files = expand(named_files(key, value), folder.resolve())
            if files and key in RASTER_KEYS:  # not resolved, since a link's name is its band's
                anchored[key] = list(map(str, files))
            elif files:
                names = list(dict.fromkeys(str(file.resolve()) for file in files))
                anchored[key] = names if len(names) > 1 else names[0]
            elif _is_destination(key, value):
                anchored[key] = str((folder / Path(value).expanduser()).resolve())
        except (OSError, ValueError, RuntimeError) as error:  # too long, a NUL, or ~nobody
            raise InputError(f"{key}: {str(value)[:200]!r} is not a path: {error}") from error
    if isinstance(anchored.get("data"), str | Path | list):
        anchored["data"] = {"train": anchored["data"]}
    if isinstance(anchored.get("data"), Mapping):
        anchored["data"] = _anchored(anchored["data"], folder)
    if "example" in anchored:
        anchored = _anchored(example_data(str(anchored.pop("example"))), folder) | anchored
    return anchored


def _from_files(paths: list[str | Path]) -> dict[str, Any]:
    if not any(Path(path).suffix.lower() in JOB_SUFFIXES for path in paths):
        content = _anchored({"data": paths}, Path())
        return {"name": expand(paths)[0].stem} | content
    job, *others = expand(paths)
    if others:
        raise InputError(f"{others[0]} is an argument too many. Give one job file, or tables.")
    return _anchored(_read_file(job), job.parent)


def read_job(source: Paths | Mapping[str, Any], folder: Path = Path(), /, **options: Any) -> Job:
    """`source` is a job file, its content with paths from `folder`, or training tables.

    `options` are keys of the job or of its `data`, or `kernel`, with paths from `folder` too.
    Those that are None are ignored.
    """
    check_nesting([source, options])
    if isinstance(source, Mapping):
        content = _anchored(source, folder)
    else:
        content = _from_files([source] if isinstance(source, str | Path) else list(source))
    options = _anchored(options, folder)
    kernels = options.pop("kernel", None)
    data = {key: options.pop(key) for key in DATA_KEYS if key in options}
    if data and isinstance(content.setdefault("data", {}), dict):
        content["data"] |= data
    if "strategies" in options:  # a strategy that is chosen again keeps the file's options
        written = strategy_options(content.get("strategies", {}))
        chosen = strategy_options(options["strategies"])
        options["strategies"] = {
            name: written.get(name, {}) | more for name, more in chosen.items()
        }
    content, objects = named_objects(content | options)
    job = validated(Job, content).with_objects(objects)
    if kernels is not None:
        job = job.model_copy(update={"space": with_kernels(job.space, kernels, job.families)})
    return with_preset(job)
