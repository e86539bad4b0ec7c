"""A folder job from start to end."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.distributed import Processes
from ..core.errors import CodeFormerError, OutputError
from ..core.files import PARTIAL_SUFFIX
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from .context import Context
from .discovery import find_inputs
from .entry import foresee, handle
from .layout import FOLDERS, LOCK, REPORT, holds_results
from .manifest import Journal, consolidate, records, videos_in, writing
from .report import write_report
from .schedule import Schedule, Task, schedule
from .settings import OutputSettings, VideoSettings
from .summary import Outcome, Summary
from .workers import as_finished

Progress = Callable[[Outcome, int, int], None]
"""Called in the caller's thread after each input, with the number finished and the total."""


def restore_folder(
    restorer: Restorer,
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    settings: Settings | None = None,
    saving: OutputSettings | None = None,
    *,
    video: VideoSettings | None = None,
    progress: Progress | None = None,
    dry_run: bool = False,
) -> Summary:
    """Restore a folder with its subfolders, or one file, as the `restore` command does.

    An input that fails is in the summary. What stops the whole job is raised as a `CodeFormerError`.
    """
    context = Context(
        restorer, Path(output), settings or Settings(), saving or OutputSettings(), video or VideoSettings()
    )
    return run_job(context, Path(source), Processes(), progress, dry_run)


def run_job(
    context: Context, source: Path, processes: Processes, progress: Progress | None, dry_run: bool
) -> Summary:
    """The first process plans and keeps the manifest; every process does its share of the inputs."""
    output = context.output
    with ExitStack() as ownership:

        def prepare() -> Schedule:
            found = find_inputs(source, output, context.pipeline.task.mask_path(context.settings)[1])
            if dry_run:
                return schedule(found, output, context.layout, context.recipe)
            ownership.enter_context(_owning(output))
            planned = schedule(found, output, context.layout, context.recipe)
            consolidate(output, planned.updated)
            return planned

        def work() -> tuple[list[Outcome], dict[str, float]]:
            if not (dry_run or (output / LOCK).exists()):
                raise OutputError(f"{output} must be one folder that all the machines share.")
            step = (
                partial(foresee, context)
                if dry_run
                else partial(handle, context, Journal(output, processes.rank))
            )
            outcomes = _work_through(
                step, planned.tasks[processes.rank :: processes.count], context, progress
            )
            return outcomes, dict(context.clock.seconds)

        planned = processes.leader(prepare)
        shares = processes.each(work)
    return Summary(
        outcomes=tuple(
            sorted((one for outcomes, _ in shares for one in outcomes), key=lambda one: one.input)
        ),
        passed_over=planned.passed_over,
        seconds={
            stage: max(s.get(stage, 0) for _, s in shares) for _, seconds in shares for stage in seconds
        },
    )


def _work_through(
    step: Callable[[Task], Outcome], tasks: list[Task], context: Context, progress: Progress | None
) -> list[Outcome]:
    outcomes = []
    with closing(as_finished(step, tasks, context.threads, context.stop)) as finishing:
        for outcome in finishing:
            outcomes.append(outcome)
            if progress:
                progress(outcome, len(outcomes), len(tasks))
    return outcomes


@contextmanager
def _owning(output: Path) -> Iterator[None]:
    """Keep other runs out of the folder, and leave its manifest and report up to date."""
    with ExitStack() as lock:
        with writing(output):
            if (output / REPORT).exists() and not holds_results(output):
                raise OutputError(
                    f"{output / REPORT} is not ours, and would be overwritten. Choose another -o."
                )
            output.mkdir(parents=True, exist_ok=True)
            try:
                lock.enter_context(FileLock(output / LOCK, timeout=0))
            except Timeout as error:
                raise OutputError(
                    f"Another run is writing to {output}. Wait, or choose another -o."
                ) from error
        consolidate(output)
        try:
            yield
        except BaseException:
            # On a full disk this fails too, and the journals keep what was done.
            with suppress(CodeFormerError):
                _close(output)
            raise
        _close(output)
        _sweep(output)


def _close(output: Path) -> None:
    consolidate(output)
    write_report(output, records(output))


def _sweep(output: Path) -> None:
    """Remove what a killed run half wrote, and folders that stale results have left empty."""
    partial_files = f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"
    folders = [Path(below) for name in FOLDERS for below, _, _ in os.walk(output / name, topdown=False)]
    for folder in {*folders, output, *(video.parent for video in videos_in(output))}:
        with suppress(OSError):
            for file in folder.glob(partial_files):
                file.unlink()
    for folder in [*folders, output]:
        with suppress(OSError):
            folder.rmdir()
