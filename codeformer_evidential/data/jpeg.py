"""The losses of a baseline 4:2:0 JPEG, on a batch and on any device."""

import math
from functools import cache

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

MACROBLOCK = 16

# ITU-T T.81, tables K.1 and K.2.
_LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_CHROMA_CORNER = ((17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99))
_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_TO_RGB = ((1.0, 0.0, 1.402), (1.0, -0.344136, -0.714136), (1.0, 1.772, 0.0))


@cache
def _constants(device: torch.device) -> dict[str, Tensor]:
    index = torch.arange(8.0)
    cosines = torch.cos(index[:, None] * (2 * index + 1) * math.pi / 16) / 2
    cosines[0] /= math.sqrt(2)
    constants = {
        "dct": torch.kron(cosines, cosines),
        "luma": torch.tensor(_LUMA_STEPS).flatten(),
        "chroma": F.pad(torch.tensor(_CHROMA_CORNER), (0, 4, 0, 4), value=99).flatten(),
        "to_ycbcr": torch.tensor(_TO_YCBCR),
        "to_rgb": torch.tensor(_TO_RGB),
    }
    return {name: constant.to(device) for name, constant in constants.items()}


def _quantise(planes: Tensor, base_steps: Tensor, quality: Tensor) -> Tensor:
    # libjpeg's integer scaling of the tables.
    percent = torch.where(quality < 50, 5000 // quality, 200 - 2 * quality).view(-1, 1, 1, 1, 1)
    steps = ((base_steps * percent + 50) // 100).clamp(1, 255)
    dct = _constants(planes.device)["dct"]
    blocks = rearrange(planes, "b c (h y) (w x) -> b c h w (y x)", y=8, x=8)
    blocks = ((blocks @ dct.T / steps).round() * steps) @ dct
    return rearrange(blocks, "b c h w (y x) -> b c (h y) (w x)", y=8)


def _mix_channels(matrix: Tensor, images: Tensor) -> Tensor:
    return (matrix @ images.flatten(2)).view(images.shape)


def jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """Save and reopen. `images` are (B, 3, 16m, 16n) RGB from 0 to 255; `quality` is (B,) integers, 1–100."""
    constants = _constants(images.device)
    planes = _mix_channels(constants["to_ycbcr"], images.round() - 128).round()
    luma = _quantise(planes[:, :1], constants["luma"], quality)
    chroma = _quantise(F.avg_pool2d(planes[:, 1:], 2), constants["chroma"], quality)
    planes = torch.cat([luma, F.interpolate(chroma, scale_factor=2.0, mode="bilinear")], 1)
    return (_mix_channels(constants["to_rgb"], planes.clamp(-128, 127)) + 128).round().clamp(0, 255)
