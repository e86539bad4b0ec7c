"""`report.html`: one file that holds its data, style and script, and draws a screenful at a time."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

from ...core.files import write_atomically
from ...risk.grades import UNCALIBRATED
from .wording import (
    RISK_NOTE,
    UNCALIBRATED_NOTE,
    UNTOUCHED,
    VERDICTS,
    Verdict,
    doubt,
    explanation,
    kind_of,
    legend,
)

_KINDS = VERDICTS | {
    "warned": Verdict("With a warning", "", "fair"),
    "no_faces": Verdict("No face found", "", "plain"),
    "failed": Verdict("Failed", "", "bad"),
}


def write_report(folder: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Write `folder/report.html` from manifest lines. Their order does not matter."""
    photos = sorted(map(_photo, records), key=_riskiest_first)
    calibrated = not any(face["kind"] == UNCALIBRATED for photo in photos for face in photo["faces"])
    data = {"kinds": {kind: asdict(verdict) for kind, verdict in _KINDS.items()}, "photos": photos}
    page = Template(asset("report.html")).substitute(
        style=asset("common.css") + asset("report.css"),
        script=asset("report.js"),
        # No file name can close the script element, or open a comment in it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"),
        legend=legend(calibrated=calibrated),
        note=f'<p class="quiet">{RISK_NOTE}</p>'
        if calibrated
        else f'<p class="note">{UNCALIBRATED_NOTE}</p>',
    )
    write_atomically(folder / "report.html", page.encode(errors="replace"))


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _photo(record: Mapping[str, Any]) -> dict[str, Any]:
    previews = record.get("previews") or {"photo": {}, "faces": []}
    pairs = sorted(zip_longest(record["faces"], previews["faces"]), key=lambda p: doubt(p[0]), reverse=True)
    faces = [_face(*pair) for pair in pairs]
    kind = faces[0]["kind"] if faces else "failed" if record["status"] == "failed" else "no_faces"
    return {
        "name": record["input"],
        "kind": kind,
        "risk": pairs[0][0]["risk"] if faces and kind != UNTOUCHED else None,
        "warned": any(face["warnings"] for face in faces),
        "error": record.get("error"),
        "result": _link(record.get("result")),
        "views": {name: _link(path) for name, path in previews["photo"].items()},
        "faces": faces,
    }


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


def _riskiest_first(photo: Mapping[str, Any]) -> tuple[float, int, str]:
    return -(photo["risk"] or 0), list(_KINDS).index(photo["kind"]), photo["name"]
