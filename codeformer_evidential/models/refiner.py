"""A last fusion, in pixels: it corrects the generator's face with the fine detail of the input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import convolution

_PATCH = 4
_VALUES = 3 * _PATCH**2
_OCTAVES = 5
_GAIN = 8.0
"""Fine detail is faint. This brings it to the scale that a new layer expects."""

_NOISY_FROM, _NOISY_AT = 0.05, 0.25

REFINER_STRIDE = 2 * _PATCH
"""A crop gets the same result as the whole face, away from its edges, if it is cut at multiples of this."""


def damage_profile(damaged: Tensor, decoded: Tensor) -> Tensor:
    """(B, 20): how blurred and noisy the input is beside the decoded face, octave by octave."""
    decoded = decoded.detach()
    change = damaged - decoded
    maps = torch.stack([decoded.mean(1), damaged.mean(1), change.mean(1), change[:, 0] - change[:, 2]], 1)
    energies = []
    for _ in range(_OCTAVES):
        squares = (maps[..., 1:-1, 1:-1] - F.avg_pool2d(maps, 3, 1)).square()
        # Unlike `mean`, pooling adds in the same order for any batch and any number of threads.
        rows = F.avg_pool2d(squares, (1, squares.shape[3]))
        energies.append(F.avg_pool2d(rows, (rows.shape[2], 1)).flatten(1))
        maps = F.avg_pool2d(maps, 2)
    own, given, changed, coloured = (torch.stack(energies, 1) + 1e-7).log().unbind(2)
    # The constants bring each near 0.
    return torch.cat([own + 8, given - own, changed - own, coloured - changed + 2], 1)


def cleanness(profile: Tensor) -> Tensor:
    """(B, 1, 1, 1): 1 for a clean input, and 0 for one whose real grain the refiner would take for detail.

    In the finest octave, an input that is only blurred differs from the decoded face by no more than that
    face holds there. Whatever exceeds it came with the input.
    """
    excess = profile[:, 2 * _OCTAVES, None, None, None]
    return ((_NOISY_AT - excess) / (_NOISY_AT - _NOISY_FROM)).clamp(0, 1)


class Steered(nn.Module):
    """A convolution whose channels are scaled and shifted by the damage."""

    def __init__(self, inputs: int, outputs: int, context: int, silu: bool = False) -> None:
        super().__init__()
        self.silu = silu
        self.conv = convolution(inputs, outputs)
        self.steer = nn.Linear(context, 2 * outputs)
        self.steer.weight.data *= 0.3

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.steer(context)[..., None, None].chunk(2, 1)
        x = torch.addcmul(shift, self.conv(x), 1 + scale)
        return F.silu(x) if self.silu else x


class Blocks(nn.Module):
    """Two residual blocks. They have no normalisation, so that crops can train them."""

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(Steered(width, width, context, silu=True) for _ in range(2))
        self.second = nn.ModuleList(convolution(width, width) for _ in range(2))
        for parameter in self.second.parameters():
            parameter.data *= 0.1

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        for first, second in zip(self.first, self.second, strict=True):
            x = second(first(x, context)) + x
        return x


class Refiner(nn.Module):
    """A U-Net of two levels. A new one changes nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Linear(4 * _OCTAVES, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.enter = Steered(2 * _VALUES, width, width)
        self.before = Blocks(width, width)
        self.down = nn.Conv2d(width, 2 * width, 3, stride=2)
        self.middle = Blocks(2 * width, width)
        self.up = convolution(2 * width, 4 * width, 1)
        self.after = Blocks(width, width)
        self.detail, self.gate = convolution(width, _VALUES), convolution(width, _VALUES, 1)
        for parameter in (*self.detail.parameters(), *self.gate.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, damaged: Tensor, decoded: Tensor, profile: Tensor) -> Tensor:
        """What to add to `decoded`. The pictures may be crops, but `profile` is of the whole face."""
        tone = F.avg_pool2d(F.avg_pool2d(decoded, _PATCH), 3, 1, 1, count_include_pad=False)
        tone = F.interpolate(tone, scale_factor=float(_PATCH))
        own, change = _fold((decoded - tone) * (_GAIN / 2) + tone / 4), _fold(damaged - decoded)
        context = self.context(profile)
        x = self.before(self.enter(torch.cat([own, change * _GAIN], 1), context), context)
        coarse = self.middle(self.down(F.pad(x, (0, 1, 0, 1))), context)
        x = self.after(x + F.pixel_shuffle(self.up(coarse), 2), context)
        correction = self.detail(x) / _GAIN + self.gate(x) * change
        return F.pixel_shuffle(correction * cleanness(profile), _PATCH)


def _fold(pictures: Tensor) -> Tensor:
    return F.pixel_unshuffle(pictures, _PATCH).contiguous(memory_format=torch.channels_last)
