"""Convolutions in 8 bits, and the ranges that they need."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.devices import cpu_has
from ...core.tensors import to_batch
from ...models import CodeFormer, InferenceDefaults
from . import onednn

Ranges = Mapping[str, Tensor]
"""By convolution, (2, inputs + outputs): the least and the greatest value of each channel."""

_ZERO_POINTS = torch.arange(4.0, 200, 4)

_WHOLE = 1.5 * 2**23
"""Float32 has no fractions here. So adding it rounds a number, and leaves that in the lowest bits."""


@torch.inference_mode()
def measure_ranges(
    network: CodeFormer, crops: Iterable[np.ndarray], defaults: InferenceDefaults
) -> dict[str, Tensor]:
    """Of the 3×3 convolutions, but for the two that give the latent and the pixels."""
    ranges: dict[str, Tensor] = {}
    names = {
        layer: name
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3)
        if layer not in (network.encoder.blocks[-1], network.generator.blocks[-1])
    }

    def note(layer: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        low, high = (
            torch.cat([f(x, (0, 2, 3)) for x in (*inputs, output)]).cpu() for f in (torch.amin, torch.amax)
        )
        known = ranges.get(names[layer], (low, high))
        ranges[names[layer]] = torch.stack([low.minimum(known[0]), high.maximum(known[1])])

    hooks = [layer.register_forward_hook(note) for layer in names]
    # The ranges must hold at every setting.
    settings = [(1.0, 10), (defaults.fidelity_weight, defaults.top_t), (1.0, 1), (0.0, 1)]
    for number, crop in enumerate(crops):
        network(to_batch([crop], network.codebook.device), *settings[number % 4], adain=defaults.adain)
    for hook in hooks:
        hook.remove()
    return ranges


def fit(ranges: Ranges, weights: Mapping[str, Tensor]) -> bool:
    """A calibration that was copied from another network has ranges of other layers."""
    shapes = {name: (2, sum(weight.shape[:2])) for name, weight in weights.items()}
    return all(known.shape == shapes.get(f"{name}.weight") for name, known in ranges.items())


def quantised(weight: Tensor, low: Tensor, high: Tensor, largest: int) -> tuple[Tensor, int, Tensor, Tensor]:
    """The input's step by channel and its zero point; the weight as int8, and its step by output.

    As in SmoothQuant (Xiao et al. 2023), each input channel's step moves into the weight. The kernels allow
    one zero point a layer, so it is the one that leaves the least rounding noise in the output.
    """
    steps = torch.maximum(high / (255 - _ZERO_POINTS[:, None]), -low / _ZERO_POINTS[:, None]).clamp(min=1e-8)
    gains = np.einsum("oik,oik->i", *[weight.flatten(2).numpy()] * 2)
    best = int((steps.double().square().numpy() @ gains).argmin())
    weight = weight * steps[best].view(1, -1, 1, 1)
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-20) / largest
    return steps[best], int(_ZERO_POINTS[best]), weight.div_(scales.view(-1, 1, 1, 1)).round_().char(), scales


class Int8Convolution(nn.Module):
    """Maps come and go in float32, so only the input and the weights are rounded.

    Without oneDNN's kernel, the same integers are multiplied in float32.
    """

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1, *, ranges: Tensor) -> None:
        super().__init__()
        self.native, self.stride, self.margin = has_kernel(), stride, int(stride == 1)
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
        largest = 63 if self.native and not has_vnni() else 127
        low, high = ranges[:, : weight.shape[1]].float()
        steps, self.zero, self.weight, self.scales = quantised(weight, low, high, largest)
        self.gains, self.offset = 1 / steps, torch.full_like(steps, _WHOLE + self.zero)
        # The kernel is quicker with no zero point, so that goes into the bias and the padding.
        self.bias = bias - self.zero * self.scales * self.weight.sum((1, 2, 3))
        self.norm: onednn.FusedGroupNorm | None = None
        """Is applied first, with SiLU, in the pass that rounds the input."""

    def forward(self, x: Tensor) -> Tensor:
        (batch, channels, height, width), margin = x.shape, self.margin
        levels = torch.full(
            (batch, height + 2 * margin, width + 2 * margin, channels), self.zero, dtype=torch.uint8
        )
        for face, target in zip(x.split(1), levels, strict=True):
            self._round(face, target[margin : margin + height, margin : margin + width])
        levels = levels.permute(0, 3, 1, 2)
        if not self.native:
            return F.conv2d(
                levels.float(), self.weight * self.scales.view(-1, 1, 1, 1), self.bias, self.stride
            )
        if not self.weight.is_mkldnn:  # The best layout depends on the input's size.
            self.weight = _packed(levels, self.weight, self.scales, self.stride)
        return _convolved(levels, self.weight, self.scales, self.bias, self.stride)

    def _round(self, x: Tensor, levels: Tensor) -> None:
        """From (1, C, H, W) into (H, W, C)."""
        factors, rows = self.norm and self.norm.factors(x), onednn.strip_rows(x)
        scratch = x.new_empty(levels[:rows].shape)
        for strip, target in zip(x[0].permute(1, 2, 0).split(rows), levels.split(rows), strict=True):
            out = scratch[: len(strip)]
            if factors:
                strip = F.silu(torch.addcmul(factors[1], strip, factors[0], out=out), inplace=True)
            torch.addcmul(self.offset, strip, self.gains, out=out).clamp_(_WHOLE, _WHOLE + 255)
            target.copy_(out.view(torch.int32))


def has_kernel() -> bool:
    return onednn.is_usable(torch.float32) and _gives_exact_sums(63)


def has_vnni() -> bool:
    """Asks the kernel, since torch does not report the VNNI of CPUs without AVX-512."""
    return has_kernel() and _gives_exact_sums(127)


def is_quickest() -> bool:
    """AMX multiplies bfloat16 so quickly that rounding the maps could cost more than it saves."""
    return has_vnni() and not cpu_has("amx_tile")


@cache
def _gives_exact_sums(largest: int) -> bool:
    """The operators are private, so a later torch may drop or change them."""
    levels = torch.full((1, 18, 18, 32), 255, dtype=torch.uint8).permute(0, 3, 1, 2)
    weight, ones = torch.full((32, 32, 3, 3), largest, dtype=torch.int8), torch.ones(32)
    try:
        found = _convolved(levels, _packed(levels, weight, ones, 1), ones, ones, 1)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return bool((found == 9 * 32 * 255 * largest + 1).all())


def _packed(levels: Tensor, weight: Tensor, scales: Tensor, stride: int) -> Tensor:
    return torch.ops.onednn.qconv_prepack(
        weight, scales, 1.0, 0, [stride] * 2, [0, 0], [1, 1], 1, levels.shape
    )


def _convolved(levels: Tensor, packed: Tensor, scales: Tensor, bias: Tensor, stride: int) -> Tensor:
    kernel = (
        packed,
        scales,
        torch.zeros_like(scales, dtype=torch.int64),
        bias,
        [stride] * 2,
        [0, 0],
        [1, 1],
        1,
    )
    return torch.ops.onednn.qconv_pointwise(levels, 1.0, 0, *kernel, 1.0, 0, torch.float32, "none", [], "")
