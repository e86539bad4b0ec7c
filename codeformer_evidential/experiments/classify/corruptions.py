"""The 19 kinds of corruption of Hendrycks and Dietterich (2019), made anew for pictures of about 32 pixels.

Each takes (N, C, H, W) in [0, 1] and a level from 0.2 to 1. They are not the published -C data sets.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SEVERITIES = 1, 2, 3, 4, 5
_OFFSETS = torch.arange(-4.0, 5.0)
_SQUARES = _OFFSETS[:, None] ** 2 + _OFFSETS**2


def _filtered(x: Tensor, kernel: Tensor) -> Tensor:
    weight = (kernel / kernel.sum()).expand(x.shape[1], 1, -1, -1)
    return F.conv2d(F.pad(x, (4,) * 4, "replicate"), weight, groups=x.shape[1])


def _blurred(x: Tensor, sigma: float) -> Tensor:
    return _filtered(x, (-_SQUARES / (2 * sigma**2)).exp())


def _streaked(x: Tensor, length: float) -> Tensor:
    def line(angle: float) -> Tensor:
        across = _OFFSETS[:, None] * math.cos(angle) - _OFFSETS * math.sin(angle)
        return (1 - across.abs()).clamp(min=0) * (length / 2 + 0.5 - _SQUARES.sqrt()).clamp(0, 1)

    return torch.cat([_filtered(part, line(math.pi * float(torch.rand(())))) for part in x.split(16)])


def _field(x: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Smooth noise of about unit variance, with `cells` bumps across a picture."""
    return F.interpolate(torch.randn(len(x), channels, cells, cells), x.shape[2:], mode="bicubic")


def _warped(x: Tensor, pixels: Tensor | None = None, zoom: float = 1) -> Tensor:
    grid = F.affine_grid(torch.eye(2, 3).expand(len(x), -1, -1) / zoom, list(x.shape), align_corners=False)
    moved = grid if pixels is None else grid + 2 * pixels.permute(0, 2, 3, 1) / x.shape[3]
    return F.grid_sample(x, moved, padding_mode="border", align_corners=False)


def _glass(x: Tensor, level: float) -> Tensor:
    jumps = (torch.randn(len(x), 2, *x.shape[2:]) * (0.3 + 0.7 * level)).round()
    return _blurred(_warped(x, jumps), 0.4)


def _snow(x: Tensor, level: float) -> Tensor:
    flakes = (torch.rand_like(x[:, :1]) < 0.06 * level).float()
    return x + 0.2 * level * (1 - x) + 2.5 * _streaked(flakes, 4)


def _frost(x: Tensor, level: float) -> Tensor:
    crystals = ((-4 * _field(x, 8).abs()).exp() + (-4 * _field(x, 16).abs()).exp()).clamp(max=1)
    return x.lerp(0.5 + 0.5 * crystals, 0.55 * level)


def _fog(x: Tensor, level: float) -> Tensor:
    cloud = (_field(x, 2) + _field(x, 4) / 2 + _field(x, 8) / 4).sigmoid()
    return (x + 1.5 * level * cloud) / (1 + 1.5 * level)


def _saturate(x: Tensor, level: float) -> Tensor:
    """A grey picture has no colour, so its tones are driven to white instead."""
    centre = x.mean(1, keepdim=True) if x.shape[1] == 3 else 0
    return centre + (x - centre) * (1 + 3 * level)


def _pixelate(x: Tensor, level: float) -> Tensor:
    size = [max(1, round(side * (1 - 0.6 * level))) for side in x.shape[2:]]
    small = F.interpolate(x, size, mode="bilinear", antialias=True)
    return F.interpolate(small, x.shape[2:], mode="nearest-exact")


def _jpeg(x: Tensor, level: float) -> Tensor:
    quality = cv2.IMWRITE_JPEG_QUALITY, round(80 * 0.12**level)
    pictures = (x * 255).round().byte().flip(1).permute(0, 2, 3, 1).contiguous().numpy()
    saved = (cv2.imencode(".jpg", picture, quality)[1] for picture in pictures)
    loaded = np.array([cv2.imdecode(each, cv2.IMREAD_UNCHANGED) for each in saved]).reshape(pictures.shape)
    return torch.from_numpy(loaded).permute(0, 3, 1, 2).flip(1) / 255


CORRUPTIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "gaussian_noise": lambda x, level: x + 0.15 * level * torch.randn_like(x),
    "shot_noise": lambda x, level: torch.poisson(x * 20 / level**2) * level**2 / 20,
    "impulse_noise": lambda x, level: x.where(torch.rand_like(x) > 0.08 * level, torch.rand_like(x).round()),
    "speckle_noise": lambda x, level: x * (1 + 0.3 * level * torch.randn_like(x)),
    "gaussian_blur": lambda x, level: _blurred(x, 0.3 + level),
    "defocus_blur": lambda x, level: _filtered(x, (1 + 1.8 * level - _SQUARES.sqrt()).clamp(0, 1)),
    "glass_blur": _glass,
    "motion_blur": lambda x, level: _streaked(x, 1 + 7 * level),
    "zoom_blur": lambda x, level: torch.stack([_warped(x, zoom=1 + level * n / 20) for n in range(7)]).mean(
        0
    ),
    "snow": _snow,
    "frost": _frost,
    "fog": _fog,
    "spatter": lambda x, level: x.lerp(
        torch.tensor(0.35), (4 * (_field(x, 10) - 2 + 1.3 * level)).clamp(0, 1)
    ),
    "brightness": lambda x, level: x + 0.35 * level,
    "contrast": lambda x, level: x.lerp(x.mean((2, 3), keepdim=True), 0.85 * level),
    "saturate": _saturate,
    "elastic_transform": lambda x, level: _warped(x, 1.5 * level * _field(x, 5, 2)),
    "pixelate": _pixelate,
    "jpeg_compression": _jpeg,
}


def corrupted(pictures: Tensor, name: str, severity: int) -> Tensor:
    """uint8 in and out. Every model is shown the same result."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        changed = CORRUPTIONS[name](pictures / 255, severity / len(SEVERITIES))
    return (changed.clamp(0, 1) * 255).round().byte()
