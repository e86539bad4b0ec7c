"""Training the networks that repair whole prints."""

import os
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from ..core.config import read_settings
from ..core.devices import choose_device
from ..core.errors import SettingsError
from ..core.folders import check_outside
from ..core.options import check_options, option
from ..models import repair as networks
from .backbones import pretrain
from .config import PictureLoss
from .loop import Budget, Clock, Terms
from .losses import ImageLoss
from .optimiser import Optimisation, Optimiser, learning_rate
from .repair_photos import Photos, find_photos
from .repair_samples import NETWORKS
from .run import Course, run
from .state import Progress, run_file

_VALIDATION_BATCHES = 8
_BACKBONE_RATE = 1 / 8
_DISCRIMINATOR = Optimisation(rate=3e-4, momentum=0.5)


@dataclass(frozen=True, kw_only=True, slots=True)
class RepairConfig:
    repair: Literal["fading", "scratches", "inpainting", "grain"] | None = option(
        None, "The network: scratches finds the marks, and inpainting fills them."
    )
    large: bool = option(False, "The size of the bundled networks. Its finder has a pretrained backbone.")
    steps: int = option(1000, "Stop after this many steps.", low=1)
    batch: int = option(8, "Samples a step.", low=1, high=2**12)
    side: int = option(128, "A sample's side in pixels: a multiple of 32.", low=32, high=1024)
    photos: int = option(256, "Photos that each process holds in memory.", low=1, high=2**14)
    check_every: int = option(250, "Steps between validations, each of which also saves.", low=1)
    precision: Literal["auto", "float32", "bfloat16"] = option("auto", "auto: bfloat16 where it is native.")
    seed: int = option(0, "Seed of all that is random.", low=0, high=2**32 - 1)
    weight_decay: float = option(0.05, "Decoupled weight decay.", low=0, high=1)
    picture: PictureLoss | None = None
    optimiser: Optimisation = field(default_factory=Optimisation)

    def __post_init__(self) -> None:
        check_options(self)
        if self.repair is None:
            raise SettingsError("repair is missing. It must be fading, scratches, inpainting or grain.")
        if self.picture and self.repair != "inpainting":
            raise SettingsError(f"picture is for inpainting, not for {self.repair}.")
        if self.side % networks.STRIDE:
            raise SettingsError(f"side is {self.side}, but must be a multiple of {networks.STRIDE}.")
        if self.repair == "fading" and self.side != networks.FadingEstimator.SIDE:
            raise SettingsError(f"side is {self.side}, but fading takes {networks.FadingEstimator.SIDE}.")


@dataclass(frozen=True)
class Batches(Dataset[list[Tensor]]):
    """Each follows from the seed and its step, so a resumed run ends as an unbroken one."""

    config: RepairConfig
    photos: Photos

    def __getitem__(self, step: int) -> list[Tensor]:
        sample, rng = NETWORKS[self.config.repair][1], default_rng([self.config.seed, step])
        samples = [sample(self.photos, self.config.side, rng) for _ in range(self.config.batch)]
        parts = (torch.from_numpy(np.stack(part)).float() for part in zip(*samples, strict=True))
        return [x[:, None] if x.ndim == 3 else x.movedim(-1, 1) for x in parts]


class RepairCourse(Course):
    def __init__(self, config: RepairConfig, data: Path, device: torch.device) -> None:
        self.config, (self.photos, held_out) = config, find_photos(data, config.photos)
        kind, _, self.loss = NETWORKS[config.repair]
        with torch.random.fork_rng([]):
            torch.manual_seed(config.seed)
            self.network = kind(config.large).to(device)
            self.image_loss = ImageLoss(config.picture, None, device) if config.picture else None
        own = nn.ModuleDict({name: x for name, x in self.network.named_children() if name != "backbone"})
        super().__init__(own, config.optimiser, Budget(config.steps, config.check_every), config.precision)
        if backbone := getattr(self.network, "backbone", None):
            pretrain(backbone, None)
            gently = replace(config.optimiser, rate=config.optimiser.rate * _BACKBONE_RATE)
            self.optimisers["backbone"] = Optimiser(backbone, gently, self.precision)
        if self.image_loss and (judge := self.image_loss.discriminator):
            self.optimisers["discriminator"] = Optimiser(judge, _DISCRIMINATOR, self.precision)
        counts = f"{sum(map(len, self.photos.groups))} photos and {len(self.photos.prints)} labelled prints"
        self.title, self.results = f"Repair {config.repair}, with {counts}", (f"{config.repair}.safetensors",)
        self.identity = asdict(config) | {"list of photos": self.photos.fingerprint}
        self.held_out = [Batches(config, held_out)[step] for step in range(_VALIDATION_BATCHES)]

    def tensors(self) -> dict[str, Tensor]:
        found = self.network.state_dict() | self.optimisers["network"].state
        for name in self.optimisers.keys() - {"network"}:
            own = self.optimisers[name].state | (
                self.optimisers[name].parameters if name != "backbone" else {}
            )
            found |= {f"{name}/{key}": x for key, x in own.items()}
        return found

    def skipped(self) -> dict[str, str]:
        return self.photos.skipped

    def batches(self, first: int) -> Generator[list[Tensor]]:
        # A GPU needs every core to feed it. Workers share the photos by forking.
        forks = self.device.type == "cuda" and hasattr(os, "fork")
        yield from DataLoader(
            Batches(self.config, self.photos),
            batch_size=None,
            sampler=count(first),
            num_workers=min(12, os.cpu_count() or 1) * forks,
            multiprocessing_context="fork" if forks else None,
        )

    def backward(self, batch: list[Tensor], clock: Clock) -> Terms:
        batch = [x.to(self.device) for x in batch]
        with self.autocast():
            loss, terms, result = self.loss(self.network, *batch)
            total = loss
            if self.image_loss:
                down, right = default_rng([self.config.seed, clock.step, 1]).integers(32, size=2).tolist()
                _, clean, marks, _ = batch
                on_pixels, _ = self.image_loss(
                    2 * result - 1, 2 * clean - 1, clock.progress, (down, right), marks
                )
                total = loss + on_pixels.mean()
        total.backward()
        return {"loss": loss} | terms

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        for name in self.optimisers.keys() - {"discriminator"}:
            rate = learning_rate(self.optimisers[name].settings, clock.step, clock.progress)
            torch._foreach_mul_(
                list(self.optimisers[name].parameters.values()), 1 - rate * self.config.weight_decay
            )

    @torch.no_grad()
    def validate(self) -> tuple[dict[str, float], np.ndarray]:
        """The mean of each term, and a sheet of inputs above their results."""
        self.network.eval()
        with self.autocast():
            found = [self.loss(self.network, *(x.to(self.device) for x in batch)) for batch in self.held_out]
        self.network.train()
        terms = [{"loss": loss} | more for loss, more, _ in found]
        rows = torch.cat([torch.cat(tuple(x[:8].cpu()), 2) for x in (self.held_out[0][0], found[0][2])], 1)
        sheet = (255 * rows.clamp(0, 1)).byte().permute(1, 2, 0).contiguous().numpy()
        return {name: float(np.mean([each[name].item() for each in terms])) for name in terms[0]}, sheet

    def save(self, folder: Path, progress: Progress) -> None:
        record = {"step": progress.step, "validation": progress.history[-1]["validation"]}
        if progress.step:
            with run_file(folder / self.results[0]) as partial:
                networks.save_network(self.network, partial, record | {"config": asdict(self.config)})


def train_repair(
    config_path: Path, overrides: Sequence[str], data: Path, output: Path, device: str | torch.device
) -> Path:
    """Trains the config's network, or resumes its run in `output`, and returns the weights file."""
    config = read_settings(config_path, RepairConfig, overrides)
    check_outside(output, data)
    return run(RepairCourse(config, data, choose_device(str(device))), output)
