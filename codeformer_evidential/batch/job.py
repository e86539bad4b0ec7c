"""A folder job from start to end."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ..core.distributed import Processes
from ..core.errors import CodeFormerError, OutputError
from ..core.files import append, move, sha256_of, writing
from ..core.locks import only_writer
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from .clip import VideoWork
from .context import Context
from .discovery import Found, find_inputs
from .entry import Entry, Work, WorkFor, failed, foresee, handle
from .layout import FOLDERS, LOCK, MANIFEST, REPORT, SET_ASIDE, holds_results
from .manifest import Journal, consolidate, has_journals, records
from .ownership import check_still_there, set_aside, staging, sweep
from .photo import PhotoWork
from .report import write_report
from .schedule import Schedule, schedule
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
    work_for: WorkFor = restoring,
) -> Summary:
    """The first process plans and keeps the manifest; every process does its share of the inputs."""
    output, notes, waiting = context.output, list[str](), list[str]()
    with ExitStack() as ownership:

        def prepare() -> Schedule:
            found = source if isinstance(source, Found) else find_inputs(source, output, context.mask_files)
            if not dry_run:
                ownership.enter_context(_owning(output, notes, waiting))
            planned = schedule(found, output, context.layout)
            waiting.extend(entry.name for entry in planned.entries if not entry.packed)
            if planned.roots and not dry_run:
                consolidate(output, planned.updated)
            return planned

        def step(entry: Entry) -> Outcome:
            return foresee(context, work_for, entry) if dry_run else handle(context, work_for, journal, entry)

        def share() -> tuple[list[Outcome], dict[str, float]]:
            if not (dry_run or (output / LOCK).exists()):
                raise OutputError(f"{output} must be one folder that all the machines share.")
            entries = planned.entries[processes.rank :: processes.count]
            return _work_through(step, entries, context, progress), dict(context.clock.seconds)

        planned, journal = processes.leader(prepare), Journal(output, processes.rank)
        found, context.single = planned.found, isinstance(source, Path) and not source.is_dir()
        context.mask_files |= found.masks
        shares = processes.each(share)
        waiting.clear()
        outcomes = [one for outcomes, _ in shares for one in outcomes]
        if processes.leads and not dry_run:
            outcomes = _confirmed(outcomes, str(found.root), output, journal)
    return Summary(
        outcomes=tuple(sorted(outcomes, key=lambda one: one.input)),
        passed_over=dict(found.passed_over),
        left_out=found.left_out,
        notes=(*found.notes, *notes),
        seconds={
            stage: max(s.get(stage, 0) for _, s in shares) for _, seconds in shares for stage in seconds
        },
    )


def _work_through(
    step: Callable[[Entry], Outcome], entries: list[Entry], context: Context, progress: Progress | None
) -> list[Outcome]:
    outcomes = []
    with closing(as_finished(step, entries, context.threads, context.stop)) as finishing:
        for outcome in finishing:
            outcomes.append(outcome)
            if progress:
                progress(outcome, len(outcomes), len(entries))
    return outcomes


def _confirmed(outcomes: list[Outcome], root: str, output: Path, journal: Journal) -> list[Outcome]:
    """What was deleted while the run went on does not count as done."""
    check_still_there(output)
    lost = {one.input for one in outcomes if one.status != "failed"}
    if has_journals(output):
        for line in records(output, trusted=True):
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
def _owning(output: Path, notes: list[str], waiting: list[str]) -> Iterator[None]:
    """Keep other runs out of the folder, and leave its manifest and report up to date."""
    with writing(output):
        if (output / REPORT).exists() and not (holds_results(output) or _is_our_report(output / REPORT)):
            raise OutputError(f"{output / REPORT} is not ours, and would be overwritten. Choose another -o.")
        output.mkdir(parents=True, exist_ok=True)
    with only_writer(output, LOCK):
        killed, known = has_journals(output), {(line["input"], line["root"]) for line in records(output)}
        consolidate(output)
        try:
            yield
        except BaseException:
            # On a full disk this fails too, and the journals keep what was done.
            with suppress(CodeFormerError):
                check_still_there(output)
                begun = {
                    line["input"]
                    for line in records(output, True)
                    if (line["input"], line["root"]) not in known
                }
                _close(output, notes, killed, [name for name in waiting if name not in begun])
            raise
        _close(output, notes, killed, [])


def _close(output: Path, notes: list[str], killed: bool, waiting: list[str]) -> None:
    changed = killed or has_journals(output)
    consolidate(output)
    with staging(output) as staged, writing(output / REPORT):
        write_report(staged.folder, records(output, trusted=True), waiting)
        append(page := staged.folder / REPORT, _seal(sha256_of(staged.folder / REPORT)))
        if os.path.lexists(output / REPORT) and not _is_our_report(output / REPORT):
            moved = set_aside(output, [REPORT])
            notes.append(f"The earlier {REPORT} may hold changes of yours, and is now {moved}.")
        move(page, output / REPORT)
    sweep(output, (*FOLDERS, SET_ASIDE) if changed else ())


def _seal(sha256: str) -> bytes:
    """The report has no line in the manifest, so it ends with its own hash."""
    return f"<!-- sha256 of the above: {sha256} -->\n".encode()


def _is_our_report(path: Path) -> bool:
    page = memoryview(path.read_bytes() if path.is_file() else b"")
    size = len(_seal("0" * 64))
    return page[-size:] == _seal(hashlib.sha256(page[:-size]).hexdigest())
