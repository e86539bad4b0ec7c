"""From a draft to the face that is saved. Every grade and map of a face is made here."""

from dataclasses import replace

import cv2
import numpy as np

from ..core.filters import as_planes
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from ..faces.paste import face_mask
from ..risk import Assessment, Calibration
from ..risk.calibration import uncalibrated_assessment
from ..risk.draft import SIGNALS, Draft, pooled
from ..risk.fills import lost_parts
from ..risk.grades import DOUBTFUL_RISK
from ..risk.likeness import invention
from . import wording
from .plan import AlignedFace
from .results import Face, Patch
from .settings import Settings

_TONE_SHIFT = 2
"""The least that counts as a change of tone, in levels."""


def assess(
    aligned: AlignedFace,
    draft: Draft,
    settings: Settings,
    calibration: Calibration | None,
    reference: Draft | None,
    vacuity_trained: bool,
) -> Patch:
    """`calibration` is that of the weights which made `reference`, if there is one, and else `draft`."""
    predict = calibration.assess if calibration else uncalibrated_assessment

    def judge(draft: Draft) -> Assessment:
        found = predict(reference).carried_over(reference.blended(), draft) if reference else predict(draft)
        return found.as_used(draft, (reference or draft).full)

    assessment, untouched = judge(draft), None
    if not draft.amount.any():
        untouched = "strength is 0" if settings.strength == 0 else draft.unused
    elif untouched := _refusal(assessment, settings):
        draft = replace(draft, amount=np.zeros_like(draft.amount))
    elif settings.cautious:
        # Under a hole there is no input to fade back to.
        trust = np.maximum(_trust(assessment.risk), 0 if draft.drawn is None else draft.drawn)
        assessment = judge(draft := replace(draft, amount=draft.amount * trust))
    strangeness, warnings = calibration.inspect(draft.crop) if calibration else (None, ())
    signals = {} if draft.signals is None else dict(zip(SIGNALS, draft.signals, strict=True))
    original = aligned.crop if aligned.original is None else aligned.original
    restored, fills = draft.blended(), draft.fills
    if fills is not None and (parts := lost_parts(fills)):
        warnings += (wording.lost(parts, draft.drawn is not None and not untouched),)
    invented = invention(as_planes(original), as_planes(restored))[0, 0].numpy()
    face = Face(
        number=aligned.number,
        box=aligned.detection.box,
        score=aligned.detection.score,
        to_crop=aligned.to_crop,
        crop=original,
        restored=restored,
        vacuity=signals.get("vacuity"),
        dissonance=signals.get("dissonance"),
        signals=draft.signals,
        risk=assessment.risk,
        bound=assessment.bound,
        bound_level=calibration.level if calibration else None,
        risk_score=assessment.score,
        grade=assessment.grade,
        likeness=assessment.likeness,
        guessed=assessment.guessed,
        invented=invented if fills is None else np.maximum(invented, fills),
        filled=0.0 if fills is None else float(np.average(fills, weights=pooled(face_mask()))),
        fills=fills,
        repaired=aligned.original is not None,
        retoned=aligned.original is not None and _tone_shift(aligned, original) > _TONE_SHIFT,
        preparation=draft.preparation,
        vacuity_trained=vacuity_trained,
        untouched=untouched,
        strangeness=strangeness,
        warnings=warnings + draft.warnings,
        alternatives=draft.alternatives,
    )
    return Patch(face, cv2.convertScaleAbs(draft.full), draft.amount)


def _tone_shift(face: AlignedFace, original: np.ndarray) -> float:
    """Measured, so that it holds for a step that does not declare it."""
    change = face.crop.astype(np.float32) - original
    return float(
        np.abs(pooled(change if face.filled is None else change * (face.filled == 0)[..., None], 8)).mean()
    )


def _refusal(assessment: Assessment, settings: Settings) -> str | None:
    likeness, least = assessment.likeness, settings.min_likeness
    if settings.max_risk is not None and assessment.score > settings.max_risk:
        return f"its risk, {assessment.score:.1f}, is above the limit of {settings.max_risk:g}"
    if likeness is not None and least is not None and likeness < least:
        return f"its likeness, {likeness:.2f}, is below the limit of {least:g}"
    return None


def _trust(risk: np.ndarray) -> np.ndarray:
    """1 where the risk is low and 0 where it is high, changing too slowly to show as patches."""
    regional = cv2.resize(cv2.GaussianBlur(risk, (0, 0), 3), (CROP_SIZE, CROP_SIZE))
    return 1 - smoothstep(regional, 0.7 * DOUBTFUL_RISK, 1.6 * DOUBTFUL_RISK)
