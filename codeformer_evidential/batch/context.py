"""What the inputs of one job share, and what a recipe changes of it for one."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.console import Monitor
from ..core.errors import InputError, SettingsError
from ..core.folders import real_path
from ..faces.alignment import CROP_SIZE
from ..media.masks import read_mask
from ..restore.plan import check_result_size, result_size
from ..restore.restorer import Restorer
from ..restore.settings import MASKS, Settings
from ..runtime.wrappers import SharedBatches
from .layout import Layout
from .manifest import Record
from .recipes import Recipe, read_recipe, recipe_path
from .settings import OutputSettings, VideoSettings, is_video
from .workers import Budget, StageClock

_PIXELS_UNDER_WAY = 150_000_000
"""Of inputs and results together: about 1 GB at 16 bits."""

_CPU_THREADS, _MOST_GPU_THREADS = 3, 16

_FOR_ONE_PHOTO = *MASKS, "only_faces", "skip_faces", "box", "faces"

OnProgress = Callable[[str, str, int, int | None], None]
"""Called in the worker's thread with an input's name, its stage, how much of that is done, and the total."""


class Context(Monitor):
    recipe: Recipe | None = None

    confined = False
    """Recipes come from strangers, and may name no mask outside their folders."""

    single = False
    """The job is one file, so its settings were chosen for that."""

    def __init__(
        self,
        restorer: Restorer,
        output: Path,
        settings: Settings,
        saving: OutputSettings,
        video: VideoSettings,
        task: str = "",
    ) -> None:
        self.restorer, self.output, self.saving, self.video, self._task = (
            restorer,
            output,
            saving,
            video,
            task,
        )
        self._settle(settings)
        self.takes_recipes = "task" not in self._origins[0]["settings"]
        self.pipeline, self.threads = restorer.pipeline, _CPU_THREADS
        # A CPU gains little from larger batches, and there a result never depends on the photos beside it.
        if restorer.runtime.shares_batches:
            self.pipeline = replace(self.pipeline, runtime=SharedBatches(restorer.runtime))
            self.threads = min(max(os.cpu_count() or 0, _CPU_THREADS), _MOST_GPU_THREADS)
        self.mask_files = {real_path(Path(mask)) for mask in self.masks.values()}
        """Those of the recipes join them. None is a photo, and none is ever replaced."""
        self.on_progress: OnProgress = lambda name, stage, done, total: None
        self._pixels, self.clock, self.stop = Budget(_PIXELS_UNDER_WAY), StageClock(), threading.Event()

    def _settle(self, asked: Settings) -> None:
        restorer, saving = self.restorer, self.saving
        self.settings = restorer.resolve(asked)
        self.layout = Layout(asked.has_aligned, saving.formats[0], saving.suffix)
        masks = {key: getattr(self.settings, key) for key in MASKS}
        self.asked = replace(asked, **masks)
        masks.update([restorer.pipeline.task.mask_path(self.settings)])
        self.masks = {key: read_mask(mask) for key, mask in masks.items() if mask}
        for key in self.masks.keys() & {"scratch_mask", "mask"}:
            self.masks[key].check_fillable()
        values = asdict(self.settings) | asdict(saving) | restorer.fingerprints(self.settings)
        del values["redo_older"]
        values |= {key: mask.digest for key, mask in self.masks.items()}
        values |= {"task": self._task} if self._task else {}
        self._origins: list[Record] = [
            {
                "settings": as_stored(each),
                "masks": {key: str(mask) for key, mask in self.masks.items()},
                "weights_sha256": restorer.weights_sha256,
                "calibrated": restorer.calibrated,
                "vacuity_trained": restorer.vacuity_trained,
                "version": __version__,
            }
            for each in (values, values | asdict(self.video))
        ]

    def for_input(self, path: Path) -> "Context":
        """With the settings of its recipe, if it has one."""
        if not (self.takes_recipes and os.path.lexists(recipe_path(path))):
            return self
        own = copy(self)
        own.recipe = read_recipe(recipe_path(path), self.confined)
        try:
            own._settle(own.recipe.applied_to(self.asked))
        except SettingsError as error:
            raise own.recipe.fault(error) from error
        return own

    def origin(self, name: str) -> Record:
        """The fields of a line that say what makes its result. The device is not among them, so a job may
        resume on another. Nor are the settings of video for a photo."""
        recipe = self.recipe and {"file": self.recipe.path.name, "values": as_stored(self.recipe.values)}
        own = self.single or recipe or self.masks or any(getattr(self.asked, key) for key in _FOR_ONE_PHOTO)
        return self._origins[is_video(name)] | {"recipe": recipe, "own": bool(own)}

    def check_masks(self, size: tuple[int, int]) -> None:
        """Against the upright input's size."""
        for key, mask in self.masks.items():
            try:
                mask.at(size, self.result_size(size))
            except InputError as error:
                if self.recipe and key in self.recipe.values:
                    raise self.recipe.fault(f"{key}: {error}") from error
                raise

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


def as_stored(values: dict[str, Any]) -> Record:
    # A caller may have given NumPy's numbers.
    return json.loads(json.dumps(values, default=lambda number: number.item()))
