"""Deep visual prompt tuning (Jia et al. 2022): a frozen ViT, and learnt tokens in its blocks."""

from hashlib import blake2b
from typing import Any

import torch
from torch import Tensor, nn

from ...core.errors import SettingsError
from ...training.backbones import Dino, load_backbone

DINO = Dino.repository
_REMEMBERED_BYTES = 2**30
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


def dino_for_timm() -> dict[str, Tensor]:
    """The DINOv2 file that the picture loss uses, under timm's names."""
    dino, renamed = load_backbone("dino", None, torch.device("cpu")), {}
    assert isinstance(dino, Dino)
    for name, tensor in dino.tensors.items():
        if ".query." in name:
            tensor = torch.cat([dino.tensors[name.replace("query", x)] for x in ("query", "key", "value")])
        for old, new in _TIMM_NAMES.items():
            name = name.replace(old, new)
        if not name.startswith("embeddings.") and ".attention." not in name:
            renamed[name] = tensor
    return renamed


class Frozen:
    """A ViT up to its first prompted block. Its tokens for a picture never change, so they are kept."""

    def __init__(self, standardise: nn.Module, vit: Any, depth: int) -> None:
        if getattr(vit, "cls_token", None) is None or not hasattr(vit, "norm_pre"):
            raise SettingsError("network.prompts needs a plain ViT with a class token as the backbone.")
        if depth >= len(vit.blocks):
            raise SettingsError(f"network.prompts_from is {depth}, but the ViT has {len(vit.blocks)} blocks.")
        self.standardise, self.vit, self.depth = standardise, vit.requires_grad_(False), depth
        self.known: dict[bytes, Tensor] = {}

    def _compute(self, pictures: Tensor) -> Tensor:
        tokens = self.vit._pos_embed(self.vit.patch_embed(self.standardise(pictures)))
        return self.vit.blocks[: self.depth](self.vit.norm_pre(tokens))

    def __call__(self, pictures: Tensor) -> Tensor:
        if pictures.requires_grad or not self.depth:
            return self._compute(pictures)
        keys = [blake2b(picture.tobytes()).digest() for picture in pictures.cpu().numpy()]
        if all(key in self.known for key in keys):
            return torch.stack([self.known[key] for key in keys])
        tokens = self._compute(pictures)
        if len(self.known) * tokens[0].nbytes < _REMEMBERED_BYTES:
            self.known.update(zip(keys, tokens, strict=True))
        return tokens


class Prompted(nn.Module):
    def __init__(self, frozen: Frozen, count: int) -> None:
        super().__init__()
        self.frozen, self.standardise, self.vit = frozen, frozen.standardise, frozen.vit
        blocks = len(self.vit.blocks) - frozen.depth
        self.prompts = nn.Parameter(0.1 * torch.randn(blocks, count, self.vit.embed_dim))

    def forward(self, pictures: Tensor) -> Tensor:
        """The class token."""
        tokens = self.frozen(pictures)
        for block, prompts in zip(self.vit.blocks[self.frozen.depth :], self.prompts, strict=True):
            tokens = block(torch.cat([tokens, prompts.expand(len(tokens), -1, -1)], 1))[:, : tokens.shape[1]]
        return self.vit.norm(tokens[:, 0])
