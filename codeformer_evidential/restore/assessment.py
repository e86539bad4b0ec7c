"""From a draft to the face that is saved: its risk, and what the settings make of that."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ..core.filters import as_planes
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from ..risk import Assessment, Calibration
from ..risk.calibration import uncalibrated_assessment
from ..risk.draft import SIGNALS, Draft
from ..risk.grades import DOUBTFUL_RISK
from ..risk.likeness import invention
from .plan import AlignedFace
from .results import NO_STRENGTH, Face, Patch
from .settings import Settings


def assess(
    aligned: AlignedFace,
    draft: Draft,
    settings: Settings,
    calibration: Calibration | None,
    reference: Draft | None,
    vacuity_trained: bool,
) -> Patch:
    """`calibration` is that of the weights which made `reference`, if there is one, and else `draft`."""
    judge: Callable[[Draft], Assessment] = calibration.assess if calibration else uncalibrated_assessment
    if reference:
        judge = partial(judge(reference).carried_over, reference.blended())
    assessment, untouched = judge(draft), None
    if not draft.amount.any():
        untouched = NO_STRENGTH if settings.strength == 0 else draft.unused
    elif untouched := _refusal(assessment, settings):
        draft = replace(draft, amount=np.broadcast_to(np.float32(0), draft.amount.shape))
    elif settings.cautious:
        draft = replace(draft, amount=draft.amount * _trust(assessment.risk))
        assessment = judge(draft)
    strangeness, warnings = calibration.inspect(draft.crop) if calibration else (None, ())
    signals = {} if draft.signals is None else dict(zip(SIGNALS, draft.signals, strict=True))
    restored = draft.blended()
    face = Face(
        number=aligned.number,
        box=aligned.detection.box,
        score=aligned.detection.score,
        to_crop=aligned.to_crop,
        crop=aligned.crop,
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
        invented=invention(as_planes(draft.crop), as_planes(restored))[0, 0].numpy(),
        preparation=draft.preparation,
        vacuity_trained=vacuity_trained,
        untouched=untouched,
        strangeness=strangeness,
        warnings=warnings + draft.warnings,
        alternatives=draft.alternatives,
    )
    return Patch(face, cv2.convertScaleAbs(draft.full), draft.amount)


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
