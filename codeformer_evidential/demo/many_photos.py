"""Many photos: what the page shows of a visitor's uploads and jobs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from html import escape

from ..batch.report.wording import UNCALIBRATED_NOTE, VERDICTS, riskiest_first
from ..core.options import as_flags
from .album import ARCHIVE, RESULTS, Job
from .command import command
from .errands import PATIENCE, STAGES, Answer, progress
from .scratch import ExpiredError
from .state import Upload
from .views import WELCOME, action, card, counted, note, section, small
from .workspace import Choices, Workspace

_FACES_SHOWN, _MOST_LISTED = 6, 20

_OUTCOMES = {"untouched": "left untouched", "no_faces": "with no face", "failed": "failed"}


def album_view(
    workspace: Workspace,
    visitor: str,
    uploads: Sequence[Upload],
    jobs: Sequence[Job],
    choices: Choices | None,
) -> Answer:
    """A wrong setting, for which `choices` is None, must not hide a job."""
    running = next((job for job in jobs if not job.ended.wait(PATIENCE)), None)
    kept = [job for job in jobs if job is running or job.folder.exists()]
    # An expired job is mentioned only until there is a newer one.
    shown = [
        _job(job, job is running, job in kept, workspace) for job in jobs if job in kept or job is jobs[0]
    ]
    slots = {
        "tray": _tray(workspace, visitor, uploads),
        "message": f'<div id="outcome">{"".join(shown)}</div>' if jobs else WELCOME["album"],
        "details": _most_doubtful(kept[0]) if kept and not running else "",
    }
    answer = {"slots": slots} | (_progress(running) if running else {})
    if choices:
        answer["command"] = command(workspace, choices, "restore", "-i", "photos", "-o", "results")
        answer["needs"] = small("Put the photos in a folder called photos, and run it beside that.")
    return answer


def _tray(workspace: Workspace, visitor: str, uploads: Sequence[Upload]) -> str:
    rows, expired = [], []
    for place, upload in enumerate(uploads):
        name, mark = escape(upload.name), ""
        try:
            workspace.path(visitor, upload)
        except ExpiredError:
            expired.append(upload.name)
            mark = '<span class="badge fair">Deleted</span>'
        remove = f'id="remove-{place}" data-remove="{escape(upload.entry)}/{name}" aria-label="Remove {name}"'
        rows.append(f"<li><span>{name}</span>{mark}<button {remove}>Remove</button></li>")
    advice = (
        f"Deleted from here after lying unused: {_names(expired)}. Add them again, or go on without them."
    )
    start = action("start", "album", "Restore them all", "primary")
    clear = f'<button data-remove="">Remove all {len(rows)}</button>'
    return (
        f'<ul>{"".join(rows)}</ul>{note(advice) if expired else ""}<div class="row">{start}{clear}</div>'
        * bool(rows)
    )


def _progress(job: Job) -> Answer:
    text, total = f"{job.done} of {counted(len(job.photos), 'photo')} done.", len(job.photos)
    if job.stop.is_set() or job.done == total:
        return progress(f"{text} {'Stopping' if job.stop.is_set() else 'Packing the zip'}…")
    for name, stage in list(job.under_way.items())[:1]:
        text += f" {name}: {STAGES.get(stage, STAGES['write']).lower()}…"
    return progress(text, job.done, total if job.done else None)


def _job(job: Job, running: bool, kept: bool, workspace: Workspace) -> str:
    entry, flags = job.folder.name, as_flags(job.choices.settings) or "the usual settings"
    title = f"<h2>Album {job.number}</h2>{small(f'{_names(job.photos, 3)}, with {flags}')}"
    if not kept:
        text = f"The results for {_names(job.photos)} were deleted from here after lying unused."
        return (
            f'<section class="job">{title}{note(f"{text} Add the photos, and restore them again.")}</section>'
        )
    buttons = (
        action("zip", entry, "Download everything as a zip", "primary") * (job.folder / ARCHIVE).exists()
    )
    if running:
        body, buttons = "", buttons + action("stop", entry, "Stop, and keep what is done")
    else:
        body = _outcome(job)
        buttons += action("resume", entry, f"Go on with the other {len(job.unfinished)}") * bool(
            job.unfinished
        )
        buttons += small(f"It is deleted from here after {workspace.limits.keep_minutes:g} minutes unused.")
    return f'<section class="job">{title}{body}<div class="row">{buttons}</div></section>'


def _outcome(job: Job) -> str:
    statuses = Counter(
        "untouched" if line["faces"] and all(face["untouched"] for face in line["faces"]) else line["status"]
        for line in job.lines
    )
    faces = [face for line in job.lines for face in line["faces"] if not face["untouched"]]
    grades = Counter(face["grade"] for face in faces)
    text = f"{counted(statuses['restored'], 'photo')} restored"
    text += "".join(
        f", {statuses[status]} {words}" for status, words in _OUTCOMES.items() if statuses[status]
    )
    text += f", {len(job.unfinished)} not done: {_names(job.unfinished)}." if job.unfinished else "."
    if not all(face["calibrated"] for face in faces):
        text += f" {UNCALIBRATED_NOTE}"
    elif faces:
        text += f" Faces: {', '.join(f'{grades[grade]} {grade}' for grade in VERDICTS if grades[grade])}."
    if warned := sum(bool(face["warnings"]) for face in faces):
        text += f" The report has a warning on {counted(warned, 'face')}."
    failures = [_failure(line["input"], line["error"]) for line in job.lines if line["error"]]
    return (
        note(text, "plain")
        + _listed([job.error] * bool(job.error) + failures, "bad")
        + _listed(job.remarks, "fair")
    )


def _most_doubtful(job: Job) -> str:
    faces = [
        (line["input"], face, strip)
        for line in job.lines
        if line["faces"]
        for face, strip in zip(line["faces"], line["previews"]["faces"], strict=True)
    ]
    first, cards = sorted(faces, key=lambda entry: riskiest_first(entry[1]))[:_FACES_SHOWN], dict[str, str]()
    with suppress(FileNotFoundError):  # It has just expired.
        for name, face, strip in first:
            title = f'<b class="name">{escape(name)}, face {face["number"]}</b>'
            picture = (job.folder / RESULTS / strip).read_bytes()
            cards[f"doubtful-{len(cards)}"] = card(picture, ["risk", "invented"], face, title)
    return section(f"Look at these first in album {job.number}", cards, [face for _, face, _ in first])


def _names(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _failure(name: str, error: str) -> str:
    return error if name in error else f"{name}: {error}"


def _listed(lines: list[str], tone: str) -> str:
    more = [f"And {len(lines) - _MOST_LISTED} more."] if len(lines) > _MOST_LISTED else []
    return "".join(note(line, tone) for line in lines[:_MOST_LISTED] + more)
