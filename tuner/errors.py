"""The errors that users can put right themselves."""

from collections.abc import Iterable
from difflib import get_close_matches

PROXY_ALONE = (502, 503, 504)  # HTTP's answers from a proxy whose server is down


class InputError(ValueError):
    """The input or options are wrong. The message names the cause and the remedy."""


class StrategyError(InputError):
    """A strategy broke down. Its own search ends, and no other."""


class Outage(RuntimeError):
    """A disk, a cluster or a server failed. The job can go on once that is mended."""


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
