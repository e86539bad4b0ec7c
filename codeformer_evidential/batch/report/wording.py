"""Legends, and notes on the figures, for the report and the demo alike."""

import numpy as np

from ...restore.heatmaps import OPACITY
from ...restore.results import Layer
from ...risk.grades import UNCALIBRATED
from ...risk.heatmap import SCALES, colourise, overlay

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

_ENDS = {
    "vacuity": ("much evidence", "vacuity", "no evidence"),
    "dissonance": ("one reading", "dissonance", "many rival readings"),
    "invented": ("follows the photo", "invented", "not in the photo"),
    "risk": ("close to the photo", "risk", "a guess"),
}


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
