"""`report.html`: one file that holds its data, style and script, and draws a screenful at a time."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path, PurePath
from string import Template
from typing import Any
from urllib.parse import quote

from ...changes import edits
from ...core.files import PRIVATE, write_file
from ...restore import wording
from ...restore.wording import VERDICTS, Verdict, kind_of, riskiest_first
from ...risk.grades import UNCALIBRATED
from ..manifest import INTERRUPTED
from .wording import figures_note, legend

_KINDS = {
    "people": Verdict("A face is gone or new", "", "bad"),
    "content": Verdict("Content changed", "", "bad"),
    **VERDICTS,
    "mended": Verdict("Only damage repaired", "", "good"),
    "faithful": Verdict("Nothing added or removed", "", "good"),
    "doubtful": Verdict("With doubtful marks", "", "fair"),
    "warned": Verdict("With a warning", "", "fair"),
    "no_faces": Verdict("No face found", "", "plain"),
    "failed": Verdict("Failed", "", "bad"),
    "unfinished": Verdict("Not done", "The run stopped first. To go on, run it again.", "fair"),
}

_LEAD = "A restored face is a reconstruction, not a record. Its heatmap is bright where detail was guessed."
_AUDIT_LEAD = (
    "Each change of content is shown close up, the gravest first. Tone, sharpness and grain are told apart "
    "from content. A change that is faint, or only of colour, may be missed."
)


def write_report(folder: Path, records: Iterable[Mapping[str, Any]], waiting: Iterable[str] = ()) -> None:
    """Write `folder/report.html` from manifest lines in any order, and the inputs that were never begun."""
    photos = [_photo(record) for record in records]
    audit = bool(photos) and all(photo["audit"] for photo in photos)
    _tell_apart(photos)
    photos += [_photo({"input": name, "faces": [], "error": INTERRUPTED}) for name in waiting]
    photos.sort(key=itemgetter("rank", "name"))
    faces = [face for photo in photos for face in photo["faces"]]
    data = {
        "kinds": {kind: asdict(verdict) for kind, verdict in _KINDS.items()},
        "photos": [{name: photo[name] for name in photo if name not in ("rank", "root")} for photo in photos],
        "verb": "audited" if audit else "restored",
    }
    calibrated = not any(face["kind"] == UNCALIBRATED for face in faces)
    page = Template(asset("report.html")).substitute(
        title="Audit of another tool's results" if audit else "Restoration report",
        lead=_AUDIT_LEAD if audit else _LEAD,
        style=asset("common.css") + asset("report.css"),
        script=asset("report.js"),
        # No file name can close the script element, or open a comment in it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        legends=legend(calibrated=calibrated) + legend("invented"),
        note=figures_note(calibrated, any(photo["likeness"] is not None for photo in photos)),
    )
    write_file(folder / "report.html", page.encode(errors="replace"), PRIVATE)


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _photo(record: Mapping[str, Any]) -> dict[str, Any]:
    previews = record.get("previews") or {"photo": {}, "faces": []}
    pairs = sorted(zip_longest(record["faces"], previews["faces"]), key=lambda pair: riskiest_first(pair[0]))
    changed = [face for face, _ in pairs if not face["untouched"]]
    worked = any(record.get(key) for key in ("repairs", "filled", "doubtful"))
    error, notes = record.get("error"), list(record.get("notes") or ())
    kind, *others = _kinds_of(record)
    if error == INTERRUPTED:
        kind, others, error, notes = "unfinished", [], None, [_KINDS["unfinished"].advice, *notes]
    elif record["status"] == "failed":
        kind, others = "failed", []
    if needs := record.get("needs"):
        notes.append(f"{wording.looks_worn(needs)} Try --repair {','.join(needs)}.")
    if kind in ("unfinished", "failed") and record.get("previews"):
        notes.append("What is shown here is from an earlier run.")
    return {
        "name": record["input"],
        "root": record.get("root", ""),
        "audit": record.get("settings", {}).get("task") == "audit",
        "kinds": [kind, *others] + ["warned"] * any(face["warnings"] for face in record["faces"]),
        "rank": (list(_KINDS).index(kind), _gravity(record), *wording.most_guessed_first(record)),
        "sentence": record.get("sentence") or (wording.summary(record) if worked else None),
        **_places(record, previews.get("changes") or []),
        "risk": max((face["risk"] for face in changed), default=None),
        "likeness": min((f["likeness"] for f in changed if f.get("likeness") is not None), default=None),
        "error": error,
        "notes": notes,
        "result": _link(record.get("result")),
        "views": {name: _link(path) for name, path in previews["photo"].items()},
        "faces": [_face(*pair) for pair in pairs],
    }


def _kinds_of(record: Mapping[str, Any]) -> list[str]:
    """Its badges. The first decides its place."""
    if "changes" not in record:
        kind = wording.kind_of_photo(record)
        faceless = [] if record["faces"] else ["no_faces"]
        own = [] if faceless and kind == wording.UNTOUCHED else [kind]
        return own + faceless + ["doubtful"] * bool(record.get("doubtful"))
    grades = [kind for kind in (wording.GUESS, wording.PARTLY) if kind in map(kind_of, record["faces"])][:1]
    if not record["changes"]:
        return grades or ["faithful"]
    if (gravest := record["changes"][0]["kind"]) == edits.REPAIRED:
        return grades or ["mended"]
    return ["people" if edits.gravity(gravest) < edits.gravity(edits.FACE_ALTERED) else "content", *grades]


def _gravity(record: Mapping[str, Any]) -> int:
    kinds = [change["kind"] for change in record.get("changes") or ()]
    return min(map(edits.gravity, kinds), default=len(edits.LABELS))


def _places(record: Mapping[str, Any], pairs: list[str]) -> dict[str, Any]:
    """An audit's changes, or a repair's doubtful marks, that have a pair of crops; and how many have none."""
    marks = [{"box": box, "kind": ""} for box in record.get("doubtful") or ()]
    places = record.get("changes") or marks
    shown = [
        {
            "label": edits.LABELS.get(place["kind"], "Left: it may be damage, or part of the picture"),
            "tone": {"": "fair", edits.REPAIRED: "plain"}.get(place["kind"], "bad"),
            "box": place["box"],
            "pair": _link(pair),
        }
        for place, pair in zip(places, pairs, strict=False)
    ]
    return {"places": shown, "unshown": len(places) - len(shown)}


def _tell_apart(photos: list[dict[str, Any]]) -> None:
    """Namesakes get their input folders, from where the paths part."""
    by_name = defaultdict(list)
    for photo in photos:
        by_name[photo["name"]].append(photo)
    for namesakes in (alike for alike in by_name.values() if len(alike) > 1):
        paths = [PurePath(photo["root"]).parts for photo in namesakes]
        shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071 (these are lists)
        for photo, parts in zip(namesakes, paths, strict=True):
            photo["folder"] = str(PurePath(*parts[shared:]))


def _face(face: Mapping[str, Any], strip: str | None) -> dict[str, Any]:
    return {
        "number": face["number"],
        "kind": kind_of(face),
        "text": wording.explanation(face),
        "warnings": face["warnings"],
        "strip": _link(strip),
    }


def _link(path: str | None) -> str | None:
    return quote(os.fsencode(path)) if path else None
