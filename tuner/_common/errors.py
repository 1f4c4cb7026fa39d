"""The errors that users can put right themselves."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

PROXY_ALONE = (502, 503, 504)  # HTTP's answers from a proxy whose server is down

# How the system and the libraries say it. GDAL, SQLite and the loader give no error number.
FULL_DISK = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "database or disk is full",
)
NO_MEMORY = (
    "cannot allocate",
    "out of memory",
    "bad_alloc",
    "can't start new thread",
    "failed to launch worker thread",
    "failed to map segment from shared object",
    "cannot map zero-fill pages",
)


class InputError(ValueError):
    """The input or options are wrong. The message names the cause and the remedy."""


class StrategyError(InputError):
    """A strategy broke down. Its own search ends, and no other."""


class Outage(RuntimeError):
    """A disk, a cluster or a server failed. The job can go on once that is mended."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, less our own, whose messages may quote any text."""
    while error and not isinstance(error, Outage):
        if not isinstance(error, InputError):
            yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def outage_of(error: BaseException, failure: str = "A file cannot be written") -> Outage | None:
    """The outage that `error` stands for, if a full disk or a lack of memory lies behind it."""
    if isinstance(error, Outage):
        return error
    for cause in _causes(error):
        text = (getattr(cause, "strerror", None) or str(cause)).casefold()
        if full := [words for words in FULL_DISK if words.casefold() in text]:
            return Outage(f"{failure}: {full[0]}. Make room on the disk, and try again.")
        named = type(cause).__name__ == "CPLE_OutOfMemoryError"  # GDAL's, which is slow to import
        if named or isinstance(cause, MemoryError) or any(w.casefold() in text for w in NO_MEMORY):
            detail = f" ({str(cause).splitlines()[0]})" if str(cause) else ""
            return Outage(
                f"There is not enough memory{detail}. Allow the process more, or use fewer "
                "--workers or samples."
            )
    return None


@contextmanager
def outages(failure: str = "A file cannot be written") -> Iterator[None]:
    """Raise a full disk or a lack of memory as an `Outage`, whatever it was first taken for."""
    try:
        yield
    except Outage:
        raise
    except Exception as error:
        if outage := outage_of(error, failure):
            raise outage from error
        raise


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items for a message, cut short when there are many."""
    names = [repr(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(str(name).casefold(), choices, n=1)
    hint = f" Did you mean {choices[nearest[0]]!r}?" if nearest else ""
    options = listed(choices.values(), most=20) or "none"
    return InputError(f"Unknown {what} {name!r}.{hint} Choices: {options}.")


def printable(text: str) -> str:
    """Text that cannot move the cursor or recolour a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
