"""A 3×3 convolution with half the multiplications: Winograd's F(4, 3) down the columns.

See Lavin and Gray 2016, section 4.3. Six 1×3 convolutions give four rows of the result. The other axis is
left to oneDNN, because each transform is a pass over memory here.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .onednn import PackedConvolution

_STRIP_PIXELS = 8192
"""Transformed strips of this size stay in the cache."""


class WinogradConvolution(nn.Module):
    """For float32 only, as the transforms magnify rounding errors. The height must be a multiple of 4."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.outputs = len(weight)
        top, middle, bottom = weight.split(1, 2)
        # The paper's G, row by row. A matrix product would round differently for each number of threads.
        ends, weighted = top + bottom, top.add(bottom, alpha=4)
        kernels = (
            top / 4,
            (ends + middle).div_(-6),
            ends.sub_(middle).div_(-6),
            weighted.add(middle, alpha=2).div_(24),
            weighted.sub_(middle, alpha=2).div_(24),
            bottom,
        )
        # Product 1 enters each of the four rows once, so it can carry the bias.
        self.products = nn.ModuleList(
            PackedConvolution(kernel, bias if index == 1 else None) for index, kernel in enumerate(kernels)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        result = x.new_empty(batch, height, width, self.outputs).permute(0, 3, 1, 2)
        step = 4 * max(1, _STRIP_PIXELS // (4 * width))
        for top in range(0, height, step):
            rows, margins = x[:, :, max(top - 1, 0) : top + step + 1], (top == 0, top + step >= height)
            rows = F.pad(rows, (0, 0, *map(int, margins))) if any(margins) else rows
            self._strip(rows, result[:, :, top : top + step])
        return result

    def _strip(self, rows: Tensor, result: Tensor) -> None:
        d0, d1, d2, d3, d4, d5 = (rows[:, :, first : first + result.shape[2] : 4] for first in range(6))
        even, odd = d4 - d2, d3 - d1
        even4, odd4 = d4.sub(d2, alpha=4), d3.sub(d1, alpha=4)
        m0 = self.products[0](even.add(d0 - d2, alpha=4))
        m1 = self.products[1](even4 + odd4)
        m2 = self.products[2](even4.sub_(odd4))
        m3 = self.products[3](even.add(odd, alpha=2))
        m4 = self.products[4](even.sub_(odd, alpha=2))
        m5 = self.products[5]((d5 - d3).sub_(odd, alpha=4))
        sum12, difference12 = m1 + m2, m1.sub_(m2)
        sum34, difference34 = m3 + m4, m3.sub_(m4)
        torch.add(m0.add_(sum12), sum34, out=result[:, :, 0::4])
        torch.add(difference12, difference34, alpha=2, out=result[:, :, 1::4])
        torch.add(sum12, sum34, alpha=4, out=result[:, :, 2::4])
        torch.add(m5.add_(difference12), difference34, alpha=8, out=result[:, :, 3::4])
