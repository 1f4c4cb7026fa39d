"""How a long step tells of its progress."""

from collections.abc import Callable, Iterable, Iterator

# Called with the title of a long step, the work that is done, and the whole of it.
Watch = Callable[[str, float, int], None]


def unwatched(title: str, done: float, total: int) -> None:
    pass


def watched[T](items: Iterable[T], total: int, title: str, watch: Watch) -> Iterator[T]:
    watch(title, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        watch(title, done, total)
