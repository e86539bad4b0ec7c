"""Bringing a crop nearer to what the network was trained on: a blur, and more contrast.

The network takes a double edge, a halo or a block for real detail, and keeps it. Blurred, the same face looks
like damage that it knows how to undo. Pictures are (B, 3, 512, 512) RGB on the 0–255 scale.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.filters import as_planes, blurred, deviation, luma, mean, pooled, quantile

BLURS = 1.5, 3.0, 5.0, 8.0
"""The sigmas to choose from, in pixels of the crop."""

LEAST_CONTRAST = 1.2
"""A smaller stretch is never made."""

_LEAST_GAIN = 0.15
"""In dB. Below it the crop is left as it is."""

_RANGE, _MIDDLE, _MOST_CONTRAST = 200, 122, 8


@dataclass(frozen=True, slots=True)
class Preparation:
    blur: float = 0.0
    contrast: float = 1.0
    """The factor by which it is stretched for the network. The result is given the crop's contrast again."""

    def applied(self, crop: np.ndarray) -> np.ndarray:
        if self == Preparation():
            return crop
        images = as_planes(crop)
        offset = _offset(images, torch.tensor(self.contrast))
        images = blurred(images, self.blur) if self.blur else images
        return _stretched(images, self.contrast, offset)[0].byte().movedim(0, -1).contiguous().numpy()

    def undone(self, restored: np.ndarray, crop: np.ndarray) -> np.ndarray:
        """`crop` is what was `applied` to."""
        if self.contrast == 1:
            return restored
        offset = _offset(as_planes(crop), torch.tensor(self.contrast)).flatten().numpy()
        return (restored - offset) / np.float32(self.contrast)


def prepared(images: Tensor, blur: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
    """`Preparation.applied` for a batch, and the offsets that it added after the factor."""
    offset = _offset(images, contrast)
    return _stretched(blurred(images, blur), contrast, offset), offset


def _stretched(images: Tensor, contrast: float | Tensor, offset: Tensor) -> Tensor:
    return (images * contrast + offset).round().clamp(0, 255)


def _levels(images: Tensor) -> tuple[Tensor, Tensor]:
    """The darkest and the lightest parts, too coarsely for noise or a scratch to count."""
    coarse = luma(pooled(images, 32))
    return quantile(coarse, 0.01), quantile(coarse, 0.99)


def full_contrast(images: Tensor) -> Tensor:
    """(B, 1, 1, 1): the factor that gives the range of an ordinary photo."""
    low, high = _levels(images)
    return (_RANGE / (high - low + 1e-3)).clamp(1, _MOST_CONTRAST)


def _offset(images: Tensor, contrast: Tensor) -> Tensor:
    """A colour cast is not stretched with the rest, or it would leave the range."""
    (low, high), colour = _levels(images), mean(images)
    return (_MIDDLE - contrast * (low + high) / 2 - (contrast - 1) * (colour - luma(colour))) * (contrast > 1)


class PreparationNetwork(nn.Module):
    """Predicts the gain in PSNR of each of `BLURS`, and that of full contrast."""

    def __init__(self) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
            return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

        self.layers = nn.Sequential(
            *layer(20, 24, 1), *layer(24, 32, 2), *layer(32, 48, 2), *layer(48, 64, 2), *layer(64, 64, 1)
        )
        self.blurs = nn.Sequential(nn.Linear(2 * 64, 64), nn.ReLU(), nn.Linear(64, len(BLURS)))
        self.contrast = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))

    @staticmethod
    def inputs(images: Tensor) -> tuple[Tensor, Tensor]:
        """The middle of the face in grey, at one contrast whatever its own, and (B, 3) of its tone."""
        grey = luma(images)
        middle = grey[..., 144:432, 112:400]
        tone = torch.cat([*(level / 128 - 1 for level in _levels(images)), full_contrast(images).log()], 1)
        return (middle - mean(middle)) / deviation(pooled(grey, 32)).clamp(min=4), tone.flatten(1)

    def forward(self, grey: Tensor, tone: Tensor) -> Tensor:
        """(B, len(BLURS) + 1), in dB."""
        return self.gains(self.bands(grey), tone)

    @staticmethod
    def bands(grey: Tensor) -> Tensor:
        """These small differences need float32."""
        padded = F.pad(grey, (1, 1, 1, 1), "replicate")
        steps = padded[..., 1:-1, :].diff(n=2, dim=-1), padded[..., 1:-1].diff(n=2, dim=-2)
        # The double edges of shake and defocus lie under the noise, and show only in coarser bands.
        soft, softer, softest = (blurred(grey, sigma) for sigma in (1.5, 3.0, 5.0))
        bands = *steps, 4 * (soft - softer), 2 * (softer - softest)
        return torch.cat([grey, *(band.sign() * (40 * band.abs()).log1p() for band in bands)], 1)

    def gains(self, bands: Tensor, tone: Tensor) -> Tensor:
        x = self.layers(F.pixel_unshuffle(bands, 2).contiguous(memory_format=torch.channels_last))
        summary = torch.cat([mean(x), (mean(x.square()) + 1e-3).sqrt()], 1).flatten(1)
        return torch.cat([self.blurs(summary), self.contrast(tone)], 1).float()

    def choices(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The blur and the contrast, each (B, 1, 1, 1)."""
        gains, contrast = self(*self.inputs(images))[..., None, None], full_contrast(images)
        gain, best = gains[:, :-1].max(1, keepdim=True)
        stretch = (gains[:, -1:] > _LEAST_GAIN) & (contrast >= LEAST_CONTRAST)
        return torch.tensor(BLURS)[best] * (gain > _LEAST_GAIN), torch.where(stretch, contrast, 1.0)

    @torch.inference_mode()
    def choose(self, crop: np.ndarray) -> Preparation:
        return Preparation(*map(float, self.choices(as_planes(crop))))
