"""A checkpoint's fitted models of its own error, and what stands in for them where there are none."""

import math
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
from .fills import hidden_share, least_error
from .grades import GRADES, UNCALIBRATED, face_score, grade_of
from .head import RiskHead, dissimilarity_in
from .likeness import STRANGERS, dissimilarity, distance, likeness_of
from .ood import KINDS, OodNetwork, strangeness, thumbnail

FORMAT_VERSION = 3
"""Format 2 added the likeness and the preparation, and format 3 fills."""

_RANGES = "ranges."

_UNSEEN_SHARE = 0.6
"""Of the identity under a fill. A head that knows fills counts the rest itself, as shapes that differ."""

# Puts the believed codes' deviation on roughly the scale of pixel error. A convention, not a measurement.
_NOMINAL_LEVELS = 24.0


@dataclass(frozen=True, slots=True)
class Assessment:
    risk: np.ndarray
    bound: np.ndarray | None

    distance: float | None = None
    """The expected `likeness.distance` from the true face."""

    hidden: float = 0.0
    """The share of the face's identity that lay under fills. It counts as a stranger's."""

    guessed: float = 1.0
    """See `grade_of`."""

    @property
    def score(self) -> float:
        return face_score(self.risk)

    @property
    def likeness(self) -> float | None:
        if self.distance is None:
            return None
        return float(likeness_of(torch.tensor(self.distance + STRANGERS * self.hidden)))

    @property
    def grade(self) -> str:
        if self.bound is None:
            return UNCALIBRATED
        # Format 1 has no likeness of its own, but fills still have theirs.
        by_fills = grade_of(0, float(likeness_of(torch.tensor(STRANGERS * self.hidden))))
        return max(by_fills, grade_of(self.score, self.likeness, self.guessed), key=list(GRADES).index)

    def as_used(self, draft: Draft, full: np.ndarray) -> "Assessment":
        """A result that strays less from its crop than `full`, a whole restoration, has guessed less."""
        if draft.extent is not None or (full is draft.full and draft.amount.min() > 0.9):
            return self
        crop = as_planes(draft.crop)
        used, whole = (float(distance(dissimilarity(as_planes(x), crop))) for x in (draft.blended(), full))
        own, filled = self.distance or 0.1, STRANGERS * self.hidden
        return replace(
            self, guessed=math.sqrt((own * min(1, 2 * used / (whole + 1e-6)) + filled) / (own + filled))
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
        risk, bound = (np.minimum(x, 255) for x in (pooled(d + r * np.exp(-d / r)), largest + self.bound))
        return Assessment(risk, bound, self.distance and self.distance + float(apart), self.hidden)


def uncalibrated_assessment(draft: Draft) -> Assessment:
    """The spread of the believed codes, or else the change. Both rise with error, and promise nothing."""
    if draft.signals is None:
        risk = pooled(pixel_error(draft.blended(), draft.crop))
    else:
        deviation = np.sqrt(draft.signals[SIGNALS.index("spread")])
        risk = cv2.resize(_NOMINAL_LEVELS * deviation, (MAP_SIZE, MAP_SIZE))
    if draft.extent is not None:
        risk *= pooled(draft.extent)
    return Assessment(risk if draft.fills is None else np.maximum(risk, least_error(draft.fills)[0]), None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Calibration:
    head: RiskHead
    familiarity: OodNetwork

    preparation: PreparationNetwork | None = None
    """None in format 1."""

    level: float = option(0.9, "The share of pixels whose error the bound covers.", low=0.5, high=0.999)
    bound_factor: float = option(1.0, "The bound is the head's `tempered` quantile times this.", low=1e-3)
    fill_factor: float | None = option(None, "In fills, it is the plain quantile times this.", low=1e-3)
    """None before format 3."""

    strange_above: float = option(0.0, "Strangeness above which a face gets a warning.")

    ranges: dict[str, Tensor] = field(default_factory=dict)
    """For int8: see `runtime.kernels.int8`."""

    int8_cost: float | None = option(None, "The PSNR in dB that int8 loses, where it loses most.")
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def version(self) -> int:
        return 1 if not self.preparation else 2 if self.fill_factor is None else FORMAT_VERSION

    @torch.inference_mode()
    def assess(self, draft: Draft) -> Assessment:
        contrast, fills = contrast_of(as_planes(draft.crop)), draft.fills
        inputs, scale = (format1.inputs_of(draft), 1.0) if self.version == 1 else (inputs_of(draft), contrast)
        risks, bounds, apart = self.maps(output := self.head(*inputs), scale)
        risk, bound = risks[0, 0].numpy(), bounds[0, 0].numpy()
        if fills is not None and self.fill_factor:
            bound = np.where(
                fills > 0, (output[:, 1:2].exp() * scale)[0, 0].numpy() * self.fill_factor, bound
            )
        elif fills is not None:
            risk, bound = np.maximum((risk, bound), least_error(fills, float(contrast)))
        hidden = 0.0 if fills is None else hidden_share(fills) * (_UNSEEN_SHARE if self.fill_factor else 1)
        return Assessment(risk, np.minimum(bound, 255), None if apart is None else float(apart), hidden)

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
        names = (
            "level",
            "bound_factor",
            "strange_above",
            "provenance",
            *("int8_cost", "fill_factor")[: self.version - 1],
        )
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
            for name, blank in calibration.head.state_dict(prefix="head.").items() if version == 2 else ():
                # Format 3's inputs and outputs for fills come last, and start at zero.
                stored, weights[name] = weights[name], torch.zeros_like(blank)
                weights[name][tuple(map(slice, stored.shape))] = stored
            calibration.networks().eval().load_state_dict(weights)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise CheckpointError(f"{owner} has a damaged calibration ({first_line(error)}).") from error
        return calibration
