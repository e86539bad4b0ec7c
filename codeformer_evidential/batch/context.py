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
from ..faces.alignment import CROP_SIZE
from ..restore.plan import check_result_size, result_size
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

OnProgress = Callable[[str, str, int, int | None], None]
"""Called in the worker's thread with an input's name, its stage, how much of that is done, and the total."""


class Context(Monitor):
    def __init__(
        self,
        restorer: Restorer,
        output: Path,
        settings: Settings,
        saving: OutputSettings,
        video: VideoSettings,
        task: str = "",
    ) -> None:
        self.output, self.settings, self.saving = output, restorer.resolve(settings), saving
        self.layout = Layout(settings.has_aligned, saving.format, saving.suffix)
        self._recipes = [_recipe(restorer, self.settings, saving, *more) for more in ([], [video])]
        for recipe in self._recipes if task else ():
            recipe["settings"]["task"] = task
        self.video, self.pipeline, self.threads = video, restorer.pipeline, _CPU_THREADS
        # A CPU gains little from larger batches, and there a result never depends on the photos beside it.
        if restorer.runtime.shares_batches:
            self.pipeline = replace(self.pipeline, runtime=SharedBatches(restorer.runtime))
            self.threads = min(max(os.cpu_count() or 0, _CPU_THREADS), _MOST_GPU_THREADS)
        self.on_progress: OnProgress = lambda name, stage, done, total: None
        self._pixels, self.clock, self.stop = Budget(_PIXELS_UNDER_WAY), StageClock(), threading.Event()

    def recipe(self, name: str) -> Record:
        """Changing a setting of video leaves the photos done."""
        return self._recipes[is_video(name)]

    def monitor(self, name: str) -> Monitor:
        """Like the context itself, but it also tells `on_progress` how that input goes."""
        return _Watch(self, name)

    def result_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Refuses one that is past the limit."""
        check_result_size(size, self.settings)
        return (CROP_SIZE, CROP_SIZE) if self.settings.has_aligned else result_size(size, self.settings)

    @contextmanager
    def room_for(self, pixels: int) -> Iterator[None]:
        """Wait until so many fit beside those under way."""
        with self._pixels.reserve(pixels):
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


class _Watch(Monitor):
    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name

    def stage(self, name: str) -> AbstractContextManager[None]:
        self.advance(name, 0, None)
        return self._context.stage(name)

    def advance(self, stage: str, done: int, total: int | None) -> None:
        self._context.advance(stage, done, total)
        self._context.on_progress(self._name, stage, done, total)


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
