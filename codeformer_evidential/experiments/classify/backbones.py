"""Networks from pictures in [0, 1], or words, to features; and visual prompt tuning (Jia et al. 2022)."""

from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import CheckpointError, SettingsError, first_line, require_extra
from ...training.backbones import BACKBONES, TIMM_DINO, dino_weights
from .config import Network
from .formats import VOCABULARY

_CACHE_BYTES = 2**30


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Any, deviation: Any, side: int | None = None) -> None:
        super().__init__()
        self.register_buffer("mean", torch.as_tensor(mean).view(-1, 1, 1))
        self.register_buffer("deviation", torch.as_tensor(deviation).view(-1, 1, 1))
        self.side = side

    def forward(self, pictures: Tensor) -> Tensor:
        resized = F.interpolate(pictures, self.side, mode="bicubic") if self.side else pictures
        return (resized - self.mean) / self.deviation


class TextReader(nn.Module):
    def __init__(self, embedding: int, state: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, embedding, padding_idx=0)
        self.lstm = nn.LSTM(embedding, state, batch_first=True)

    def forward(self, words: Tensor) -> Tensor:
        """The mean state over the words."""
        present = (words > 0)[..., None]
        return (self.lstm(self.embed(words))[0] * present).sum(1) / present.sum(1).clamp(min=1)


def backbone_maker(network: Network, inputs: Tensor) -> Callable[[], nn.Module]:
    """Each call makes a fresh backbone. Prompted ones share their frozen ViT and what it has computed."""
    if network.backbone == "codeformer":
        return nn.Identity
    if network.backbone == "lstm":
        return partial(TextReader, network.widths[0], network.widths[-1])
    if network.prompts:
        return partial(Prompted, Frozen(*_timm(network), network.prompts_from), network.prompts)
    if network.backbone not in ("lenet", "resnet18"):
        return lambda: nn.Sequential(*_timm(network))
    deviation, mean = torch.std_mean(inputs[:: len(inputs) // 1000 + 1] / 255, (0, 2, 3))
    make = _lenet if network.backbone == "lenet" else _resnet18
    return lambda: nn.Sequential(Standardise(mean, deviation.clamp(min=0.01)), make(network, inputs.shape))


def _lenet(network: Network, shape: torch.Size) -> nn.Module:
    layers: list[nn.Module] = []
    channels, side = shape[1], min(shape[2:])
    for width in network.widths:
        layers += [nn.Conv2d(channels, width, network.kernel, padding=network.padding), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(width)] if network.batch_norm else []
        layers += [nn.ReLU(inplace=True)]
        channels, side = width, (side + 2 * network.padding - network.kernel + 1) // 2
        if side < 1:
            raise SettingsError(f"Pictures of {shape[3]}×{shape[2]} are too small for this LeNet.")
    return nn.Sequential(*layers, nn.Flatten())


def _resnet18(network: Network, shape: torch.Size) -> nn.Module:
    """With the usual stem for small pictures, which does not shrink them."""
    resnet = _import_timm().create_model("resnet18", num_classes=0)
    resnet.conv1, resnet.maxpool = nn.Conv2d(shape[1], 64, 3, padding=1, bias=False), nn.Identity()
    return resnet


def _import_timm() -> Any:
    require_extra("This backbone", "classify", "timm")
    import timm

    return timm


def _timm(network: Network) -> tuple[Standardise, Any]:
    timm, name = _import_timm(), network.backbone
    options: dict[str, Any] = {"pretrained": network.pretrained, "num_classes": 0}
    if name == BACKBONES["dino"][0]:
        name = TIMM_DINO
        options["pretrained_cfg_overlay"] = {"state_dict": dino_weights(None)} if network.pretrained else None
    if not timm.is_model(name):
        raise SettingsError(
            f"network.backbone is {name!r}, but must be lenet, resnet18, lstm, codeformer or a timm model."
        )
    try:
        fixed = timm.get_pretrained_cfg(name).fixed_input_size
        model = timm.create_model(name, **options, **({"img_size": network.side} if fixed else {}))
    except Exception as error:  # The hub's errors and its HTTP library's have no common base.
        raise CheckpointError(f"Cannot load {name} ({first_line(error)}).") from error
    usual = model.pretrained_cfg
    return Standardise(usual["mean"], usual["std"], network.side or usual["input_size"][-1]), model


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
        if len(self.known) * tokens[0].nbytes < _CACHE_BYTES:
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
