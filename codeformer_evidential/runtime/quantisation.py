"""The range of each convolution's input and output, and the 8-bit integers that follow from it."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ..core.tensors import to_batch
from ..models import CodeFormer, InferenceDefaults

Ranges = Mapping[str, Tensor]
"""By convolution, (2, inputs + outputs): the least and the greatest value of each channel."""


_ZERO_POINTS = torch.arange(4.0, 200, 4)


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


def quantised(
    weight: Tensor, low: Tensor, high: Tensor, largest: int
) -> tuple[Tensor, np.uint8, Tensor, Tensor]:
    """The input's step by channel and its zero point; the weight as int8, and its step by output.

    As in SmoothQuant (Xiao et al. 2023), each input channel's step moves into the weight. The kernels allow
    one zero point a layer, so it is the one that leaves the least rounding noise in the output.
    """
    steps = torch.maximum(high / (255 - _ZERO_POINTS[:, None]), -low / _ZERO_POINTS[:, None]).clamp(min=1e-8)
    gains = np.einsum("oik,oik->i", *[weight.flatten(2).numpy()] * 2)
    best = int((steps.double().square().numpy() @ gains).argmin())
    weight = weight * steps[best].view(1, -1, 1, 1)
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-20) / largest
    return (
        steps[best],
        np.uint8(int(_ZERO_POINTS[best])),
        weight.div_(scales.view(-1, 1, 1, 1)).round_().char(),
        scales,
    )
