"""What the risk head sees of a restoration. Pictures are (B, 3, 512, 512) RGB on the 0–255 scale.

All of it is measured in the face's own contrast, so a faded copy looks the same as its original.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.filters import as_planes, blurred, deviation, luma, mean, pooled
from .draft import MAP_SIZE, Draft

PICTURE_FEATURES = 20
GLOBAL_FEATURES = 5

_USUAL_DEVIATION = 55


def contrast_of(crops: Tensor) -> Tensor:
    """(B, 1, 1, 1): about 1 for an ordinary photo."""
    return deviation(luma(pooled(crops, 32))).clamp(min=4) / _USUAL_DEVIATION


def head_inputs(
    crops: Tensor,
    full: Tensor,
    amount: Tensor,
    signals: Tensor,
    settings: Tensor,
    fills: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Maps (B, PICTURE_FEATURES, 128, 128), the signals, and (B, GLOBAL_FEATURES), all of order 1.

    Args:
        amount, fills: (B, 1, 128, 128).
        settings: (B, 3): w, t and the blur of the preparation.
    """
    contrast = contrast_of(crops)
    before, after = luma(crops) / contrast, luma(full) / contrast
    old, new = ((pooled(x, MAP_SIZE) - mean(crops)) / contrast for x in (crops, full))
    change, small = new - old, (luma(old), luma(new))
    magnitudes = [
        *(pooled(each, MAP_SIZE) for grey in (before, after) for each in _slope_and_bend(grey)),
        *(_slope_and_bend(grey)[1] / 4 for grey in small),
        pooled((after - before).abs(), MAP_SIZE),
        change.abs().mean(1, keepdim=True),
        *(_slope_and_bend(_chroma(x))[0].sum(1, keepdim=True) for x in (old, new)),
    ]
    signed = [
        *(grey / 64 for grey in small),
        _chroma(new) / 32,
        luma(change).div(10).tanh(),
        _chroma(change).div(10).tanh(),
    ]
    fills = torch.zeros_like(amount) if fills is None else 4 * fills
    maps = torch.cat(
        [(torch.cat(magnitudes, 1) + 0.4).log(), *signed, 2 * amount - 1, fills, blurred(fills, 2.5)], 1
    )
    # Beyond a few dozen codes, blending more changes nothing that shows.
    w, top_t, blur = settings.split(1, 1)
    chosen = 2 * w - 1, top_t.clamp(max=32).log() / 2 - 1, blur.sqrt()
    return maps, signals, torch.cat([*chosen, *(_anisotropy(pooled(before, side)) for side in (256, 64))], 1)


def inputs_of(draft: Draft) -> tuple[Tensor, Tensor, Tensor]:
    assert draft.signals is not None
    amount = pooled(as_planes(draft.amount), MAP_SIZE)
    settings = torch.tensor(
        [[draft.fidelity, min(draft.top_t, 32), draft.preparation.blur]], dtype=torch.float32
    )
    return head_inputs(
        as_planes(draft.crop),
        as_planes(draft.full),
        amount,
        torch.tensor(draft.signals)[None],
        settings,
        None if draft.fills is None else as_planes(draft.fills),
    )


def _chroma(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, 1)
    return torch.cat([red - green, blue - (red + green) / 2], 1)


def _neighbours(x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    x = F.pad(x, (1, 1, 1, 1), "replicate")
    return x[..., 1:-1, :-2], x[..., 1:-1, 2:], x[..., :-2, 1:-1], x[..., 2:, 1:-1]


def _slope_and_bend(x: Tensor) -> tuple[Tensor, Tensor]:
    left, right, above, below = _neighbours(x)
    slope = ((right - left).square_() + (below - above).square_()).sqrt_() / 2
    return slope, (left + right + above + below - 4 * x).abs_()


def _anisotropy(grey: Tensor) -> Tensor:
    """(B, 1): how far the edges keep to one direction, as they do after camera shake."""
    left, right, above, below = _neighbours(grey)
    across, down = right - left, below - above
    energy = across.square() + down.square()
    weight = 1 / (energy + mean(energy) / 4 + 1e-3)
    cosine, sine = mean((across.square() - down.square()) * weight), mean(2 * across * down * weight)
    return 8 * (cosine.square() + sine.square()).sqrt().flatten(1)
