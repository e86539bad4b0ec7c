"""One writer to a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import OutputError


@contextmanager
def only_writer(folder: Path, name: str = ".lock") -> Iterator[None]:
    lock = FileLock(folder / name, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another run is writing to {folder}. Wait, or choose another folder.") from error
    except OSError as error:
        raise OutputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
        # It also marks the folder as ours, and on Windows the release deletes it.
        with suppress(OSError):
            (folder / name).touch(exist_ok=False)
