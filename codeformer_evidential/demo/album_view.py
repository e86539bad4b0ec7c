"""What the page shows of a visitor's uploads and jobs."""

from collections import Counter
from collections.abc import Sequence

from ..batch.report.wording import UNCALIBRATED_NOTE
from ..restore import wording
from .album import RESULTS, Job
from .command import command
from .controls import in_words
from .errands import PATIENCE, STAGES, Answer, progress
from .scratch import ExpiredError
from .uploads import arranged, is_picture
from .views import counted, slots
from .workspace import Choices, Visit

_FACES_SHOWN = 6
_OUTCOMES = {"untouched": "with no face restored", "no_faces": "with no face", "failed": "failed"}


def album_view(visit: Visit, jobs: Sequence[Job], choices: Choices | None) -> Answer:
    """A wrong setting, for which `choices` is None, must not hide a job."""
    running = next((job for job in jobs if not job.ended.wait(PATIENCE)), None)
    kept, expired = [job for job in jobs if job.use()], []
    paths = {upload: path for path, upload in arranged(visit.state.album)[0].items()}
    for upload in visit.state.album:
        try:
            visit.path(upload)
        except ExpiredError:
            expired.append(upload)
    uploads = {"expired": expired, "paths": paths, "is_picture": is_picture}
    shown = {"jobs": jobs, "kept": kept, "running": running, "outcome": _outcome, "in_words": in_words}
    doubtful = _most_doubtful(kept[0]) if kept and not running else []
    parts = slots("album", visit=visit, doubtful=doubtful, **uploads, **shown)
    parts |= {} if jobs else slots("welcome", tab="album")
    answer = {"slots": parts, "command": command(visit, choices)[0] if choices else ""}
    return answer | (_progress(running) if running else {})


def _progress(job: Job) -> Answer:
    text, total = f"{job.done} of {counted(len(job.photos), 'photo')} done.", len(job.photos)
    if job.stop.is_set() or job.done == total:
        return progress(f"{text} {'Stopping' if job.stop.is_set() else 'Packing the zip'}…")
    for name, stage in list(job.under_way.items())[:1]:
        text += f" {name}: {STAGES.get(stage, STAGES['write']).lower()}…"
    return progress(text, job.done, total if job.done else None)


def _outcome(job: Job) -> tuple[str, str, int, list[str]]:
    """What became of the photos and the faces, how many have a warning, and where much was filled."""
    statuses = Counter(
        "untouched" if line["faces"] and all(face["untouched"] for face in line["faces"]) else line["status"]
        for line in job.lines
    )
    counts = f"{counted(statuses['restored'], 'photo')} restored"
    counts += "".join(f", {statuses[each]} {words}" for each, words in _OUTCOMES.items() if statuses[each])
    faces = [face for line in job.lines for face in line["faces"] if not face["untouched"]]
    kinds = Counter(map(wording.kind_of, faces))
    grades = ", ".join(f"{kinds[kind]} {kind}" for kind in wording.VERDICTS if kinds[kind])
    grades = f"Faces: {grades}." * bool(faces) if all(f["calibrated"] for f in faces) else UNCALIBRATED_NOTE
    lines = sorted(job.lines, key=wording.most_guessed_first)
    filled = [line for line in lines if wording.kind_of_photo(line | {"faces": []}) == wording.GUESS]
    guessed = [f"{line['input']}: {wording.summary(line)}" for line in filled]
    return counts, grades, sum(bool(face["warnings"]) for face in faces), guessed


def _most_doubtful(job: Job) -> list[tuple[str, wording.Record, bytes]]:
    faces = [
        (line["input"], face, strip)
        for line in job.lines
        if line["faces"]
        for face, strip in zip(line["faces"], line["previews"]["faces"], strict=True)
    ]
    first = sorted(faces, key=lambda entry: wording.riskiest_first(entry[1]))[:_FACES_SHOWN]
    return [(name, face, (job.folder / RESULTS / strip).read_bytes()) for name, face, strip in first]
