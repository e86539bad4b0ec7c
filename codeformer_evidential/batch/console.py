"""A folder job in the terminal: a line an input under a progress bar, then a summary."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..core.console import rich_console, say, visible
from .layout import MANIFEST, REPORT, SET_ASIDE
from .summary import Outcome, Summary

if TYPE_CHECKING:
    from .context import OnProgress

_MOST_LISTED, _LONGEST_SILENCE = 20, 5


@contextmanager
def showing_progress(with_bar: bool) -> Iterator[tuple[Callable[[Outcome, int, int], None], "OnProgress"]]:
    """Yields what to call after each input, and within one. A log gets a line for that now and then."""
    console = rich_console()
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    shown = with_bar and console.is_terminal
    with Progress(
        *columns, console=console, transient=True, disable=not shown, speed_estimate_period=600
    ) as bar:
        job, rows, said_at = bar.add_task("", total=None), dict[str, tuple[str, TaskID]](), dict[str, float]()

        def finished(outcome: Outcome, done: int, total: int) -> None:
            if outcome.status != "skipped":
                say(f"[{done}/{total}] {outcome.input}: {_in_words(outcome)}")
                for line in filter(None, (outcome.sentence, *outcome.notes)):
                    say(f"  {line}")
                for line in _of_earlier_files(outcome):
                    say(f"  {line}")
            bar.update(job, completed=done, total=total, description=f"{done}/{total}")
            said_at.pop(outcome.input, None)
            if outcome.input in rows:
                bar.remove_task(rows.pop(outcome.input)[1])

        def within(name: str, stage: str, done: int, total: int | None) -> None:
            if not shown:
                if (now := time.monotonic()) - said_at.setdefault(name, now) > _LONGEST_SILENCE:
                    said_at[name] = now
                    say(
                        f"{name}: {stage}"
                        + (f", {done / total:.0%}" if total else f", {done} parts done" * bool(done))
                    )
                return
            if name in rows and rows[name][0] != stage:
                bar.remove_task(rows.pop(name)[1])
            if name not in rows:
                rows[name] = stage, bar.add_task(visible(f"{name}: {stage}", console.encoding), total=None)
            bar.update(rows[name][1], completed=done, total=total)

        yield finished, within


def _in_words(outcome: Outcome) -> str:
    if outcome.status == "failed":
        return "failed"
    parts = [
        f"would write {outcome.result or 'its maps'}"
        if outcome.status == "planned"
        else _counted(outcome.faces, "face"),
        outcome.untouched and f"{outcome.untouched} left untouched",
        outcome.changes and _counted(outcome.changes, "change"),
        outcome.recipe and "by its recipe",
        outcome.kept and outcome.result and f"written as {outcome.result}",
    ]
    return ", ".join(str(part) for part in parts if part)


def _of_earlier_files(outcome: Outcome) -> Iterator[str]:
    yield from (f"Kept {file}, which is yours or changed by you." for file in outcome.kept)
    yield from (f"Kept {file} from an earlier run." for file in outcome.staying)
    if outcome.set_aside:
        yield f"Kept the earlier result as {outcome.set_aside}."


def summary_lines(summary: Summary, output: Path, dry_run: bool, verb: str = "restore") -> Iterator[str]:
    counts = Counter(outcome.status for outcome in summary.outcomes)
    rest = f"{counts['skipped']} skipped as already done, {counts['failed']} failed."
    if dry_run:
        yield f"Dry run, nothing written to {output}: {counts['planned']} to {verb}, {rest}"
    else:
        untouched = sum(one.untouched == one.faces and verb != "audit" for one in summary.having("restored"))
        restored = (
            f"{counts['restored'] - untouched} {verb.removesuffix('e')}ed, "
            + f"{untouched} left untouched, " * bool(untouched)
        )
        yield f"{restored}{counts['no_faces']} with no faces, {rest}"
    yield from _listed([f"failed: {one.input}: {one.error}" for one in summary.having("failed")])
    if summary.passed_over:
        kinds = Counter(summary.passed_over).most_common(_MOST_LISTED)
        others = ", ".join(f"{n} {kind or 'with no extension'}" for kind, n in kinds)
        yield f"Other files, not read: {others}."
    for folder, count in summary.left_out.items():
        yield f"Left out: {_counted(count, 'file')} among the results in {folder}."
    yield from _listed(list(summary.notes), "", "")
    if older := sum(one.older for one in summary.outcomes):
        yield f"Of those skipped, an earlier release made {older}. To make them again, add --redo-older."
    if dry_run:
        return
    if kept := [file for one in summary.outcomes for file in one.kept]:
        yield f"Kept {_counted(len(kept), 'file')} that you added or changed, with any new result beside it:"
        yield from _listed(kept)
    if moved := [f"{one.input}: {one.set_aside}" for one in summary.outcomes if one.set_aside]:
        yield f"Kept {_counted(len(moved), 'earlier result')} in {output}, with the settings:"
        yield from _listed(moved, more=f": see {SET_ASIDE}")
    if notes := [f"{one.input}: {note}" for one in summary.outcomes for note in one.notes]:
        yield "Notes:"
        yield from _listed(notes)
    told = [one for one in summary.outcomes if one.sentence and (one.changes or verb != "audit")]
    if len(summary.outcomes) > 1 and told:
        yield f"{_counted(len(told), 'photo')} with {'changes of content' if verb == 'audit' else 'repairs'}:"
        told.sort(key=lambda one: (-one.changes, -one.filled))
        yield from _listed([f"{one.input}: {one.sentence}" for one in told])
    if worn := [f"{one.input}: --repair {','.join(one.needs)}" for one in summary.outcomes if one.needs]:
        yield f"{_counted(len(worn), 'photo')} may gain from a repair, which --repair auto would make:"
        yield from _listed(worn)
    faces = _counted(sum(one.faces for one in summary.outcomes), "face")
    doubtful = [f"{one.input}, face {number}" for one in summary.outcomes for number in one.doubtful]
    if any(one.faces for one in summary.outcomes):
        yield f"{faces}, {len(doubtful)} of them largely a guess:" if doubtful else f"{faces} in all."
    yield from _listed(doubtful)
    if summary.seconds:
        stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in summary.seconds.items())
        yield f"Time in each stage (they overlap): {stages}."
    yield f"To review the results, open {output / REPORT}"


def _listed(lines: list[str], indent: str = "  ", more: str = f": see {MANIFEST}") -> Iterator[str]:
    yield from (indent + line for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  and {len(lines) - _MOST_LISTED} more{more}."


def _counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
