"""GroupNorm for bfloat16 maps, from operators that every device has."""

import torch
from torch import Tensor, nn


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
