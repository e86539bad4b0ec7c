"""The losses of codecs, on any device. Pictures are (B, 3, 16m, 16n) RGB from 0 to 255.

`jpeg` is baseline 4:2:0 JPEG. The others have their codecs' kind of transform, but none's exact tables.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .draws import upload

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
    return {name: upload(constant, device) for name, constant in constants.items()}


def _mix_channels(name: str, images: Tensor) -> Tensor:
    return (_constants(images.device)[name] @ images.flatten(2)).view(images.shape)


def _block_coded(images: Tensor, quantise: Callable[[Tensor, str], Tensor]) -> Tensor:
    """`quantise` takes the 8×8 blocks' coefficients, (B, C, H / 8, W / 8, 64), and the planes' name."""
    dct = _constants(images.device)["dct"]

    def coded(planes: Tensor, name: str) -> Tensor:
        blocks = rearrange(planes, "b c (h y) (w x) -> b c h w (y x)", y=8, x=8)
        return rearrange(quantise(blocks @ dct.T, name) @ dct, "b c h w (y x) -> b c (h y) (w x)", y=8)

    planes = _mix_channels("to_ycbcr", images.round() - 128).round()
    luma, chroma = coded(planes[:, :1], "luma"), coded(F.avg_pool2d(planes[:, 1:], 2), "chroma")
    planes = torch.cat([luma, F.interpolate(chroma, scale_factor=2.0, mode="bilinear")], 1)
    return (_mix_channels("to_rgb", planes.clamp(-128, 127)) + 128).round().clamp(0, 255)


def jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """Save and reopen. `quality` is (B,) integers, 1–100."""
    # libjpeg's integer scaling of the tables.
    percent = torch.where(quality < 50, 5000 // quality, 200 - 2 * quality).view(-1, 1, 1, 1, 1)

    def quantise(blocks: Tensor, name: str) -> Tensor:
        steps = ((_constants(images.device)[name] * percent + 50) // 100).clamp(1, 255)
        return (blocks / steps).round() * steps

    return _block_coded(images, quantise)


def _dead_zone(values: Tensor, step: Tensor) -> Tensor:
    """Modern encoders round towards 0, which costs fewer bits."""
    return (values / step + values.sign() / 3).trunc() * step


def flat_quantised(images: Tensor, step: Tensor) -> Tensor:
    """As H.264 and WebP before their deblocking: one `step`, (B, 1, 1, 1), for all frequencies.

    They predict a block's mean from its neighbours, so it keeps finer levels.
    """

    def quantise(blocks: Tensor, name: str) -> Tensor:
        steps = step[..., None] / (2 if name == "chroma" else 1)
        return torch.cat(
            [(blocks[..., :1] * 4 / steps).round() * steps / 4, _dead_zone(blocks[..., 1:], steps)], -1
        )

    return _block_coded(images, quantise)


def _lift(bands: Tensor, sign: int) -> Tensor:
    """One level of LeGall's 5/3 wavelet along the last dimension, in place of the samples; −1 undoes it."""
    even, odd = bands[..., ::2], bands[..., 1::2]
    for predicts in (True, False)[::sign]:
        if predicts:
            odd = odd.add(even + torch.cat([even[..., 1:], even[..., -1:]], -1), alpha=-sign / 2)
        else:
            even = even.add(odd + torch.cat([odd[..., :1], odd[..., :-1]], -1), alpha=sign / 4)
    return torch.stack([even, odd], -1).flatten(-2)


def wavelet_coded(images: Tensor, step: Tensor) -> Tensor:
    """As JPEG 2000: four levels of wavelets, of which the finest has this `step`, (B, 1, 1, 1)."""

    def coded(planes: Tensor, step: Tensor, levels: int) -> Tensor:
        bands = _lift(_lift(planes, 1).mT, 1)
        coarse, bands = bands[..., ::2, ::2], _dead_zone(bands, step)
        bands[..., ::2, ::2] = coded(coarse, step / 1.8, levels - 1) if levels > 1 else coarse
        return _lift(_lift(bands, -1).mT, -1)

    return _mix_channels("to_rgb", coded(_mix_channels("to_ycbcr", images), step, 4).contiguous())
