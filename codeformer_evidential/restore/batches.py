"""Tensors in and out, for pipelines that hold their pictures in torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError
from .heatmaps import photo_map
from .results import Face, Result


@dataclass(frozen=True, slots=True)
class Batch:
    """On the input's device."""

    images: Tensor
    """(B, 3, H, W) float32 RGB in [0, 1]."""

    risk: Tensor
    """(B, 1, H, W) float32: the expected error on the 0–255 scale, in place. 0 where there is no face."""

    faces: tuple[tuple[Face, ...], ...]

    @classmethod
    def of(cls, results: Sequence[Result], device: torch.device) -> Self:
        images = np.stack([each.image / np.float32(np.iinfo(each.image.dtype).max) for each in results])
        risk = np.stack([photo_map(each) for each in results])[:, None]
        faces = tuple(each.faces for each in results)
        return cls(
            torch.from_numpy(images).movedim(-1, 1).to(device), torch.from_numpy(risk).to(device), faces
        )


def check_batch(images: object) -> None:
    """Its range is checked as each picture is read."""
    if not (isinstance(images, Tensor) and images.ndim == 4 and images.shape[1] == 3 and len(images)):
        found = (
            f"has the shape {tuple(images.shape)}"
            if isinstance(images, Tensor)
            else f"is a {type(images).__name__}"
        )
        raise InputError(f"The batch {found}, but must be a tensor (B, 3, H, W), RGB in [0, 1].")
