"""The ImageNet networks in the scratch finders, with their parameters in timm's order.

Each is a list of stages, at 1/4, 1/8, 1/16 and perhaps 1/32 of the size, and a join for each stage.
"""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

Backbone = Literal["none", "convnext", "resnet"]

_JOINED = 48, 64, 96, 96
"""The finder's widths at those sizes."""


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class _ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), 0.1))
        self.layers = nn.Sequential(
            nn.Conv2d(width, width, 7, padding=3, groups=width),
            _ChannelNorm(width, 1e-6),
            nn.Conv2d(width, 4 * width, 1),
            nn.GELU(),
            nn.Conv2d(4 * width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma[:, None, None].to(x) * self.layers(x)


class _ResNetBlock(nn.Module):
    """With batch normalisation folded into the convolutions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(), nn.Conv2d(outputs, outputs, 3, padding=1)
        )
        self.skip = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.layers(x) + self.skip(x)).relu_()


def build_backbone(kind: Backbone) -> tuple[nn.ModuleList, nn.ModuleList]:
    """ConvNeXt-Atto (Liu et al. 2022), or the first three stages of ResNet-18 (He et al. 2016)."""
    stages, joins = list[list[nn.Module]](), list[list[nn.Module]]()
    if kind == "convnext":
        widths = 40, 80, 160, 320
        stages.append([nn.Conv2d(3, 40, 4, 4), _ChannelNorm(40, 1e-6)])
        stages += [
            [_ChannelNorm(fine, 1e-6), nn.Conv2d(fine, coarse, 2, 2)] for fine, coarse in pairwise(widths)
        ]
        for stage, width, depth, joined in zip(stages, widths, (2, 2, 6, 2), _JOINED, strict=True):
            stage += [_ConvNeXtBlock(width) for _ in range(depth)]
            joins.append([_ChannelNorm(width), nn.Conv2d(width, joined, 1)])
    elif kind == "resnet":
        stem = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        for (fine, width), joined in zip(pairwise((64, 64, 128, 256)), _JOINED, strict=False):
            stages.append([*([] if stages else stem), _ResNetBlock(fine, width), _ResNetBlock(width, width)])
            joins.append([nn.Conv2d(width, 96, 1), nn.ReLU(), nn.Conv2d(96, joined, 1)])
    return nn.ModuleList(nn.Sequential(*x) for x in stages), nn.ModuleList(nn.Sequential(*x) for x in joins)
