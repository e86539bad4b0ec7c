"""A batch's error against its clean faces, on the training device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.toning import to_levels
from ..models import GRID_SIZE


def _difference(output: Tensor, clean: Tensor) -> Tensor:
    """On the 0–255 scale, between the pixels that would be saved."""
    return (to_levels(output.detach().float()) - clean) * 127.5


def psnr(output: Tensor, clean: Tensor) -> Tensor:
    return 10 * torch.log10(255**2 / _difference(output, clean).square().mean((1, 2, 3)).clamp(min=1e-10))


def cell_errors(output: Tensor, clean: Tensor) -> Tensor:
    """(B, 256): the mean absolute error of each code's cell."""
    return F.adaptive_avg_pool2d(_difference(output, clean).abs().mean(1), GRID_SIZE).flatten(1)
