"""Work that a page waits for. The page asks again and again, and hears how far it is."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..core.console import Monitor

Answer = dict[str, Any]
"""JSON. One that has `progress` is to be asked for again."""

PATIENCE = 0.2
"""In seconds: how long a question is held before it is answered with progress."""

_ABANDONED_AFTER = 300

STAGES = {
    "waiting": "Waiting for its turn",
    "read": "Reading the photo",
    "split": "Cutting out the prints",
    "compare": "Comparing the two pictures",
    "scratches": "Looking for scratches",
    "inpainting": "Filling scratches",
    "fading": "Repairing the fading",
    "grain": "Removing grain",
    "detect": "Looking for faces",
    "restore": "Working on the faces",
    "variant": "Drawing other versions of the face",
    "paste": "Putting the photo together",
    "draw": "Drawing the pictures",
    "write": "Writing the file",
}


def progress(text: str, done: int = 0, total: int | None = None) -> Answer:
    return {"progress": {"text": text, "done": done, "total": total}}


class _Errand(Monitor):
    future: Future[Answer]

    def __init__(self, question: Any, closing: threading.Event) -> None:
        self.question, self._closing = question, closing
        self.dropped, self.asked_at, self.latest = False, time.monotonic(), progress(f"{STAGES['waiting']}…")

    def stage(self, name: str) -> AbstractContextManager[None]:
        self.advance(name, 0, None)
        return nullcontext()

    def advance(self, stage: str, done: int, total: int | None) -> None:
        if self.dropped or self._closing.is_set():
            raise CancelledError
        count = f": {done} of {total} done" if stage == "restore" and (total or 0) > 1 else ""
        self.latest = progress(f"{STAGES.get(stage, 'Working')}{count}…", done, total if done else None)


class Errands:
    """One for each asker. A new question stops the work on the asker's last."""

    def __init__(self, closing: threading.Event) -> None:
        self._closing, self._workers = closing, ThreadPoolExecutor(2)
        self._errands, self._lock = dict[Hashable, _Errand](), threading.Lock()

    def ask(self, asker: Hashable, question: Any, work: Callable[[Monitor], Answer]) -> Answer:
        with self._lock:
            errand = self._errands.get(asker)
            if errand is None or errand.question != question:
                self._drop(asker)
                errand = self._errands[asker] = _Errand(question, self._closing)
                errand.future = self._workers.submit(work, errand)
            errand.asked_at = time.monotonic()
        done = wait([errand.future], PATIENCE).done
        with self._lock:
            if errand.dropped or self._closing.is_set() or not done:
                return errand.latest
            self._drop(asker)
        return errand.future.result()

    def drop(self, asker: Hashable) -> None:
        with self._lock:
            self._drop(asker)

    def sweep(self) -> None:
        """Forget the answers for pages that have gone."""
        for asker, errand in list(self._errands.items()):
            if time.monotonic() - errand.asked_at > _ABANDONED_AFTER:
                self.drop(asker)

    def _drop(self, asker: Hashable) -> None:
        if errand := self._errands.pop(asker, None):
            errand.dropped = True
            errand.future.cancel()
