"""The network's layers. Attribute names are the tensor names of CodeFormer's checkpoints."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .architecture import NORM_GROUPS


class GroupNorm(nn.GroupNorm):
    def __init__(self, channels: int, groups: int = NORM_GROUPS, eps: float = 1e-6) -> None:
        super().__init__(groups, channels, eps)

    def forward(self, x: Tensor) -> Tensor:
        # Torch's channels-last CPU kernel moves the picture by up to 2e-3 on large maps. And in torch 2.11,
        # its backward pass crashes if only the weights need a gradient.
        weights_only = torch.is_grad_enabled() and self.weight.requires_grad and not x.requires_grad
        if x.device.type == "cpu" and (x.shape[2] > 128 or weights_only):
            return super().forward(x.contiguous()).contiguous(memory_format=torch.channels_last)
        return super().forward(x)


def convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1 = GroupNorm(inputs)
        self.conv1 = convolution(inputs, outputs)
        self.norm2 = GroupNorm(outputs)
        self.conv2 = convolution(outputs, outputs)
        self.conv_out = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.conv1(F.silu(self.norm1(x), inplace=True))
        return self.conv2(F.silu(self.norm2(hidden), inplace=True)).add_(self.conv_out(x))


class SpatialAttention(nn.Module):
    """One head over all positions of a feature map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = GroupNorm(channels)
        self.q = convolution(channels, channels, 1)
        self.k = convolution(channels, channels, 1)
        self.v = convolution(channels, channels, 1)
        self.proj_out = convolution(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        q, k, v = (rearrange(layer(normed), "b c h w -> b 1 (h w) c") for layer in (self.q, self.k, self.v))
        attended = F.scaled_dot_product_attention(q, k, v)
        return x + self.proj_out(rearrange(attended, "b 1 (h w) c -> b c h w", h=x.shape[2]))


class Downsample(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.pad(x, (0, 1, 0, 1)))


class Upsample(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = convolution(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.interpolate(x, scale_factor=2.0, mode="nearest"))


def _modulation(channels: int) -> nn.Sequential:
    return nn.Sequential(
        convolution(channels, channels), nn.LeakyReLU(0.2, inplace=True), convolution(channels, channels)
    )


class Fusion(nn.Module):
    """CodeFormer's controllable feature transformation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encode_enc = Residual(2 * channels, channels)
        self.scale = _modulation(channels)
        self.shift = _modulation(channels)

    def forward(self, encoded: Tensor, decoded: Tensor, fidelity: float | Tensor) -> Tensor:
        joint = self.encode_enc(torch.cat([encoded, decoded], 1))
        return decoded + fidelity * torch.addcmul(self.shift(joint), decoded, self.scale(joint))


def adain(codes: Tensor, latent: Tensor) -> Tensor:
    """Give each channel of `codes` the mean and deviation that it has in `latent`; both are (B, D, H, W)."""

    def moments(x: Tensor) -> tuple[Tensor, Tensor]:
        return x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + 1e-5).sqrt()

    (mean, deviation), (new_mean, new_deviation) = moments(codes), moments(latent.to(codes.dtype))
    return (codes - mean) / deviation * new_deviation + new_mean


class TransformerLayer(nn.Module):
    """Pre-norm self-attention in which position reaches queries and keys, but never values."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.self_attn = nn.MultiheadAttention(dim, heads)
        self.linear1 = nn.Linear(dim, 2 * dim)
        self.linear2 = nn.Linear(2 * dim, dim)
        self.norm1 = nn.LayerNorm(dim)
        self.norm2 = nn.LayerNorm(dim)

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        tokens = tokens + self._attend(self.norm1(tokens), position)
        return tokens + self.linear2(F.gelu(self.linear1(self.norm2(tokens))))

    def _attend(self, tokens: Tensor, position: Tensor) -> Tensor:
        attention, split = self.self_attn, 2 * tokens.shape[-1]
        weight, bias = attention.in_proj_weight, attention.in_proj_bias
        q, k = F.linear(tokens + position, weight[:split], bias[:split]).chunk(2, -1)
        v = F.linear(tokens, weight[split:], bias[split:])
        q, k, v = (rearrange(x, "b t (h c) -> b h t c", h=attention.num_heads) for x in (q, k, v))
        return attention.out_proj(rearrange(F.scaled_dot_product_attention(q, k, v), "b h t c -> b t (h c)"))
