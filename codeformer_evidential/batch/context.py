"""What all inputs of one job share."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from ..core.console import Monitor
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from ..runtime.wrappers import SharedBatches
from .layout import Layout
from .manifest import Record
from .settings import OutputSettings, VideoSettings, is_video
from .workers import Budget, StageClock

_PIXELS_UNDER_WAY = 150_000_000
"""Of inputs and results together: about 1 GB at 16 bits."""


_CPU_THREADS, _MOST_GPU_THREADS = 3, 16


class Context(Monitor):
    def __init__(
        self,
        restorer: Restorer,
        output: Path,
        settings: Settings,
        saving: OutputSettings,
        video: VideoSettings,
    ) -> None:
        self.output, self.settings, self.saving = output, restorer.resolve(settings), saving
        self.layout = Layout(settings.has_aligned, saving.format, saving.suffix)
        self._recipes = [_recipe(restorer, self.settings, saving, *more) for more in ([], [video])]
        self.video, self.pipeline, self.threads = video, restorer.pipeline, _CPU_THREADS
        # A CPU gains little from larger batches, and there a result never depends on the photos beside it.
        if restorer.runtime.shares_batches:
            self.pipeline = replace(self.pipeline, runtime=SharedBatches(restorer.runtime))
            self.threads = min(max(os.cpu_count() or 0, _CPU_THREADS), _MOST_GPU_THREADS)
        self.on_frame: Callable[[str, int, int], None] = lambda name, done, total: None
        self._pixels, self.clock, self.stop = Budget(_PIXELS_UNDER_WAY), StageClock(), threading.Event()

    def recipe(self, name: str) -> Record:
        """Changing a setting of video leaves the photos done."""
        return self._recipes[is_video(name)]

    def frame_done(self, name: str, done: int, total: int) -> None:
        self._carry_on()
        self.on_frame(name, done, total)

    @contextmanager
    def room_for(self, pixels: int) -> Iterator[None]:
        """Wait until an input of this size and its result fit beside those under way."""
        scale = 1 if self.settings.has_aligned else self.settings.upscale
        with self._pixels.reserve(round(pixels * (1 + scale**2))):
            self._carry_on()
            yield

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Time a stage of one input, unless the job is stopping."""
        self._carry_on()
        return self.clock.stage(name)

    def advance(self, stage: str, done: int, total: int | None) -> None:
        self._carry_on()

    def _carry_on(self) -> None:
        if self.stop.is_set():
            raise CancelledError


def _recipe(restorer: Restorer, settings: Settings, *others: OutputSettings | VideoSettings) -> Record:
    """All that decides a result, besides the input. The device does not, so a job may resume on another."""
    values = {name: value for each in (settings, *others) for name, value in asdict(each).items()}
    # A caller may have given NumPy's numbers.
    as_stored = json.dumps(values | restorer.fingerprints(settings), default=lambda number: number.item())
    return {
        "settings": json.loads(as_stored),
        "weights_sha256": restorer.weights_sha256,
        "calibrated": restorer.calibrated,
        "vacuity_trained": restorer.vacuity_trained,
    }
