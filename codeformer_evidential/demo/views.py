"""What the page says and shows of a result, as HTML. Text from outside is escaped here."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from ..batch.report.previews import face_strip, jpeg
from ..batch.report.wording import RISK_NOTE, UNCALIBRATED_NOTE, VERDICTS, explanation, kind_of
from ..faces import Detection, crop_face, fit_alignment
from ..media.picture import resize
from ..restore.results import Face, Layer, Result
from .album import Album

_SIDE = 320
_MOST_LISTED = 20

WELCOME = """<div class="welcome"><h2>How it works</h2><ol>
<li><b>Add a photo</b>, or pick an example. The faces are found and restored.</li>
<li><b>Look at the heatmap.</b> Where a photo has lost detail, any restorer has to guess. The bright areas
show where this one did.</li>
<li><b>Keep what rings true.</b> Untick a face to leave it alone, then download the result. Keep your original
too.</li></ol></div>"""

WELCOME_MANY = """<div class="welcome"><h2>A whole album</h2><ol>
<li><b>Add the photos.</b> All get the same settings, so try those on one photo first.</li>
<li><b>Restore them</b>, and leave this page open meanwhile.</li>
<li><b>Unpack the zip and open report.html.</b> It puts the doubtful faces first, so you need not check every
one.</li></ol></div>"""

NO_FACE = (
    "No face was found in this photo, so nothing was changed. If there is one, try a lower face detection "
    "threshold under Advanced, or a scan cropped closer to it."
)


def note(text: str, tone: str = "fair") -> str:
    return f'<p class="note {tone}" role="status">{escape(text)}</p>'


def image(data: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/jpeg;base64,{b64encode(data).decode()}">'


def summary(result: Result, found: int) -> str:
    changed = [face for face in result.faces if not face.untouched]
    text = f"{_counted(found, 'face')} found, {len(changed)} restored."
    worst = max(changed, key=lambda face: face.risk_score, default=None)
    if worst is None or not worst.calibrated:
        return note(f"{text} {UNCALIBRATED_NOTE}" if worst else text, "plain")
    who = "It is" if len(changed) == 1 else f"The least certain, face {worst.number}, is"
    verdict = VERDICTS[worst.grade]
    text = f"{text} {who} {worst.grade}. {verdict.advice}"
    if warned := sum(bool(face.warnings) for face in changed):
        # A warning says that the grade itself may be too kind.
        tone = "fair" if verdict.tone == "good" else verdict.tone
        return note(f"{text} See the warning{'s' * (warned > 1)} below.", tone)
    return note(text, verdict.tone)


def layer_note(result: Result, layer: Layer) -> str:
    if layer == "risk":
        return ""
    trained = all(face.vacuity_trained for face in result.faces)
    text = "This is the model's own doubt, not a measure of error."
    return (
        f'<p class="small">{text}</p>'
        if trained
        else note(f"These are softmax weights: their {layer} is untrained.")
    )


def gallery(result: Result, detections: Sequence[Detection], compared: Face | None = None) -> str:
    """A card for every face that was found. That of `compared` also shows its alternatives."""
    faces = {face.number: face for face in result.faces}
    cards = [
        _face_card(faces[number], compared) if number in faces else _skipped_card(result, number, detection)
        for number, detection in enumerate(detections)
    ]
    return _section("Face by face", cards, any(face.calibrated for face in result.faces))


def progress(done: int, total: int, stopping: bool) -> str:
    text = f"{done} of {_counted(total, 'photo')} done.{' Stopping…' if stopping else ''}"
    return f'{note(text, "plain")}<progress value="{done}" max="{total}"></progress>'


def album_summary(album: Album, keep_minutes: float) -> str:
    statuses = Counter(record["status"] for record in album.records)
    faces = [face for record in album.records for face in record["faces"] if not face["untouched"]]
    grades = Counter(face["grade"] for face in faces)
    text = f"{_counted(statuses['restored'], 'photo')} restored"
    text += "".join(
        f", {statuses[s]} {words}"
        for s, words in (("no_faces", "with no face"), ("failed", "failed"))
        if statuses[s]
    )
    text += f", {album.unfinished} not done because you stopped." if album.unfinished else "."
    if not all(face["calibrated"] for face in faces):
        text += f" {UNCALIBRATED_NOTE}"
    elif faces:
        text += f" Faces: {', '.join(f'{grades[grade]} {grade}' for grade in VERDICTS if grades[grade])}."
    if warned := sum(bool(face["warnings"]) for face in faces):
        text += f" The report has a warning on {_counted(warned, 'face')}."
    failures = [_failure(record["input"], record["error"]) for record in album.records if record["error"]]
    passed = [f"{name}: passed over, as it is not named as a picture." for name in album.not_pictures]
    expiry = f'<p class="small">The zip is deleted from here in {keep_minutes:g} minutes.</p>'
    return note(text, "plain") + _listed(failures, "bad") + _listed(passed, "fair") + expiry


def album_gallery(album: Album) -> str:
    cards = [
        _card(strip, face, f'<b class="name">{escape(name)}, face {face["number"]}</b>')
        for name, face, strip in album.doubtful
    ]
    calibrated = any(face["calibrated"] for _, face, _ in album.doubtful)
    return _section("Look at these first", cards, calibrated) if cards else ""


def _failure(name: str, error: str) -> str:
    return error if name in error else f"{name}: {error}"


def _listed(lines: list[str], tone: str) -> str:
    more = [f"And {len(lines) - _MOST_LISTED} more."] if len(lines) > _MOST_LISTED else []
    return "".join(note(line, tone) for line in lines[:_MOST_LISTED] + more)


def _section(title: str, cards: list[str], calibrated: bool) -> str:
    key = f'<p class="small">{RISK_NOTE}</p>' if calibrated else ""
    return f'<h2>{title}</h2>{key}<div class="faces">{"".join(cards)}</div>'


def _card(strip: bytes, face: Mapping[str, Any], title: str, button: str = "", below: str = "") -> str:
    verdict = VERDICTS[kind_of(face)]
    return (
        f'<div class="card"><figure class="face">{image(strip, "Before, after and heatmap")}'
        '<div class="captions"><span>Before</span><span>After</span><span>Risk</span><span>Invented</span>'
        "</div></figure>"
        f'<div class="about">{title}<span class="badge {verdict.tone}">{verdict.label}</span>'
        f"<p>{escape(explanation(face))}</p>{''.join(map(note, face['warnings']))}{button}</div>{below}</div>"
    )


def _face_card(face: Face, compared: Face | None) -> str:
    others = _alternatives(compared) if compared and compared.number == face.number else ""
    button = "" if others else f'<button value="{face.number}">How else might it look?</button>'
    return _card(jpeg(face_strip(face, _SIDE)), face.record(), _tick(face.number, True), button, others)


def _skipped_card(result: Result, number: int, detection: Detection) -> str:
    crop = resize(crop_face(result.source.pixels, fit_alignment(detection.landmarks)), (_SIDE, _SIDE))
    return (
        f'<div class="card"><figure class="face skipped">{image(jpeg(crop), f"Face {number}")}</figure>'
        f'<div class="about">{_tick(number, False)}<p>Left as it is in your photo.</p></div></div>'
    )


def _alternatives(face: Face) -> str:
    row = np.hstack([resize(other, (_SIDE, _SIDE)) for other in face.alternatives])
    return (
        f'<figure class="face others">{image(jpeg(row), f"Other plausible versions of face {face.number}")}'
        "<figcaption>Other faces that the model finds plausible, drawn at fidelity 0. "
        "Whatever differs between them is a guess.</figcaption></figure>"
    )


def _tick(number: int, ticked: bool) -> str:
    box = f'<input type="checkbox" value="{number}"{" checked" if ticked else ""}>'
    return f"<label>{box}Restore face {number}</label>"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
