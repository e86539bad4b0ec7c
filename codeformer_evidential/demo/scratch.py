"""The folder that holds uploads and results for a while.

Each visitor has a folder of entries, and names a file only by its entry and its name. An entry expires whole.
"""

import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from ..core.errors import InputError, OutputError
from ..core.files import PRIVATE, new_file

_PREFIX, _LOCK, SERVED = "codeformer-demo-", "lock", "served"
_DEVICE = re.compile(r"^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])(?= *(\.|$))", re.IGNORECASE)


class ExpiredError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} was deleted from here after lying unused.")


def file_name(name: str) -> str:
    """A visitor's name for a file, as far as every system allows it."""
    name = _DEVICE.sub(r"\1_", re.sub(r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]', "_", name).rstrip(". "))
    stem, suffix = os.path.splitext(name or "photo")  # noqa: PTH122
    return stem.encode()[:180].decode(errors="ignore") + suffix.encode()[:20].decode(errors="ignore")


class Scratch:
    def __init__(self) -> None:
        _remove_abandoned()
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._alive = FileLock(self.root / _LOCK)
        self._alive.acquire()
        self.served = self.root / SERVED
        """The entries of `/restore`, which Gradio receives and serves."""
        self.served.mkdir()
        self.closing = threading.Event()
        self._held, self._changed = list[Path](), threading.Condition()

    def close(self) -> None:
        """Delete everything, once nobody is writing: a late write would bring the folder back."""
        self.closing.set()
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._held)
        finally:
            self._alive.release()
            shutil.rmtree(self.root, ignore_errors=True)

    def find(self, visitor: str, entry: str, name: str) -> Path:
        """Use makes the entry young again."""
        path = self.root / visitor / file_name(entry) / file_name(name)
        with self._changed:
            if not path.is_file():
                raise ExpiredError(name)
            os.utime(path.parent)
        return path

    def keep(self, visitor: str, name: str, content: bytes | BinaryIO, mark: str = "") -> Path:
        """In an entry that is named after the content, and begins with `mark`."""
        source = BytesIO(content) if isinstance(content, bytes) else content
        digest = hashlib.file_digest(source, "sha256")  # type: ignore[call-overload]
        with self.holding(visitor, mark + digest.hexdigest()) as folder:
            if not (path := folder / file_name(name)).exists():
                with new_file(path, PRIVATE) as partial, partial.open("wb") as file:
                    source.seek(0)
                    shutil.copyfileobj(source, file)
        return path

    def gather(self, visitor: str, entry: str, files: Mapping[str, Path]) -> Path:
        """Put files side by side, under the given paths. They outlast the entries that they came from."""
        with self.holding(visitor, entry) as folder:
            for name, path in files.items():
                if not (folder / name).exists():
                    with new_file(folder / name, PRIVATE) as partial:
                        ours = path.is_relative_to(self.root)
                        partial.hardlink_to(path) if ours else shutil.copyfile(path, partial)
        return folder

    def public(self, text: object) -> str:
        """A message or a JSON text, with its files named as the visitor knows them."""
        root = map(re.escape, re.split(r"[\\/]+", str(self.root)))
        return re.sub(r"[\\/]+".join([*root, r"[\w-]+", r"[\w-]+[\\/]{0,2}"]), "", str(text))

    @contextmanager
    def holding(self, visitor: str, entry: str) -> Iterator[Path]:
        """An entry to write in. It is not swept, however long that takes."""
        folder = self.root / visitor / entry
        with self._changed:
            if self.closing.is_set():
                raise OutputError("The demo is stopping.")
            self._held.append(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            yield folder
        except OSError as error:
            raise OutputError(f"Cannot write to the temporary folder: {error.strerror}.") from error
        finally:
            with self._changed, suppress(OSError):
                self._held.remove(folder)
                self._changed.notify_all()
                os.utime(folder)

    def sweep(self, seconds: float) -> None:
        """Delete the entries that were last used longer ago than this."""
        for entry in list(self.root.glob("*/*")):
            with self._changed, suppress(OSError):
                if entry not in self._held and time.time() - entry.stat().st_mtime > seconds:
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _remove_abandoned() -> None:
    """A demo that was killed, or lost its power, could not delete its photos."""
    for served in list(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{SERVED}")):
        with suppress(OSError):  # Includes the timeout: that demo is running.
            with FileLock(served.with_name(_LOCK), timeout=0):
                pass
            shutil.rmtree(served.parent)
