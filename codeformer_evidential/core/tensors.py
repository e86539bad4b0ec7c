"""Between pictures and the tensors that networks take and give."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .errors import RestorationError


class NotFiniteError(RestorationError):
    def __init__(self) -> None:
        super().__init__("The network's output is not finite. Check the weights.")


def to_batch(crops: Sequence[np.ndarray], device: torch.device | str = "cpu") -> Tensor:
    """RGB uint8 crops as the network's input. They travel to the device as bytes."""
    batch = torch.from_numpy(np.stack(crops))
    if torch.device(device).type == "cuda":
        batch = batch.pin_memory().to(device, non_blocking=True)
    return batch.to(device).permute(0, 3, 1, 2) / 127.5 - 1


def to_pixels(images: Tensor) -> np.ndarray:
    """The network's output as (B, 512, 512, 3) float32 in [0, 255]."""
    require_finite(images)
    return images.float().add(1).mul_(127.5).clamp_(0, 255).movedim(1, -1).contiguous().cpu().numpy()


def require_finite(values: Tensor) -> None:
    # A sum keeps every NaN and infinity, and is several times quicker than `isfinite` on each value.
    if not values.sum().isfinite():
        raise NotFiniteError
