"""The loss on pixels (L1, feature distances and a patch GAN, balanced face by face), and that on codes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.toning import to_levels
from ..evaluation.perceptual import lpips_network
from ..evidential import evidential_loss, softmax_loss, vacuity_loss
from ..faces.alignment import TEMPLATE
from ..models import FACE_SIZE, GRID_SIZE
from ..models.layers import GroupNorm
from .backbones import BACKBONES, load_backbone
from .compiler import Compiler
from .config import Objective, PictureLoss

Views = dict[str, list[Tensor]]
"""Feature maps by backbone, and the picture itself under `pixels`."""

VGG_FILE = "vgg16.pth"
"""In a folder of backbones. Without it, torchvision downloads VGG-16."""

_VGG_CROP = 384
_JUDGED_LEVELS = 2
_FEATURE_HEAD_WIDTH = 192


def _patch_scorer(inputs: int, widths: Sequence[int], halvings: int) -> list[nn.Module]:
    # Group norm, as batch norm would make the result depend on how the batch is split.
    layers: list[nn.Module] = []
    for index, width in enumerate(widths):
        norm = nn.GroupNorm(1, width) if index else nn.Identity()
        layers += [nn.Conv2d(inputs, width, 4, 2 if index < halvings else 1, 1), norm, nn.LeakyReLU(0.2)]
        inputs = width
    return [*layers, nn.Conv2d(inputs, 1, 4, 1, 1)]


class Discriminator(nn.Module):
    """Scores patches of the picture, and of each backbone's deepest features, which it learns far sooner."""

    def __init__(self, widths: Sequence[int], feature_widths: Mapping[str, Sequence[int]]) -> None:
        super().__init__()
        heads = {"pixels": [nn.Sequential(*_patch_scorer(3, widths, 4))]}
        for name, levels in feature_widths.items():
            heads[name] = [
                nn.Sequential(GroupNorm(width, 1, 1e-5), *_patch_scorer(width, [_FEATURE_HEAD_WIDTH], 1))
                for width in levels[-_JUDGED_LEVELS:]
            ]
        self.heads = nn.ModuleDict({name: nn.ModuleList(each) for name, each in heads.items()})

    def forward(self, views: Views) -> list[Tensor]:
        return [
            head(x).float()
            for name, maps in views.items()
            for head, x in zip(self.heads[name].children(), maps[-_JUDGED_LEVELS:], strict=True)
        ]

    def generator_loss(self, fake: Views) -> Tensor:
        return -_face_mean(self(fake))

    def hinge_loss(self, fake: Views, real: Views) -> Tensor:
        return _face_mean([F.relu(1 + x) for x in self(fake)]) + _face_mean(
            [F.relu(1 - x) for x in self(real)]
        )


def eyes_and_mouth() -> Tensor:
    """(512, 512): 1 where an aligned face has its eyes, glasses and teeth, falling softly to 0."""
    left_eye, right_eye, _, *corners = torch.tensor(TEMPLATE).float()
    down, across = torch.arange(FACE_SIZE)[:, None], torch.arange(FACE_SIZE)
    ovals = (left_eye, 70, 48), (right_eye, 70, 48), ((corners[0] + corners[1]) / 2, 70, 36)
    radii = [torch.hypot((across - x) / width, (down - y) / height) for (x, y), width, height in ovals]
    return (3 * (1.33 - torch.stack(radii).amin(0))).clamp(0, 1)


def _face_mean(maps: Sequence[Tensor]) -> Tensor:
    return torch.stack([x.flatten(1).mean(1) for x in maps]).mean(0)


def _direction(x: Tensor) -> Tensor:
    return x.float() * (x.float().square().sum(1, keepdim=True) + 1e-3).rsqrt()


def _distance(ones: Sequence[Tensor], others: Sequence[Tensor]) -> Tensor:
    return _face_mean(
        [(_direction(a) - _direction(b)).square().sum(1) for a, b in zip(ones, others, strict=True)]
    )


def _size(gradient: Tensor) -> Tensor:
    return torch.linalg.vector_norm(gradient, dim=(1, 2, 3), keepdim=True)


class Lpips(nn.Module):
    """The package's layers, in a form that compiles and whose gradient is finite where no feature fires."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        published: Any = lpips_network(path)
        self.scaling, self.slices = published.scaling_layer, nn.ModuleList(published.net.children())
        self.heads = nn.ParameterList(head.model[-1].weight for head in published.lins)

    def forward(self, output: Tensor, clean: Tensor) -> Tensor:
        """(B,)."""
        a, b = (self.scaling(x).contiguous(memory_format=torch.channels_last) for x in (output, clean))
        distances = []
        for layers, head in zip(self.slices, self.heads, strict=True):
            a, b = layers(a), layers(b)
            distances.append(((_direction(a) - _direction(b)).square() * head).sum(1).mean((1, 2)))
        return torch.stack(distances).sum(0)


class ImageLoss:
    """Every loss is (B,) and depends on its own face alone, so batches can be split at will."""

    def __init__(self, settings: PictureLoss, backbones: Path | None, device: torch.device) -> None:
        self.settings, self.compiler = settings, Compiler()
        self.weights = 1 + settings.eyes_and_mouth * eyes_and_mouth().to(device)
        self.backbones = {
            name: load_backbone(name, backbones, device) for name in BACKBONES if getattr(settings, name)
        }
        self.lpips = None
        if settings.lpips or settings.vgg:
            local = backbones / VGG_FILE if backbones and (backbones / VGG_FILE).exists() else None
            self.lpips = Lpips(local).to(device).to(memory_format=torch.channels_last)
        self.discriminator = None
        if settings.adversarial:
            widths = {name: backbone.widths for name, backbone in self.backbones.items()}
            self.discriminator = Discriminator(settings.discriminator, widths).to(device)

    def _views(self, images: Tensor, shift: tuple[int, int]) -> Views:
        # A fixed grid of strides would print itself on the generator's output.
        rolled = images.roll(shift, (2, 3)).contiguous(memory_format=torch.channels_last)
        return {"pixels": [rolled]} | {name: self.compiler(x, rolled) for name, x in self.backbones.items()}

    def perceptual(self, output: Tensor, clean: Tensor) -> Tensor | None:
        """The sum of the feature distances in use, for validation."""
        terms = [_distance(backbone(output), backbone(clean)) for backbone in self.backbones.values()]
        terms += [self.lpips(output, clean)] if self.lpips else []
        return torch.stack(terms).sum(0) if terms else None

    def __call__(
        self, output: Tensor, clean: Tensor, progress: float, shift: tuple[int, int]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """What to call `backward` on, for the network and the discriminator alike, and the terms to log.

        `shift` is two random numbers below 32.
        """
        picture = output.detach().float().requires_grad_()
        terms = {"l1": (picture - clean).abs().mean((1, 2, 3))}
        anchor = terms["l1"]
        if self.lpips and self.settings.lpips:
            terms["lpips"] = self.compiler(self.lpips, picture, clean)
            anchor = anchor + self.settings.lpips * terms["lpips"]
        fake, real = self._views(picture, shift), self._views(clean, shift)
        ratios = {name: getattr(self.settings, name) for name in self.backbones}
        terms |= {name: self.compiler(_distance, fake[name], real[name]) for name in self.backbones}
        if self.lpips and self.settings.vgg:
            top, left = (max(0, picture.shape[2] - _VGG_CROP) * n // 31 for n in shift)
            crops = (
                x[..., top : top + _VGG_CROP, left : left + _VGG_CROP].contiguous() for x in (picture, clean)
            )
            terms["vgg"], ratios["vgg"] = self.compiler(self.lpips, *crops), self.settings.vgg
        if self.discriminator and progress >= self.settings.adversarial_from:
            terms["adversarial"] = self.compiler(self.discriminator.generator_loss, fake)
            ratios["adversarial"] = self.settings.adversarial
            detached = {name: [x.detach() for x in maps] for name, maps in fake.items()}
            terms["discriminator"] = self.compiler(self.discriminator.hinge_loss, detached, real)
        gradient = _balanced(picture, anchor, [(terms[name], ratio) for name, ratio in ratios.items()])
        gradient = gradient * self.weights if self.settings.eyes_and_mouth else gradient
        loss = (output.float() * gradient).sum((1, 2, 3)) + terms.get("discriminator", 0)
        return loss, {name: term.detach() for name, term in terms.items()}


def _balanced(picture: Tensor, anchor: Tensor, others: Sequence[tuple[Tensor, float]]) -> Tensor:
    """VQGAN's adaptive weight λ (Esser et al. 2021, Eq. 7), taken at the picture and for each face."""
    with torch.autocast(picture.device.type, enabled=False):
        (total,) = torch.autograd.grad(anchor.sum(), picture)
        size = _size(total)
        for term, ratio in others:
            (gradient,) = torch.autograd.grad(term.sum(), picture, retain_graph=True)
            total = total + ratio * (size / (_size(gradient) + 1e-12)).clamp(max=1) * gradient
    return total


_HALF_WRONG = 10.0
"""The mean absolute error of a cell, on the 0–255 scale, at which vacuity should be one half."""


def code_loss(objective: Objective, logits: Tensor, target: Tensor, kl_weight: Tensor) -> Tensor:
    """(B,), the mean over positions. `kl_weight` is the annealed one."""
    if objective.tracking or objective.read_out == "softmax":
        return softmax_loss(logits, target).mean(-1)
    return evidential_loss(
        logits,
        target,
        objective.read_out,
        fit=objective.fit,
        kl_weight=kl_weight if objective.kl_weight else 0,
        correct_evidence=objective.correct_evidence,
    ).mean(-1)


def tracking_loss(logits: Tensor, cell_errors: Tensor) -> Tensor:
    """(B,). Teaches vacuity the error in pixels, in which a near-identical code counts as no mistake."""
    squares = (cell_errors / _HALF_WRONG).square()
    return vacuity_loss(logits, squares / (1 + squares)).mean(-1)


def _difference(output: Tensor, clean: Tensor) -> Tensor:
    """On the 0–255 scale, between the pixels that would be saved."""
    return (to_levels(output.detach().float()) - clean) * 127.5


def psnr(output: Tensor, clean: Tensor) -> Tensor:
    return 10 * torch.log10(255**2 / _difference(output, clean).square().mean((1, 2, 3)).clamp(min=1e-10))


def cell_errors(output: Tensor, clean: Tensor) -> Tensor:
    """(B, 256): the mean absolute error of each code's cell."""
    return F.adaptive_avg_pool2d(_difference(output, clean).abs().mean(1), GRID_SIZE).flatten(1)
