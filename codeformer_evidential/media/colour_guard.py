"""The colour guard: a restored face keeps its crop's tones. It is in torch so that an ONNX export has it too.

Pictures are (B, 3, 512, 512) RGB on the 0–255 scale. `known` is (B, 1, 512, 512), and 0 where the crop
holds nothing of the photo.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.filters import deviation, luma, mean, pooled, quantile

_TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_CHROMA_TO_RGB = torch.tensor([[0, 1.402], [-0.344136, -0.714136], [1.772, 0]])

# Chroma that a tone curve leaves unexplained, at the 99th percentile: up to 4 in old prints, and over 8 in
# each of 700 FFHQ faces.
_MONOCHROME_RESIDUE = 6.0

# OpenCV's Gaussians, borders and all, as matrices.
_BROAD, _STAINS, _FINE = (
    torch.from_numpy(cv2.GaussianBlur(np.eye(side, dtype=np.float32), (1, 0), sigma))
    for side, sigma in ((32, 2.5), (64, 2), (128, 0.8))
)


def is_monochrome(crops: Tensor) -> Tensor:
    """(B, 1, 1, 1) bool. Grey or toned, such as sepia: brightness alone decides the colour."""
    ycc = _mixed(_TO_YCC, pooled(crops, 32))
    return quantile(_length(_tone_curve(ycc, ycc[:, :1])[1]), 0.99) < _MONOCHROME_RESIDUE


def match_tone(restored: Tensor, crops: Tensor, known: Tensor | None = None) -> Tensor:
    """Remove broad shifts of brightness and colour, which would show as a patch in the photo."""
    if known is None:
        return restored + _enlarged(_smoothed(crops - restored, _BROAD), crops)
    drift = _smoothed((crops - restored) * known, _BROAD) / (_smoothed(known, _BROAD) + 0.01)
    return restored + _enlarged(drift, crops)


def retone(restored: Tensor, crops: Tensor) -> Tensor:
    """The restored brightness in the crop's toning, stains included. Grey gives R = G = B exactly."""
    brightness, ycc = luma(restored).clamp(0, 255), _mixed(_TO_YCC, pooled(crops, 64))
    tint, residue = _tone_curve(ycc, brightness.round())
    toned = ycc[:, 1:].abs().amax((1, 2, 3), True) > 1e-3
    return brightness + _mixed(_CHROMA_TO_RGB, tint + _enlarged(_smoothed(residue, _STAINS), crops)) * toned


def limit_colour_drift(restored: Tensor, crops: Tensor, known: Tensor | None = None) -> Tensor:
    """Pull back colour, down to the size of an iris, that strays further than the crop's noise explains."""
    difference = crops - restored if known is None else (crops - restored) * known
    drift = _mixed(_TO_YCC[1:], _smoothed(difference, _FINE))
    tolerance = (4 * quantile(_length(drift), 0.5)).clamp(min=2)
    excess = drift * (1 - tolerance / _length(drift).maximum(tolerance))
    return restored + _enlarged(_mixed(_CHROMA_TO_RGB, excess), crops)


def _tone_curve(ycc: Tensor, brightness: Tensor) -> tuple[Tensor, Tensor]:
    """Chroma as a cubic in luma, by Gram-Schmidt: its values at `brightness`, and the chroma left over."""
    level, residue = ycc[:, :1], ycc[:, 1:]
    within = brightness.clamp(level.amin((2, 3), True), level.amax((2, 3), True))
    level, within = ((x - mean(level)) / (deviation(level) + 1e-3) for x in (level, within))
    basis: list[tuple[Tensor, Tensor]] = []
    fitted = torch.zeros_like(within)
    for power in range(4):
        term, elsewhere = level**power, within**power
        for known, known_elsewhere in basis:
            share = mean(term * known)
            term, elsewhere = term - share * known, elsewhere - share * known_elsewhere
        size = mean(term.square()).sqrt().clamp(min=1e-2)
        basis.append((term / size, elsewhere / size))
        weight = mean(residue * basis[-1][0])
        residue, fitted = residue - weight * basis[-1][0], fitted + weight * basis[-1][1]
    return fitted, residue


def _mixed(matrix: Tensor, images: Tensor) -> Tensor:
    return (matrix @ images.flatten(2)).unflatten(2, images.shape[2:])


def _smoothed(images: Tensor, gaussian: Tensor) -> Tensor:
    return gaussian @ pooled(images, len(gaussian)) @ gaussian.T


def _enlarged(images: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(images, like.shape[2:], mode="bilinear")


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).sqrt()
