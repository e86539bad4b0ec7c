"""Layers for x86 CPUs that call oneDNN directly, through the operators that `torch.compile` emits."""

import os
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_NO_ACTIVATION = ("none", (), "")
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))

_STRIP_VALUES = 2**19
"""A strip this large stays in the cache."""

OFF_VARIABLE = "CODEFORMER_EVIDENTIAL_PLAIN_TORCH"


def is_usable(precision: torch.dtype) -> bool:
    wanted = torch.backends.mkldnn.enabled and os.environ.get(OFF_VARIABLE, "0") in ("", "0")
    return (
        bool(wanted) and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and _works(precision)
    )


@cache
def _works(precision: torch.dtype) -> bool:
    """The operators are private, so a later torch may drop or change them. Each is tried on a small map."""
    x = torch.arange(2048.0).sin().view(1, 32, 8, 8).to(precision, memory_format=torch.channels_last)
    weight, norm = x.reshape(-1)[:576].view(2, 32, 3, 3), nn.GroupNorm(4, 32).requires_grad_(False)
    linear = nn.Linear(8, 2, device="meta")
    linear.weight, linear.bias = (nn.Parameter(each.clone(), False) for each in (x[0, 0, :2], x[0, 0, 0, :2]))
    try:
        pairs = (
            (PackedConvolution(weight, None)(x), F.conv2d(x.float(), weight.float(), padding=1)),
            (PackedLinear(linear)(x[0, 0].contiguous()), linear(x[0, 0])),
            (FusedGroupNorm(norm, silu=True)(x), F.silu(norm(x.float()))),
        )
        return all(torch.allclose(found.float(), expected.float(), 0.05, 0.05) for found, expected in pairs)
    except (AttributeError, RuntimeError, TypeError):
        return False


class PackedConvolution(nn.Module):
    """Keeps its weights in oneDNN's layout. `nn.Conv2d` converts them on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int = 1) -> None:
        super().__init__()
        self.weight, self.bias = weight.contiguous(memory_format=torch.channels_last), bias
        padding = [side // 2 if stride == 1 else 0 for side in weight.shape[2:]]
        self.geometry = padding, [stride, stride], [1, 1], 1

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype, memory_format=torch.channels_last)
        if not self.weight.is_mkldnn:  # The best layout depends on the input's size.
            self.weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.geometry, x.shape)
        return torch.ops.mkldnn._convolution_pointwise(
            x, self.weight, self.bias, *self.geometry, *_NO_ACTIVATION
        )


class PackedUpsample(nn.Module):
    """The folded upsampling as a 2×2 convolution for each corner of a doubled pixel.

    oneDNN's transposed convolution is as fast, but its rounding depends on the number of threads.
    """

    def __init__(
        self, layer: nn.ConvTranspose2d, convolution: Callable[..., nn.Module] = PackedConvolution
    ) -> None:
        super().__init__()
        self.outputs = layer.out_channels
        kernels = layer.weight.flip(2, 3).transpose(0, 1)
        self.corners = nn.ModuleList(
            convolution(kernels[:, :, row::2, col::2], layer.bias) for row, col in _CORNERS
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        result = x.new_empty(batch, 2 * height, 2 * width, self.outputs).permute(0, 3, 1, 2)
        for corner, (row, col) in zip(self.corners, _CORNERS, strict=True):
            result[:, :, row::2, col::2] = corner(x)[:, :, row : row + height, col : col + width]
        return result


class PackedLinear(nn.Module):
    """`nn.Linear` takes float32 to MKL, which reaches half of oneDNN's speed on AMD processors."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, *_NO_ACTIVATION)


class FusedGroupNorm(nn.Module):
    """GroupNorm, with SiLU in the same pass if asked.

    Torch's channels-last kernel adds up a whole map in one float32 sum a thread. That loses digits at
    512×512, and makes the picture depend on the number of threads. Here each row has a sum of its own.
    """

    def __init__(self, layer: nn.GroupNorm, silu: bool = False) -> None:
        super().__init__()
        self.groups, self.eps = layer.num_groups, layer.eps
        self.weight, self.bias = layer.weight.view(self.groups, -1), layer.bias.view(self.groups, -1)
        self.activation = ("swish", (), "") if silu else _NO_ACTIVATION

    def forward(self, x: Tensor) -> Tensor:
        faces = [self._normalise(face) for face in x.split(1)]
        return faces[0] if len(faces) == 1 else torch.cat(faces)

    def factors(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the shift of each channel of one face."""
        strips = x.split(strip_rows(x), 2)
        rows = torch.cat([torch.stack([_row_means(s), _row_means(s * s)]) for s in strips], -1)
        mean, mean_square = rows.view(2, self.groups, -1).mean(2, keepdim=True, dtype=torch.float64)
        variance = (mean_square - mean * mean).clamp_(min=0)
        scale = (self.weight / (variance + self.eps).sqrt()).to(x.dtype)
        return scale.flatten(), (self.bias - mean * scale).float().flatten()

    def _normalise(self, x: Tensor) -> Tensor:
        scale, shift = self.factors(x)
        # A 1×1 convolution with a group for each channel is a scale and a shift.
        geometry = [0, 0], [1, 1], [1, 1], x.shape[1]
        return torch.ops.mkldnn._convolution_pointwise(
            x, scale.view(-1, 1, 1, 1), shift, *geometry, *self.activation
        )


def strip_rows(x: Tensor) -> int:
    return max(1, _STRIP_VALUES // (x.shape[1] * x.shape[3]))


def _row_means(x: Tensor) -> Tensor:
    """(1, C, H, W) to (C, H). Pooling is several times quicker than `mean` on channels-last maps."""
    return F.avg_pool2d(x, (1, x.shape[3]))[0, :, :, 0]
