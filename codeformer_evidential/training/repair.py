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
from ..core.files import sha256_of
from ..core.folders import check_outside
from ..core.options import check_options, option
from ..models import repair as networks
from ..models.backbones import Backbone
from .backbones import pretrain
from .loop import Budget, Clock, Terms
from .optimiser import Optimisation, Optimiser, learning_rate
from .repair_photos import Photos, find_photos
from .repair_samples import NETWORKS
from .run import Course, run
from .state import Progress, run_file

_VALIDATION_BATCHES = 8
_BACKBONE_RATE = 1 / 8


@dataclass(frozen=True, kw_only=True, slots=True)
class RepairConfig:
    repair: Literal["fading", "scratches", "inpainting", "grain"] | None = option(
        None, "The network: scratches finds the marks, and inpainting fills them."
    )
    backbone: Backbone = option("none", "The finder's pretrained network.")
    steps: int = option(1000, "Stop after this many steps.", low=1)
    minutes: float | None = option(None, "Or after so long, resumed runs included.", low=0.001)
    batch: int = option(8, "Samples a step.", low=1, high=2**12)
    side: int = option(128, "A sample's side in pixels: a multiple of 32.", low=32, high=1024)
    photos: int = option(256, "Photos that each process holds in memory.", low=1, high=2**14)
    check_every: int = option(250, "Steps between validations, each of which also saves.", low=1)
    precision: Literal["auto", "float32", "bfloat16"] = option("auto", "auto: bfloat16 where it is native.")
    seed: int = option(0, "Seed of all that is random.", low=0, high=2**32 - 1)
    weight_decay: float = option(0.05, "Decoupled weight decay.", low=0, high=1)
    optimiser: Optimisation = field(default_factory=Optimisation)

    def __post_init__(self) -> None:
        check_options(self)
        if self.repair is None:
            raise SettingsError("repair is missing. It must be fading, scratches, inpainting or grain.")
        if self.backbone != "none" and self.repair != "scratches":
            raise SettingsError(f"backbone is for scratches, not for {self.repair}.")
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
    def __init__(self, config: RepairConfig, data: Path, init: Path | None, device: torch.device) -> None:
        self.config, (self.photos, held_out) = config, find_photos(data, config.photos)
        kind, _, self.loss = NETWORKS[config.repair]
        with torch.random.fork_rng([]):
            torch.manual_seed(config.seed)
            self.network = (kind() if config.backbone == "none" else kind(config.backbone)).to(device)
        own = nn.ModuleDict({name: x for name, x in self.network.named_children() if name != "backbone"})
        budget = Budget(config.steps, config.check_every, config.minutes)
        super().__init__(own, config.optimiser, budget, config.precision)
        if init:
            start = networks.load_network(kind, init)
            if (found := getattr(start, "kind", "none")) != config.backbone:
                raise SettingsError(f"backbone is {config.backbone}, but that of {init} is {found}.")
            self.network.load_state_dict(start.state_dict())
        if backbone := getattr(self.network, "backbone", None):
            if not init:
                pretrain(backbone, config.backbone)
            # Its first stage is the costliest to train, and has the least to learn.
            backbone[0].requires_grad_(False)
            gently = replace(config.optimiser, rate=config.optimiser.rate * _BACKBONE_RATE)
            self.optimisers["backbone"] = Optimiser(backbone, gently, self.precision)
        counts = f"{sum(map(len, self.photos.groups))} photos and {len(self.photos.prints)} labelled prints"
        self.title, self.results = f"Repair {config.repair}, with {counts}", (f"{config.repair}.safetensors",)
        self.identity = asdict(config) | {
            "list of photos": self.photos.fingerprint,
            "--init": init and sha256_of(init),
        }
        self.held_out = [Batches(config, held_out)[step] for step in range(_VALIDATION_BATCHES)]

    def tensors(self) -> dict[str, Tensor]:
        states = (state for optimiser in self.optimisers.values() for state in optimiser.state.items())
        return self.network.state_dict() | dict(states)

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
        with self.autocast():
            loss, terms, _ = self.loss(self.network, *(x.to(self.device) for x in batch))
        loss.backward()
        return {"loss": loss} | terms

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        for optimiser in self.optimisers.values():
            rate = learning_rate(optimiser.settings, clock.step, clock.progress)
            torch._foreach_mul_(list(optimiser.parameters.values()), 1 - rate * self.config.weight_decay)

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
        record |= {"config": asdict(self.config), "init_sha256": self.identity["--init"]}
        if progress.step:
            with run_file(folder / self.results[0]) as partial:
                networks.save_network(self.network, partial, record)


def train_repair(
    config_path: Path,
    overrides: Sequence[str],
    data: Path,
    output: Path,
    device: str | torch.device,
    init: Path | None = None,
) -> Path:
    """Trains the config's network, or resumes its run in `output`, and returns the weights file."""
    config = read_settings(config_path, RepairConfig, overrides)
    check_outside(output, data)
    if init and init.resolve().parent == output.resolve():
        raise SettingsError(f"Training could overwrite its input {init}. Choose another folder.")
    return run(RepairCourse(config, data, init, choose_device(str(device))), output)
