"""Filters on batches of pictures, (B, C, H, W) float32, made of operators that any ONNX runtime has."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_FAINTEST = 3e-4
"""About four sigmas out. Subnormal weights would slow the products down."""


def as_planes(picture: np.ndarray) -> Tensor:
    """One picture or map as a batch, on its own scale."""
    return torch.from_numpy(np.array(np.moveaxis(np.atleast_3d(picture), -1, 0), np.float32, order="C"))[None]


def luma(rgb: Tensor) -> Tensor:
    """By ITU-R BT.601."""
    return 0.299 * rgb[:, :1] + 0.587 * rgb[:, 1:2] + 0.114 * rgb[:, 2:]


def pooled(images: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(images, images.shape[-1] // side)


def blurred(images: Tensor, sigma: float | Tensor) -> Tensor:
    """By a Gaussian that is cut off at the edges. A tensor is (B, 1, 1, 1), and 0 in it changes nothing."""

    def weights(side: int) -> Tensor:
        if isinstance(sigma, Tensor):
            kernel = (-(torch.arange(side) / (sigma + 1e-3)).square() / 2).exp()
            kernel = (kernel * (kernel > _FAINTEST))[
                :, :, 0, (torch.arange(side)[:, None] - torch.arange(side)).abs()
            ]
            return kernel / kernel.sum(-1, keepdim=True)
        return torch.from_numpy(_gaussian(side, sigma)).to(images.device)

    return weights(images.shape[-2]) @ images @ weights(images.shape[-1]).mT


@lru_cache(32)
def _gaussian(side: int, sigma: float) -> np.ndarray:
    kernel = np.exp(-np.square((np.arange(side)[:, None] - np.arange(side)) / (sigma + 1e-3)) / 2)
    kernel *= kernel > _FAINTEST
    return (kernel / kernel.sum(-1, keepdims=True)).astype(np.float32)


def quantile(values: Tensor, share: float) -> Tensor:
    """(B, 1, 1, 1): of all the values of each picture, by nearest rank."""
    flat = values.flatten(1)
    return flat.topk(round(share * (flat.shape[1] - 1)) + 1, largest=False).values[:, -1, None, None, None]


def mean(images: Tensor) -> Tensor:
    """(B, C, 1, 1)."""
    return images.mean((2, 3), keepdim=True)


def deviation(images: Tensor) -> Tensor:
    """(B, C, 1, 1)."""
    return mean((images - mean(images)).square()).sqrt()


def smoothstep(x: Tensor, low: float, high: float) -> Tensor:
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)
