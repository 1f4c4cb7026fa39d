"""The commands, and how their errors become exit statuses."""

import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tuner.cli.compare import compare
from tuner.cli.features import features
from tuner.cli.predict import predict
from tuner.cli.report import report
from tuner.cli.run import run
from tuner.cli.sample import sample
from tuner.cli.strategies import strategies
from tuner.cli.ui import ui
from tuner.errors import InputError, printable


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces the stream to print above itself.
        print(f"Note: {printable(record.getMessage())}", file=sys.stderr)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not crash an ASCII terminal
            sys.stdout.reconfigure(errors="replace")
        logger, notes = logging.getLogger("tuner"), _Notes()
        logger.addHandler(notes)
        try:
            return super().invoke(ctx)
        except InputError as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            raise typer.Exit(130) from None
        finally:
            logger.removeHandler(notes)


app = typer.Typer(
    cls=_Commands,
    help="Tune an SVM's kernel, C and gamma, and test whether that beat the default.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in run, predict, report, compare, sample, features, strategies, ui:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("svm-tuner"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass
