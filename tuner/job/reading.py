"""A job from a file, a mapping or a table's path, with options laid over it."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from tuner.data.source import TableSource, example_tables
from tuner.data.table import read_text
from tuner.errors import InputError
from tuner.job.schema import Job, strategy_options
from tuner.job.space import split_commas, with_kernels
from tuner.tracking.location import is_path
from tuner.validation import validated

JOB_SUFFIXES = (".yaml", ".yml", ".json")
LARGEST_FILE = 10**6


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """YAML would let the later of two equal keys win without a word."""
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} comes twice", key.start_mark)
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over 1 MB, too large for a job file.")
        content = yaml.load(read_text(path), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. Correct the YAML there.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not a YAML job file: {str(error)[:80]}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as `data: {{train: train.csv}}`.")
    return {"name": path.stem} | content


def _anchored(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The given values, with their paths made absolute from `folder`."""
    own = {key: value for key, value in content.items() if value is not None}
    for key in own.keys() & {"train", "test", "out", "tracking_uri"}:
        if isinstance(own[key], str | Path) and (key != "tracking_uri" or is_path(str(own[key]))):
            own[key] = str((folder / Path(own[key]).expanduser()).resolve())
    if isinstance(own.get("data"), str | Path):
        own["data"] = {"train": own["data"]}
    if isinstance(own.get("data"), Mapping):
        own["data"] = _anchored(own["data"], folder)
    if "example" in own:
        own = example_tables(str(own.pop("example"))) | own
    if "features" in own:
        own["features"] = split_commas(own["features"])
    return own


def read_job(source: str | Path | Mapping[str, Any], **options: Any) -> Job:
    """`source` is a job file, its content, or a training table.

    `options` are keys of the job or of its `data`, or `kernel`. Those that are None are ignored.
    """
    if isinstance(source, Mapping):
        content = _anchored(source, Path())
    elif Path(source).suffix.lower() in JOB_SUFFIXES:
        content = _anchored(_read_file(Path(source)), Path(source).parent)
    else:
        content = _anchored({"name": Path(source).stem, "data": source}, Path())
    options = _anchored(options, Path())
    kernels = options.pop("kernel", None)
    data = {key: options.pop(key) for key in TableSource.model_fields if key in options}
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
