"""Walking folders."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import InputError, SettingsError

# What systems and storage boxes leave among photos.
_LITTER = re.compile(
    r"\..*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|@eadir|[@#]recycle|#snapshot|\$recycle\.bin"
    r"|lost\+found|system volume information",
    re.IGNORECASE | re.DOTALL,
)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises on a link loop."""
    return Path(os.path.realpath(path))


def check_input(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {(error.strerror or 'it is missing').lower()}.") from error


def walk(
    root: Path, keep: Callable[[Path, Path], bool] = lambda path, real: True
) -> Iterator[tuple[str, Path | None]]:
    """Each file below `root`: its relative POSIX name, and its real path. None is a folder that is closed.

    Links are followed, and each folder is read once: under its own name rather than a link's. `keep` is asked
    about every file and folder that is not hidden or a system's litter.
    """
    waiting, seen = deque([(real_path(root), "")]), set[Path]()
    while waiting:
        folder, prefix = waiting.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            yield prefix.rstrip("/") or ".", None
            continue
        for entry in entries:
            real = real_path(Path(entry)) if entry.is_symlink() else Path(entry)
            if _LITTER.fullmatch(entry.name) or not keep(Path(entry), real):
                continue
            if os.path.isdir(real):  # noqa: PTH112 (`Path.is_dir` raises where access is denied)
                (waiting.append if entry.is_symlink() else waiting.appendleft)(
                    (real, f"{prefix}{entry.name}/")
                )
            else:
                yield prefix + entry.name, real


def check_outside(output: Path, *inputs: Path | None) -> None:
    """What is written inside an input folder would be read as input the next time."""
    for folder in filter(None, inputs):
        if output.resolve().is_relative_to(folder.resolve()):
            raise SettingsError(f"The output folder {output} lies inside {folder}. Choose one outside it.")
