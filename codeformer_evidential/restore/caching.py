"""Trying settings on one photo, repeating only the work that depends on what changed."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from ..core.console import UNHEARD, Monitor
from ..faces import Detection
from ..media import Picture
from ..runtime.wrappers import Cached
from .pipeline import Pipeline, Step
from .plan import FaceSearch
from .results import Result
from .settings import Settings

Value = TypeVar("Value")


class OpenPhoto:
    """One photo, and a pipeline whose parts remember their work on it. Threads may share it."""

    def __init__(self, pipeline: Pipeline, picture: Picture) -> None:
        self.picture, self.calibrated = picture, pipeline.calibration is not None
        self._runtime, self._steps = Cached(pipeline.runtime), tuple(map(_CachedStep, pipeline.steps))
        search = _CachedSearch(pipeline.search)
        self._pipeline = replace(pipeline, runtime=self._runtime, search=search, steps=self._steps)
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        """The memory held by the pixels and the faces."""
        copies = 1 + sum(step.latest.value is not None for step in self._steps)
        return copies * self.picture.pixels.nbytes + self._runtime.nbytes

    def detections(self, settings: Settings) -> tuple[Detection, ...]:
        """Every face by number, chosen or not."""
        with self._lock:
            return next(self._pipeline.locate([self.picture], settings)).detections

    def restore(self, settings: Settings, monitor: Monitor = UNHEARD) -> Result:
        """The same pixels as `Restorer.restore`."""
        with self._lock:
            return replace(self._pipeline, monitor=monitor).restore(self.picture, settings)


class _Latest(Generic[Value]):
    """The last answer, while the picture and the recipe stay the same."""

    def __init__(self) -> None:
        self._key: Any = None
        self.value: Value | None = None

    def __call__(self, picture: Picture, recipe: Any, work: Callable[[], Value]) -> Value:
        key = hashlib.sha256(np.ascontiguousarray(picture.pixels).data).digest(), recipe
        if self.value is None or key != self._key:
            self.value, self._key = work(), key
        return self.value


class _CachedStep(Step):
    def __init__(self, inner: Step) -> None:
        self.name, self._inner = inner.name, inner
        self.latest = _Latest[tuple[Picture, np.ndarray | None]]()

    def recipe(self, settings: Settings) -> Any:
        return self._inner.recipe(settings)

    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, np.ndarray | None]:
        return self.latest(picture, self.recipe(settings), lambda: self._inner(picture, settings))


class _CachedSearch(FaceSearch):
    def __init__(self, inner: FaceSearch) -> None:
        super().__init__(lambda: inner.detector)
        self._inner, self._latest = inner, _Latest[Sequence[Detection]]()

    def __call__(self, picture: Picture, settings: Settings, monitor: Monitor) -> Sequence[Detection]:
        recipe = settings.min_score, settings.min_face, settings.box
        return self._latest(picture, recipe, lambda: self._inner(picture, settings, monitor))
