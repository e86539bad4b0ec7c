"""Printing and progress that never end a job, and never let a file name steer the terminal."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeVar, cast

if TYPE_CHECKING:
    from rich.console import Console


def visible(text: str, encoding: str) -> str:
    """File names may hold terminal escapes and line breaks, and a log's encoding may lack a letter."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str, *, stderr: bool = False) -> None:
    """Print one line."""
    stream = sys.stderr if stderr else sys.stdout
    _Piped(stream).write(visible(text, stream.encoding or "utf-8") + "\n")


def say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line)


class _Piped:
    """A stream whose reader, such as `head`, may leave. The job goes on."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            # Windows calls a closed pipe an invalid argument.
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            nowhere = os.open(os.devnull, os.O_WRONLY)
            with suppress(OSError):
                os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)

    def flush(self) -> None:
        """`write` has."""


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

    stream = sys.stderr if options.get("stderr") else sys.stdout
    return Console(file=None if stream.isatty() else cast(IO[str], _Piped(stream)), **options)


class Monitor:
    """Hears how the work on one input goes. Either method may raise, which stops that work."""

    def stage(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def advance(self, stage: str, done: int, total: int | None) -> None:
        """Called after each small part of a long stage. `total` is None where it is not known."""


UNHEARD = Monitor()
