"""From stored faces to training pairs, on the training device. Each sample has its own random numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.degradation import apply_damage
from ..data.presets import draw_damage
from ..data.toning import luma, tone_by
from .config import Augmentation

Item = TypeVar("Item")


class Stream(IntEnum):
    """What random numbers are for, so that no two uses share them."""

    AUGMENT, PRESET, DAMAGE, FIDELITY, TOP_T, STEP, RESTART, MEMORY = range(1, 9)


def random_for(seed: int, stream: Stream, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, number])


@dataclass(frozen=True, slots=True)
class Samples:
    """Clean faces, (B, 3, 512, 512) RGB in [−1, 1], and their numbers in the whole run."""

    clean: Tensor
    numbers: Sequence[int]
    seed: int

    @classmethod
    def of(cls, faces: Tensor, numbers: Sequence[int], seed: int, device: torch.device) -> Self:
        return cls(faces.to(device).float().div_(127.5).sub_(1), numbers, seed)

    def _generators(self, stream: Stream) -> list[np.random.Generator]:
        return [random_for(self.seed, stream, number) for number in self.numbers]

    def draw(self, stream: Stream, choices: Sequence[Item]) -> list[Item]:
        return [choices[int(generator.integers(len(choices)))] for generator in self._generators(stream)]

    def damaged(self, presets: Sequence[str]) -> Tensor:
        seeds = [int(generator.integers(2**62)) for generator in self._generators(Stream.DAMAGE)]
        return apply_damage(self.clean, list(map(draw_damage, self.draw(Stream.PRESET, presets), seeds)))

    def augmented(self, settings: Augmentation) -> Self:
        rows = np.stack([generator.random(13, np.float32) for generator in self._generators(Stream.AUGMENT)])
        mirror, jitter, toning, moves, colours = torch.from_numpy(rows).split([1, 1, 2, 4, 5], 1)
        device = self.clean.device
        clean = torch.where(mirror.to(device)[..., None, None] < 0.5, self.clean.flip(3), self.clean)
        if len(chosen := (jitter[:, 0] < settings.jitter).nonzero()[:, 0]):
            moves, colours = (2 * draws[chosen].to(device) - 1 for draws in (moves, colours))
            chosen = chosen.to(device)
            clean[chosen] = _recolour(_move(clean[chosen], moves), colours)
        return type(self)(tone_by(clean, settings.monochrome, toning), self.numbers, self.seed)


def _move(faces: Tensor, draws: Tensor) -> Tensor:
    """As far as alignment errs on a damaged photo: 8% in size, 5° and 15 pixels."""
    zoom, angle, right, down = (draws * draws.new_tensor([0.08, 0.087, 0.06, 0.06])).T
    cos, sin = (1 + zoom) * angle.cos(), (1 + zoom) * angle.sin()
    matrices = torch.stack([cos, -sin, right, sin, cos, down], 1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, list(faces.shape), align_corners=False)
    return F.grid_sample(faces, grid, "bicubic", "reflection", align_corners=False)


def _recolour(faces: Tensor, draws: Tensor) -> Tensor:
    saturation, gamma, gains = draws[..., None, None].split([1, 1, 3], 1)
    faded = torch.lerp(luma(faces), faces, 0.95 + 0.2 * saturation)
    levels = (faded / 2 + 0.5).clamp(0, 1) ** (0.2 * gamma).exp() * (1 + 0.04 * gains)
    return levels.clamp(max=1) * 2 - 1
