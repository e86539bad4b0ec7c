"""Frozen feature networks for the picture loss, run straight from their published tensors."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from einops import rearrange
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ..core.errors import CheckpointError, first_line, require_extra
from ..core.files import sha256_of
from ..core.weights import MODEL_FILE


def _standardise(images: Tensor) -> Tensor:
    """From [−1, 1] to ImageNet's statistics."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (images / 2 + (0.5 - mean)) / deviation


class ResNet:
    """ResNet-18's stem and first three stages."""

    repository = "timm/resnet18.a1_in1k"
    sha256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
    widths = (64, 64, 128, 256)

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.layers = {}
        for norm in (name.removesuffix(".running_var") for name in tensors if name.endswith(".running_var")):
            name = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
            mean, variance, scale, shift = (
                tensors[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
            )
            weight, bias = fuse_conv_bn_weights(
                tensors[f"{name}.weight"], None, mean, variance, 1e-5, scale, shift
            )
            self.layers[name] = weight.detach().contiguous(memory_format=torch.channels_last), bias.detach()

    def _convolve(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        weight, bias = self.layers[name]
        return F.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    def _block(self, x: Tensor, name: str) -> Tensor:
        halves = f"{name}.downsample.0" in self.layers
        hidden = self._convolve(x, f"{name}.conv1", 2 if halves else 1).relu_()
        skip = self._convolve(x, f"{name}.downsample.0", 2) if halves else x
        return (self._convolve(hidden, f"{name}.conv2") + skip).relu_()

    def __call__(self, images: Tensor) -> list[Tensor]:
        features = [self._convolve(_standardise(images), "conv1", 2).relu_()]
        x = F.max_pool2d(features[0], 3, 2, 1)
        for stage in (1, 2, 3):
            x = self._block(self._block(x, f"layer{stage}.0"), f"layer{stage}.1")
            features.append(x)
        return features


class Dino:
    """DINOv2-small after blocks 2, 5 and 8, on the face at half size."""

    repository = "facebook/dinov2-small"
    sha256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    widths = (384, 384, 384)
    _GRID, _PATCH, _HEADS = 18, 14, 6

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = tensors
        positions = tensors["embeddings.position_embeddings"]
        self.class_token = tensors["embeddings.cls_token"] + positions[:, :1]
        grid = rearrange(positions[:, 1:], "1 (h w) c -> 1 c h w", h=37)
        self.positions = F.interpolate(grid, self._GRID, mode="bicubic")

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def _block(self, x: Tensor, name: str) -> Tensor:
        def linear(x: Tensor, part: str) -> Tensor:
            return F.linear(x, *self._pair(f"{name}.{part}"))

        def norm(x: Tensor, part: str) -> Tensor:
            return F.layer_norm(x, x.shape[-1:], *self._pair(f"{name}.{part}"), eps=1e-6)

        normed = norm(x, "norm1")
        q, k, v = (
            rearrange(linear(normed, f"attention.attention.{part}"), "b t (h c) -> b h t c", h=self._HEADS)
            for part in ("query", "key", "value")
        )
        attended = rearrange(F.scaled_dot_product_attention(q, k, v), "b h t c -> b t (h c)")
        x = x + linear(attended, "attention.output.dense") * self.tensors[f"{name}.layer_scale1.lambda1"]
        hidden = F.gelu(linear(norm(x, "norm2"), "mlp.fc1"))
        return x + linear(hidden, "mlp.fc2") * self.tensors[f"{name}.layer_scale2.lambda1"]

    def __call__(self, images: Tensor) -> list[Tensor]:
        side = 2 * self._GRID * self._PATCH
        small = _standardise(F.avg_pool2d(images[..., :side, :side], 2))
        patches = F.conv2d(small, *self._pair("embeddings.patch_embeddings.projection"), stride=self._PATCH)
        tokens = rearrange(patches + self.positions, "b c h w -> b (h w) c")
        x, features = torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], 1), []
        for index in range(8):
            x = self._block(x, f"encoder.layer.{index}")
            features.append(rearrange(x[:, 1:], "b (h w) c -> b c h w", h=self._GRID))
        return features[1::3]


Backbone = ResNet | Dino
BACKBONES: dict[str, type[Backbone]] = {"resnet": ResNet, "dino": Dino}


def load_backbone(name: str, folder: Path | None, device: torch.device) -> Backbone:
    """From `folder/<the repository's name>/model.safetensors`, or with no folder from the hub."""
    kind = BACKBONES[name]
    path = folder / kind.repository.partition("/")[2] / MODEL_FILE if folder else _download(kind.repository)
    if not path.is_file() or sha256_of(path) != kind.sha256:
        raise CheckpointError(
            f"{path} is missing, or is not {kind.repository}. "
            f"Get it with: hf download {kind.repository} {MODEL_FILE} --local-dir {path.parent}"
        )
    return kind(load_file(path, str(device)))


def _download(repository: str) -> Path:
    require_extra(f"Downloading {repository}", "train", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, MODEL_FILE))
    except Exception as error:  # The hub's errors and its HTTP library's have no common base.
        raise CheckpointError(
            f"Cannot download {repository} ({first_line(error)}). Give a local copy with --backbones."
        ) from error


def load_lpips(device: torch.device) -> torch.nn.Module:
    require_extra("picture.lpips", "lpips", "lpips")
    from lpips import LPIPS

    try:
        with warnings.catch_warnings(action="ignore"):  # It calls torchvision in a deprecated way.
            return LPIPS(net="vgg", verbose=False).requires_grad_(False).to(device)
    except OSError as error:
        raise CheckpointError(f"Cannot download LPIPS's VGG-16 weights ({first_line(error)}).") from error
