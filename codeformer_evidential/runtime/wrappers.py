"""On a GPU, the faces of all photos under way share the network's batches."""

import copy
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from ..core.errors import RestorationError
from ..restore.restorer import Restorer
from .pytorch import Decoded, TorchRuntime

_CPU_THREADS, _MOST_GPU_THREADS = 3, 16

_Request = tuple[np.ndarray, Future[Decoded]]


def for_many_photos(restorer: Restorer) -> tuple[Restorer, int]:
    """The restorer for one job, and how many photos to have under way.

    A CPU gains little from larger batches, and there a result never depends on which photos were beside it.
    """
    runtime = restorer.runtime
    if not isinstance(runtime, TorchRuntime) or runtime.device.type == "cpu":
        return restorer, _CPU_THREADS
    shared = copy.copy(restorer)
    shared.runtime = SharedBatches(runtime)
    return shared, min(max(os.cpu_count() or 0, _CPU_THREADS), _MOST_GPU_THREADS)


class SharedBatches:
    """Whichever thread finds the network free runs all the faces that wait. Their settings must agree."""

    def __init__(self, runtime: TorchRuntime) -> None:
        self._runtime, self.description = runtime, runtime.description
        self._waiting, self._lock = deque[_Request](), threading.Lock()

    def run(self, crops: Sequence[np.ndarray], *settings: Any, **named: Any) -> Iterator[Decoded]:
        step = self._runtime.batch_size
        for start in range(0, len(crops), step):
            own = [(crop, Future[Decoded]()) for crop in crops[start : start + step]]
            self._waiting.extend(own)
            while not own[-1][1].done():
                with self._lock:
                    if not own[-1][1].done():
                        count = min(len(self._waiting), self._runtime.batch_size)
                        self._answer([self._waiting.popleft() for _ in range(count)], settings, named)
            yield from (answer.result() for _, answer in own)

    def _answer(self, batch: list[_Request], settings: tuple[Any, ...], named: dict[str, Any]) -> None:
        try:
            faces = list(self._runtime.run([crop for crop, _ in batch], *settings, **named))
        except Exception as error:
            # One face's failure must not fail the photos beside it.
            for request in batch:
                if len(batch) > 1 and isinstance(error, RestorationError):
                    self._answer([request], settings, named)
                else:
                    request[1].set_exception(error)
        else:
            for (_, answer), face in zip(batch, faces, strict=True):
                answer.set_result(face)
