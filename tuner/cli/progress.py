"""Progress on standard error: bars in a terminal, and a few plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tuner._common.progress import Watch


@contextmanager
def watching() -> Iterator[Watch]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    hidden = not console.is_terminal
    bars = progress.Progress(*columns, console=console, transient=True)
    with nullcontext() if hidden else bars:
        tasks: dict[str, progress.TaskID] = {}
        quarters: dict[str, int] = {}

        def watch(title: str, done: float, total: int) -> None:
            if title not in tasks:
                tasks[title] = bars.add_task(title)
            bars.update(tasks[title], completed=round(done), total=total)
            quarter = 4 * round(done) // total
            if hidden and quarter > quarters.get(title, 0):
                print(f"{title}: {done:.0f}/{total}", file=sys.stderr)
            quarters[title] = quarter

        yield watch
