"""CodeFormer's degradation: blur, shrink, noise, JPEG, enlarge. Inside, values run from 0 to 255."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..media.tone import is_monochrome
from .jpeg import MACROBLOCK, jpeg
from .marks import faded, with_strokes
from .presets import Damage, draw_damage

_BLUR_RADIUS = 20
# 512 + 2 × 32 has only small prime factors, which suits the FFT.
_BLUR_MARGIN = 32
# A picture is often cropped between saves, which moves the block grid.
_GRID_SHIFT = 3


def degrade(images: Tensor, preset: str, generator: torch.Generator) -> Tensor:
    """Damage each face at random, on the device that holds it.

    Args:
        images: (B, 3, 512, 512) RGB in [−1, 1].
        preset: a name in `PRESETS`.
        generator: on the CPU. One number is drawn a face, so the result does not depend on the batching.

    Returns:
        The same shape and range in float32, rounded to 8-bit levels.
    """
    seeds = [int(torch.randint(2**62, (), generator=generator)) for _ in images]
    grey = map(is_monochrome, (images.detach().float().cpu().movedim(1, -1).numpy() + 1) * 127.5)
    return apply_damage(images, [draw_damage(preset, *each) for each in zip(seeds, grey, strict=True)])


@torch.no_grad()
def apply_damage(images: Tensor, damages: Sequence[Damage]) -> Tensor:
    if images.device.type != "cpu":
        return _apply_together(images, damages)
    # One face fits the CPU's cache, and needs no padding to the size of the largest.
    return torch.cat([_apply_together(x[None], [damage]) for x, damage in zip(images, damages, strict=True)])


def _apply_together(images: Tensor, damages: Sequence[Damage]) -> Tensor:
    with torch.autocast(images.device.type, enabled=False):
        images = images.float().contiguous()
        blurred = _blur((images + 1) * 127.5, damages)
        small = [
            _add_noise(_shrink(face[None], damage), damage)
            for face, damage in zip(blurred, damages, strict=True)
        ]
        enlarged = [F.interpolate(x, images.shape[2:], mode="bilinear") for x in _save(small, damages)]
        damaged = torch.cat(enlarged).round_().clamp_(0, 255).div_(127.5).sub_(1)
        for face, damage in zip(damaged, damages, strict=True):
            for mark, seed in ((faded, damage.fading_seed), (with_strokes, damage.stroke_seed)):
                if seed is not None:
                    face.copy_(mark(face, seed))
        return damaged


def _gaussian(blur: tuple[float, float, float] | None) -> Tensor:
    offset = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1.0)
    # A sigma this small leaves only the central tap.
    sigma, sigma_across, angle = torch.tensor(blur or (0.01, 0.01, 0.0))
    along = angle.cos() * offset + angle.sin() * offset[:, None]
    across = angle.cos() * offset[:, None] - angle.sin() * offset
    exponent = -((along / sigma) ** 2 + (across / sigma_across) ** 2) / 2
    return exponent.flatten().softmax(0).view(1, *exponent.shape)


def _blur(images: Tensor, damages: Sequence[Damage]) -> Tensor:
    if not any(damage.blur for damage in damages):
        return images
    kernels = torch.stack([_gaussian(damage.blur) for damage in damages]).to(images.device)
    padded = F.pad(images, (_BLUR_MARGIN,) * 4, "reflect")
    size, start = padded.shape[2:], _BLUR_MARGIN + _BLUR_RADIUS
    blurred = torch.fft.irfft2(torch.fft.rfft2(padded).mul_(torch.fft.rfft2(kernels, size)), size)
    return blurred[..., start : start + images.shape[2], start : start + images.shape[3]]


def _shrink(face: Tensor, damage: Damage) -> Tensor:
    size = [int(side / damage.shrink) for side in face.shape[2:]]
    return F.interpolate(
        face, size, mode="bicubic" if damage.antialias else "bilinear", antialias=damage.antialias
    )


def _add_noise(face: Tensor, damage: Damage) -> Tensor:
    if damage.noise:
        # Drawn on the CPU, so that a seed means the same damage on every device.
        noise = torch.randn(face.shape, generator=torch.Generator().manual_seed(damage.noise_seed))
        face = face + damage.noise * (noise[:, :1] if damage.grain else noise).to(face.device)
    return face.round().clamp(0, 255)


def _save(faces: list[Tensor], damages: Sequence[Damage]) -> list[Tensor]:
    """Each round of JPEG runs once, on the faces that have it, padded to one size."""
    for turn in range(max(len(damage.qualities) for damage in damages)):
        chosen = [index for index, damage in enumerate(damages) if turn < len(damage.qualities)]
        shift = turn * _GRID_SHIFT
        # At least one pixel of padding, or the edge's chroma would depend on the other faces' sizes.
        side = ((max(max(faces[index].shape[2:]) for index in chosen) + shift) // MACROBLOCK + 1) * MACROBLOCK
        canvas = torch.cat([_pad(faces[index], shift, side) for index in chosen])
        quality = torch.tensor([damages[index].qualities[turn] for index in chosen], device=canvas.device)
        for index, saved in zip(chosen, jpeg(canvas, quality), strict=True):
            height, width = faces[index].shape[2:]
            faces[index] = saved[None, :, shift : shift + height, shift : shift + width]
    return faces


def _pad(face: Tensor, shift: int, side: int) -> Tensor:
    height, width = face.shape[2:]
    return F.pad(face, (shift, side - shift - width, shift, side - shift - height), "replicate")
