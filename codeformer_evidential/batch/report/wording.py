"""Grades and legends in plain words, for the report and the demo alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...restore.heatmaps import OPACITY
from ...restore.results import Layer
from ...risk.grades import UNCALIBRATED
from ...risk.heatmap import SCALES, colourise, overlay


@dataclass(frozen=True, slots=True)
class Verdict:
    label: str
    advice: str
    tone: str
    """A class of `common.css`."""


UNTOUCHED = "untouched"

VERDICTS = {
    "largely a guess": Verdict("Largely a guess", "It may not look like the real person.", "bad"),
    "partly a guess": Verdict("Partly a guess", "Check the bright areas against the original.", "fair"),
    "close to the photo": Verdict("Close to the photo", "Little had to be guessed.", "good"),
    UNCALIBRATED: Verdict("Not graded", "Compare it with the original yourself.", "plain"),
    UNTOUCHED: Verdict("Left untouched", "", "plain"),
}
"""By a face's grade, the most doubtful first."""

UNCALIBRATED_NOTE = (
    "These weights are uncalibrated, so faces get no grade. The heatmap hints at where the model hesitated, "
    "but does not measure how far off it is."
)

RISK_NOTE = (
    "Risk is how far a face is expected to be from the truth, in levels of brightness out of 255. "
    "Eyes, nose and mouth count most."
)

LIKENESS_NOTE = (
    "Likeness, from 0 to 1, is how much of the person the photo still determines, and gives the grade. "
    "It says nothing of who that is."
)

_TRACK = (
    " That is its mean from {start:.1f} s to {end:.1f} s; the peak is {peak_risk:.1f}, at {peak_time:.1f} s. "
    "In a video, risk is an estimate with no guarantee."
)

_WORN = {"fading": "faded", "scratches": "scratched or dusty", "grain": "grainy"}

_ENDS = {
    "vacuity": ("much evidence", "vacuity", "no evidence"),
    "dissonance": ("one reading", "dissonance", "many rival readings"),
    "invented": ("follows the photo", "invented", "not in the photo"),
    "risk": ("close to the photo", "risk", "a guess"),
}


def kind_of(face: Mapping[str, Any]) -> str:
    """The key in `VERDICTS` of a face's record."""
    return UNTOUCHED if face["untouched"] else face["grade"]


def explanation(face: Mapping[str, Any]) -> str:
    if face["untouched"]:
        return f"Because {face['untouched']}."
    figure = "Uncalibrated score: {:.1f}." if face["grade"] == UNCALIBRATED else "Risk: {:.1f}."
    likeness = "" if face.get("likeness") is None else f" Likeness: {face['likeness']:.2f}."
    text = f"{VERDICTS[face['grade']].advice}{likeness} {figure.format(face['risk'])}"
    return text + _TRACK.format(**face["track"]) if "track" in face else text


def looks_worn(needs: Iterable[str]) -> str:
    *others, last = (_WORN.get(name, name) for name in needs)
    return f"The print looks {', '.join(others)}{' and ' * bool(others)}{last}."


def riskiest_first(face: Mapping[str, Any]) -> tuple[int, float, float]:
    """Orders faces' records as their grades do: by likeness where they have one, and then by risk."""
    likeness = face.get("likeness")
    return list(VERDICTS).index(kind_of(face)), 1 if likeness is None else likeness, -face["risk"]


def figures_note(calibrated: bool, likeness: bool) -> str:
    """HTML: what the faces' figures mean."""
    if not calibrated:
        return f'<p class="note">{UNCALIBRATED_NOTE}</p>'
    return f'<p class="quiet">{f"{LIKENESS_NOTE} " * likeness}{RISK_NOTE}</p>'


def legend(layer: Layer = "risk", calibrated: bool = True, opacity: float = OPACITY) -> str:
    """HTML: the heatmap's colours as they look over middle grey."""
    scale = SCALES[layer]
    ramp = colourise(np.linspace(0, scale.top, 17)[None], scale)
    stops = ",".join("#" + bytes(rgb).hex() for rgb in overlay(np.full_like(ramp, 128), ramp, opacity)[0])
    low, name, high = _ENDS[layer]
    middle = f"{name} 0 to {scale.top:g}"
    if layer == "risk" and not calibrated:
        low, middle, high = "sure", UNCALIBRATED, "hesitant"
    return (
        f'<div class="legend"><div class="ramp" style="background:linear-gradient(90deg,{stops})"></div>'
        f"<span>{low}</span><span>{middle}</span><span>{high}</span></div>"
    )
