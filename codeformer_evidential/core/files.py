"""The one way to write a file: whole or not at all, and over nothing but our own unchanged work.

A file that we write is sealed: a checksum of its purpose, name and content goes into the fraction of a second
of its modification time, which any other program's save changes. A disk that rounds times (FAT, HFS+, Lustre)
gets a hidden list of seals instead.
"""

import hashlib
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from .errors import OutputError

PARTIAL_SUFFIX, SEALS = ".partial", ".codeformer-evidential.seals"
SECOND, EXFAT_TICK = 10**9, 10**7

PRIVATE = ""
"""The purpose of a file in a temporary folder of ours, where nobody else saves. It is replaced unchecked."""

_PAUSES = 0.05, 0.1, 0.25, 0.6


def shipped(folder: str) -> Path:
    """`weights`, `configs` or `examples`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_of(path: Path) -> str | None:
    """None for what is missing, unreadable or no regular file."""
    with suppress(OSError):
        return sha256_of(path) if stat.S_ISREG(path.stat().st_mode) else None
    return None


def write_file(path: Path, data: bytes, purpose: str, *, aside: bool = False) -> None:
    with new_file(path, purpose, aside=aside) as partial:
        partial.write_bytes(data)


@contextmanager
def new_file(path: Path, purpose: str, *, aside: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and move it into place if the block succeeds.

    Args:
        purpose: What the file is, such as "training log". Only a file of the same purpose is replaced.
        aside: Rename any other file that is there to `<name>_kept-<N>`, instead of refusing. For a resumed
            run, whose files an earlier release or a copy may have left without seals.
    """
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if purpose != PRIVATE:
                sha256 = sha256_of(partial)
                if not may_replace(path, purpose):
                    if hash_of(path) == sha256:
                        return
                    if not aside or path.is_dir():
                        raise _not_ours(path)
                    names = (path.with_stem(f"{path.stem}_kept-{number}") for number in count(1))
                    move(path, next(name for name in names if not os.path.lexists(name)))
                if not set_stamp(partial, seal := _seal(path, purpose, sha256)):
                    append(path.with_name(SEALS), f"{seal}\n".encode())
            move(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def check_writable(path: Path, purpose: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse before the work what `new_file` would refuse after it, and any of the files `inputs`."""
    with writing(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder, but a file name is needed.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is among the inputs, and would be overwritten. Choose another name.")
        if not may_replace(path, purpose):
            raise _not_ours(path)
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise OutputError(f"Cannot write {path}: {parent} is not a writable folder.")


def may_replace(path: Path, purpose: str) -> bool:
    """Whether nothing would be lost: it is missing, empty, or as we wrote it for that purpose."""
    try:
        status = path.lstat()
    except OSError:
        return True
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return stat.S_ISREG(status.st_mode)
    seal, seals = _seal(path, purpose, hash_of(path)), path.with_name(SEALS)
    return status.st_mtime_ns % SECOND == stamp_of(seal) or (
        seals.is_file() and seal.encode() in seals.read_bytes()
    )


def remove_file(path: Path, purpose: str) -> None:
    """Delete it if it is ours, and else leave it."""
    if purpose == PRIVATE or may_replace(path, purpose):
        with writing(path):
            _patiently(lambda: path.unlink(missing_ok=True))


def append(path: Path, data: bytes) -> None:
    """To a hidden journal of ours."""
    with writing(path), path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def move(source: Path, target: Path) -> None:
    """For callers that have shown `target` to be free or theirs."""
    _patiently(lambda: source.replace(target))


def stamp_of(text: str) -> int:
    """Nanoseconds, in Windows' steps of 100, and never so few that a time in whole seconds passes for it."""
    return EXFAT_TICK + zlib.crc32(text.encode()) % 9_900_000 * 100


def set_stamp(path: Path, text: str) -> bool:
    """Whether the disk has kept it."""
    with suppress(OSError):
        status = path.stat()
        stamped = status.st_mtime_ns // SECOND * SECOND + stamp_of(text)
        os.utime(path, ns=(status.st_atime_ns, stamped))
        return path.stat().st_mtime_ns == stamped
    return False


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _seal(path: Path, purpose: str, sha256: str | None) -> str:
    return hashlib.sha256(os.fsencode(f"{purpose}/{path.name}/{sha256}")).hexdigest()[:32]


def _not_ours(path: Path) -> OutputError:
    return OutputError(
        f"{path} would be overwritten, and is not as this command wrote it. Move it, or choose another name."
    )


def _patiently(change: Callable[[], object]) -> None:
    """On Windows a viewer, the indexer or a virus scanner locks a file for as long as it has it open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()
