"""A restoration before its error is known: its pictures, and what its opinions say of their own doubt."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch import Tensor

from ..evidential import Opinion
from ..faces.preparation import Preparation
from ..models.vqgan import to_grid, to_tokens

MAP_SIZE = 128

SIGNALS = ("vacuity", "dissonance", "entropy", "spread", "mismatch")
"""Entropy of the belief shares, over log K; the variance of the believed codes, and the squared distance from
their mean to the encoder's latent, both over the codebook's variance."""


def evidential_signals(opinion: Opinion, codebook: Tensor, latent: Tensor) -> Tensor:
    """(B, len(SIGNALS), 16, 16) float32."""
    shares = opinion.shares
    centre = codebook.mean(0)
    norms = (codebook - centre).square().sum(-1)
    believed = shares @ (codebook - centre)
    entropy = -(shares * shares.clamp(min=1e-30).log()).sum(-1) / math.log(len(codebook))
    spread = ((shares * norms).sum(-1) - believed.square().sum(-1)).clamp(min=0) / norms.mean()
    mismatch = (to_tokens(latent).float() - centre - believed).square().sum(-1) / norms.mean()
    return to_grid(torch.stack([opinion.vacuity, opinion.dissonance(), entropy, spread, mismatch], -1))


@dataclass(frozen=True, kw_only=True, slots=True)
class Draft:
    """A face as the network restored it, and how much of that is used."""

    crop: np.ndarray
    """(512, 512, 3) uint8."""

    full: np.ndarray
    """(512, 512, 3) float32 in [0, 255]: the restoration at full strength."""

    amount: np.ndarray
    """(512, 512) float32: 0 keeps the crop and 1 takes `full`."""

    signals: np.ndarray | None
    """(len(SIGNALS), 16, 16), if the network has opinions."""

    fidelity: float
    top_t: int
    preparation: Preparation = field(default_factory=Preparation)
    alternatives: tuple[np.ndarray, ...] = ()
    warnings: tuple[str, ...] = ()

    unused: str = "it is already sharp"
    """Why `amount` is 0 everywhere, if it is."""

    extent: np.ndarray | None = None
    """(512, 512) in [0, 1]: where the network is at work, if that is not everywhere."""

    filled: np.ndarray | None = None
    """As `extent`: what of `crop` a repair made up."""

    drawn: np.ndarray | None = None
    """As `extent`: the part of that which the network drew again. It is used in full."""

    @property
    def fills(self) -> np.ndarray | None:
        """`filled` at the size of the maps."""
        return None if self.filled is None else pooled(self.filled)

    def blended(self) -> np.ndarray:
        """(512, 512, 3) uint8: the face that is saved."""
        crop = self.crop.astype(np.float32)
        return cv2.convertScaleAbs(cv2.blendLinear(self.full, crop, self.amount, 1 - self.amount))


def pooled(values: np.ndarray, side: int = MAP_SIZE) -> np.ndarray:
    return cv2.resize(values, (side, side), interpolation=cv2.INTER_AREA)


def pixel_error(restored: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """What risk predicts: the absolute error of RGB pixels, averaged over the channels. Float32."""
    return cv2.transform(cv2.absdiff(restored, clean).astype(np.float32), np.full((1, 3), 1 / 3))


def edge_strength(grey: np.ndarray) -> np.ndarray:
    """Gradient length, in levels per pixel."""
    across, down = (cv2.Sobel(grey, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    # `cv2.magnitude` rounds by where the arrays lie in memory, so its last digit varies from run to run.
    return np.sqrt(across * across + down * down)
