"""The one schema behind the job file, the command's options and the Python API."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tuner._common.errors import InputError, unknown
from tuner._common.limits import LARGEST_BUDGET
from tuner._common.validation import seconds, split_commas, validated
from tuner._common.yamltext import inline_list
from tuner.data.source import TableSource
from tuner.geo.scene.source import SceneSource
from tuner.job.config.space import space_parts
from tuner.models.family import FAMILIES, get_family, is_import_path
from tuner.parallel.memory import DEFAULT_MEMORY, parse_size
from tuner.preprocessing.builtin import BROUGHT, STANDARDISE
from tuner.preprocessing.step import STEPS
from tuner.search.parameters import typed_number
from tuner.search.registry import checked_options
from tuner.tasks.metrics import is_for_quantities, known_metric
from tuner.tasks.task import CLASSIFICATION, TASKS

USUAL_FOLDS, LEAVE_ONE_OUT = 5, "loo"
# Where and how a job runs. These change no result, so job.yaml leaves them out.
RUNTIME_KEYS = {"out", "workers", "memory", "tracking", "scheduler", "tracking_uri", "experiment"}
MOST_GROUPS = 16
SCENE_KEYS = SceneSource.model_fields.keys() - TableSource.model_fields
NEWER_DATA_KEYS = "resampling", "aoi", "season"
NEWER_KEYS = ("model_options", "from_python", "preprocessing", "plain", "vote", "context", "exact")
VOTING_FAMILY, METRIC = "svm", "metric"
MEANS, SMOOTHING = "means", "smoothing"

Whole = Annotated[int, BeforeValidator(typed_number)]


def _word(written: object) -> str:
    return re.sub(r"[ -]", "_", str(written).casefold())


def _items(written: Any) -> list[Any]:
    return list(written) if isinstance(written, list | tuple) else [written]


def _by_name(written: Any) -> dict[Any, Any]:
    """Names, a mapping of names to details, or a list of both, as one mapping."""
    details: dict[Any, Any] = {}
    for item in _items(written):
        details |= item if isinstance(item, Mapping) else {str(item): None}
    return details


def _feature_groups(written: Any) -> dict[str, list[str]]:
    """Names with their members. A name alone is its own member."""
    written = inline_list(written, "feature_groups", "ndvi, texture: [glcm, gaussian]")
    groups = {
        str(name): list(map(str, _items([name] if named is None else split_commas(named))))
        for name, named in _by_name(written).items()
    }
    for name, members in groups.items():
        if not name.replace("-", "").replace("_", "").isalnum() or len(name) > 100:
            raise InputError(
                f"feature_groups: {name!r} cannot name a group. Use a word, as in "
                f"{{texture: {members}}}."
            )
        if not members:
            raise InputError(f"feature_groups.{name} is empty. List its features.")
    if len(groups) > MOST_GROUPS:
        raise InputError(f"There are {len(groups)} feature_groups. Join some, to {MOST_GROUPS}.")
    return groups


def strategy_options(written: Any) -> dict[str, Any]:
    """Each strategy that is named, with its options."""
    options = _by_name(split_commas(written))
    for name, given in options.items():
        if not isinstance(given, Mapping | None):
            raise InputError(f"strategies.{name}: {given!r} is not a mapping of options to values.")
    return {name: dict(given or {}) for name, given in options.items()}


class Job(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = Field(
        "job",
        min_length=1,
        max_length=200,
        description="Names the MLflow run and the result folder. By default it is the name of the "
        "job's file.",
    )
    data: TableSource | SceneSource | None = Field(
        default=None,
        description="The labelled samples: the keys of a table or of a scene, which are listed "
        "below. `example: statlog_landsat` or `example: indian_pines` fills them in "
        "with data that ships with tuner.",
    )
    task: str | None = Field(
        default=None,
        description="Either `classification` or `regression`. By default it follows from the "
        "metric, the estimator or the labels.",
    )
    model: str = Field(
        default="svm",
        description="The kind of model to tune, or a list of several: `svm`, `lssvm`, `rvm`, "
        "`random_forest`, `boosting`, `cart`, a plug-in's name, or the import path of "
        "an estimator's class.",
    )
    model_options: dict[str, dict[str, Any]] = Field(
        default={},
        description="The arguments for an estimator's class, under its import path. tuner fills "
        "this in from `model: {PATH: {OPTION: VALUE}}`.",
    )
    from_python: dict[str, str] = Field(
        default={},
        description="Digests of the estimators and the metric that a Python call gave as objects. "
        "tuner writes this, to know the job again. Do not set it.",
    )
    space: list[dict[str, Any]] = Field(
        [{}],
        min_length=1,
        description="The values to search for each parameter, as a list or as a range such as "
        "`{low: 1, high: 100}`. Without it, an SVM gets the default job, which also "
        "searches feature weights and spatial context, and ends with a vote.",
    )
    preprocessing: Annotated[list[str], BeforeValidator(split_commas)] = Field(
        default=[STANDARDISE],
        description="The steps that are fitted to the features inside each fold, in order. By "
        "default they are `standardise`, with `weights` too in the default job, and "
        "none for an estimator of your own.",
    )
    plain: bool = Field(
        default=False,
        description="If true, a job without a `space` searches only the kernel, C and gamma.",
    )
    exact: bool = Field(
        default=False,
        description="If true, a large job scores every setting on all its samples and fits no "
        "local models, which is slower.",
    )
    vote: Whole = Field(
        0,
        ge=0,
        le=25,
        description="The most settings that vote in the final model, up to 25. It is 7 in the "
        "default job, and otherwise 0, for no vote.",
    )
    context: Annotated[list[Literal["means", "smoothing"]], BeforeValidator(split_commas)] = Field(
        default=[],
        description="How a scene's model may use neighbouring pixels: `means` of their bands, and "
        "`smoothing` of the map. The default job has both, and `[]` turns them off.",
    )
    feature_groups: Annotated[dict[str, list[str]], BeforeValidator(_feature_groups)] = Field(
        default={},
        description="Groups of features that the search may switch on and off, as in `{texture: "
        "[glcm], thermal: [B10]}`.",
    )
    strategies: dict[str, dict[str, Any]] = Field(
        "grid,ga,pso,optuna",
        min_length=1,
        validate_default=True,
        description="The ways to search: a list of names, or a mapping from each name to its "
        "options, which are listed below.",
    )
    budget: Whole | None = Field(
        None,
        ge=1,
        le=LARGEST_BUDGET,
        description="The number of different settings that each strategy tries. It is 36 in the "
        "default job, and otherwise 48, or all the settings of a grid over lists.",
    )
    metric: str | None = Field(
        default=None,
        description="What to tune for, such as `f1_macro`, `roc_auc`, `mae` or any of "
        "scikit-learn's scorers. The default is `accuracy`, or `rmse` for a quantity.",
    )
    folds: int | Literal["loo"] = Field(
        default=USUAL_FOLDS,
        description="The number of folds in cross-validation, from 2 to 100. With `lssvm`, `loo` "
        "leaves out one sample at a time.",
    )
    seed: Whole = Field(
        0, ge=0, lt=2**32, description="The seed that fixes the folds and every search."
    )
    repeats: Whole = Field(
        1,
        ge=1,
        le=100,
        description="Runs each strategy with this many seeds, to compare the strategies.",
    )
    timeout: Annotated[float | None, BeforeValidator(seconds)] = Field(
        None,
        gt=0,
        le=10**8,
        description="The time within which the whole job should finish, such as `90s`, `10m` or "
        "`2h`.",
    )

    out: Path | None = Field(
        default=None,
        description="The folder for the result. By default the command makes a new one in "
        "`results/`, and a Python call makes none.",
    )
    workers: Whole | None = Field(
        None,
        ge=1,
        le=1024,
        description="The number of threads to work on. By default all cores are used.",
    )
    memory: Annotated[int, BeforeValidator(lambda size: parse_size(size))] = Field(
        default=DEFAULT_MEMORY,
        description="The memory in which to keep kernel values. Less is slower, and gives the "
        "same result. The default is `2GB`.",
    )
    scheduler: str | None = Field(
        default=None, description="The address of a Dask scheduler, to work on its cluster."
    )
    tracking: bool = Field(default=True, description="Whether to log the job to MLflow.")
    tracking_uri: str | None = Field(
        default=None,
        description="MLflow's store, as an address or a folder. By default it is the one that "
        "`MLFLOW_TRACKING_URI` or your program has set, or else `mlruns/`.",
    )
    experiment: str | None = Field(
        default=None, description="The MLflow experiment to log to. The default is `tuner`."
    )

    _objects: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _model_options(cls, content: Any) -> Any:
        """An import path may come with its options, as a strategy does."""
        if not (isinstance(content, Mapping) and content.get("model")):
            return content
        named = _by_name(split_commas(content["model"]))
        named = {str(name).replace(":", "."): options for name, options in named.items()}
        options = {name: given for name, given in named.items() if given}
        for name in (name for name in options if not is_import_path(name)):
            raise InputError(f"model: {name} takes no options. Give its values in `space`.")
        return {"model_options": options, **content, "model": list(named)}

    @field_validator("data", mode="before")
    @classmethod
    def _data(cls, written: Any) -> Any:
        if not isinstance(written, Mapping):
            raise InputError(f"data: {written!r} is not a mapping such as {{train: train.csv}}.")
        if not written.keys() & {"image", "labels"}:
            for key in sorted(written.keys() & SCENE_KEYS):
                raise InputError(f"{key} is only for a scene. Leave it out, or give --image.")
            return validated(TableSource, written, "data.")
        if "train" in written:
            raise InputError("Give either a table, or an image with its labels, but not both.")
        scene = validated(SceneSource, written, "data.")
        if scene.split == "pixel" and (scene.blocks or scene.group):
            raise InputError(
                "A split by pixel has no blocks or groups. Leave out one or the other."
            )
        return scene

    @field_validator("model", mode="before")
    @classmethod
    def _model(cls, written: Any) -> str:
        items = _items(split_commas(written)) or [written]
        spelt = {_word(name): name for name in FAMILIES}
        names = dict.fromkeys(spelt.get(_word(item), str(item)) for item in items)
        for name in names:
            if not is_import_path(name):
                get_family(name)
        return ",".join(names)

    @field_validator("task")
    @classmethod
    def _task(cls, written: str | None) -> str | None:
        if written is not None:
            TASKS[written]
        return written

    @field_validator("preprocessing")
    @classmethod
    def _steps(cls, written: list[str]) -> list[str]:
        for name in set(written) - (known := set(STEPS) - {*BROUGHT}):
            raise unknown("step", name, sorted(known))
        return written

    @field_validator("folds", mode="before")
    @classmethod
    def _folds(cls, written: Any) -> Any:
        if _word(written) in (LEAVE_ONE_OUT, "leave_one_out"):
            return LEAVE_ONE_OUT
        if (count := typed_number(written)) not in range(2, 101):
            raise InputError(f"folds: {written!r} is not a whole number from 2 to 100, or loo.")
        return int(count)

    @field_validator("space", mode="before")
    @classmethod
    def _space(cls, written: Any, info: ValidationInfo) -> Any:
        chosen = info.data.get("model", VOTING_FAMILY).split(",")
        return space_parts(written, chosen) if isinstance(written, Mapping) else written

    @field_validator("strategies", mode="before")
    @classmethod
    def _strategies(cls, written: Any) -> dict[str, Any]:
        return {
            name: checked_options(name, given) for name, given in strategy_options(written).items()
        }

    @field_validator("metric")
    @classmethod
    def _metric(cls, written: str | None, info: ValidationInfo) -> str | None:
        if written is None or METRIC in info.data.get("from_python", {}):
            return written
        name, task = known_metric(written), info.data.get("task")
        if task and is_for_quantities(name) != TASKS[task]().continuous:
            raise InputError(f"The metric {name} is not for {task}. Leave out one or the other.")
        return name

    def with_objects(self, objects: Mapping[str, Any]) -> Self:
        (job := self.model_copy())._objects = dict(objects)
        return job

    def python_object(self, name: str) -> Any:
        """The estimator of that name, or METRIC, if it was given as an object. Else None."""
        if name in self.from_python and name not in self._objects:
            raise InputError(
                f"This job got its {name if name == METRIC else 'estimator'} from Python, so "
                "only that call can run it. With the same `out`, a stopped job goes on."
            )
        return self._objects.get(name)

    @property
    def source(self) -> TableSource | SceneSource:
        if self.data is None:
            raise InputError("The job has no data. Add `data: {train: train.csv}`.")
        return self.data

    @property
    def families(self) -> list[str]:
        return self.model.split(",")

    @property
    def fold_count(self) -> int:
        """Leave-one-out has folds too, for calibrating."""
        return self.folds if isinstance(self.folds, int) else USUAL_FOLDS

    def to_yaml(self) -> str:
        """It leaves out newer keys at their defaults, so a job is the same as in format 1."""
        usual = {key for key in NEWER_KEYS if getattr(self, key) == Job.model_fields[key].default}
        if self.task == CLASSIFICATION and METRIC not in self.from_python:  # its metric says so
            usual.add("task")
        if any(map(is_import_path, self.families)):  # which by default have none
            usual.discard("preprocessing")
        content = self.model_dump(mode="json", exclude=RUNTIME_KEYS | usual)
        for key in NEWER_DATA_KEYS if isinstance(self.data, SceneSource) else ():
            if content["data"][key] == SceneSource.model_fields[key].default:
                del content["data"][key]
        return job_yaml(content)


def job_yaml(content: Mapping[str, Any]) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
