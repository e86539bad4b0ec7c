"""Printing and progress that never end a job, and never let a file name steer the terminal."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from rich.console import Console


def visible(text: str, encoding: str) -> str:
    """File names may hold terminal escapes and line breaks, and a log's encoding may lack a letter."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, *, stderr: bool = False) -> None:
    """Print one line."""
    stream = sys.stderr if stderr else sys.stdout
    try:
        print(visible(text, stream.encoding or "utf-8"), file=stream, flush=True)
    except BrokenPipeError:
        discard(stream)


def say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line)


def discard(stream: IO[str]) -> None:
    """Whoever was reading, such as `head`, has left. The job goes on."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


Item = TypeVar("Item")


class Track(Protocol):
    def __call__(self, items: Sequence[Item], title: str) -> Iterable[Item]: ...


def untracked(items: Sequence[Item], title: str) -> Iterable[Item]:
    return items


def in_terminal(items: Sequence[Item], title: str) -> Iterable[Item]:
    """A bar on a terminal, and one line in a log."""
    from rich.progress import track

    console = rich_console()
    return track(items, visible(title, console.encoding), console=console)


def rich_console(**options: Any) -> "Console":
    """Rich's own exits the program when its pipe closes. Imported late, to keep `--help` quick."""
    from rich.console import Console

    console = Console(**options)
    console.on_broken_pipe = lambda: discard(console.file)  # type: ignore[method-assign]
    return console


class Monitor:
    """Hears how the work on one input goes. Either method may raise, which stops that work."""

    def stage(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def advance(self, stage: str, done: int, total: int | None) -> None:
        """Called after each small part of a long stage. `total` is None where it is not known."""


UNHEARD = Monitor()
