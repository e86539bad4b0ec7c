"""Random numbers for a batch. The host draws each face's own, and sends them without waiting."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .presets import Effect


def upload(values: ArrayLike | Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A plain copy to a GPU waits for all the work that is queued there. One from pinned memory does not."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    # On MPS, a non-blocking copy may read the host's memory after it has been freed.
    return tensor.to(device, non_blocking=device.type != "mps")


def seeded_noise(shape: Sequence[int], seed: int, device: torch.device) -> Tensor:
    """Made on the device, so a seed gives other values on a GPU than on a CPU."""
    return torch.randn(shape, generator=torch.Generator(device).manual_seed(seed), device=device)


class Draws:
    """One effect's parameters, as tensors with the faces along the first of four dimensions."""

    def __init__(self, effects: Sequence[Effect], device: torch.device) -> None:
        self.faces = [(np.random.default_rng(effect.seed), effect.severity) for effect in effects]
        self.device = device

    def each(self, draw: Callable[[np.random.Generator, float], ArrayLike]) -> Tensor:
        """`draw(generator, severity)` gives a number, one for each channel, or (C, H, W)."""
        values = np.stack([draw(*face) for face in self.faces])
        return upload(values.reshape(values.shape + (1,) * (4 - values.ndim)), self.device, torch.float32)

    def level(self, slight: float, severe: float) -> Tensor:
        return self.each(lambda _, severity: slight * (severe / slight) ** severity)

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.each(lambda rng, _: rng.uniform(low, high, channels))

    def choice(self, *values: ArrayLike) -> Tensor:
        return self.each(lambda rng, _: values[rng.integers(len(values))])

    def noise(self, *shape: int) -> Tensor:
        return torch.stack(
            [seeded_noise(shape, int(rng.integers(2**62)), self.device) for rng, _ in self.faces]
        )
