"""The folder that holds uploads and results for a while."""

import hashlib
import os
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..core.errors import InputError, OutputError
from ..core.files import write_atomically

_PREFIX, _LOCK, _SERVED = "codeformer-demo-", "lock", "served"


@dataclass(frozen=True, slots=True)
class Upload:
    path: Path
    name: str
    """As the visitor called it: any text at all."""

    @property
    def file_name(self) -> str:
        """`name` as far as every system allows it. Gradio's own choice drops even an ampersand."""
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]', "_", self.name).rstrip(". ")
        return name if 0 < len(name.encode()) <= 200 else self.path.name


class Scratch:
    def __init__(self) -> None:
        _remove_abandoned()
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._alive = FileLock(self.root / _LOCK)
        self._alive.acquire()
        self.served = self.root / _SERVED
        """Gradio puts uploads here, and lets the browser fetch nothing else."""
        self.served.mkdir()
        self.closing = threading.Event()
        self._writers, self._left = 0, threading.Condition()

    def close(self) -> None:
        """Delete everything, once nobody is writing: a late write would bring the folder back."""
        self.closing.set()
        try:
            with self._left:
                self._left.wait_for(lambda: not self._writers)
        finally:
            self._alive.release()
            shutil.rmtree(self.root, ignore_errors=True)

    def uploaded(self, sent: Mapping[str, Any] | None) -> Upload:
        """A file that the browser named, if it is an upload. Use makes the upload young again."""
        if not sent:
            raise InputError("Add a photo first.")
        path = Path(os.path.abspath(sent["path"]))  # noqa: PTH100 (resolving would touch it before the check)
        if not path.is_relative_to(self.served):
            raise InputError("Only an uploaded photo can be restored.")
        if not path.is_file():
            raise InputError("The upload was deleted after lying unused. Please add it again.")
        os.utime(path)
        return Upload(path, sent["orig_name"] or path.name)

    def keep(self, name: str, data: bytes) -> str:
        """The path of a new served file. Like an upload's, only someone who has the file can guess it."""
        path = self.served / hashlib.sha256(data).hexdigest() / name
        with self._writing():
            write_atomically(path, data)
        return str(path)

    def publish(self, file: Path) -> str:
        """Move a file from a workspace to among the served ones."""
        (folder := self.served / secrets.token_hex()).mkdir()
        return str(file.rename(folder / file.name))

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A private folder that is not swept, however long the work takes."""
        with self._writing(), tempfile.TemporaryDirectory(dir=self.root) as folder:
            yield Path(folder)

    def sweep(self, seconds: float) -> None:
        """Delete the served files older than this, and one such period later their empty folders."""
        for path in list(self.served.rglob("*")):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > seconds:
                    path.rmdir() if path.is_dir() else path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._left:
            if self.closing.is_set():
                raise OutputError("The demo is stopping.")
            self._writers += 1
        try:
            yield
        except OSError as error:
            raise OutputError(f"Cannot write to the temporary folder: {error.strerror}.") from error
        finally:
            with self._left:
                self._writers -= 1
                self._left.notify_all()


def _remove_abandoned() -> None:
    """A demo that was killed, or lost its power, could not delete its photos."""
    for served in list(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_SERVED}")):
        with suppress(OSError):  # Includes the timeout: that demo is running.
            with FileLock(served.with_name(_LOCK), timeout=0):
                pass
            shutil.rmtree(served.parent)
