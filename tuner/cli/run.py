import re
import secrets
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tuner.cli import options
from tuner.errors import InputError

if TYPE_CHECKING:
    from tuner.job.plan import Plan
    from tuner.result.record import Result

Text = str | None


def run(
    source: Annotated[
        Path | None, Argument(metavar="JOB", help="A job file, or a table of labelled samples.")
    ] = None,
    example: Annotated[Text, Option(help="Shipped data to use instead: statlog_landsat.")] = None,
    test: Annotated[Path | None, Option(help="A table to assess the models on.")] = None,
    label: Annotated[Text, Option(metavar="COLUMN", help="[default: class]")] = None,
    group: options.Group = None,
    features: Annotated[Text, Option(metavar="A,B", help="[default: the numeric columns]")] = None,
    label_case: options.LabelCase = None,
    decimal: options.Decimal = None,
    strategy: Annotated[Text, Option(metavar="A,B", help="[default: grid,ga,pso,optuna]")] = None,
    budget: Annotated[int | None, Option(help="Settings per strategy.  [default: 48]")] = None,
    kernel: Annotated[
        Text, Option(metavar="A,B", help="[default: linear,rbf,poly,sigmoid]")
    ] = None,
    model: Annotated[Text, Option(help="The model family.  [default: svm]")] = None,
    metric: Annotated[
        Text, Option(help="accuracy (the default), balanced_accuracy, f1_macro or kappa.")
    ] = None,
    folds: Annotated[int | None, Option(help="[default: 5]")] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    workers: options.Workers = None,
    memory: Annotated[
        Text, Option(metavar="SIZE", help="For kernel values.  [default: 2GB]")
    ] = None,
    out: Annotated[Path | None, Option(help="The result folder.  [default: in results/]")] = None,
    tracking: Annotated[bool | None, Option(help="Log to MLflow.  [default: tracking]")] = None,
    tracking_uri: options.TrackingUri = None,
    experiment: Annotated[Text, Option(help="MLflow's experiment.  [default: tuner]")] = None,
    json: options.Json = False,
) -> None:
    """Search for the best setting, and test it against the default. Options override the file."""
    overrides = dict(locals())
    if source is None and example is None:
        raise InputError("Give a job file or a table, or try --example statlog_landsat.")
    overrides["strategies"] = overrides.pop("strategy")
    del overrides["source"], overrides["json"]

    from rich.console import Console

    from tuner.job.api import plan_from_files
    from tuner.job.reading import read_job
    from tuner.report.console import print_result
    from tuner.tracking.location import is_server, run_link

    job = read_job(source or {"name": example}, **overrides)
    if job.out is None:
        job = job.model_copy(update={"out": _new_folder(job.name)})
    result = _with_progress(plan_from_files(job))
    if json:
        options.print_json(result.to_json())
    else:
        print_result(Console(), result)
    print(f"Result: {result.folder}", file=sys.stderr)
    if tracked := result.mlflow:
        link = run_link(tracked.tracking_uri, tracked.experiment_id, tracked.run_id)
        start = "tuner ui" + (f" --tracking-uri {tracked.tracking_uri}" if job.tracking_uri else "")
        how = "" if is_server(tracked.tracking_uri) else f" (after `{start}`)"
        print(f"MLflow: {link}{how}", file=sys.stderr)


def _new_folder(name: str) -> Path:
    """A name that no other job has, even one started in the same second."""
    stem = re.sub(r"\W+", "-", name).strip("-")[:60] + time.strftime("-%Y%m%d-%H%M%S")
    return Path("results", f"{stem}-{secrets.token_hex(2)}")


def _with_progress(plan: "Plan") -> "Result":
    from rich import progress
    from rich.console import Console

    from tuner.job.pipeline import execute

    total = plan.budget * len(plan.stages)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:.0f}/{task.total} trials"),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    hidden = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=hidden) as bars:
        tasks = {name: bars.add_task(name, False, total) for name in plan.job.strategies}
        quarters = dict.fromkeys(tasks, 0)

        def advance(name: str, trials: float) -> None:
            if name not in tasks:
                return
            bars.start_task(tasks[name])
            bars.advance(tasks[name], trials)
            done = round(bars.tasks[tasks[name]].completed)
            if hidden and 4 * done // total > quarters[name]:  # a log file gets a few plain lines
                quarters[name] = 4 * done // total
                print(f"{name}: {done}/{total} trials", file=sys.stderr)

        return execute(plan, advance)
