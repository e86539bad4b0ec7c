"""Runtimes that save another runtime work: by remembering, and by filling its batches."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from ..core.errors import RestorationError
from ..core.tensors import NotFiniteError
from ..models import Prediction
from .base import Decoded, Decoding, Runtime

Encodings = dict[bytes, Prediction]
"""Faces by the hash of their pixels."""

_Request = tuple[np.ndarray, Future[Decoded]]


class _Wrapper(Runtime):
    def __init__(self, inner: Runtime) -> None:
        self.inner = inner
        self.description, self.info, self.stages = inner.description, inner.info, inner.stages


class Cached(_Wrapper):
    """Encodes a face once, and decodes it again only when the decoding has changed. For one thread."""

    def __init__(self, inner: Runtime, encodings: Encodings | None = None) -> None:
        super().__init__(inner)
        self.encodings = {} if encodings is None else encodings
        self._latest: dict[bytes, tuple[Decoding, Decoded]] = {}

    @property
    def nbytes(self) -> int:
        encoded, decoded = list(self.encodings.values()), list(self._latest.values())
        tensors = (tensor for e in encoded for tensor in (e.logits, e.latent, *e.features.values()))
        return sum(tensor.nbytes for tensor in tensors) + sum(each.face.nbytes for _, each in decoded)

    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        for crop in crops:
            key = hashlib.sha256(crop.tobytes()).digest()
            if decoding.alternatives:
                yield self._decoded(key, crop, decoding)
                continue
            if key not in self._latest or self._latest[key][0] != decoding:
                self._latest[key] = decoding, self._decoded(key, crop, decoding)
            yield self._latest[key][1]

    def _decoded(self, key: bytes, crop: np.ndarray, decoding: Decoding) -> Decoded:
        # `run` has a remedy for a result that is not finite.
        with suppress(NotFiniteError):
            if self.stages:
                if key not in self.encodings:
                    self.encodings[key] = self.stages.encode([crop])
                return self.stages.decode(self.encodings[key], decoding)[0]
        (decoded,) = self.inner.run([crop], decoding)
        return decoded


class SharedBatches(_Wrapper):
    """Whichever thread finds the network free runs all the faces that wait with the same decoding."""

    def __init__(self, inner: Runtime) -> None:
        super().__init__(inner)
        self._waiting, self._lock = dict[Future[Decoded], tuple[np.ndarray, Decoding]](), threading.Lock()

    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        step = self.inner.batch_size
        for start in range(0, len(crops), step):
            own = {Future[Decoded](): (crop, decoding) for crop in crops[start : start + step]}
            self._waiting.update(own)
            while not all(map(Future.done, own)):
                with self._lock:
                    if not all(map(Future.done, own)):
                        alike = [
                            answer for answer, (_, how) in self._waiting.copy().items() if how == decoding
                        ]
                        batch = [
                            (self._waiting.pop(answer)[0], answer)
                            for answer in alike[: self.inner.batch_size]
                        ]
                        self._answer(batch, decoding)
            yield from map(Future.result, own)

    def _answer(self, batch: list[_Request], decoding: Decoding) -> None:
        try:
            faces = list(self.inner.run([crop for crop, _ in batch], decoding))
        except Exception as error:
            # One face's failure must not fail the photos beside it.
            for request in batch:
                if len(batch) > 1 and isinstance(error, RestorationError):
                    self._answer([request], decoding)
                else:
                    request[1].set_exception(error)
        else:
            for (_, answer), face in zip(batch, faces, strict=True):
                answer.set_result(face)
