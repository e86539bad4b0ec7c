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

from ...core.files import write_atomically
from ...risk.grades import UNCALIBRATED
from ..manifest import INTERRUPTED
from .wording import VERDICTS, Verdict, explanation, figures_note, kind_of, legend, looks_worn, riskiest_first

_KINDS = VERDICTS | {
    "warned": Verdict("With a warning", "", "fair"),
    "no_faces": Verdict("No face found", "", "plain"),
    "failed": Verdict("Failed", "", "bad"),
    "unfinished": Verdict("Not done", "The run stopped first. To go on, run it again.", "fair"),
}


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
        style=asset("common.css") + asset("report.css"),
        script=asset("report.js"),
        # No file name can close the script element, or open a comment in it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        legends=legend(calibrated=calibrated) + legend("invented"),
        note=figures_note(calibrated, any(photo["likeness"] is not None for photo in photos)),
    )
    write_atomically(folder / "report.html", page.encode(errors="replace"))


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _photo(record: Mapping[str, Any]) -> dict[str, Any]:
    previews = record.get("previews") or {"photo": {}, "faces": []}
    pairs = sorted(zip_longest(record["faces"], previews["faces"]), key=lambda pair: riskiest_first(pair[0]))
    changed = [face for face, _ in pairs if not face["untouched"]]
    error, notes = record.get("error"), list(record.get("notes") or ())
    kind, *within = (kind_of(pairs[0][0]), *riskiest_first(pairs[0][0])) if pairs else ["no_faces"]
    if error == INTERRUPTED:
        kind, error, notes = "unfinished", None, [_KINDS["unfinished"].advice, *notes]
    elif record["status"] == "failed":
        kind = "failed"
    if needs := record.get("needs"):
        notes.append(f"{looks_worn(needs)} Try --repair {','.join(needs)}.")
    if kind in ("unfinished", "failed") and record.get("previews"):
        notes.append("What is shown here is from an earlier run.")
    return {
        "name": record["input"],
        "root": record.get("root", ""),
        "audit": record.get("settings", {}).get("task") == "audit",
        "kinds": [kind] + ["warned"] * any(face["warnings"] for face in record["faces"]),
        "rank": (list(_KINDS).index(kind), *within),
        "risk": max((face["risk"] for face in changed), default=None),
        "likeness": min((f["likeness"] for f in changed if f.get("likeness") is not None), default=None),
        "error": error,
        "notes": notes,
        "result": _link(record.get("result")),
        "views": {name: _link(path) for name, path in previews["photo"].items()},
        "faces": [_face(*pair) for pair in pairs],
    }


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
        "text": explanation(face),
        "warnings": face["warnings"],
        "strip": _link(strip),
    }


def _link(path: str | None) -> str | None:
    return quote(os.fsencode(path)) if path else None
