"""A folder job in the terminal: a line an input under a progress bar, then a summary."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeRemainingColumn

from ..core.console import rich_console, say
from .layout import MANIFEST, REPORT
from .summary import Outcome, Summary

_MOST_LISTED = 20


@contextmanager
def showing_progress(
    with_bar: bool,
) -> Iterator[tuple[Callable[[Outcome, int, int], None], Callable[[str, int, int], None]]]:
    """Yields what to call after each input, and after each frame of a video."""
    console = rich_console()
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    shown = with_bar and console.is_terminal
    with Progress(
        *columns, console=console, transient=True, disable=not shown, speed_estimate_period=600
    ) as bar:
        task = bar.add_task("", total=None)
        videos: dict[str, TaskID] = {}

        def advance(outcome: Outcome, done: int, total: int) -> None:
            if outcome.status != "skipped":
                say(f"[{done}/{total}] {outcome.input}: {_in_words(outcome)}")
            bar.update(task, completed=done, total=total)
            if outcome.input in videos:
                bar.remove_task(videos.pop(outcome.input))

        def advance_frame(name: str, done: int, total: int) -> None:
            if name not in videos:
                say(f"{name}: {_counted(total, 'frame')}")
                videos[name] = bar.add_task("", total=total)
            bar.update(videos[name], completed=done)

        yield advance, advance_frame


def _in_words(outcome: Outcome) -> str:
    if outcome.status == "planned":
        return f"would write {outcome.result}"
    return "failed" if outcome.status == "failed" else _counted(outcome.faces, "face")


def summary_lines(summary: Summary, output: Path, dry_run: bool) -> Iterator[str]:
    counts = Counter(outcome.status for outcome in summary.outcomes)
    rest = f"{counts['skipped']} skipped as already done, {counts['failed']} failed."
    if dry_run:
        yield f"Dry run, nothing written to {output}: {counts['planned']} to restore, {rest}"
    else:
        yield f"{counts['restored']} restored, {counts['no_faces']} with no faces, {rest}"
    yield from _listed([f"failed: {one.input}: {one.error}" for one in summary.having("failed")])
    if summary.passed_over:
        kinds = Counter(summary.passed_over).most_common(_MOST_LISTED)
        others = ", ".join(f"{n} {kind or 'with no extension'}" for kind, n in kinds)
        yield f"Other files, not read: {others}."
    if dry_run:
        return
    faces = _counted(sum(one.faces for one in summary.outcomes), "face")
    doubtful = [f"{one.input}, face {number}" for one in summary.outcomes for number in one.doubtful]
    yield f"{faces}, {len(doubtful)} of them largely a guess:" if doubtful else f"{faces} in all."
    yield from _listed(doubtful)
    if summary.seconds:
        stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in summary.seconds.items())
        yield f"Time in each stage (they overlap): {stages}."
    yield f"To review the results, open {output / REPORT}"


def _listed(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED} more: see {MANIFEST}."


def _counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
