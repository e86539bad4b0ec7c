"""The autoencoder that turns a 512×512 face into a 16×16 grid of codes and back."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .architecture import GRID_SIZE, Architecture
from .layers import Downsample, GroupNorm, Residual, SpatialAttention, Upsample, convolution


def to_tokens(grid: Tensor) -> Tensor:
    """(B, C, 16, 16) to (B, 256, C), row by row."""
    return rearrange(grid, "b c h w -> b (h w) c")


def to_grid(tokens: Tensor) -> Tensor:
    """(B, 256, C) to (B, C, 16, 16)."""
    return rearrange(tokens, "b (h w) c -> b c h w", h=GRID_SIZE)


def _level(inputs: int, width: int, size: int) -> list[nn.Module]:
    first, second = Residual(inputs, width), Residual(width, width)
    if size == GRID_SIZE:
        return [first, SpatialAttention(width), second, SpatialAttention(width)]
    return [first, second]


def _bottleneck(width: int) -> list[nn.Module]:
    return [Residual(width, width), SpatialAttention(width), Residual(width, width)]


class Encoder(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.patch = architecture.patch
        self.taps: dict[int, int] = {}
        channels = architecture.widths[0]
        blocks: list[nn.Module] = [convolution(3 * self.patch**2, channels)]
        for size, width in architecture.width_at.items():
            blocks += _level(channels, width, size)
            channels = width
            if size in architecture.fusion:
                self.taps[len(blocks) - 1] = size
            if size > GRID_SIZE:
                blocks.append(Downsample(width))
        blocks += [*_bottleneck(channels), GroupNorm(channels), convolution(channels, architecture.code_dim)]
        self.blocks = nn.ModuleList(blocks)

    def forward(self, images: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
        """(B, 3, 512, 512) RGB in [−1, 1] to the latent (B, D, 16, 16) and the fusion features by size."""
        x = F.pixel_unshuffle(images, self.patch).contiguous(memory_format=torch.channels_last)
        features = {}
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in self.taps:
                features[self.taps[index]] = x
        return x, features


class Generator(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.patch = architecture.patch
        self.taps: dict[int, int] = {}
        channels = architecture.widths[-1]
        blocks: list[nn.Module] = [convolution(architecture.code_dim, channels), *_bottleneck(channels)]
        for size, width in reversed(architecture.width_at.items()):
            if size > GRID_SIZE:
                blocks.append(Upsample(channels))
            if size in architecture.fusion:
                self.taps[len(blocks)] = size
            blocks += _level(channels, width, size)
            channels = width
        blocks += [GroupNorm(channels), convolution(channels, 3 * self.patch**2)]
        self.blocks = nn.ModuleList(blocks)

    def forward(self, codes: Tensor, fuse: Callable[[int, Tensor], Tensor] | None = None) -> Tensor:
        """(B, D, 16, 16) to unclamped RGB near [−1, 1]. `fuse(size, x)` replaces x at each fusion size."""
        x = codes.contiguous(memory_format=torch.channels_last)
        for index, block in enumerate(self.blocks):
            x = block(x)
            if fuse is not None and index in self.taps:
                x = fuse(self.taps[index], x)
        return F.pixel_shuffle(x, self.patch)


class Codebook(nn.Module):
    def __init__(self, codes: int, code_dim: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(
            torch.empty(codes, code_dim).uniform_(-1 / codes, 1 / codes), freeze=False
        )

    def nearest(self, latent: Tensor) -> Tensor:
        """(B, D, 16, 16) to the index of the closest code, (B, 256)."""
        table = self.embedding.weight.float()
        with torch.autocast(latent.device.type, enabled=False):
            return (to_tokens(latent).float() @ table.T - table.square().sum(1) / 2).argmax(-1)

    def forward(self, indices: Tensor) -> Tensor:
        """(B, 256) to (B, D, 16, 16)."""
        return to_grid(self.embedding(indices))


class VQGAN(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.encoder = Encoder(architecture)
        self.quantize = Codebook(architecture.codes, architecture.code_dim)
        self.generator = Generator(architecture)

    @property
    def codebook(self) -> Tensor:
        """(K, D)."""
        return self.quantize.embedding.weight
