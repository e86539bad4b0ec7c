"""A folder job from start to end."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.distributed import Processes
from ..core.errors import CodeFormerError, OutputError
from ..core.files import PARTIAL_SUFFIX, sha256_of, writing
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from .clip import VideoWork
from .context import Context
from .discovery import Found, find_inputs
from .entry import Work, failed, foresee, handle
from .layout import FOLDERS, LOCK, MANIFEST, REPORT, holds_results
from .manifest import Journal, consolidate, has_journals, records
from .ownership import check_still_there, set_aside, staging
from .photo import PhotoWork
from .report import write_report
from .schedule import Schedule, Task, schedule
from .settings import OutputSettings, VideoSettings, is_video
from .summary import Outcome, Summary
from .workers import as_finished

Progress = Callable[[Outcome, int, int], None]
"""Called in the caller's thread after each input, with the number finished and the total."""

_DELETED = "Some of its files were deleted during the run. Run the command again."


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


def restoring(context: Context, name: str) -> Work:
    return (VideoWork if is_video(name) else PhotoWork)(context)


def run_job(
    context: Context,
    source: Path | Found,
    processes: Processes,
    progress: Progress | None,
    dry_run: bool,
    work_for: Callable[[Context, str], Work] = restoring,
) -> Summary:
    """The first process plans and keeps the manifest; every process does its share of the inputs."""
    output, notes = context.output, list[str]()
    with ExitStack() as ownership:

        def prepare() -> Schedule:
            settings = context.settings
            masks = context.pipeline.task.mask_path(settings)[1], settings.scratch_mask, settings.keep_mask
            found = source if isinstance(source, Found) else find_inputs(source, output, *masks)
            if not dry_run:
                ownership.enter_context(_owning(output, notes))
            planned = schedule(found, output, context.layout, context.recipe)
            if planned.roots and not dry_run:
                consolidate(output, planned.updated)
            return planned

        def step(task: Task) -> Outcome:
            work = work_for(context, task.name)
            return foresee(work, task) if dry_run else handle(work, journal, task)

        def share() -> tuple[list[Outcome], dict[str, float]]:
            if not (dry_run or (output / LOCK).exists()):
                raise OutputError(f"{output} must be one folder that all the machines share.")
            tasks = planned.tasks[processes.rank :: processes.count]
            return _work_through(step, tasks, context, progress), dict(context.clock.seconds)

        planned, journal = processes.leader(prepare), Journal(output, processes.rank)
        shares = processes.each(share)
        outcomes = [one for outcomes, _ in shares for one in outcomes]
        if processes.leads and not dry_run:
            outcomes = _confirmed(outcomes, str(planned.tasks[0].root), output, journal)
    return Summary(
        outcomes=tuple(sorted(outcomes, key=lambda one: one.input)),
        passed_over=planned.passed_over,
        left_out=planned.left_out,
        notes=tuple(notes),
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


def _confirmed(outcomes: list[Outcome], root: str, output: Path, journal: Journal) -> list[Outcome]:
    """What was deleted while the run went on does not count as done."""
    check_still_there(output)
    lost = {one.input for one in outcomes if one.status != "failed"}
    if has_journals(output):
        for line in records(output):
            if line["root"] != root or line["input"] not in lost:
                continue
            if all(os.path.lexists(f"{output}{os.sep}{file}") for file in line["files"]):
                lost.remove(line["input"])
            else:
                journal.add(failed(line, _DELETED))
    # A run that has written nothing is short, and has just seen every file.
    elif (output / MANIFEST).exists():
        lost = {
            one.input
            for one in outcomes
            if one.result and not os.path.lexists(f"{output}{os.sep}{one.result}")
        }
    return [
        Outcome(input=one.input, status="failed", error=_DELETED) if one.input in lost else one
        for one in outcomes
    ]


@contextmanager
def _owning(output: Path, notes: list[str]) -> Iterator[None]:
    """Keep other runs out of the folder, and leave its manifest and report up to date."""
    with ExitStack() as lock:
        with writing(output):
            if (output / REPORT).exists() and not (holds_results(output) or _is_our_report(output / REPORT)):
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
        killed = has_journals(output)
        consolidate(output)
        try:
            yield
        except BaseException:
            # On a full disk this fails too, and the journals keep what was done.
            with suppress(CodeFormerError):
                check_still_there(output)
                _close(output, notes, killed)
            raise
        _close(output, notes, killed)


def _close(output: Path, notes: list[str], killed: bool) -> None:
    changed = killed or has_journals(output)
    consolidate(output)
    with staging(output) as staged, writing(output / REPORT):
        write_report(staged.folder, records(output))
        with (page := staged.folder / REPORT).open("ab") as file:
            file.write(_seal(sha256_of(page)))
        if os.path.lexists(output / REPORT) and not _is_our_report(output / REPORT):
            notes.append(
                f"The earlier {REPORT} may hold changes of yours, and is now {set_aside(output, REPORT)}."
            )
        page.replace(output / REPORT)
    _sweep(output, below=changed)


def _seal(sha256: str) -> bytes:
    """The report has no line in the manifest, so it ends with its own hash."""
    return f"<!-- sha256 of the above: {sha256} -->\n".encode()


def _is_our_report(path: Path) -> bool:
    page = memoryview(path.read_bytes() if path.is_file() else b"")
    size = len(_seal("0" * 64))
    return page[-size:] == _seal(hashlib.sha256(page[:-size]).hexdigest())


def _sweep(output: Path, below: bool) -> None:
    """Remove what a killed run half wrote, and folders that stale results have left empty."""
    walks = (os.walk(output / name, topdown=False) for name in FOLDERS if below)
    folders = [Path(folder) for each in walks for folder, _, _ in each]
    for folder in output, *folders:
        with suppress(OSError):
            for path in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
