"""Telling a face that needs no restoring from a blurred, noisy or blocky one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.filters import blurred, luma, quantile, smoothstep

_FEATURES = ..., slice(176, 432), slice(144, 368)
_CELL = 16
_EDGES = 180
"""Of the 224 cells, those that are not flat."""


def sharpness(crops: Tensor, restored: Tensor) -> Tensor:
    """(B, 1, 1, 1): 1 if restoring could only soften the crop, 0 if it is damaged. Both are RGB, 0–255.

    Each ramp lies between the values of clean and of damaged FFHQ faces.
    """
    detail, noise, evenness = _readings(luma(crops[_FEATURES]), luma(restored[_FEATURES]))
    return (
        smoothstep(detail, 0.95, 1.18) * (1 - smoothstep(noise, 0.64, 0.78)) * smoothstep(evenness, 0.6, 0.67)
    )


def _readings(grey: Tensor, restored: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    fine, restored_fine = (_cell_means((x - blurred(x, 1.2)).square()) for x in (grey, restored))
    edges = _cell_means((blurred(restored, 1.2) - blurred(restored, 4)).square()).topk(_EDGES).indices
    at_edges = fine.gather(1, edges)
    # Most edges must be sharp: a scratch, dust or lettering is sharp too, but lies in few of the cells.
    detail = quantile(at_edges / restored_fine.gather(1, edges), 0.25).sqrt()
    # Noise is as strong on flat skin as at edges; real detail is not.
    noise = (quantile(fine, 0.15) / quantile(at_edges, 0.5)).sqrt()
    # Mean step over root-mean-square step: 0.8 for noise, and less where flat blocks meet in jumps.
    steps = (F.pad(grey.diff(dim=-1), (0, 1)).abs(), F.pad(grey.diff(dim=-2), (0, 0, 0, 1)).abs())
    evenness = torch.cat([_cell_means(step) / _cell_means(step.square()).sqrt() for step in steps], 1)
    return detail, noise, quantile(evenness, 0.5)


def _cell_means(values: Tensor) -> Tensor:
    return F.avg_pool2d(values, _CELL).flatten(1) + 1e-6
