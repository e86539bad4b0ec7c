"""Frozen feature networks from timm: (B, 3, 512, 512) RGB in [−1, 1] to a list of feature maps."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..core.errors import CheckpointError, first_line, require_extra
from ..core.files import sha256_of
from ..core.weights import MODEL_FILE

BACKBONES = {
    "resnet": ("timm/resnet18.a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"),
    "dino": ("facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"),
}
"""Of the loss: each one's repository on the Hugging Face hub, and its file's SHA-256."""

_FILES = BACKBONES | {
    "convnext": (
        "timm/convnext_atto.d2_in1k",
        "0f70bc49f1896c8c15af857d2d1d418abfaf097a62b4e29a35e6e65b752f5953",
    ),
}

TIMM_DINO = "vit_small_patch14_dinov2"
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class Backbone(nn.Module):
    widths: tuple[int, ...]
    statistics: Tensor

    def __init__(self, name: str, weights: dict[str, Tensor], **options: Any) -> None:
        from timm import create_model

        super().__init__()
        # Drawing weights that are replaced at once would shift the seeded ones of the discriminator.
        with torch.random.fork_rng([]):
            self.model: Any = create_model(name, **options).eval()
        self.model.load_state_dict({name: weights[name] for name in self.model.state_dict()})
        imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        self.register_buffer("statistics", imagenet[..., None, None])

    def standardise(self, images: Tensor) -> Tensor:
        return (images / 2 + (0.5 - self.statistics[0])) / self.statistics[1]


class ResNet(Backbone):
    """ResNet-18's stem and first three stages, with batch norm folded into the convolutions."""

    widths = (64, 64, 128, 256)

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__("resnet18", weights, features_only=True, out_indices=range(4))
        for module in list(self.model.modules()):
            for (name, layer), (after, norm) in pairwise(list(module.named_children())):
                if isinstance(norm, nn.BatchNorm2d):
                    setattr(module, name, fuse_conv_bn_eval(layer, norm))
                    setattr(module, after, nn.Identity())

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.model(self.standardise(images))


class Dino(Backbone):
    """DINOv2-small after blocks 2, 5 and 8, on the face at half size: 18×18 patches."""

    widths = (384, 384, 384)

    def __init__(self, weights: dict[str, Tensor]) -> None:
        from timm.layers import resample_abs_pos_embed

        positions = resample_abs_pos_embed(weights["pos_embed"], [18, 18], antialias=False)
        super().__init__(TIMM_DINO, weights | {"pos_embed": positions}, img_size=252, depth=8)

    def forward(self, images: Tensor) -> list[Tensor]:
        small = self.standardise(F.avg_pool2d(images[..., :504, :504], 2))
        return self.model.forward_intermediates(small, [1, 4, 7], intermediates_only=True)


def load_backbone(name: str, folder: Path | None, device: torch.device) -> Backbone:
    require_extra(BACKBONES[name][0], "train", "timm")
    backbone = (
        Dino(dino_weights(folder)) if name == "dino" else ResNet(load_file(backbone_file(name, folder)))
    )
    return backbone.requires_grad_(False).to(device).to(memory_format=torch.channels_last)


def dino_weights(folder: Path | None) -> dict[str, Tensor]:
    """The published file is for `transformers`. This is all of it under timm's names."""
    published, renamed = load_file(backbone_file("dino", folder)), {}
    for name, tensor in published.items():
        if ".query." in name:
            tensor = torch.cat([published[name.replace("query", x)] for x in ("query", "key", "value")])
        for old, new in _TIMM_NAMES.items():
            name = name.replace(old, new)
        if not name.startswith("embeddings.") and ".attention." not in name:
            renamed[name] = tensor
    return renamed


def pretrain(stages: nn.Module, name: str) -> None:
    """Gives a scratch finder's backbone its ImageNet weights."""
    require_extra(_FILES[name][0], "train", "timm")
    from timm import create_model

    published = load_file(backbone_file(name, None))
    if name == "resnet":
        tensors = list(ResNet(published).model.state_dict().values())
    else:
        tensors = [published[key] for key in create_model("convnext_atto").state_dict()]
    stages.load_state_dict(dict(zip(stages.state_dict(), tensors, strict=False)))


def backbone_file(name: str, folder: Path | None) -> Path:
    """`folder/<the repository's name>/model.safetensors`, or with no folder the hub's."""
    repository, sha256 = _FILES[name]
    path = folder / repository.partition("/")[2] / MODEL_FILE if folder else _download(repository)
    if not path.is_file() or sha256_of(path) != sha256:
        raise CheckpointError(
            f"{path} is missing, or is not {repository}. "
            f"Get it with: hf download {repository} {MODEL_FILE} --local-dir {path.parent}"
        )
    return path


def _download(repository: str) -> Path:
    require_extra(f"Downloading {repository}", "train", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, MODEL_FILE))
    except Exception as error:  # The hub's errors and its HTTP library's have no common base.
        raise CheckpointError(
            f"Cannot download {repository} ({first_line(error)}). Give a local copy with --backbones."
        ) from error
