"""The commands that run a job, and the list of its strategies."""

import inspect
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tuner._common.errors import InputError
from tuner._common.files import expand
from tuner._common.keywords import given
from tuner.cli import options
from tuner.cli.options import Files, Text
from tuner.cli.progress import watching


def run(
    sources: Annotated[
        Files,
        Argument(metavar="[JOB | TABLE...]", help="A job file, or tables of labelled samples."),
    ] = None,
    example: Annotated[
        Text, Option(help="Shipped data to use instead: statlog_landsat or indian_pines.")
    ] = None,
    image: options.Image = None,
    labels: options.Labels = None,
    label: options.Label = None,
    test: Annotated[Files, Option(help="A table, or labels, to assess the models on.")] = None,
    test_label: Annotated[Text, Option(metavar="FIELD", help="[default: as --label]")] = None,
    test_image: Annotated[Files, Option(help="The scene of --test, if another.")] = None,
    test_mask: Annotated[Files, Option(help="The clouds of --test-image.")] = None,
    broad: Annotated[
        Files, Option(help="A table of fine and broad classes: assess at the broad.")
    ] = None,
    group: options.Group = None,
    blocks: Annotated[
        Text, Option(metavar="SIZE", help="Split by blocks: 500m, 2km, 30px.")
    ] = None,
    split: Annotated[
        Literal["polygon", "pixel"] | None, Option(help="pixel flatters.  [default: polygon]")
    ] = None,
    features: options.Features = None,
    mask: options.Mask = None,
    mask_values: options.MaskValues = None,
    mask_bits: options.MaskBits = None,
    nodata: options.Nodata = None,
    dates: options.Dates = None,
    aoi: options.Aoi = None,
    season: options.Season = None,
    crs: options.Crs = None,
    legend: Annotated[Files, Option(help="A table of codes, classes and colours.")] = None,
    ignore: options.Ignore = None,
    shrink: Annotated[
        Text, Option(metavar="SIZE", help="Move polygons' edges in: 10m, 1px.")
    ] = None,
    max_samples: Annotated[
        int | None, Option(help="To train on.  [default: all rows, or up to 500000 pixels]")
    ] = None,
    label_case: options.LabelCase = None,
    decimal: options.Decimal = None,
    strategy: Annotated[Text, Option(metavar="A,B", help="[default: grid,ga,pso,optuna]")] = None,
    budget: Annotated[
        int | None, Option(help="Settings per strategy.  [default: 36, or 48 for a space]")
    ] = None,
    kernel: Annotated[
        Text, Option(metavar="A,B", help="linear, rbf, poly, sigmoid, exponential, laplacian.")
    ] = None,
    plain: Annotated[
        bool | None,
        Option("--plain", help="Search only kernel, C and gamma: no weights, context or vote."),
    ] = None,
    exact: Annotated[
        bool | None, Option("--exact", help="Take no short cuts on large tables. It is slower.")
    ] = None,
    task: Annotated[
        Text, Option(help="classification or regression.  [default: as the labels are]")
    ] = None,
    model: Annotated[
        Text,
        Option(metavar="A,B", help="svm (the default), lssvm, rvm, random_forest, boosting, cart."),
    ] = None,
    feature_groups: Annotated[
        Text, Option(metavar="A,B", help='Features to switch on and off: "ndvi, texture: [glcm]".')
    ] = None,
    metric: Annotated[
        Text,
        Option(help="f1_macro, roc_auc, mae, a scikit-learn scorer…  [default: accuracy, rmse]"),
    ] = None,
    folds: Annotated[Text, Option(metavar="N", help="Or loo, for lssvm.  [default: 5]")] = None,
    repeats: Annotated[int | None, Option(help="Seeds for each strategy.  [default: 1]")] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    workers: options.Workers = None,
    timeout: Annotated[
        Text, Option(metavar="TIME", help="For the whole job: 90s, 10m, 2h.")
    ] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    server: options.Server = None,
    out: Annotated[Path | None, Option(help="The result folder.  [default: in results/]")] = None,
    tracking: options.Tracking = None,
    tracking_uri: options.TrackingUri = None,
    experiment: Annotated[Text, Option(help="MLflow's experiment.  [default: tuner]")] = None,
    json: options.Json = False,
) -> None:
    """Search for the best setting, and test it against the default. Options override the file."""
    overrides = given(locals(), "sources", "strategy", "server", "json")
    began = time.perf_counter()
    sources, overrides["image"] = options.job_and_images(sources, image)
    if not (sources or example or image or labels):
        raise InputError("Give a job file, a table or --image, or try --example statlog_landsat.")

    from tuner.job.config.reading import read_job
    from tuner.tracking.process import start_process

    name = example or (expand(image)[0].stem if image else None)
    job = read_job(sources or {"name": name}, strategies=strategy, **overrides)
    if job.tracking and not server:
        start_process()
    from tuner.cli.outcome import new_folder, present, resumable
    from tuner.job.data import read_data
    from tuner.job.execution import execute, with_earlier_cap
    from tuner.job.pipeline import prepare

    folder = job.out or new_folder(job.name)
    if server:
        from tuner.cli.remote import run_remotely

        return present(run_remotely(server, job, folder), json, on_server=True)
    with resumable(folder), watching() as watch:
        job = with_earlier_cap(job.model_copy(update={"out": folder}))
        result = execute(prepare(job, read_data(job, watch)), watch, began)
    return present(result, json)


def resume(
    result: Annotated[Path, Argument(help="A job's result folder, or with --server its id.")],
    budget: Annotated[
        int | None, Option(help="Extend a finished job to so many settings per strategy.")
    ] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    tracking: options.Tracking = None,
    tracking_uri: options.TrackingUri = None,
    server: options.Server = None,
    out: Annotated[Path | None, Option(help="With --server, the folder to fetch it into.")] = None,
    json: options.Json = False,
) -> None:
    """Finish a job that was stopped, or extend one, and log whatever MLflow lacks of it."""
    overrides = given(locals(), "result", "server", "out", "json")
    if overrides if server else out:
        raise InputError("--out is for a job on a --server, and no other option is.")

    from tuner.cli.outcome import present, resumable
    from tuner.job import execution

    if server:
        from tuner.cli.remote import resume_remotely

        return present(resume_remotely(server, str(result), out), json, on_server=True)
    with resumable(result), watching() as watch:
        found = execution.resume(result, watch=watch, **overrides)
    return present(found, json)


def strategies() -> None:
    """List the search strategies and their options."""
    from tuner.search.registry import STRATEGIES, options_model

    for name in STRATEGIES:
        try:
            summary = (inspect.getdoc(STRATEGIES[name]) or "").partition("\n")[0]
            fields = options_model(name).model_fields
        except InputError as error:
            summary, fields = str(error), {}
        print(f"{name}: {summary}")
        for option, field in fields.items():
            default = "(required)" if field.is_required() else field.default
            print(f"    {f'{option}: {default}':<18}{field.description or ''}".rstrip())
