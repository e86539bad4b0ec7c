"""Trying settings on one photo without detecting and encoding it again."""

import copy
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from ..faces import Detection
from ..media import Picture
from ..models import InferenceDefaults
from ..runtime.pytorch import Decoded, Memo, Runtime
from .plan import check_result_size, detect
from .restorer import Restorer
from .results import Result
from .settings import Settings


class OpenPhoto:
    """One photo's faces and their encodings. Threads may share it."""

    def __init__(self, restorer: Restorer, picture: Picture) -> None:
        self.picture, self.calibrated = picture, restorer.calibrated
        self._detector = restorer.detector
        self._restorer = copy.copy(restorer)
        self._restorer.runtime = self._runtime = _Remembering(restorer.runtime)
        self._search: tuple[object, ...] | None = None
        self._detections: tuple[Detection, ...] = ()
        self._lock = threading.RLock()

    @property
    def nbytes(self) -> int:
        """The memory held by the pixels and the faces."""
        return self.picture.pixels.nbytes + self._runtime.nbytes

    def detections(self, settings: Settings) -> tuple[Detection, ...]:
        """Every face by number, chosen or not. Only a change to the search itself runs it again."""
        search = settings.min_score, settings.min_face, settings.box
        with self._lock:
            if search != self._search:
                self._detections = detect(self.picture, self._detector, settings)
                self._search = search
            return self._detections

    def restore(self, settings: Settings) -> Result:
        """The same pixels as `Restorer.restore`."""
        check_result_size(self.picture, settings)
        with self._lock:
            detections = () if settings.has_aligned else self.detections(settings)
            plan = self._restorer.locate(self.picture, settings, detections)
            restorations = self._restorer.infer(plan)
        return self._restorer.compose(plan, restorations)


class _Remembering:
    """A runtime that encodes a face once, and decodes it again only when the decoding has changed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.description = runtime, runtime.description
        self._encoded: Memo = {}
        self._decoded: dict[bytes, Decoded] = {}
        self._decoding: InferenceDefaults | None = None

    @property
    def nbytes(self) -> int:
        encoded, decoded = list(self._encoded.values()), list(self._decoded.items())
        tensors = (tensor for e in encoded for tensor in (e.logits, e.latent, *e.features.values()))
        return sum(tensor.nbytes for tensor in tensors) + sum(len(k) + d.face.nbytes for k, d in decoded)

    def run(
        self,
        crops: Sequence[np.ndarray],
        decoding: InferenceDefaults,
        alternatives: int = 0,
        seed: int = 0,
        memo: Memo | None = None,
    ) -> Iterator[Decoded]:
        if alternatives:
            return self._runtime.run(crops, decoding, alternatives, seed, self._encoded)
        if decoding != self._decoding:
            self._decoding, self._decoded = decoding, {}
        keys = [crop.tobytes() for crop in crops]
        new = {key: crop for key, crop in zip(keys, crops, strict=True) if key not in self._decoded}
        faces = self._runtime.run(list(new.values()), decoding, 0, seed, self._encoded)
        self._decoded.update(zip(new, faces, strict=True))
        return (self._decoded[key] for key in keys)
