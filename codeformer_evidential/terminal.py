"""Printing that never ends a job, and never lets a file name steer the terminal."""

import os
import re
import sys
from pathlib import Path
from typing import IO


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
