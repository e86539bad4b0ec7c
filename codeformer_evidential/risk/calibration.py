"""A checkpoint's fitted models of its own error, and what stands in for them where there are none."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import CheckpointError, check_version, first_line
from ..core.filters import as_planes
from ..core.options import check_options, option
from ..faces.preparation import PreparationNetwork
from ..models import Checkpoint
from . import format1
from .conformal import enlarged, tempered
from .draft import MAP_SIZE, SIGNALS, Draft, pixel_error, pooled
from .features import contrast_of, inputs_of
from .grades import UNCALIBRATED, face_score, grade_of
from .head import RiskHead, dissimilarity_in
from .likeness import dissimilarity, distance, likeness_of
from .ood import KINDS, OodNetwork, strangeness, thumbnail

FORMAT_VERSION = 2

_RANGES = "ranges."

# Puts the believed codes' deviation on roughly the scale of pixel error. A convention, not a measurement.
_NOMINAL_LEVELS = 24.0


@dataclass(frozen=True, kw_only=True, slots=True)
class Assessment:
    risk: np.ndarray
    bound: np.ndarray | None
    score: float
    grade: str
    likeness: float | None = None

    distance: float | None = None
    """The expected `likeness.distance` from the true face."""

    @classmethod
    def of(cls, risk: np.ndarray, bound: np.ndarray, apart: Tensor | None) -> Self:
        score, likeness = face_score(risk), None if apart is None else float(likeness_of(apart))
        return cls(
            risk=np.minimum(risk, 255),
            bound=np.minimum(bound, 255),
            score=score,
            grade=grade_of(score, likeness),
            likeness=likeness,
            distance=None if apart is None else float(apart),
        )

    def carried_over(self, own: np.ndarray, draft: Draft) -> "Assessment":
        """From `own`, the face that this is of, to any other restoration of the same crop.

        With d their difference, the bound d + b holds wherever b does, by the triangle inequality. A cell
        takes its largest d, so that this is true of each pixel. d + r·exp(−d/r) is the mean error if the true
        face lies about `own` as a Laplace distribution of scale r.
        """
        assert self.bound is not None
        other = draft.blended()
        d, r = pixel_error(other, own), np.maximum(enlarged(self.risk, len(own)), 1e-3)
        largest = d.reshape(MAP_SIZE, -1, MAP_SIZE, len(d) // MAP_SIZE).max((1, 3))
        apart = distance(dissimilarity(as_planes(other), as_planes(own)))
        total = None if self.distance is None else self.distance + apart
        return self.of(pooled(d + r * np.exp(-d / r)), largest + self.bound, total)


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

    preparation: PreparationNetwork | None = None
    """None in format 1."""

    level: float = option(0.9, "The share of pixels whose error the bound covers.", low=0.5, high=0.999)
    bound_factor: float = option(1.0, "The bound is the head's `tempered` quantile times this.", low=1e-3)
    strange_above: float = option(0.0, "Strangeness above which a face gets a warning.")

    ranges: dict[str, Tensor] = field(default_factory=dict)
    """For int8: see `runtime.kernels.int8`."""

    int8_cost: float | None = option(None, "The PSNR in dB that int8 loses, where it loses most.")
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def version(self) -> int:
        return FORMAT_VERSION if self.preparation else 1

    @torch.inference_mode()
    def assess(self, draft: Draft) -> Assessment:
        if self.version == 1:
            risk, bound, apart = self.maps(self.head(*format1.inputs_of(draft)), 1.0)
        else:
            risk, bound, apart = self.maps(self.head(*inputs_of(draft)), contrast_of(as_planes(draft.crop)))
        return Assessment.of(risk[0, 0].numpy(), bound[0, 0].numpy(), apart)

    def maps(self, output: Tensor, contrast: Tensor | float) -> tuple[Tensor, Tensor, Tensor | None]:
        """From the head's output: the risk and the bound, (B, 1, 128, 128), and the distance, (B,)."""
        risk, quantile = (output[:, :2].exp() * contrast).clamp(max=255).split(1, 1)
        bound = (tempered(quantile) * self.bound_factor).clamp(max=255)
        return risk, bound, distance(dissimilarity_in(output)) if self.version > 1 else None

    @torch.inference_mode()
    def inspect(self, crop: np.ndarray) -> tuple[float, tuple[str, ...]]:
        """The crop's strangeness, and a warning if that is high."""
        logits = self.familiarity(thumbnail(crop)[None])[0]
        score, kind = float(strangeness(logits)), KINDS[1 + int(logits[1:].argmax())]
        message = f"Unlike the training faces (it may be {kind}), so the risk shown may be too low."
        return score, (message,) if score > self.strange_above else ()

    def values(self) -> dict[str, Any]:
        names = "level", "bound_factor", "strange_above", "provenance", *["int8_cost"] * (self.version > 1)
        return {"format_version": self.version} | {name: getattr(self, name) for name in names}

    def networks(self) -> nn.ModuleDict:
        named = {"head": self.head, "familiarity": self.familiarity, "preparation": self.preparation}
        return nn.ModuleDict({name: network for name, network in named.items() if network})

    def tensors(self) -> dict[str, Tensor]:
        stored = self.networks().state_dict() | {_RANGES + name: each for name, each in self.ranges.items()}
        return {name: tensor.contiguous() for name, tensor in stored.items()}

    def stored_in(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, calibration=self.values(), calibration_tensors=self.tensors())

    @classmethod
    def load(cls, values: Any, tensors: dict[str, Tensor], owner: str) -> Self:
        try:
            values = {**values}
            check_version(
                version := values.pop("format_version", 1), FORMAT_VERSION, f"The calibration of {owner}"
            )
            calibration = cls(
                head=RiskHead() if version > 1 else RiskHead(*format1.HEAD_SIZES),
                familiarity=OodNetwork(),
                preparation=PreparationNetwork() if version > 1 else None,
                # A tensor that is not copied keeps its whole file mapped.
                ranges={
                    n.removeprefix(_RANGES): t.clone() for n, t in tensors.items() if n.startswith(_RANGES)
                },
                **values,
            )
            weights = {name: each for name, each in tensors.items() if not name.startswith(_RANGES)}
            calibration.networks().eval().load_state_dict(weights)
        except (RuntimeError, TypeError, ValueError) as error:
            raise CheckpointError(f"{owner} has a damaged calibration ({first_line(error)}).") from error
        return calibration
