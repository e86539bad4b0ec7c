"""One opinion of a face from several frames, wherever they show the same thing.

Neighbouring frames are not independent witnesses, so their evidence is averaged rather than added
(averaging fusion in subjective logic): seeing a blur five times does not make the model sure of it.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..evidential import ReadOut
from ..evidential.opinion import log_evidence
from ..faces.geometry import smoothstep
from ..media.tone import luma
from ..models import Prediction
from ..risk.draft import Draft, pooled

_LOOK, _WEIGHTS = 64, 32
_QUIET_SHARE = 30
"""Percent of the crop that is taken to be at rest, so that its change is noise."""

_NOISE_MARGIN, _FALL = 1.6, 1.0
_LEAST_NOISE, _MOST_NOISE = 0.3, 60.0


def look_of(crop: np.ndarray) -> np.ndarray:
    """(64, 64) float32: the crop's brightness, reduced until most of its noise is gone."""
    return cv2.resize(luma(crop), (_LOOK, _LOOK), interpolation=cv2.INTER_AREA)


def frame_weights(looks: Sequence[np.ndarray]) -> np.ndarray:
    """(N, 32, 32), summing to 1 over N: how much each frame tells of the first, place by place."""
    agreed = np.stack([agreement(looks[0], look) for look in looks]).astype(np.float32)
    return agreed / agreed.sum(0)


def agreement(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(32, 32) in [0, 1]: 1 where two looks differ by noise alone, and 0 where something moved."""
    change = cv2.GaussianBlur(np.square(own - other), (0, 0), 2.5)
    noise = np.clip(np.percentile(change, _QUIET_SHARE), _LEAST_NOISE, _MOST_NOISE)
    agreed = np.exp(-np.maximum(change / noise - _NOISE_MARGIN, 0) / _FALL)
    return cv2.resize(agreed, (_WEIGHTS, _WEIGHTS), interpolation=cv2.INTER_AREA)


@torch.inference_mode()
def fuse(predictions: Sequence[Prediction], by_frame: np.ndarray, read_out: ReadOut) -> Prediction:
    """The encoder's features follow the evidence, because at high fidelity most flicker comes with them."""
    own = predictions[0]
    weights = torch.from_numpy(by_frame).to(own.logits)[:, None]
    by_cell = F.avg_pool2d(weights, _WEIGHTS // own.latent.shape[-1]).flatten(1)
    return Prediction(
        mean_evidence(torch.cat([p.logits for p in predictions]), by_cell, read_out)[None],
        _mean_map([p.latent for p in predictions], weights),
        {n: _mean_map([p.features[n] for p in predictions], weights) for n in own.features},
    )


def mean_evidence(logits: Tensor, weights: Tensor, read_out: ReadOut) -> Tensor:
    """The logits (T, K) of Σ w·e, for `logits` (N, T, K) and `weights` (N, T) that sum to 1 over N.

    A frame with little evidence, such as a blurred one, therefore has little say in the codes. Softmax
    logits carry no amount of evidence, so their probabilities are averaged.
    """
    log_weights = weights.log()[..., None]
    if read_out == "softmax":
        return (logits.log_softmax(-1) + log_weights).logsumexp(0) + logits[0].logsumexp(-1, keepdim=True)
    log_mean = (log_evidence(logits, read_out) + log_weights).logsumexp(0)
    match read_out:
        case "exp":
            return log_mean
        case "selu":
            return torch.where(log_mean > 0, log_mean.expm1(), log_mean)
        case "softplus":
            mean = log_mean.exp()
            return torch.where(mean > 0, mean + (-torch.expm1(-mean)).log(), log_mean)
        case "relu":
            return log_mean.exp()


def _mean_map(maps: Sequence[Tensor], weights: Tensor) -> Tensor:
    """As the first map plus weighted differences, which bfloat16 rounds far less than a weighted sum."""
    weights = F.interpolate(weights, maps[0].shape[-2:], mode="bilinear").to(maps[0].dtype)
    change = torch.zeros_like(maps[0])
    for other, weight in zip(maps[1:], weights[1:], strict=True):
        change.addcmul_(other - maps[0], weight)
    return change.add_(maps[0])


_UNSEEN, _PLAIN = 1.0, 2.5
"""Standard deviations of grain, in levels of 255."""


def without_grain(draft: Draft, others: Sequence[np.ndarray], weights: np.ndarray, strength: float) -> Draft:
    """Where the draft keeps a grainy input, take the mean of the frames' crops instead.

    `weights` are those of the fusion: the draft's own crop first, then `others`.
    """
    used = float(draft.amount.max())
    if not others or strength - used < 0.01:
        return draft
    own = luma(draft.crop)
    # The quietest cells against the most similar frame, so that motion is not taken for grain.
    change = min(np.percentile(pooled(np.square(own - luma(other)), 16), 30) for other in others)
    added = (strength - used) * float(smoothstep(np.sqrt(change / 2), _UNSEEN, _PLAIN))
    if not added:
        return draft
    mean = np.zeros_like(draft.full)
    for crop, weight in zip((draft.crop, *others), weights, strict=True):
        mean += crop * cv2.resize(weight, own.shape)[..., None]
    return replace(
        draft, full=(used * draft.full + added * mean) / (used + added), amount=draft.amount + added
    )
