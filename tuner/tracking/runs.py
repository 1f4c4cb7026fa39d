"""A job as nested MLflow runs: the job, a search for each strategy, and a run for each trial."""

import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowException
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput

from tuner._common.addresses import without_passwords
from tuner.records.files import CONTENT, MODELS
from tuner.records.job import BASELINE, Entry, Finalist, JobRecord, Tracked
from tuner.records.resume import ResumeInfo
from tuner.search.parameters import Setting
from tuner.stats.errors import Errors
from tuner.tracking.location import Destination
from tuner.tracking.pyfunc import save_estimator, save_pyfunc
from tuner.tracking.tracker import CROSS_VALIDATED, Scoring
from tuner.tracking.views import HEADLINES, JOBS, View, description, trials_view
from tuner.tracking.writer import Points, RunWriter, tags_of

MOST_SEARCHES = 30
Figures = dict[str, float | None]
MODEL, OUTER_TRIALS = "model", "outer_trials.json"
SECONDS_BETWEEN_CURVES = 2
LONE_ESTIMATES = (
    "cv_score is the mean over the folds that chose this setting, so it flatters the score on new "
    "samples. Score the model on samples that the search has not seen."
)


@dataclass
class _Search:
    run_id: str
    trials: int = 0
    best: float | None = None
    points: Points = field(default_factory=list)  # not yet logged
    outer: list[Entry] = field(default_factory=list)
    steps: Counter[int] = field(default_factory=Counter)  # by outer fold


def _plain(name: str) -> str:
    """MLflow refuses most punctuation in a key."""
    return re.sub(r"[^0-9A-Za-z]+", "_", name)[:100]


def _figures(result: JobRecord, model: Finalist) -> Figures:
    figures: Figures = {"cv_score": model.cv_score, "seconds": model.seconds}
    if result.metric != "accuracy":
        figures[f"test_{_plain(result.metric)}"] = result.scores[model.name].value
    if isinstance(test := model.test, Errors):
        return figures | {
            f"test_{name}": getattr(test, name) for name in ("rmse", "mae", "r2", "bias")
        }
    change = model.deviation.overall_accuracy if model.deviation else None
    figures |= {
        f"test_f1/{number}_{_plain(name)}": value  # the number keeps alike names apart
        for number, (name, value) in enumerate(test.f1.items(), start=1)
    }
    names = "overall_accuracy", "kappa", "f1_macro", "balanced_accuracy"
    figures |= {f"test_{name}": getattr(test, name) for name in names}
    return figures | {"deviation_overall_accuracy": change}


@contextmanager
def _if_supported() -> Iterator[None]:
    """Leaves the block where the server is too old to have a route."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise


class JobRuns:
    """For one thread at a time."""

    def __init__(self, uri: str, destination: Destination, name: str, info: ResumeInfo) -> None:
        self._writer = writer = RunWriter(uri, destination, info.key if info.used else None)
        self._client, self._log, self._data = writer.client, writer.log, info.data
        self._searches: dict[str, _Search] = {}
        self._trials: list[tuple[Entry, str]] = []
        tags = tags_of("job", name, destination.parent, key=info.key)
        self._job, self._drawn = writer.create(name, tags), 0.0
        self.complete = writer.status(self._job) == "FINISHED"
        self.artifact_uri: str = self._client.get_run(self._job).info.artifact_uri
        self.tracked = Tracked(
            tracking_uri=without_passwords(uri),
            experiment_id=writer.experiment,
            run_id=self._job,
            model_uri=f"runs:/{self._job}/{MODEL}",
        )

    def describe(self, params: Mapping[str, Any]) -> None:
        if self._writer.status(self._job):
            self._client.update_run(self._job, "RUNNING")
        sizes = {f"{samples.context}_samples": samples.rows for samples in self._data}
        self._log(self._job, {**params, **sizes}, job=self._job)
        self._add_view(JOBS)
        for samples in self._data:
            source = json.dumps({"uri": samples.name})
            profile = json.dumps({"num_rows": samples.rows})
            dataset = Dataset(samples.name, samples.digest, "local", source, profile=profile)
            tags = [InputTag("mlflow.data.context", samples.context)]
            with _if_supported():
                self._client.log_inputs(self._job, [DatasetInput(dataset, tags)])

    def _add_view(self, view: View) -> None:
        with suppress(MlflowException):  # one may be allowed to log runs, and not to tag
            self._client.set_experiment_tag(self._writer.experiment, *view.tag)

    def start_search(self, name: str, params: Mapping[str, Any]) -> None:
        tags = tags_of("search", name, self._job, job=self._job, strategy=params["strategy"])
        run_id = self._writer.create(name, tags)
        self._searches[name] = _Search(run_id)
        self._log(run_id, params)

    def _trial_run(self, search: _Search, entry: Entry, metric: str) -> str:
        name = f"{entry.search}-{search.trials}"
        tags = {"job": self._job, "strategy": entry.strategy, "state": entry.state}
        tags |= {"error": entry.error} if entry.error else {}
        run_id = self._writer.create(name, tags_of("trial", name, search.run_id, **tags))
        if self._writer.status(run_id) in (None, "RUNNING"):
            figures = {metric: entry.score, "seconds": entry.seconds}
            figures |= {f"fold_{f}_score": score for f, score in enumerate(entry.fold_scores)}
            self._log(run_id, entry.params, [(*item, 0) for item in figures.items()])
            self._writer.end(run_id, "FAILED" if entry.error else "FINISHED")
        return run_id

    def add_trial(self, entry: Entry, scoring: Scoring) -> None:
        search = self._searches[entry.search]
        if (fold := entry.outer_fold) is not None:
            search.outer.append(entry)
            search.steps[fold] += 1
            search.points.append((f"outer_{fold}_cv_score", entry.score, search.steps[fold]))
        else:
            search.trials += 1
            self._trials.append((entry, self._trial_run(search, entry, scoring.metric)))
            scores = (score for score in (search.best, entry.score) if score is not None)
            search.best = max(scores, key=lambda score: scoring.sign * score, default=None)
            search.points.append((f"best_{scoring.metric}", search.best, search.trials))
        if time.monotonic() > self._drawn + SECONDS_BETWEEN_CURVES:
            self.draw_curves()

    def draw_curves(self) -> None:
        """Extend each search's curves, on its own run and on the job's, by its new trials."""
        for name, search in self._searches.items():
            if points := search.points:
                search.points = []
                self._log(search.run_id, points=points)
                best = [(f"{k}/{name}", v, step) for k, v, step in points if k.startswith("best_")]
                self._log(self._job, points=best)
        self._drawn = time.monotonic()

    def _log_best(self, run_id: str, params: Setting, figures: Figures, **tags: str) -> None:
        best = {f"best_{key}": value for key, value in params.items()}
        self._log(run_id, best, [(*item, 0) for item in figures.items()], **tags)

    def add_best(self, name: str, params: Setting, score: float, scoring: Scoring) -> None:
        """The outcome of a lone search, which has no comparison and no result folder."""
        tags = {"estimates": LONE_ESTIMATES} if scoring == CROSS_VALIDATED else {}
        for run_id in self._searches[name].run_id, self._job:
            self._log_best(run_id, params, {scoring.metric: score}, **tags)

    def add_result(self, result: JobRecord, folder: Path) -> None:
        for name, model in result.models.items():
            run_id = self._searches[name].run_id
            self._log_best(
                run_id, model.params, _figures(result, model), estimates=result.estimates
            )
        for search in self._searches.values():
            if search.outer:
                self._add_table(search.run_id, search.outer)
        figures, test = _figures(result, result.best), "paired" if result.continuous else "mcnemar"
        headline = "test_rmse" if result.continuous else "test_overall_accuracy"
        for name, model in result.models.items():
            figures[f"{headline}/{name}"] = _figures(result, model)[headline]
        pairs = (c for c in result.comparisons if (c.a, c.b) == (BASELINE, result.best_name))
        scores = (result.scores[name].value for name in (result.best_name, BASELINE))
        headlines = zip(HEADLINES, [*scores, *(pair.p_value for pair in pairs)], strict=False)
        figures = dict(headlines) | figures  # a run's page lists them in the order of their logging
        for pair in result.comparisons:
            figures[f"{test}_p/{pair.a}_vs_{pair.b}"] = pair.p_value
            figures[f"{test}_p_holm/{pair.a}_vs_{pair.b}"] = pair.p_holm
        said = {"verdict": result.verdict, "estimates": result.estimates}
        self._log_best(self._job, result.best.params, figures, best=result.best_name, **said)
        finalists = [self._searches[name].run_id for name in result.models][:MOST_SEARCHES]
        self._add_view(trials_view(self._job, (entry for entry, _ in self._trials)))
        text = description(result, self.tracked, finalists, self._trials)
        self._client.set_tag(self._job, "mlflow.note.content", text)
        for name in CONTENT:
            if (folder / name).exists():
                self._client.log_artifact(self._job, str(folder / name))
        self._add_model(
            partial(save_pyfunc, folder / MODELS / result.best_name), result.best.params
        )

    def add_estimator(self, params: Setting, *parts: Any) -> None:
        """`parts` are those of `save_estimator`."""
        self._add_model(partial(save_estimator, *parts), params)

    def _add_table(self, run_id: str, entries: list[Entry]) -> None:
        names = ["outer_fold", "params", "score", "state", "seconds"]
        table = {name: [getattr(entry, name) for entry in entries] for name in names}
        # A table that an earlier process logged would be added to.
        if OUTER_TRIALS not in (file.path for file in self._client.list_artifacts(run_id)):
            self._client.log_table(run_id, table, OUTER_TRIALS)

    def _add_model(self, save: Callable[[Path], None], params: Setting) -> None:
        resumed = self._job in self._writer.earlier
        outputs = self._client.get_run(self._job).outputs if resumed else None
        if outputs and outputs.model_outputs:
            return
        with tempfile.TemporaryDirectory() as scratch:
            save(saved := Path(scratch, MODEL))
            with _if_supported():
                self._add_logged_model(params, saved, resumed)
                return
            # MLflow 2 keeps a model among its run's files, where the same URI finds it.
            self._client.log_artifacts(self._job, str(saved), MODEL)

    def _add_logged_model(self, setting: Setting, saved: Path, resumed: bool) -> None:
        params = {key: str(value) for key, value in setting.items()}
        experiment, query = self._writer.experiment, f"source_run_id = '{self._job}'"
        begun = self._client.search_logged_models([experiment], query) if resumed else []
        model = next(iter(begun), None) or self._client.create_logged_model(
            experiment, MODEL, self._job, params=params
        )
        self._client.log_model_artifacts(model.model_id, str(saved))
        self._client.finalize_logged_model(model.model_id, "READY")
        self._client.log_outputs(self._job, [LoggedModelOutput(model.model_id, 0)])

    def end(self, status: str) -> None:
        for run_id in (*(search.run_id for search in self._searches.values()), self._job):
            self._writer.end(run_id, status)
