"""Whose a file is. We replace or delete one only if its hash says that we wrote it."""

import errno
import hashlib
import io
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast
from uuid import uuid4

from ..core.errors import OutputError
from ..core.files import PARTIAL_SUFFIX, atomic_path, sha256_of, writing
from .layout import LOCK, PREVIEWS, SET_ASIDE
from .naming import stand_ins

_SECOND, _EXFAT_TICK = 10**9, 10**7
_LAST_BYTES = {".png": b"IEND\xaeB`\x82", ".jpg": b"\xff\xd9"}


def hash_of(path: Path) -> str | None:
    """None for what is missing, unreadable or no regular file."""
    with suppress(OSError):
        return sha256_of(path) if stat.S_ISREG(path.stat().st_mode) else None
    return None


def intact(path: str, sha256: str | None, restamp: bool = False) -> bool:
    """Whether a result needs no making again. This decides no deletion, so it may trust the file's time.

    Our files carry a checksum of their hash and size in the nanoseconds of that time, which any save changes.
    So a repeated run reads none of them, and the manifest holds nothing that differs from run to run.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` costs more than the call)
        if sha256 is None:
            return _seems_whole(Path(path), status)
        stamp = _stamp(sha256, status.st_size)
        if status.st_mtime_ns % _SECOND in (stamp, stamp - stamp % _EXFAT_TICK):
            return True
    except OSError:
        return False
    if (same := hash_of(Path(path)) == sha256) and restamp:
        _set_stamp(Path(path), sha256)
    return same


def _stamp(sha256: str, size: int) -> int:
    """In Windows' steps of 100 ns, and never so small that a time in whole seconds passes for it."""
    return _EXFAT_TICK + zlib.crc32(f"{sha256}{size}".encode()) % 9_900_000 * 100


def _set_stamp(path: Path, sha256: str) -> None:
    with suppress(OSError):
        status = path.stat()
        second = status.st_mtime_ns // _SECOND * _SECOND
        os.utime(path, ns=(status.st_atime_ns, second + _stamp(sha256, status.st_size)))


def _seems_whole(path: Path, status: os.stat_result) -> bool:
    """All that can be said of a file whose line is older than hashes."""
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return False
    if path.suffix not in _LAST_BYTES or f"{os.sep}{PREVIEWS}{os.sep}" in str(path):
        return True
    with path.open("rb") as file:
        file.seek(max(0, status.st_size - 64))
        return _LAST_BYTES[path.suffix] in file.read()


def set_aside(output: Path, name: str) -> str:
    """Move a file that is probably ours out of the way, and give its new name."""
    target = next(one for one in stand_ins(f"{SET_ASIDE}/{name}") if not os.path.lexists(output / one))
    with writing(output / target):
        (output / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(output / name, output / target)
    return target


class _Hashing(io.RawIOBase):
    """Hashes what is written through it, unless the writer goes back."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.digest: Any = hashlib.sha256()

    def write(self, data: Any) -> int:
        if self.digest:
            self.digest.update(data)
        return self._file.write(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self.digest = None
        return self._file.seek(offset, whence)


@dataclass
class Placement:
    """What is to become of each file, once one input's new ones are all written."""

    names: dict[str, str] = field(default_factory=dict)
    """For each new file's usual name, the one that it gets."""

    hashes: dict[str, str] = field(default_factory=dict)
    """By the names that they get."""

    stale: list[str] = field(default_factory=list)
    """Ours, and no longer wanted."""

    unproven: list[str] = field(default_factory=list)
    """Probably ours, but older than hashes. They are set aside."""

    kept: list[str] = field(default_factory=list)
    """The user's, or changed by the user."""


class Staging:
    """A hidden folder for one input's new files. Until they are placed, its earlier ones stay as they are."""

    def __init__(self, output: Path) -> None:
        self._output, self.folder = output, output / f".{uuid4().hex}{PARTIAL_SUFFIX}"
        self._paths, self._hashes = dict[str, Path](), dict[str, str]()

    def path(self, name: str) -> Path:
        """Where to write the file that will be `name`."""
        return self._paths.setdefault(name, self.folder / f"{len(self._paths)}{Path(name).suffix}")

    def write(self, name: str, write: Callable[[BinaryIO], object]) -> None:
        with writing(self._output / name), self.path(name).open("wb") as file:
            write(cast(BinaryIO, hashing := _Hashing(file)))
        if hashing.digest:
            self._hashes[name] = hashing.digest.hexdigest()

    def adopt(self, names: list[str]) -> None:
        """Files that were written below `folder` under their own names."""
        self._paths |= {name: self.folder / name for name in names}

    def plan(self, owned: Mapping[str, Collection[str]], replaced: Collection[str]) -> Placement:
        """`owned` has the input's earlier files, each with the hashes that it may have."""
        placement, output = Placement(), self._output
        # Before hashes, an input's previews were written last. So a later file has been retouched.
        previews = [output / name for name in owned if name.startswith(f"{PREVIEWS}/") and not owned[name]]
        written = max((path.stat().st_mtime_ns for path in previews if path.is_file()), default=0)

        def may_go(name: str, successor: Path | None) -> bool:
            path = output / name
            if not os.path.lexists(path) or _adds_nothing(path, successor):
                return True
            if owned.get(name) and hash_of(path) in owned[name]:
                return True
            unproven = name in owned and not owned[name] and path.is_file()
            unproven = unproven and path.stat().st_mtime_ns <= written
            (placement.unproven if unproven else placement.kept).append(name)
            return unproven

        for name, staged in self._paths.items():
            with writing(output / name), staged.open("rb+") as file:
                os.fsync(file.fileno())
                placement.names[name] = target = next(one for one in stand_ins(name) if may_go(one, staged))
                placement.hashes[target] = self._hashes.get(name) or sha256_of(staged)
        others = sorted({*replaced} - {*placement.hashes, *placement.kept})
        placement.stale = [name for name in others if may_go(name, None) and name not in placement.unproven]
        return placement

    def place(self, placement: Placement) -> None:
        output = self._output
        for name in placement.unproven:
            set_aside(output, name)
        for name, target in placement.names.items():
            with writing(output / target):
                (output / target).parent.mkdir(parents=True, exist_ok=True)
                _move(self._paths[name], output / target)
            _set_stamp(output / target, placement.hashes[target])
        for name in placement.stale:
            with writing(output / name):
                (output / name).unlink(missing_ok=True)


@contextmanager
def staging(output: Path) -> Iterator[Staging]:
    staged = Staging(output)
    try:
        with writing(output):
            staged.folder.mkdir()
        yield staged
    finally:
        shutil.rmtree(staged.folder, ignore_errors=True)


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


def _move(staged: Path, target: Path) -> None:
    try:
        staged.replace(target)
    except OSError as error:
        # A subfolder may be a link to another disk.
        if error.errno != errno.EXDEV:
            raise
        with atomic_path(target) as partial:
            shutil.copyfile(staged, partial)
