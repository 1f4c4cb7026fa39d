"""The commands that run a job, and those that offer it examples and strategies."""

import inspect
import os
import shutil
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
        Argument(metavar="JOB | TABLE", help="A job file, or tables of labelled samples."),
    ] = None,
    example: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="Run on data that ships with tuner: statlog_landsat or indian_pines.",
        ),
    ] = None,
    image: options.Image = None,
    labels: options.Labels = None,
    label: options.Label = None,
    test: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="Assess the models on this table, or on these labels of a scene.  [default: "
            "on samples that are held out]",
        ),
    ] = None,
    test_label: Annotated[
        Text,
        Option(
            metavar="FIELD",
            help="The field that holds the labels of --test.  [default: as --label]",
        ),
    ] = None,
    test_image: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="The scene in which the labels of --test lie, if it is not --image.",
        ),
    ] = None,
    test_mask: Annotated[
        Files, Option(metavar="FILE...", help="The cloud mask of --test-image.")
    ] = None,
    broad: Annotated[
        Files,
        Option(
            metavar="FILE...",
            help="A table that turns fine classes into broad ones. Models are tuned on the "
            "fine classes and assessed on the broad.",
        ),
    ] = None,
    group: options.Group = None,
    blocks: Annotated[
        Text,
        Option(
            metavar="SIZE",
            help="Split the samples by square blocks of this size, such as 500m, 2km or 30px.",
        ),
    ] = None,
    split: Annotated[
        Literal["polygon", "pixel"] | None,
        Option(
            help="Whether a scene's polygons are held out whole, or pixel by pixel, which "
            "overstates the accuracy.  [default: polygon]"
        ),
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
    legend: Annotated[
        Files,
        Option(
            metavar="FILE...", help="A table that gives the labels' codes their names and colours."
        ),
    ] = None,
    ignore: options.Ignore = None,
    shrink: Annotated[
        Text,
        Option(
            metavar="SIZE",
            help="Move the polygons' edges inward by so much, such as 10m or 1px, to avoid "
            "mixed pixels.",
        ),
    ] = None,
    max_samples: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Train on a random sample of at most this size.  [default: all rows, or up to "
            "500000 pixels]",
        ),
    ] = None,
    label_case: options.LabelCase = None,
    decimal: options.Decimal = None,
    strategy: Annotated[
        Text,
        Option(
            metavar="A,B",
            help="The ways to search, which `tuner strategies` lists.  [default: "
            "grid,ga,pso,optuna]",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of settings that each strategy tries.  [default: 36, or 48 with a "
            "space of your own]",
        ),
    ] = None,
    kernel: Annotated[
        Text,
        Option(
            metavar="A,B",
            help="Search only these kernels, out of linear, rbf, poly, sigmoid, exponential "
            "and laplacian.",
        ),
    ] = None,
    plain: Annotated[
        bool | None,
        Option(
            "--plain",
            help="Search only the kernel, C and gamma, without feature weights, spatial "
            "context or a vote.",
        ),
    ] = None,
    exact: Annotated[
        bool | None,
        Option(
            "--exact",
            help="Score every setting on all the samples of a large table, and fit no local "
            "models. This is slower.",
        ),
    ] = None,
    task: Annotated[
        Text,
        Option(
            metavar="TASK",
            help="Either classification or regression.  [default: as the labels suggest]",
        ),
    ] = None,
    model: Annotated[
        Text,
        Option(
            metavar="A,B",
            help="The kinds of model to tune, out of svm, lssvm, rvm, random_forest, boosting "
            "and cart.  [default: svm]",
        ),
    ] = None,
    feature_groups: Annotated[
        Text,
        Option(
            metavar="A,B",
            help='Groups of features that the search may switch on and off, as in "ndvi, '
            'texture: [glcm]".',
        ),
    ] = None,
    metric: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="What to tune for, such as f1_macro, roc_auc, mae or any of scikit-learn's "
            "scorers.  [default: accuracy, or rmse for a quantity]",
        ),
    ] = None,
    folds: Annotated[
        Text,
        Option(
            metavar="N",
            help="The number of folds in cross-validation. With lssvm, loo leaves out one "
            "sample at a time.  [default: 5]",
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Run each strategy with this many seeds, to compare the strategies.  [default: 1]",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(metavar="N", help="The seed that fixes the folds and every search.  [default: 0]"),
    ] = None,
    workers: options.Workers = None,
    timeout: Annotated[
        Text,
        Option(
            metavar="TIME", help="Finish the whole job within this time, such as 90s, 10m or 2h."
        ),
    ] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    server: options.Server = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="The folder for the result.  [default: a new one in results/]"
        ),
    ] = None,
    tracking: options.Tracking = None,
    tracking_uri: options.TrackingUri = None,
    experiment: Annotated[
        Text, Option(metavar="NAME", help="The MLflow experiment to log to.  [default: tuner]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Tune a model on a table or a scene, and test it against the untuned one.

    An option overrides the same key of a job file.
    """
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
    result: Annotated[
        Path, Argument(help="The job's result folder, or with --server the job's id.")
    ],
    budget: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Extend a finished job until each strategy has tried this many settings.",
        ),
    ] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    tracking: options.Tracking = None,
    tracking_uri: options.TrackingUri = None,
    server: options.Server = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="With --server, the folder into which the result is fetched."
        ),
    ] = None,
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


def example(
    name: Annotated[
        str, Argument(help="Either statlog_landsat (tables) or indian_pines (a scene).")
    ],
) -> None:
    """Copy the files of a shipped example into a new folder of that name."""
    from tuner.data.source import example_folder

    source = example_folder(name)
    if os.path.lexists(name):
        raise InputError(f"{name} exists already. Remove it, or work in another folder.")
    Path(name).mkdir()
    for file in sorted(source.iterdir()):
        print(shutil.copyfile(file, Path(name, file.name)))  # without a read-only install's modes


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
