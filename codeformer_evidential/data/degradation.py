"""CodeFormer's degradation (blur, shrink, noise, JPEG, enlarge), with real faults between its steps.

Inside, values run from 0 to 255. The host decides all that branches, so it never waits for the device.
"""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..media.colour_guard import is_monochrome
from .codecs import MACROBLOCK, jpeg
from .draws import Draws, seeded_noise, upload
from .effects import OF_THE_FILE, OF_THE_PRINT, OF_TONE, Fault, convolve
from .marks import faded, with_strokes
from .presets import Damage, draw_damage
from .toning import luma

_BLUR_RADIUS = 20
# A picture is often cropped between saves, which moves the block grid.
_GRID_SHIFT = 3


def degrade(images: Tensor, preset: str, generator: torch.Generator) -> Tensor:
    """Damage each face at random, on the device that holds it.

    Args:
        images: (B, 3, 512, 512) RGB in [−1, 1].
        preset: a name in `KINDS`.
        generator: on the CPU. One number is drawn a face, so the result does not depend on the batching.

    Returns:
        The same shape and range in float32, rounded to 8-bit levels.
    """
    return degraded_pair(images, preset, generator)[0]


def degraded_pair(images: Tensor, preset: str, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """`degrade`'s result, and what it should be restored to: `images`, in any tone that the damage gave."""
    seeds = [int(torch.randint(2**62, (), generator=generator)) for _ in images]
    small = F.adaptive_avg_pool2d(images.detach().float().cpu(), 32)
    grey = is_monochrome((small + 1) * 127.5).flatten().tolist()
    return apply_damage(images, [draw_damage(preset, *each) for each in zip(seeds, grey, strict=True)])


@torch.no_grad()
def apply_damage(images: Tensor, damages: Sequence[Damage]) -> tuple[Tensor, Tensor]:
    """The damaged faces and their targets."""
    if images.device.type != "cpu":
        return _apply_together(images, damages)
    # One face fits the CPU's cache, and needs no padding to the size of the largest.
    pairs = [_apply_together(x[None], [damage]) for x, damage in zip(images, damages, strict=True)]
    return torch.cat([pair[0] for pair in pairs]), torch.cat([pair[1] for pair in pairs])


def _apply_together(images: Tensor, damages: Sequence[Damage]) -> tuple[Tensor, Tensor]:
    with torch.autocast(images.device.type, enabled=False):
        target = images.float().contiguous()
        if any(damage.effects.keys() & OF_TONE for damage in damages):
            toned = _with_faults(list(((target + 1) * 127.5).split(1)), damages, OF_TONE)
            changed = upload([bool(damage.effects.keys() & OF_TONE) for damage in damages], target.device)
            target = torch.where(changed.view(-1, 1, 1, 1), _to_unit(torch.cat(toned)), target)
        faces = _with_faults(list(_blur((target + 1) * 127.5, damages).split(1)), damages, OF_THE_PRINT)
        faces = [
            _add_noise(_shrink(face, damage), damage) for face, damage in zip(faces, damages, strict=True)
        ]
        faces = _save(_with_faults(faces, damages, OF_THE_FILE), damages)
        faces = [
            F.interpolate(x, target.shape[2:], mode=d.enlarge) for x, d in zip(faces, damages, strict=True)
        ]
        damaged = _to_unit(torch.cat(faces))
        for index, damage in enumerate(damages):
            for mark, seed in ((faded, damage.fading_seed), (with_strokes, damage.stroke_seed)):
                if seed is not None:
                    damaged[index] = mark(damaged[index], seed)
        return damaged, target


def _to_unit(levels: Tensor) -> Tensor:
    return levels.round_().clamp_(0, 255).div_(127.5).sub_(1)


def _with_faults(faces: list[Tensor], damages: Sequence[Damage], faults: Mapping[str, Fault]) -> list[Tensor]:
    """Each fault runs once, on the faces that have it, padded to one size."""
    for name, fault in faults.items():
        if not (chosen := [index for index, damage in enumerate(damages) if name in damage.effects]):
            continue
        side = -(-max(max(faces[index].shape[2:]) for index in chosen) // MACROBLOCK) * MACROBLOCK
        before = torch.cat([_pad(faces[index], 0, side) for index in chosen])
        after = fault(before, Draws([damages[index].effects[name] for index in chosen], before.device))
        grey = [damages[index].monochrome and faults is not OF_TONE for index in chosen]
        if any(grey):
            after = (before + luma(after - before)).where(upload(grey, after.device).view(-1, 1, 1, 1), after)
        for index, face in zip(chosen, after.clamp(0, 255).split(1), strict=True):
            faces[index] = face[..., : faces[index].shape[2], : faces[index].shape[3]]
    return faces


def _gaussians(blurs: Sequence[tuple[float, float, float] | None]) -> Tensor:
    offset = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1.0)
    # A sigma this small leaves only the central tap.
    sigma, sigma_across, angle = torch.tensor([x or (0.01, 0.01, 0.0) for x in blurs]).T[
        ..., None, None, None
    ]
    along = angle.cos() * offset + angle.sin() * offset[:, None]
    across = angle.cos() * offset[:, None] - angle.sin() * offset
    exponent = -((along / sigma) ** 2 + (across / sigma_across) ** 2) / 2
    return exponent.flatten(1).softmax(1).view(exponent.shape)


def _blur(images: Tensor, damages: Sequence[Damage]) -> Tensor:
    if not any(damage.blur for damage in damages):
        return images
    return convolve(images, upload(_gaussians([damage.blur for damage in damages]), images.device))


def _shrink(face: Tensor, damage: Damage) -> Tensor:
    size = [int(side / damage.shrink) for side in face.shape[2:]]
    return F.interpolate(
        face, size, mode="bicubic" if damage.antialias else "bilinear", antialias=damage.antialias
    )


def _add_noise(face: Tensor, damage: Damage) -> Tensor:
    if damage.noise:
        noise = seeded_noise(face.shape, damage.noise_seed, face.device)
        face = face + damage.noise * (noise[:, :1] if damage.grain or damage.monochrome else noise)
    return face.round().clamp(0, 255)


def _save(faces: list[Tensor], damages: Sequence[Damage]) -> list[Tensor]:
    """Each round of JPEG runs once, on the faces that have it, padded to one size."""
    for turn in range(max(len(damage.qualities) for damage in damages)):
        chosen = [index for index, damage in enumerate(damages) if turn < len(damage.qualities)]
        shift = turn * _GRID_SHIFT
        # At least one pixel of padding, or the edge's chroma would depend on the other faces' sizes.
        side = ((max(max(faces[index].shape[2:]) for index in chosen) + shift) // MACROBLOCK + 1) * MACROBLOCK
        canvas = torch.cat([_pad(faces[index], shift, side) for index in chosen])
        quality = upload([damages[index].qualities[turn] for index in chosen], canvas.device)
        for index, saved in zip(chosen, jpeg(canvas, quality), strict=True):
            height, width = faces[index].shape[2:]
            faces[index] = saved[None, :, shift : shift + height, shift : shift + width]
    return faces


def _pad(face: Tensor, shift: int, side: int) -> Tensor:
    height, width = face.shape[2:]
    return F.pad(face, (shift, side - shift - width, shift, side - shift - height), "replicate")
