"""A checkpoint's fitted risk model, and the stand-in for checkpoints without one."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import CheckpointError, check_version, first_line
from ..models import Checkpoint
from .conformal import tempered
from .features import MAP_SIZE, SIGNALS, Draft, head_inputs, pixel_error, pooled
from .grades import UNCALIBRATED, face_score, grade_of
from .head import RiskHead
from .ood import KINDS, OodNetwork, strangeness, thumbnail

FORMAT_VERSION = 1

# Puts the believed codes' deviation on roughly the scale of pixel error. A convention, not a measurement.
_NOMINAL_LEVELS = 24.0


@dataclass(frozen=True, kw_only=True, slots=True)
class Assessment:
    risk: np.ndarray
    bound: np.ndarray | None
    score: float
    grade: str


def uncalibrated_assessment(draft: Draft) -> Assessment:
    """The spread of the believed codes, or else the change. Both rise with error, and promise nothing."""
    if draft.signals is None:
        risk = pooled(pixel_error(draft.blended(), draft.crop))
    else:
        deviation = np.sqrt(draft.signals[SIGNALS.index("spread")])
        risk = cv2.resize(_NOMINAL_LEVELS * deviation, (MAP_SIZE, MAP_SIZE))
    if draft.guessed is not None:
        risk *= pooled(draft.guessed)
    return Assessment(risk=risk, bound=None, score=face_score(risk), grade=UNCALIBRATED)


@dataclass(frozen=True, kw_only=True, slots=True)
class Calibration:
    head: RiskHead
    familiarity: OodNetwork

    level: float
    """The share of pixels whose error the bound covers."""

    bound_factor: float
    """The bound is the head's `tempered` quantile times this."""

    strange_above: float
    """Strangeness above which a face gets a warning."""

    provenance: dict[str, Any] = field(default_factory=dict)

    def assess(self, draft: Draft) -> Assessment:
        risk, quantile = self.head.predict(*head_inputs(draft))
        score, bound = face_score(risk), np.minimum(tempered(quantile) * self.bound_factor, 255)
        return Assessment(risk=risk, bound=bound, score=score, grade=grade_of(score))

    @torch.inference_mode()
    def inspect(self, crop: np.ndarray) -> tuple[float, tuple[str, ...]]:
        """The crop's strangeness, and a warning if that is high."""
        logits = self.familiarity(thumbnail(crop)[None])[0]
        score, kind = float(strangeness(logits)), KINDS[1 + int(logits[1:].argmax())]
        message = f"Unlike the training faces (it may be {kind}), so the risk shown may be too low."
        return score, (message,) if score > self.strange_above else ()

    def values(self) -> dict[str, Any]:
        names = "level", "bound_factor", "strange_above", "provenance"
        return {"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in names}

    def tensors(self) -> dict[str, Tensor]:
        networks = nn.ModuleDict({"head": self.head, "familiarity": self.familiarity})
        return {name: tensor.contiguous() for name, tensor in networks.state_dict().items()}

    def stored_in(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, calibration=self.values(), calibration_tensors=self.tensors())

    @classmethod
    def load(cls, values: dict[str, Any], tensors: dict[str, Tensor], owner: str) -> Self:
        values = dict(values)
        check_version(values.pop("format_version", 0), FORMAT_VERSION, f"The calibration of {owner}")
        head, familiarity = RiskHead().eval(), OodNetwork().eval()
        try:
            nn.ModuleDict({"head": head, "familiarity": familiarity}).load_state_dict(tensors)
            return cls(head=head, familiarity=familiarity, **values)
        except (RuntimeError, TypeError) as error:
            raise CheckpointError(f"{owner} has a damaged calibration ({first_line(error)}).") from error
