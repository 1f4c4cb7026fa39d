"""The command's process: how it starts, and how its errors become exit statuses."""

import atexit
import ctypes
import gc
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from tuner._common.errors import InputError, Outage, outages, printable
from tuner.cli.apply import features, predict, report
from tuner.cli.assess import change, compare, sample
from tuner.cli.globs import FilesCommand
from tuner.cli.job import example, resume, run, strategies
from tuner.cli.servers import serve, token, ui

M_ARENA_MAX = -8  # glibc's number for that option of mallopt
LAST_BYTES = 2**25  # of a limit, within which allocations will have failed


def _limits() -> dict[str, int]:
    """Those of `ulimit -v` and `-d`, which count memory that is reserved and never used.

    Each that is set is named by the line of /proc/self/status that counts towards it.
    """
    if sys.platform != "linux":
        return {}
    import resource

    kinds = {"VmPeak": resource.RLIMIT_AS, "VmData": resource.RLIMIT_DATA}
    limits = {name: resource.getrlimit(kind)[0] for name, kind in kinds.items()}
    return {name: limit for name, limit in limits.items() if limit != resource.RLIM_INFINITY}


def _fit_address_space() -> None:
    """Keep libraries from reserving most of a limit. It must come before any of them loads."""
    if _limits():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each has a stack and a buffer
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(M_ARENA_MAX, 1)  # or each thread reserves 64 MB


@contextmanager
def _blaming_limits() -> Iterator[None]:
    """At a limit, libraries fail with errors of any kind. Raise those as a MemoryError."""
    try:
        yield
    except (SystemError, ImportError, OSError, AttributeError) as error:
        for name, limit in _limits().items():
            used = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
            if 1024 * int(used[0]) > limit - LAST_BYTES:
                raise MemoryError(f"ulimit allows {limit / 1e6:,.0f} MB") from error
        raise


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces the stream to print above itself.
        print(f"Note: {printable(record.getMessage())}", file=sys.stderr)


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """`kill` and a lost terminal end a command as Ctrl-C does, unless they are being ignored."""
    known = (kind for kind in signal.Signals if kind.name in ("SIGTERM", "SIGHUP"))
    numbers = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _end(message: str, error: BaseException, status: int) -> NoReturn:
    with suppress(OSError):  # the log may be on the disk that is full
        for line in message, *getattr(error, "__notes__", ()):
            print(printable(line), file=sys.stderr, flush=True)
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(status)  # Python would try again as it ends, and complain
    workers = sys.modules.get("tuner.parallel.workers")  # not imported, which would delay the end
    if status == 130 and workers and workers.any_running():
        os._exit(status)  # Python would wait for a call into LAPACK, which cannot be stopped
    raise typer.Exit(status) from None


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not crash an ASCII terminal
            sys.stdout.reconfigure(errors="replace")
        logger, notes = logging.getLogger("tuner"), _Notes()
        logger.addHandler(notes)
        try:
            with _signals_interrupt(), outages("The output cannot be written"), _blaming_limits():
                outcome = super().invoke(ctx)
                sys.stdout.flush()
                return outcome
        except InputError as error:
            _end(f"Error: {error}", error, 2)
        except Outage as error:
            _end(f"Error: {error}", error, 1)
        except KeyboardInterrupt as error:
            _end("Interrupted.", error, 130)
        finally:
            logger.removeHandler(notes)


app = typer.Typer(
    cls=_Commands,
    help="Tune a model for a scene or a table, test whether tuning helped, and make the map.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(run, resume, predict, report, compare, change, sample),
    *(features, example, strategies, ui, serve, token),
):
    app.command(cls=FilesCommand)(command)


def main() -> None:
    _fit_address_space()
    # Looking for garbage among the libraries' modules would take a sixth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="tuner")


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
