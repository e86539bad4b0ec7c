"""Telling a face that needs no restoring from a blurred, noisy or blocky one."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.filters import as_planes, blurred, luma, quantile, smoothstep

_FEATURES = ..., slice(176, 432), slice(144, 368)
_CELL = 16
_EDGES = 0.805
"""The share of the cells that are not flat."""


def sharpness(crops: Tensor, restored: Tensor, holes: np.ndarray | None = None) -> Tensor:
    """(B, 1, 1, 1): 1 if restoring could only soften the crop, 0 if it is damaged. Both are RGB, 0–255.

    Each ramp lies between the values of clean and of damaged FFHQ faces. A crop's `holes` are passed over.
    """
    whole = None if holes is None else _cell_means(as_planes(holes)[_FEATURES])[0] < 1e-3
    if whole is not None and whole.float().mean() < 0.25:
        return torch.zeros(1, 1, 1, 1)
    detail, noise, evenness = _readings(luma(crops[_FEATURES]), luma(restored[_FEATURES]), whole)
    return (
        smoothstep(detail, 0.95, 1.18) * (1 - smoothstep(noise, 0.64, 0.78)) * smoothstep(evenness, 0.6, 0.67)
    )


def _readings(grey: Tensor, restored: Tensor, whole: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    def cells(values: Tensor) -> Tensor:
        return _cell_means(values) if whole is None else _cell_means(values)[:, whole]

    fine, restored_fine = (cells((x - blurred(x, 1.2)).square()) for x in (grey, restored))
    edges = (
        cells((blurred(restored, 1.2) - blurred(restored, 4)).square())
        .topk(int(_EDGES * fine.shape[1]))
        .indices
    )
    at_edges = fine.gather(1, edges)
    # Most edges must be sharp: a scratch, dust or lettering is sharp too, but lies in few of the cells.
    detail = quantile(at_edges / restored_fine.gather(1, edges), 0.25).sqrt()
    # Noise is as strong on flat skin as at edges; real detail is not.
    noise = (quantile(fine, 0.15) / quantile(at_edges, 0.5)).sqrt()
    # Mean step over root-mean-square step: 0.8 for noise, and less where flat blocks meet in jumps.
    steps = (F.pad(grey.diff(dim=-1), (0, 1)).abs(), F.pad(grey.diff(dim=-2), (0, 0, 0, 1)).abs())
    evenness = torch.cat([cells(step) / cells(step.square()).sqrt() for step in steps], 1)
    return detail, noise, quantile(evenness, 0.5)


def _cell_means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values, _CELL).flatten(1) + 1e-6
