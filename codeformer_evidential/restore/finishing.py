"""From the network's raw face to the one that is saved, with its risk."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from ..faces.sharpness import sharpness
from ..media import tone
from ..models import InferenceDefaults
from ..risk.calibration import Assessment, Calibration, uncalibrated_assessment
from ..risk.features import Draft
from ..risk.grades import DOUBTFUL_RISK
from ..runtime.pytorch import Decoded
from .settings import Settings


@dataclass(frozen=True, kw_only=True, slots=True)
class Restoration:
    """One finished crop, before paste-back."""

    full: np.ndarray
    """(512, 512, 3) uint8, at full strength."""

    amount: np.ndarray
    """(512, 512) float32: how much of `full` is used."""

    restored: np.ndarray
    signals: np.ndarray
    assessment: Assessment
    untouched: str | None
    strangeness: float | None
    warnings: tuple[str, ...]
    alternatives: tuple[np.ndarray, ...]


def treats_as_monochrome(crop: np.ndarray, settings: Settings) -> bool:
    return tone.is_monochrome(crop) if settings.monochrome == "auto" else settings.monochrome == "yes"


def draft_face(
    crop: np.ndarray, decoded: Decoded, monochrome: bool, decoding: InferenceDefaults, settings: Settings
) -> Draft:
    full = _recoloured(decoded.face, crop, monochrome, settings)
    amount = settings.strength * (1 - sharpness(crop, full) if settings.keep_sharp else 1)
    return Draft(
        crop=crop,
        full=full,
        amount=np.broadcast_to(np.float32(amount), (CROP_SIZE, CROP_SIZE)),
        signals=decoded.signals,
        fidelity=decoding.fidelity_weight,
        top_t=decoding.top_t,
    )


def finish_face(
    draft: Draft, decoded: Decoded, monochrome: bool, settings: Settings, calibration: Calibration | None
) -> Restoration:
    assess = calibration.assess if calibration else uncalibrated_assessment
    assessment, untouched = assess(draft), None
    if not draft.amount.any():
        untouched = "strength is 0" if settings.strength == 0 else "it is already sharp"
    elif settings.max_risk is not None and assessment.score > settings.max_risk:
        untouched = f"its risk, {assessment.score:.1f}, is above the limit of {settings.max_risk:g}"
        draft = replace(draft, amount=np.broadcast_to(np.float32(0), draft.amount.shape))
    elif settings.cautious:
        draft = replace(draft, amount=draft.amount * _trust(assessment.risk))
        assessment = assess(draft)
    strangeness, warnings = calibration.inspect(draft.crop) if calibration else (None, ())
    others = (_recoloured(face, draft.crop, monochrome, settings) for face in decoded.alternatives)
    return Restoration(
        full=cv2.convertScaleAbs(draft.full),
        amount=draft.amount,
        restored=draft.blended(),
        signals=draft.signals,
        assessment=assessment,
        untouched=untouched,
        strangeness=strangeness,
        warnings=warnings,
        alternatives=tuple(cv2.convertScaleAbs(face) for face in others),
    )


def _recoloured(face: np.ndarray, crop: np.ndarray, monochrome: bool, settings: Settings) -> np.ndarray:
    if settings.keep_colour:
        face = tone.match_tone(face, crop)
    if monochrome:
        face = tone.retone(face, crop)
    elif settings.keep_colour:
        face = tone.limit_colour_drift(face, crop)
    return np.clip(face, 0, 255)


def _trust(risk: np.ndarray) -> np.ndarray:
    """1 where the risk is low and 0 where it is high, changing too slowly to show as patches."""
    regional = cv2.resize(cv2.GaussianBlur(risk, (0, 0), 3), (CROP_SIZE, CROP_SIZE))
    return 1 - smoothstep(regional, 0.7 * DOUBTFUL_RISK, 1.6 * DOUBTFUL_RISK)
