"""What a job found. Its fields, less the excluded ones, are the content of result.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from tuner.geo.maps.picture import Picture
from tuner.search.parameters import Setting
from tuner.search.trial import Trial
from tuner.stats.accuracy import Assessment
from tuner.stats.errors import Errors
from tuner.stats.mcnemar import Comparison
from tuner.tasks.splits import Design
from tuner.tasks.task import CLASSIFICATION, REGRESSION

FORMAT = 4
BASELINE = "default"  # the untuned model, which the others are held against
VOTE = "vote"  # of the best settings
WEIGHT = "sample_weight"  # the last column of the predictions, if they have weights


@dataclass(frozen=True, kw_only=True)
class Entry(Trial):
    """A line of trials.jsonl."""

    strategy: str
    name: str  # of the finalist that its search gives
    family: str
    repeat: int = 0
    outer_fold: int | None = None
    batch: int  # within its search
    batch_size: int
    elapsed: float  # seconds from the start of its search to the end of its batch

    @classmethod
    def of(cls, trial: Trial, **place: Any) -> "Entry":
        return cls(**vars(trial), **place)

    @property
    def search(self) -> str:
        return search_key(self.name, self.repeat)


def search_key(name: str, repeat: int) -> str:
    return f"{name}.{repeat + 1}" if repeat else name


class Deviation(BaseModel):
    """Percentage deviation from the default model. None where the default's figure is zero."""

    overall_accuracy: float | None
    kappa: float | None
    f1_macro: float | None
    f1: dict[str, float | None]


class Finalist(BaseModel):
    """The best setting of one search."""

    name: str
    family: str
    strategy: str
    params: Setting
    features_off: list[str]  # by the search over feature groups
    vectors: int | None  # of the saved model, if it is a kernel model
    cv_score: float  # higher is better, so an error is negated
    trials: int
    seconds: float
    test: Assessment | Errors  # of classes, or of a quantity
    deviation: Deviation | None  # of classes

    @property
    def accuracy(self) -> Assessment:
        assert isinstance(self.test, Assessment)
        return self.test

    @property
    def errors(self) -> Errors:
        assert isinstance(self.test, Errors)
        return self.test


class Score(BaseModel):
    """A finalist's value of the job's metric, on the assessed samples."""

    value: float
    interval: tuple[float, float] | None = None  # 95%, for a metric that `test` does not hold


class Spread(BaseModel):
    """What one strategy found with each of several seeds."""

    seeds: list[int] = []
    cv_scores: list[float] = []
    accuracies: list[float] = []  # in a regression, the values of the metric
    seconds: list[float] = []
    p_holm: float | None = None  # of its CV scores against those with the best mean, if another's


class Voted(BaseModel):
    members: Sequence[Setting]  # best first
    lean: float  # towards small classes
    smoothing: str  # of its maps' scores


class Gain(BaseModel):
    """What one more choice brought, in the job's metric."""

    cv_score: float | None
    score: float  # on the assessed samples
    gain: float  # over the step before; positive if it is better


class Year(BaseModel):
    """The assessed samples of one year: their accuracy, or for a quantity their RMSE."""

    samples: int
    best: float
    default: float


class FeatureWeights(BaseModel):
    """Their mean square is 1. A band's or a date's is the root mean square of its features'."""

    features: dict[str, float]
    bands: dict[str, float]  # of a scene
    dates: dict[str, float]  # of a series


class Cuts(BaseModel):
    """What a timeout has changed about the trials. A job that goes on must keep to it."""

    paths: int | None = None  # in a batch, if they are taken in a spread order
    searched: int | None = None  # the most samples that a search sees
    folds: int | None = None
    holdout: bool = False  # whether one outer fold stands for nested cross-validation

    def but(self, **changes: int) -> "Cuts":
        return self.model_copy(update=changes)


class Tracked(BaseModel):
    tracking_uri: str
    experiment_id: str
    run_id: str
    model_uri: str


class JobRecord(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: int = FORMAT
    name: str
    verdict: str
    best_name: str = Field(alias="best")
    leaders: dict[str, str]  # each family's best model
    task: str = CLASSIFICATION
    metric: str
    lower_is_better: bool = False
    tested_metric: str = "accuracy"  # by `comparisons`
    weighted: bool = False  # whether each sample counts for the labels that it was drawn from
    assessment: Design
    estimates: str  # what the accuracy figures are estimates of
    n_train: int
    n_searched: int | None = None  # if the searches saw only a sample of those
    in_cells: bool = False  # whether kernel models are local ones
    cuts: Cuts | None = None  # of a job with a timeout
    n_test: int
    classes: list[str]
    unassessed: list[str]
    features: list[str]
    models: dict[str, Finalist]
    scores: dict[str, Score] = {}
    comparisons: list[Comparison]
    assessments: int = 1  # that the assessed samples have served for; an extended job has more
    repeats: dict[str, Spread]  # empty unless the job has them
    vote: Voted | None = None
    gains: dict[str, Gain] = {}  # in order, from the untuned model to the vote
    weights: FeatureWeights | None = None
    years: dict[int, Year] = {}  # if the labels are dated
    years_left_out: bool = False  # whether each year was assessed by models that had not seen it
    methods: str  # a paragraph for a paper
    left_out: list[str]  # those of the notes that are on the data
    notes: list[str]
    digest: str  # of the samples
    versions: dict[str, str]
    mlflow: Tracked | None = None

    picture: Picture | None = Field(default=None, exclude=True)  # of the map
    folder: Path | None = Field(None, exclude=True)
    trials: SkipValidation[list[Entry]] = Field(exclude=True)
    predictions: pd.DataFrame = Field(exclude=True)

    @property
    def best(self) -> Finalist:
        """The vote, or without one the model with the best cross-validation score."""
        return self.models[self.best_name]

    @property
    def continuous(self) -> bool:
        """Whether the job predicts a quantity, and not classes."""
        return self.task == REGRESSION

    def to_json(self) -> str:
        """Return the content of result.json."""
        return self.model_dump_json(by_alias=True, indent=1) + "\n"

    def __repr__(self) -> str:
        return f"<Result {self.name!r}: {self.verdict}>"

    __str__ = __repr__
