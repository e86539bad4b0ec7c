"""The `codeformer-evidential` command.

Each command is a module here with `configure(parser)` and `run(arguments) -> exit status`. It imports torch
only inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import NoReturn

from .. import __version__
from ..core.console import say
from ..core.errors import CodeFormerError
from .flags import with_hyphens

COMMANDS = {
    "restore": "Restore the faces in a photo, a video or a folder, with heatmaps of what is a guess.",
    "split": "Cut the prints out of a flatbed scan or an album page, straight and upright.",
    "audit": "Map and grade what another tool made of a photo or a folder.",
    "inpaint": "Fill the masked parts of faces. Needs its own weights.",
    "colorize": "Colour grey or faded faces. Needs its own weights.",
    "demo": "Try it in the browser.",
    "evaluate": "Measure restoration and its risk map against clean faces.",
    "calibrate": "Fit a checkpoint's risk map and error bound on clean faces.",
    "export": "Write a checkpoint as an ONNX file.",
    "prepare": "Cut aligned training faces out of your own photos.",
    "train": "Train one stage, or all three.",
    "kit": "Pack a training run for a rented machine with no network, and install its result.",
    "ablate": "Compare the evidential objectives, as the GRED paper's Table IV does.",
    "classify": "Run a classification experiment from the GRED or Evidential Turing Process paper.",
}
_SHARED = {"inpaint": "retouch", "colorize": "retouch"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.", stderr=True)
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 when every input was handled, 1 when some failed, 2 for a wrong call."""
    try:
        with _interruptible_imports():
            return _run(argv)
    except CodeFormerError as error:
        say(f"error: {error}", stderr=True)
        return 2
    except KeyboardInterrupt:
        say("Interrupted.", stderr=True)
        return 130


def launch(*words: str) -> NoReturn:
    """`main` as a whole process. Taking torch apart would add half a second to its exit."""
    status = None

    @atexit.register  # First, so that it runs after the libraries' own handlers.
    def leave() -> None:
        if status is not None:
            for stream in sys.stdout, sys.stderr:
                with suppress(OSError, ValueError, AttributeError):
                    stream.flush()
            os._exit(status)

    sys.exit(status := main([*words, *sys.argv[1:]]))


def _run(argv: Sequence[str] | None) -> int:
    words = [with_hyphens(word) for word in (sys.argv[1:] if argv is None else argv)]
    parser = _Parser(prog="codeformer-evidential", description="Face restoration that shows what it guessed.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f".{_SHARED.get(name, name)}", __name__)
            command.set_defaults(run=module.run, command=name)
            module.configure(command)
    arguments = parser.parse_args(words)
    prefer_huge_pages()
    return arguments.run(arguments)


@contextmanager
def _interruptible_imports() -> Iterator[None]:
    """A library that is being imported may swallow a KeyboardInterrupt, blame its install, or abort."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
        # With no other thread, no work is under way that would have to be wound up.
        if threading.active_count() == 1 and any("importlib._bootstrap" in file for file in files):
            os.write(2, b"Interrupted.\n")
            os._exit(130)
        raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with ExitStack() as stack:
        if usual and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt))
        yield


def prefer_huge_pages() -> None:
    """Spares the official size a page fault for every 4 kB of its maps.

    Torch reads the variable once, when it first allocates, and warns on kernels without huge pages.
    """
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
