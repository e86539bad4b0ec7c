"""The small networks that repair whole prints, and their files. Pictures are (B, 3, H, W) RGB in [−1, 1]."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..core.errors import CheckpointError, check_version
from ..core.files import PRIVATE, write_file
from .backbones import Backbone, build_backbone

FORMAT_VERSION = 2
"""Version 1 has no backbones."""

_METADATA_KEY = "codeformer_evidential_repair"

STRIDE = 32
"""Heights and widths must be multiples of this."""

Network = TypeVar("Network", bound=nn.Module)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial, self.mix = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(self.spatial(x).relu_()).add_(x)


def _stem(inputs: int, width: int) -> nn.Conv2d:
    """Halves the size. Most filters start as strong high-pass ones: damage is faint beside the picture."""
    stem = nn.Conv2d(inputs, width, 4, 2, 1)
    if not stem.weight.is_meta:  # Arithmetic on that device imports the compiler, which takes seconds.
        fine = stem.weight.data[width // 4 :, :3]
        fine.sub_(fine.mean((2, 3), keepdim=True)).mul_(8)
    return stem


def _blocks(width: int, count: int) -> nn.Module:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


class UNet(nn.Module):
    """Level n works at 1/2ⁿ⁺¹ of the size, with `down[n]` blocks on the way down and `up[n]` on the way up.

    It has no normalisation, so a pixel's result depends on its surroundings alone, and tiles join.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], down: Sequence[int], up: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.stem = _stem(inputs, widths[0])
        self.down, self.up = (nn.ModuleList(map(_blocks, widths, counts)) for counts in (down, up))
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 4 * outputs, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.down[0](self.stem(x.contiguous(memory_format=torch.channels_last)))]
        for level, shrink in enumerate(self.shrink, 1):
            levels.append(self.down[level](shrink(levels[-1])))
        x = levels.pop()
        for level in reversed(range(len(levels))):
            x = self.up[level](F.interpolate(self.grow[level](x), scale_factor=2.0).add_(levels.pop()))
        return F.pixel_shuffle(self.head(x), 2).float()


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class ScratchFinder(nn.Module):
    """A U-Net that sees marks, and a pretrained backbone that says what they lie on."""

    def __init__(self, backbone: Backbone = "none") -> None:
        super().__init__()
        self.kind = backbone
        self.backbone, self.joins = build_backbone(backbone)
        widths = (32, 48, 64, 96)
        self.down = nn.ModuleList([nn.Sequential(*_layer(6, widths[0], 4, 2), *_layer(widths[0], widths[0]))])
        for (fine, coarse), depth in zip(pairwise(widths), (1, 2, 2), strict=True):
            layers = [each for _ in range(depth) for each in _layer(coarse, coarse)]
            self.down.append(nn.Sequential(*_layer(fine, coarse, 2, 2), *layers))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Sequential(*_layer(width, width)) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)

    def forward(self, pictures: Tensor) -> Tensor:
        """(B, 1, H, W): the log-odds that a pixel is damaged."""
        around = F.avg_pool2d(pictures, 8, 4, 2, count_include_pad=False)
        fine = pictures - F.interpolate(around, scale_factor=4.0, mode="bilinear")
        # As brightness and two colour differences, compressed so that faint marks count beside strong ones.
        fine = F.conv2d(
            fine, fine.new_tensor([[1, 1, 1], [6, -3, -3], [-3, -3, 6]])[..., None, None] * 10 / 3
        )
        x = torch.cat([pictures.to(fine), fine * fine.abs().add_(0.3).rsqrt_()], 1)
        # About ImageNet's mean and spread.
        seen, known = (2.2 * pictures + 0.2).contiguous(memory_format=torch.channels_last), []
        for stage, join in zip(self.backbone, self.joins, strict=True):
            known.append(join(seen := stage(seen)))
        if len(known) > 3:
            known[2] = known[2] + F.interpolate(known[3], scale_factor=2.0, mode="bilinear")
        levels = []
        for level, down in enumerate(self.down):
            x = down(x.contiguous(memory_format=torch.channels_last))
            levels.append(x := x + known[level - 1] if known and level else x)
        for level in reversed(range(len(self.up))):
            x = self.up[level](F.interpolate(self.grow[level](x), scale_factor=2.0).add_(levels[level]))
        return 2 * F.pixel_shuffle(self.head(x), 2).float() - 3


def push_pull(pictures: Tensor, known: Tensor, levels: int = 5) -> Tensor:
    """Spreads the `known` pixels smoothly over the rest (Gortler et al. 1996, "The Lumigraph")."""
    share = F.avg_pool2d(known, 2)
    coarse = F.avg_pool2d(pictures * known, 2) / share.clamp(min=1e-6)
    if levels > 1:
        coarse = push_pull(coarse, (4 * share).clamp(max=1), levels - 1)
    return torch.lerp(F.interpolate(coarse, scale_factor=2.0, mode="bilinear"), pictures, known)


class Filler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(8, 4, (32, 48, 64, 96), (1, 1, 2, 3), (1, 1, 1))

    def forward(self, pictures: Tensor, marks: Tensor, holes: Tensor) -> Tensor:
        """Fills `marks`, (B, 1, H, W) of 0 and 1. It uses what shows through them, except in `holes`."""
        smooth = push_pull(pictures, 1 - marks)
        through = (pictures - smooth) * (1 - holes)
        change, kept = self.body(torch.cat([smooth, through, marks, holes], 1)).split([3, 1], 1)
        return torch.lerp(pictures, smooth + kept * through + change / 4, marks)


class NoiseEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [_stem(3, 32), nn.ReLU()]
        for inputs, outputs in pairwise((32, 32, 64)):
            layers += [nn.Conv2d(inputs, outputs, 3, 2), nn.ReLU()]
        self.cells = nn.Sequential(*layers, Residual(64), nn.Conv2d(64, 33, 1))
        self.head = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 3))

    def forward(self, patches: Tensor) -> Tensor:
        """(B, 3): the levels of grain, JPEG loss and halftone, as `data.prints.add_grain` counts them."""
        weights, features = self.cells(patches).float().flatten(2).split([1, 32], 1)
        return self.head((weights.softmax(2) * features).sum(2)).float()


class GrainNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.estimator = NoiseEstimator()
        self.denoiser = UNet(6, 3, (32, 64, 96), (1, 2, 3), (2, 1))
        self.upscaler = UNet(3, 4, (32,), (3,))

    def denoise(self, pictures: Tensor, levels: Tensor) -> Tensor:
        planes = levels[..., None, None].expand_as(pictures).contiguous(memory_format=torch.channels_last)
        return pictures + self.denoiser(torch.cat([pictures, planes], 1)) / 8

    def detail(self, pictures: Tensor) -> Tensor:
        """(B, 1, 2H, 2W): the brightness that a bicubic enlargement lacks."""
        return F.pixel_shuffle(self.upscaler(pictures), 2) / 8


def apply_curves(knots: Tensor, values: Tensor) -> Tensor:
    """Rising curves, each a Bézier curve between two points that goes on straight past them.

    Args:
        knots: (B, C, 7): the two points' inputs, then five control heights.
        values: (B, C, N).
    """
    low, high, *heights = knots[..., None].unbind(2)
    along = (values - low) / (high - low)
    inside = along.clamp(0, 1)
    beyond = (along - inside) * (heights[-1] - heights[0])
    while len(heights) > 1:
        heights = [torch.lerp(left, right, inside) for left, right in pairwise(heights)]
    return heights[0] + beyond


class FadingEstimator(nn.Module):
    """Reads a 64×64 sample of a photo's pixels."""

    SIDE = 64
    _RANKS = (0, 0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 0.998, 1)

    def __init__(self) -> None:
        super().__init__()
        self.colours = nn.Sequential(nn.Conv2d(9, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 1), nn.ReLU())
        self.regions = nn.Sequential(
            nn.Conv2d(32, 48, 2, 2), Residual(48), nn.Conv2d(48, 64, 2, 2), Residual(64), nn.ReLU()
        )
        features = 2 * (32 + 64) + 8 * len(self._RANKS) + 3
        self.head = nn.Sequential(
            nn.Linear(features, 192), nn.ReLU(), nn.Linear(192, 128), nn.ReLU(), nn.Linear(128, 22)
        )

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Knots (B, 4, 7) for R, G, B and brightness; and (B, 2) log-odds: it is faded, it is monochrome."""
        channels = torch.cat([samples, samples.mean(1, keepdim=True)], 1)
        ranks = [round(rank * (self.SIDE**2 - 1)) for rank in self._RANKS]
        # NumPy sorts many times as fast as torch does on a CPU.
        quantiles = samples.new_tensor(np.sort(channels.flatten(2).contiguous().cpu().numpy())[..., ranks])
        low = quantiles[..., 1:2]
        span = (quantiles[..., -2:-1] - low).clamp(min=0.1)
        levelled = 2 * (F.avg_pool2d(samples, 2) - low[:, :3, None]) / span[:, :3, None] - 1
        chroma = levelled - levelled.mean(1, keepdim=True)
        colours = self.colours(torch.cat([F.avg_pool2d(samples, 2), levelled, 4 * chroma], 1))
        features = [quantiles, 2 * (quantiles - low) / span - 1, (chroma.std((2, 3)) + 0.003).log() / 2 + 1.5]
        for maps in (colours, self.regions(colours)):
            features += [2 * maps.mean((2, 3)), maps.amax((2, 3)) / 2]
        outputs = self.head(torch.cat([each.flatten(1) for each in features], 1)).float()
        ends, rises = outputs[:, :20].unflatten(1, (4, 5)).split([1, 4], 2)
        heights = torch.cat([ends / 4 - 0.95, 0.45 * (rises / 2).exp()], 2).cumsum(2)
        return torch.cat([low, low + span, heights], 2), 2 * outputs[:, 20:]


def save_network(network: nn.Module, path: Path, provenance: Mapping[str, Any]) -> None:
    """Parameters are stored in float16. Batch statistics could overflow it. The caller guards `path`."""
    halved = {name: x.detach().half() for name, x in network.named_parameters()}
    tensors = {name: x.cpu().contiguous() for name, x in (network.state_dict() | halved).items()}
    metadata = json.dumps({"format_version": FORMAT_VERSION, **provenance})
    write_file(path, save(tensors, {_METADATA_KEY: metadata}), PRIVATE)


def load_network(kind: type[Network], path: Path) -> Network:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()[_METADATA_KEY])
            check_version(record["format_version"], FORMAT_VERSION, path)
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
        backbone = record.get("config", {}).get("backbone", "none")
        with torch.device("meta"):
            network = kind() if backbone == "none" else kind(backbone)
        network.load_state_dict(tensors, assign=True)
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise CheckpointError(f"{path} is missing, damaged or holds another network.") from error
    return network.eval().requires_grad_(False)
