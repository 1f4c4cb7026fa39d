"""A job from a file, a mapping or a table's path, with options laid over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tuner.data.source import TableSource, example_data
from tuner.data.table import read_text
from tuner.errors import InputError
from tuner.files import JOB_SUFFIXES, expand
from tuner.geo.source import SceneSource
from tuner.job.schema import Job, strategy_options
from tuner.job.space import with_kernels
from tuner.limits import LARGEST_JOB, check_limit, check_nesting
from tuner.tracking.location import is_path
from tuner.validation import validated
from tuner.yamltext import parse_yaml

PATH_KEYS = ("train", "test", "labels", "legend", "broad", "dates", "out")
RASTER_KEYS = ("image", "mask", "test_image", "test_mask")
DATA_KEYS = TableSource.model_fields | SceneSource.model_fields


def _read_file(path: Path) -> dict[str, Any]:
    try:
        check_limit(path.stat().st_size, LARGEST_JOB, f"{path} has {{}} bytes", "Is it a job file?")
        content = parse_yaml(read_text(path), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as `data: {{train: train.csv}}`.")
    return {"name": path.stem} | content


def _is_path(key: str, value: Any) -> bool:
    if key == "tracking_uri":
        return isinstance(value, str | Path) and is_path(str(value))
    return key in PATH_KEYS and isinstance(value, str | Path)


def _anchored(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The given values, with their paths made absolute from `folder`."""
    own = {key: value for key, value in content.items() if value is not None}
    for key, value in own.items():
        items = value if isinstance(value, list | tuple) else [value]
        try:
            if key in RASTER_KEYS and all(isinstance(item, str | Path) for item in items):
                # Not resolved, since a link's name is its band's.
                own[key] = list(map(str, expand(items, folder.resolve())))
            elif _is_path(key, value):
                own[key] = str((folder / Path(value).expanduser()).resolve())
        except (OSError, ValueError, RuntimeError) as error:  # too long, a NUL, or ~nobody
            raise InputError(f"{key}: {str(value)[:200]!r} is not a path: {error}") from error
    if isinstance(own.get("data"), str | Path):
        own["data"] = {"train": own["data"]}
    if isinstance(own.get("data"), Mapping):
        own["data"] = _anchored(own["data"], folder)
    if "example" in own:
        own = _anchored(example_data(str(own.pop("example"))), folder) | own
    return own


def read_job(
    source: str | Path | Mapping[str, Any], folder: Path = Path(), /, **options: Any
) -> Job:
    """`source` is a job file, its content with paths from `folder`, or a training table.

    `options` are keys of the job or of its `data`, or `kernel`. Those that are None are ignored.
    """
    check_nesting([source, options])
    if isinstance(source, Mapping):
        content = _anchored(source, folder)
    elif Path(source).suffix.lower() in JOB_SUFFIXES:
        content = _anchored(_read_file(Path(source)), Path(source).parent)
    else:
        content = _anchored({"name": Path(source).stem, "data": source}, Path())
    options = _anchored(options, Path())
    kernels = options.pop("kernel", None)
    data = {key: options.pop(key) for key in DATA_KEYS if key in options}
    if data and isinstance(content.setdefault("data", {}), dict):
        content["data"] |= data
    if "strategies" in options:  # a strategy that is chosen again keeps the file's options
        written = strategy_options(content.get("strategies", {}))
        chosen = strategy_options(options["strategies"])
        options["strategies"] = {name: written.get(name, {}) | own for name, own in chosen.items()}
    job = validated(Job, content | options)
    if kernels is None:
        return job
    return job.model_copy(update={"space": with_kernels(job.space, kernels)})
