"""How a long job shows its progress, without knowing where."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from .terminal import visible

Item = TypeVar("Item")


class Track(Protocol):
    def __call__(self, items: Sequence[Item], title: str) -> Iterable[Item]: ...


def untracked(items: Sequence[Item], title: str) -> Iterable[Item]:
    return items


def in_terminal(items: Sequence[Item], title: str) -> Iterable[Item]:
    """A bar on a terminal, and one line in a log."""
    from rich.progress import track

    from .bars import LastingConsole

    console = LastingConsole()
    return track(items, visible(title, console.encoding), console=console)
