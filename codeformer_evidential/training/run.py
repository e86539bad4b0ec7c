"""Training in a folder: one writer, a log, checks that save, and resuming with the same command."""

import json
import math
import time
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..core.console import say
from ..core.errors import OutputError
from ..core.files import PARTIAL_SUFFIX, PRIVATE, remove_file
from ..core.locks import only_writer
from .logger import Logger
from .loop import DivergedError, Lesson, stretches
from .state import STATE_FILE, Progress, load_state, save_state

_NAMED_SKIPS = 20


class Course(Lesson):
    """A lesson that can be stopped and resumed. Its random numbers must follow from the step."""

    title: str
    """What is trained, and on what."""

    results: tuple[str, ...]
    """The files that `save` writes, with the trained weights first."""

    identity: dict[str, Any]
    """All that must be the same for a run to resume."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training. A resumed run's values are copied into them."""

    @abstractmethod
    def save(self, folder: Path, progress: Progress) -> None:
        """Called after each validation, that of step 0 too. It writes through `run_file`."""

    def validate(self) -> tuple[dict[str, float], np.ndarray | None]:
        """Figures, and an RGB sheet of samples."""
        return {}, None

    def skipped(self) -> dict[str, str]:
        """Why each file that was tried could not be used."""
        return {}


def check_folder(folder: Path, results: Iterable[str]) -> None:
    for path in (folder / name for name in (*results, "log.jsonl")):
        if path.exists() and not (folder / STATE_FILE).exists():
            raise OutputError(f"{path} exists, and is not of a run that can resume. Choose another folder.")


def run(course: Course, folder: Path, deadline: float | None = None) -> Path:
    """The trained weights. A `deadline`, as `time.time` counts, replaces the budget's minutes."""
    check_folder(folder, course.results)
    processes, state, weights = course.processes, folder / STATE_FILE, folder / course.results[0]
    progress, logger = Progress(run=json.loads(json.dumps(course.identity))), None
    if state.exists():
        progress = load_state(state, progress.run, course.tensors())

    def open_folder() -> None:
        nonlocal logger
        stack.enter_context(only_writer(folder))
        # The state comes first: it marks the folder as this run's.
        if not state.exists():
            save_state(state, progress, course.tensors())
        for leftover in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
            remove_file(leftover, PRIVATE)
        logger = stack.enter_context(Logger(folder, progress.step))
        verb = f"resuming at step {progress.step}" if progress.step else "starting"
        say(f"{course.title}: {verb} in {folder}.", stderr=True)

    processes.wait()
    with ExitStack() as stack:
        processes.leader(open_folder)
        started = time.time()
        if not progress.history:
            _check(course, progress, {}, logger)
        if deadline:
            # The last validation will take about as long as the first.
            seconds = progress.seconds + deadline + started - 2 * time.time()
            course.budget = replace(course.budget, minutes=max(1e-3, seconds / 60))
        for means in stretches(course, progress, logger.stepped if logger else lambda *_: None):
            _check(course, progress, means, logger)
        # The state holds a finished run's weights, whatever has become of their file.
        if logger and not (weights.exists() and weights.stat().st_size):
            course.save(folder, progress)
        if logger and progress.skipped:
            say(f"Unusable pictures skipped: {len(progress.skipped)}.", stderr=True)
    processes.wait()
    return weights


def _check(course: Course, progress: Progress, means: dict[str, float], logger: Logger | None) -> None:
    """Validate and save. Only the leading process has a `logger`."""
    skipped = {k: v for each in course.processes.gather(course.skipped().copy()) for k, v in each.items()}
    if logger is None:
        return
    for name in sorted(skipped.keys() - progress.skipped.keys()):
        progress.skipped[name] = skipped[name]
        if len(progress.skipped) <= _NAMED_SKIPS:
            say(f"Skipped {name}: {skipped[name]}", stderr=True)
    figures, sheet = course.validate()
    if not all(map(math.isfinite, figures.values())):
        raise DivergedError("validation result", progress.step)
    record = {"step": progress.step, "seconds": progress.seconds, "skipped": len(progress.skipped)}
    progress.history.append(record | {"train": means, "validation": figures})
    course.save(logger.folder, progress)
    logger.validated(progress.history, sheet)
    # Last, so that a run killed in between does this step again and leaves nothing out.
    save_state(logger.folder / STATE_FILE, progress, course.tensors())
