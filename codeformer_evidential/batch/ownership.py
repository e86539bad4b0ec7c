"""Placing one input's files. We replace or delete one only if the manifest's hash shows it to be ours."""

import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from ..core.errors import OutputError
from ..core.files import (
    EXFAT_TICK,
    PARTIAL_SUFFIX,
    PRIVATE,
    SECOND,
    hash_of,
    move,
    new_file,
    remove_file,
    set_stamp,
    sha256_of,
    stamp_of,
    write_file,
    writing,
)
from ..core.folders import real_path
from .layout import LOCK, PREVIEWS, SET_ASIDE
from .manifest import Record, hashes_of
from .naming import stand_ins

_LAST_BYTES = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9"}


def intact(path: str, sha256: str | None, restamp: bool = False) -> bool:
    """Whether a result needs no making again. This decides no deletion, so it may trust the file's time.

    Our files carry a checksum of their hash and size in the nanoseconds of that time, which any save changes.
    So a repeated run reads none of them, and the manifest holds nothing that differs from run to run.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` costs more than the call)
        if sha256 is None:
            return _seems_whole(Path(path), status)
        stamp = stamp_of(f"{sha256}{status.st_size}")
        if status.st_mtime_ns % SECOND in (stamp, stamp - stamp % EXFAT_TICK):
            return True
    except OSError:
        return False
    if (same := hash_of(Path(path)) == sha256) and restamp:
        set_stamp(Path(path), f"{sha256}{status.st_size}")
    return same


def _seems_whole(path: Path, status: os.stat_result) -> bool:
    """All that can be said of a file whose line is older than hashes."""
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return False
    if path.suffix not in _LAST_BYTES or f"{os.sep}{PREVIEWS}{os.sep}" in str(path):
        return True
    with path.open("rb") as file:
        file.seek(max(0, status.st_size - 64))
        return _LAST_BYTES[path.suffix] in file.read()


def set_aside(output: Path, names: list[str], line: Record | None = None) -> str:
    """Move files to the first of `earlier_results`, `earlier_results/2`, ... that has room for them all.

    Their `line` goes with them. Gives the first one's new name.
    """
    noted = [f"settings/{line['stem']}.json"] if line else []
    folders = (f"{SET_ASIDE}/{number}" if number > 1 else SET_ASIDE for number in count(1))
    folder = next(
        one for one in folders if not any(os.path.lexists(output / one / name) for name in (*noted, *names))
    )
    for name in noted:
        text = json.dumps(line, indent=1, ensure_ascii=False)
        write_file(output / folder / name, text.encode(errors="backslashreplace"), "earlier settings")
    for name in names:
        _move(output / name, output / folder / name)
    return f"{folder}/{names[0]}"


@dataclass
class Placement:
    """What is to become of each file, once one input's new ones are all written."""

    names: dict[str, str] = field(default_factory=dict)
    """For each new file's usual name, the one that it gets."""

    hashes: dict[str, str] = field(default_factory=dict)
    """By the names that they get."""

    staying: dict[str, list[str]] = field(default_factory=dict)
    """By suffix: ours, from earlier runs."""

    stale: list[str] = field(default_factory=list)
    """Ours, and no longer wanted."""

    aside: list[str] = field(default_factory=list)
    """Ours, or probably so, but they cannot be made again."""

    kept: list[str] = field(default_factory=list)
    """The user's, or changed by the user."""


class Staging:
    """A hidden folder for one input's new files. Until they are placed, its earlier ones stay as they are."""

    def __init__(self, output: Path) -> None:
        self._output, self.folder = output, output / f".{uuid4().hex}{PARTIAL_SUFFIX}"
        self._paths: dict[str, Path] = {}

    def path(self, name: str) -> Path:
        """Where to write the file that will be `name`."""
        return self._paths.setdefault(name, self.folder / f"{len(self._paths)}{Path(name).suffix}")

    def write(self, name: str, write: Callable[[BinaryIO], object]) -> None:
        with writing(self._output / name), self.path(name).open("wb") as file:
            write(file)

    def adopt(self, names: list[str]) -> None:
        """Files that were written below `folder` under their own names."""
        self._paths |= {name: self.folder / name for name in names}

    def plan(
        self, line: Record, staying: dict[str, list[str]], expendable: set[str], inputs: Collection[Path]
    ) -> Placement:
        """`line` has the input's earlier files. `inputs` are the real paths of files that the job reads."""
        placement, output, owned = Placement(), self._output, hashes_of(line)
        hashes = line.get("hashes") or {}
        # Before hashes, an input's previews were written last. So a later file has been retouched.
        previews = [output / name for name in owned if name.startswith(f"{PREVIEWS}/") and not owned[name]]
        written = max((path.stat().st_mtime_ns for path in previews if path.is_file()), default=0)

        def may_go(name: str, successor: Path | None) -> bool:
            path = output / name
            if not os.path.lexists(path):
                return True
            if real_path(path) not in inputs:
                if _adds_nothing(path, successor):
                    return True
                if owned.get(name) and (sha256 := hash_of(path)) in owned[name]:
                    if name not in expendable or sha256 != hashes.get(name):
                        placement.aside += [name] * (not name.startswith(f"{PREVIEWS}/"))
                    return True
                if owned.get(name) == [] and path.is_file() and path.stat().st_mtime_ns <= written:
                    placement.aside.append(name)
                    return True
            placement.kept.append(name)
            return False

        for name, staged in self._paths.items():
            with writing(output / name), staged.open("rb+") as file:
                os.fsync(file.fileno())
                placement.names[name] = target = next(one for one in stand_ins(name) if may_go(one, staged))
                placement.hashes[target] = sha256_of(staged)
        settled = {*placement.hashes, *placement.kept}
        for suffix, names in staying.items():
            there = (name for name in dict.fromkeys(names) if name not in settled)
            if left := [name for name in there if intact(str(output / name), hashes.get(name))]:
                placement.staying[suffix] = left
        others = sorted(owned.keys() - settled.union(*placement.staying.values()))
        placement.stale = [name for name in others if may_go(name, None) and name not in placement.aside]
        return placement

    def place(self, placement: Placement, line: Record) -> str:
        """Gives where the earlier result, which `line` describes, was set aside, if it was."""
        output = self._output
        aside = set_aside(output, placement.aside, line) if placement.aside else ""
        for name, target in placement.names.items():
            size = self._paths[name].stat().st_size
            _move(self._paths[name], output / target)
            set_stamp(output / target, f"{placement.hashes[target]}{size}")
        for name in placement.stale:
            remove_file(output / name, PRIVATE)
        return aside


@contextmanager
def staging(output: Path) -> Iterator[Staging]:
    staged = Staging(output)
    try:
        with writing(output):
            staged.folder.mkdir()
        yield staged
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)


def sweep(output: Path, folders: Collection[str]) -> None:
    """Remove what a killed run half wrote, and those below `folders` that stale results have left empty."""
    below = [Path(folder) for name in folders for folder, _, _ in os.walk(output / name, topdown=False)]
    for folder in output, *below:
        with suppress(OSError):
            for path in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    for folder in below:
        with suppress(OSError):
            folder.rmdir()


def check_still_there(output: Path) -> None:
    if not (output / LOCK).exists():
        raise OutputError(f"{output} was moved or deleted during the run. Run the command again.")


def _adds_nothing(path: Path, successor: Path | None) -> bool:
    """It is empty, or is all or the start of the new file, as when a failed copy has cut a result short."""
    with suppress(OSError):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or not status.st_size or successor is None:
            return stat.S_ISREG(status.st_mode) and not status.st_size
        with path.open("rb") as old, successor.open("rb") as new:
            return all(part == new.read(len(part)) for part in iter(lambda: old.read(2**16), b""))
    return False


def _move(source: Path, target: Path) -> None:
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            move(source, target)
        except OSError as error:
            # A subfolder may be a link to another disk.
            if error.errno != errno.EXDEV:
                raise
            with new_file(target, PRIVATE) as partial:
                shutil.copyfile(source, partial)
            source.unlink()
