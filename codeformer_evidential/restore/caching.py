"""Trying settings on one photo, repeating only the work that depends on what changed."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.console import UNHEARD, Monitor
from ..faces import Detection
from ..media import Picture
from ..runtime.wrappers import Cached
from .pipeline import Pipeline
from .plan import AlignedFace, FaceSearch, Plan
from .results import Face, Patch, Result
from .settings import Settings, own_values
from .step import Change, Step

Value = TypeVar("Value")


_SPARE_CROPS = 2
"""Kept beyond one a face, so that a repair can be switched off and on again."""


@dataclass(slots=True)
class _OpenCrop:
    runtime: Cached
    patches: dict[str, tuple[Any, Patch]] = field(default_factory=dict)
    """The latest for each purpose, with what decided it."""

    @property
    def nbytes(self) -> int:
        patches = [patch for _, patch in list(self.patches.values())]
        return self.runtime.nbytes + sum(
            (3 + len(each.face.alternatives)) * each.full.nbytes for each in patches
        )


class OpenPhoto:
    """One photo, and a pipeline whose parts remember their work on it. Threads may share it."""

    def __init__(self, pipeline: Pipeline, picture: Picture) -> None:
        self.picture, self._steps = picture, tuple(map(_CachedStep, pipeline.steps))
        self._pipeline = replace(pipeline, search=_CachedSearch(pipeline.search), steps=self._steps)
        self._crops, self._lock = dict[bytes, _OpenCrop](), threading.Lock()

    @property
    def nbytes(self) -> int:
        """The memory held by the pixels and the faces."""
        copies = 1 + sum(step.latest.value is not None for step in self._steps)
        return copies * self.picture.pixels.nbytes + sum(crop.nbytes for crop in list(self._crops.values()))

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The repairs that it looks as if it needs."""
        return self._pipeline.needs(self.picture, Settings())

    def detections(self, settings: Settings, monitor: Monitor = UNHEARD) -> tuple[Detection, ...]:
        """Every face by number, chosen or not."""
        with self._lock:
            return self._locate(replace(settings, only_largest=1), monitor).detections

    def restore(self, settings: Settings, monitor: Monitor = UNHEARD) -> Result:
        """The same pixels as `Restorer.restore`."""
        with self._lock:
            plan, patches = self._locate(settings, monitor), list[Patch]()
            for face in plan.faces:
                monitor.advance("restore", len(patches), len(plan.faces))
                patches.append(self._patch(plan, face, ""))
            return replace(self._pipeline, monitor=monitor).paste(plan, patches)

    def variant(self, number: int, purpose: str, settings: Settings, monitor: Monitor = UNHEARD) -> Face:
        """One face under other settings, kept beside what `restore` made of it."""
        with self._lock:
            plan = self._locate(replace(settings, only_faces=str(number), skip_faces=""), monitor)
            monitor.advance("variant", 0, None)
            return self._patch(plan, plan.faces[0], purpose).face

    def _locate(self, settings: Settings, monitor: Monitor) -> Plan:
        return replace(self._pipeline, monitor=monitor).locate(self.picture, settings)

    def _patch(self, plan: Plan, face: AlignedFace, purpose: str) -> Patch:
        parts = face.crop, face.to_crop, face.original, face.filled
        key = hashlib.sha256(b"".join(part.tobytes() for part in parts if part is not None)).digest()
        crop = self._crops[key] = self._crops.pop(key, _OpenCrop(Cached(self._pipeline.runtime)))
        for oldest in list(self._crops)[: -len(plan.found) - _SPARE_CROPS]:
            del self._crops[oldest]
        settings = plan.settings.for_face(face.number)
        recipe = (
            face.number,
            face.detection.box,
            face.detection.score,
            settings.has_aligned,
            own_values(settings),
        )
        if purpose not in crop.patches or crop.patches[purpose][0] != recipe:
            runtime = Cached(self._pipeline.runtime, crop.runtime.encodings) if purpose else crop.runtime
            pipeline = replace(self._pipeline, runtime=runtime)
            (patch,) = pipeline.assess(alone := replace(plan, faces=(face,)), pipeline.run(alone))
            crop.patches[purpose] = recipe, patch
        return crop.patches[purpose][1]


class _Latest(Generic[Value]):
    """The last answer, while the pixels and the recipe stay the same."""

    def __init__(self) -> None:
        self._pixels, self._recipe = np.empty(0), None
        self.value: Value | None = None

    def __call__(self, pixels: np.ndarray, recipe: Any, work: Callable[[], Value]) -> Value:
        alike = pixels is self._pixels or np.array_equal(pixels, self._pixels)
        if self.value is None or not (alike and recipe == self._recipe):
            self.value = work()
        self._pixels, self._recipe = pixels, recipe
        return self.value


class _CachedStep(Step):
    def __init__(self, inner: Step) -> None:
        self.name, self._inner = inner.name, inner
        self.latest = _Latest[Change]()

    def recipe(self, settings: Settings) -> Any:
        return self._inner.recipe(settings)

    def needed(self, picture: Picture, settings: Settings) -> bool:
        return self._inner.needed(picture, settings)

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        return self.latest(
            picture.pixels, self.recipe(settings), lambda: self._inner.apply(picture, settings, monitor)
        )


class _CachedSearch(FaceSearch):
    def __init__(self, inner: FaceSearch) -> None:
        super().__init__(lambda: inner.detector)
        self._inner, self._latest = inner, _Latest[Sequence[Detection]]()
        self._prints = _Latest[int]()

    def count_prints(self, picture: Picture) -> int:
        return self._prints(picture.pixels, None, lambda: self._inner.count_prints(picture))

    def __call__(self, picture: Picture, settings: Settings, monitor: Monitor) -> Sequence[Detection]:
        recipe = settings.min_score, settings.min_face, settings.box
        return self._latest(picture.pixels, recipe, lambda: self._inner(picture, settings, monitor))
