"""From a draft to the face that is saved: its risk, and what the settings make of that."""

from dataclasses import replace

import cv2
import numpy as np

from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from ..risk.calibration import uncalibrated_assessment
from ..risk.features import SIGNALS, Draft
from ..risk.grades import DOUBTFUL_RISK
from ..runtime import ModelInfo
from .plan import AlignedFace
from .results import Face, Patch
from .settings import Settings


def assess(aligned: AlignedFace, draft: Draft, settings: Settings, model: ModelInfo) -> Patch:
    calibration = model.calibration
    judge = calibration.assess if calibration else uncalibrated_assessment
    assessment, untouched = judge(draft), None
    if not draft.amount.any():
        untouched = "strength is 0" if settings.strength == 0 else draft.unused
    elif settings.max_risk is not None and assessment.score > settings.max_risk:
        untouched = f"its risk, {assessment.score:.1f}, is above the limit of {settings.max_risk:g}"
        draft = replace(draft, amount=np.broadcast_to(np.float32(0), draft.amount.shape))
    elif settings.cautious:
        draft = replace(draft, amount=draft.amount * _trust(assessment.risk))
        assessment = judge(draft)
    strangeness, warnings = calibration.inspect(draft.crop) if calibration else (None, ())
    signals = {} if draft.signals is None else dict(zip(SIGNALS, draft.signals, strict=True))
    face = Face(
        number=aligned.number,
        box=aligned.detection.box,
        score=aligned.detection.score,
        to_crop=aligned.to_crop,
        crop=aligned.crop,
        restored=draft.blended(),
        vacuity=signals.get("vacuity"),
        dissonance=signals.get("dissonance"),
        signals=draft.signals,
        risk=assessment.risk,
        bound=assessment.bound,
        bound_level=calibration.level if calibration else None,
        risk_score=assessment.score,
        grade=assessment.grade,
        vacuity_trained=model.vacuity_trained,
        untouched=untouched,
        strangeness=strangeness,
        warnings=warnings + draft.warnings,
        alternatives=draft.alternatives,
    )
    return Patch(face, cv2.convertScaleAbs(draft.full), draft.amount)


def _trust(risk: np.ndarray) -> np.ndarray:
    """1 where the risk is low and 0 where it is high, changing too slowly to show as patches."""
    regional = cv2.resize(cv2.GaussianBlur(risk, (0, 0), 3), (CROP_SIZE, CROP_SIZE))
    return 1 - smoothstep(regional, 0.7 * DOUBTFUL_RISK, 1.6 * DOUBTFUL_RISK)
