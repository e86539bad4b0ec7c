"""Which layer is replaced by which, for a device and a precision."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...models.layers import Residual, Upsample
from ...models.network import CodeFormer
from . import onednn
from .int8 import Int8Convolution, Ranges
from .winograd import WinogradConvolution


class ChannelsLastGroupNorm(nn.Module):
    """Works in float32, but leaves a map in its precision and layout.

    On CUDA, autocast copies the input of `nn.GroupNorm` to float32, the kernel copies that to channels-first,
    and the next convolution undoes both.
    """

    def __init__(self, layer: nn.GroupNorm) -> None:
        super().__init__()
        self.groups, self.eps = layer.num_groups, layer.eps
        self.weight, self.bias = layer.weight.view(self.groups, -1), layer.bias.view(self.groups, -1)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        means = x.mean((2, 3), dtype=torch.float32)
        squares = torch.linalg.vector_norm(x, dim=(2, 3), dtype=torch.float32).square() / (height * width)
        mean, mean_square = torch.stack([means, squares]).view(2, batch, self.groups, -1).mean(3, True)
        scale = self.weight * ((mean_square - mean * mean).clamp_(min=0) + self.eps).rsqrt()
        shift, shape = self.bias - mean * scale, (batch, channels, 1, 1)
        return torch.addcmul(shift.view(shape), x, scale.view(shape), out=torch.empty_like(x))


class FusedResidual(nn.Module):
    def __init__(self, block: Residual) -> None:
        super().__init__()
        self.branch, self.skip = nn.Sequential(), block.conv_out
        for layer, convolution in (block.norm1, block.conv1), (block.norm2, block.conv2):
            norm = onednn.FusedGroupNorm(layer, silu=True)
            if isinstance(convolution, Int8Convolution):
                convolution.norm = norm
            else:
                self.branch.append(norm)
            self.branch.append(convolution)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.skip(x))


_Makers = Mapping[type[nn.Module], Callable[[Any], nn.Module]]

_WINOGRAD_WIDTHS = range(64, 257)
"""Below these the transforms cost what they save. Wider layers are small maps with most of the weights."""


def tune(
    network: CodeFormer, device: torch.device, precision: torch.dtype, ranges: Ranges | None = None
) -> CodeFormer:
    """Rewrite `network` in place. For bfloat16, run it under autocast. Layers with `ranges` become int8."""
    _quantise(network.requires_grad_(False), ranges or {})
    _replace(network, {Upsample: _folded})
    _lower_precision(network, precision)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type == "cpu" and onednn.is_usable(precision):
        _replace(network, _FOR_ONEDNN)
    elif precision == torch.bfloat16:
        _replace(network, {nn.GroupNorm: ChannelsLastGroupNorm})
    return network


def _kept_in_float(network: CodeFormer) -> set[str]:
    """The encoder judges the blur by the finest detail, and would take early rounding noise for that.

    Noise in the generator's last block reaches the pixels as it is, and the risk map counts it as error.
    """
    last = f"generator.blocks.{len(network.generator.blocks) - 3}"
    return {"encoder.blocks.1.conv1", f"{last}.conv1", f"{last}.conv2"}


def _quantise(network: CodeFormer, ranges: Ranges) -> None:
    kept = _kept_in_float(network)
    for name, known in ranges.items():
        if name in kept:
            continue
        owner, convolution = name.rpartition(".")[0], partial(Int8Convolution, ranges=known)
        block, layer = network.get_submodule(owner), network.get_submodule(name)
        if isinstance(block, Upsample):
            network.set_submodule(owner, onednn.PackedUpsample(_folded(block), convolution))
        elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
            network.set_submodule(name, convolution(layer.weight.data, layer.bias, layer.stride[0]))


def _folded(block: Upsample) -> nn.ConvTranspose2d:
    """Doubling each pixel before a 3×3 convolution equals a transposed 4×4 one, at 4/9 of the work."""
    weight = block.conv.weight.transpose(0, 1)
    for axis in (2, 3):
        first, second, third = weight.unbind(axis)
        weight = torch.stack([third, second + third, first + second, first], axis)
    layer = nn.ConvTranspose2d(len(weight), len(weight), 4, stride=2, padding=1, device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.contiguous(), requires_grad=False), block.conv.bias
    return layer


def _lower_precision(network: CodeFormer, precision: torch.dtype) -> None:
    """Cast once what autocast would cast on every call. The classifier gives the evidence, so it stays."""
    kinds = nn.Conv2d | nn.ConvTranspose2d | nn.Linear | nn.MultiheadAttention
    for name, layer in network.named_modules():
        if isinstance(layer, kinds) and not name.startswith("idx_pred_layer"):
            layer.to(precision)


def _cpu_convolution(layer: nn.Conv2d) -> nn.Module:
    plain = layer.kernel_size == (3, 3) and layer.stride == (1, 1)
    pays = layer.in_channels >= _WINOGRAD_WIDTHS.start and layer.out_channels in _WINOGRAD_WIDTHS
    if plain and pays and layer.weight.dtype == torch.float32:
        return WinogradConvolution(layer.weight.data, layer.bias)
    return onednn.PackedConvolution(layer.weight.data, layer.bias, layer.stride[0])


_FOR_ONEDNN: _Makers = {
    Residual: FusedResidual,
    nn.GroupNorm: onednn.FusedGroupNorm,
    nn.Conv2d: _cpu_convolution,
    nn.ConvTranspose2d: onednn.PackedUpsample,
    nn.Linear: onednn.PackedLinear,
}


def _replace(owner: nn.Module, makers: _Makers) -> None:
    """In one walk, which goes on into what it has made."""
    for name, layer in list(owner.named_children()):
        if make := next((make for kind, make in makers.items() if isinstance(layer, kind)), None):
            owner.add_module(name, layer := make(layer))
        _replace(layer, makers)
