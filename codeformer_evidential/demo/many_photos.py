"""Many photos: what the page shows of a visitor's uploads and jobs."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from html import escape

from ..batch.report.wording import UNCALIBRATED_NOTE
from ..restore.wording import (
    GUESS,
    VERDICTS,
    kind_of,
    kind_of_photo,
    most_guessed_first,
    riskiest_first,
    summary,
)
from .album import ARCHIVE, RESULTS, Job
from .command import command
from .controls import in_words
from .errands import PATIENCE, STAGES, Answer, progress
from .scratch import ExpiredError
from .uploads import arranged
from .views import WELCOME, action, card, counted, figures, note, section, small
from .workspace import Choices, Visit, Workspace

_FACES_SHOWN, _MOST_LISTED = 6, 20

_OUTCOMES = {"untouched": "with no face restored", "no_faces": "with no face", "failed": "failed"}


def album_view(visit: Visit, jobs: Sequence[Job], choices: Choices | None) -> Answer:
    """A wrong setting, for which `choices` is None, must not hide a job."""
    running = next((job for job in jobs if not job.ended.wait(PATIENCE)), None)
    kept = [job for job in jobs if job.use()]
    # An expired job is mentioned only until there is a newer one.
    shown = [
        _job(job, job is running, job in kept, visit.workspace)
        for job in jobs
        if job in kept or job is jobs[0]
    ]
    slots = {
        "tray": _tray(visit),
        "message": f'<div id="outcome">{"".join(shown)}</div>' if jobs else WELCOME["album"],
        "details": _most_doubtful(kept[0]) if kept and not running else "",
    }
    answer = {"slots": slots} | (_progress(running) if running else {})
    if choices:
        answer["command"] = command(visit, choices, "restore", "-i", "photos", "-o", "results")
        answer["needs"] = small("Put the photos in a folder called photos, and run it beside that.")
    return answer


def sign(jobs: Sequence[Job]) -> str:
    """Of the latest album, for the other tabs. It does not count as a use."""
    if not jobs or not (job := jobs[0]).folder.exists():
        return ""
    stage = "is under way" if not job.ended.is_set() else "was stopped" if job.unfinished else "is ready"
    done = len(job.lines) if job.ended.is_set() else job.done
    text = f"Album {job.number} {stage}: {done} of {counted(len(job.photos), 'photo')} done."
    return note(text, "plain", '<button id="to-album" data-tab="album">Show it</button>')


def _tray(visit: Visit) -> str:
    rows, expired, paths = [], [], {upload: path for path, upload in arranged(visit.state.album)[0].items()}
    for place, upload in enumerate(visit.state.album):
        name, mark = escape(upload.name), ""
        if folder := paths.get(upload, "").rpartition("/")[0]:
            name = f"{folder}/{name}"
        try:
            visit.path(upload)
        except ExpiredError:
            expired.append(upload.name)
            mark = '<span class="badge fair">Deleted</span>'
        remove = f'id="remove-{place}" data-remove="{place}" aria-label="Remove {name}"'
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
    entry, words = job.folder.name, in_words(workspace, job.choices)
    title = f"<h2>Album {job.number}</h2>{small(f'{_names(job.photos, 3)}, with {words}')}"
    if not kept:
        text = f"The results for {_names(job.photos)} were deleted from here after lying unused."
        return (
            f'<section class="job">{title}{note(f"{text} Add the photos, and restore them again.")}</section>'
        )
    if running:
        body, buttons = "", action("stop", entry, "Stop, and keep what is done")
    else:
        body = _outcome(job, workspace.scratch.public)
        buttons = (
            action("zip", entry, "Download everything as a zip", "primary") * (job.folder / ARCHIVE).exists()
        )
        buttons += action("resume", entry, f"Go on with the other {len(job.unfinished)}") * bool(
            job.unfinished
        )
        buttons += small(
            f"It is deleted from here after {counted(workspace.limits.keep_minutes, 'minute')} unused."
        )
    return f'<section class="job">{title}{body}<div class="row">{buttons}</div></section>'


def _outcome(job: Job, public: Callable[[str], str]) -> str:
    statuses = Counter(
        "untouched" if line["faces"] and all(face["untouched"] for face in line["faces"]) else line["status"]
        for line in job.lines
    )
    faces = [face for line in job.lines for face in line["faces"] if not face["untouched"]]
    grades = Counter(map(kind_of, faces))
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
    filled = [
        line for line in job.lines if line.get("filled") and kind_of_photo(line | {"faces": []}) == GUESS
    ]
    guessed = [f"{line['input']}: {summary(line)}" for line in sorted(filled, key=most_guessed_first)]
    errors = [job.error, *(_failure(line["input"], line["error"]) for line in job.lines if line["error"])]
    failures = [public(error) for error in errors if error]
    return note(text, "plain") + _listed(failures, "bad") + _listed(guessed + job.remarks, "fair")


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
    key = figures([face for _, face, _ in first])
    return section(f"Look at these first in album {job.number}", key, cards) if cards else ""


def _names(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _failure(name: str, error: str) -> str:
    return error if name in error else f"{name}: {error}"


def _listed(lines: list[str], tone: str) -> str:
    more = [f"And {len(lines) - _MOST_LISTED} more."] if len(lines) > _MOST_LISTED else []
    return "".join(note(line, tone) for line in lines[:_MOST_LISTED] + more)
