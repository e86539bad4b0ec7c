"""`media.tone` in torch, so that an exported file finishes a face as `restore` does.

Pictures are (B, 3, 512, 512) RGB on the 0–255 scale.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.filters import deviation, luma, mean, pooled, quantile
from ..media import tone


def _mixed(matrix: Tensor, images: Tensor) -> Tensor:
    return F.conv2d(images, matrix[..., None, None])


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).sqrt()


def _gaussian(side: int, sigma: float) -> Tensor:
    """OpenCV's own, borders and all, as a matrix."""
    return torch.from_numpy(cv2.GaussianBlur(np.eye(side, dtype=np.float32), (1, 0), sigma))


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
        size = mean(term.square()).sqrt() + 1e-6
        basis.append((term / size, elsewhere / size))
        weight = mean(residue * basis[-1][0])
        residue, fitted = residue - weight * basis[-1][0], fitted + weight * basis[-1][1]
    return fitted, residue


class Finishing(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_ycc, self.to_rgb = torch.tensor(tone.TO_YCC).float(), torch.tensor(tone.TO_RGB).float()
        self.broad, self.stains, self.fine = _gaussian(32, 2.5), _gaussian(64, 2), _gaussian(128, 0.8)

    def is_monochrome(self, crops: Tensor) -> Tensor:
        ycc = _mixed(self.to_ycc, pooled(crops, 32))
        return quantile(_length(_tone_curve(ycc, ycc[:, :1])[1]), 0.99) < tone.MONOCHROME_RESIDUE

    def forward(self, restored: Tensor, crops: Tensor, monochrome: Tensor) -> Tensor:
        def enlarged(images: Tensor) -> Tensor:
            return F.interpolate(images, crops.shape[2:], mode="bilinear")

        restored = restored + enlarged(self.broad @ pooled(crops - restored, 32) @ self.broad.T)

        brightness, chroma = luma(restored).clamp(0, 255), self.to_rgb[:, 1:]
        tint, residue = _tone_curve(_mixed(self.to_ycc, pooled(crops, 64)), brightness.round())
        toned = brightness + _mixed(chroma, tint + enlarged(self.stains @ residue @ self.stains.T))

        drift = self.fine @ _mixed(self.to_ycc[1:], pooled(crops - restored, 128)) @ self.fine.T
        tolerance = (4 * quantile(_length(drift), 0.5)).clamp(min=2)
        excess = drift * (1 - tolerance / _length(drift).maximum(tolerance))
        return torch.where(monochrome, toned, restored + enlarged(_mixed(chroma, excess))).clamp(0, 255)
