"""Training the networks that repair whole prints, on clean photos with synthetic damage."""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator, default_rng
from torch import Tensor, nn

from ..core.config import read_settings
from ..core.devices import choose_device, choose_precision
from ..core.errors import InputError, MissingExtraError, OutputError, SettingsError
from ..core.folders import check_outside
from ..core.options import check_options, option
from ..data import prints
from ..data.pairs import list_pictures
from ..media import read_picture, to_uint8
from ..media.picture import resize
from ..models import repair as networks
from .config import Optimisation
from .logger import Logger
from .optimiser import Optimiser, learning_rate
from .state import STATE_FILE, Progress, load_state, save_state

_MAX_MEGAPIXELS = 70
_LONGEST_SIDE = 1024
_VALIDATION_BATCHES = 8

Terms = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True, slots=True)
class RepairConfig:
    repair: Literal["fading", "scratches", "inpainting", "grain"] | None = option(
        None, "The network: scratches finds the marks, and inpainting fills them."
    )
    steps: int = option(1000, "Stop after this many steps.", low=1)
    batch: int = option(8, "Samples a step.", low=1, high=2**12)
    side: int = option(128, "A sample's side in pixels: a multiple of 32.", low=32, high=1024)
    photos: int = option(256, "Photos held in memory, drawn anew after each validation.", low=1, high=2**14)
    check_every: int = option(250, "Steps between validations, each of which also saves.", low=1)
    precision: Literal["auto", "float32", "bfloat16"] = option("auto", "auto: bfloat16 where it is native.")
    seed: int = option(0, "Seed of all that is random.", low=0, high=2**32 - 1)
    weight_decay: float = option(0.05, "Decoupled weight decay.", low=0, high=1)
    optimiser: Optimisation = field(default_factory=Optimisation)

    def __post_init__(self) -> None:
        check_options(self)
        if self.repair is None:
            raise SettingsError("repair is missing. It must be fading, scratches, inpainting or grain.")
        if self.side % networks.STRIDE:
            raise SettingsError(f"side is {self.side}, but must be a multiple of {networks.STRIDE}.")
        if self.repair == "fading" and self.side != networks.FadingEstimator.SIDE:
            raise SettingsError(f"side is {self.side}, but fading takes {networks.FadingEstimator.SIDE}.")


class Photos:
    """A folder's photos. Each subfolder is drawn from equally often, and its last fiftieth validates."""

    def __init__(self, folder: Path) -> None:
        self.folder, names, groups = folder, list_pictures(folder), defaultdict(list)
        self.fingerprint = hashlib.sha256(os.fsencode("\n".join(names))).hexdigest()
        for name in names:
            groups[name.partition("/")[0] if "/" in name else ""].append(name)
        self.training = [group[: -math.ceil(len(group) / 50)] or group for group in groups.values()]
        self.validation = [group[-math.ceil(len(group) / 50) :] for group in groups.values()]
        self.skipped: dict[str, str] = {}

    def draw(self, groups: Sequence[Sequence[str]], count: int, rng: Generator) -> list[np.ndarray]:
        each = math.ceil(count / len(groups))
        names = [
            group[index]
            for group in groups
            for index in np.resize(rng.permutation(len(group)), each).tolist()
        ]
        read = {name: self._read(name) for name in set(names)}
        photos = [photo for name in names if (photo := read[name]) is not None]
        if not photos:
            raise InputError(f"{self.folder} has too few usable photos. {names[0]}: {self.skipped[names[0]]}")
        return photos

    def _read(self, name: str) -> np.ndarray | None:
        try:
            picture = read_picture(self.folder / name, _MAX_MEGAPIXELS)
        except (InputError, MissingExtraError) as error:
            self.skipped[name] = str(error)
            return None
        scale = min(1, _LONGEST_SIDE / max(picture.size))
        width, height = (math.ceil(scale * length) for length in picture.size)
        return resize(to_uint8(picture.pixels), (width, height))


# Each network has a sample, whose first array is the damaged picture, and a loss on a batch of samples.
# The loss also gives the terms to log, and a picture of the result.

Sample = tuple[np.ndarray, ...]
Loss = tuple[Tensor, Terms, Tensor]


@dataclass(frozen=True, slots=True)
class Stock:
    """What the samples between two validations are made of."""

    photos: list[np.ndarray]
    sheets: list[prints.Sheet]

    def some_sheets(self, counts: Sequence[int], rng: Generator) -> list[prints.Sheet]:
        return [self.sheets[index] for index in rng.integers(len(self.sheets), size=rng.choice(counts))]


def _scratches_sample(photo: np.ndarray, stock: Stock, side: int, rng: Generator) -> Sample:
    marked, clean, change = prints.marked_pair(
        photo, stock.some_sheets((0, 0, 1, 1, 1, 2, 2, 3), rng), side, rng
    )
    damaged = (change > 0.035).astype(np.float32)
    # Either mistake costs as much as it shows: a missed mark its contrast, a false one the detail it wipes.
    grey = cv2.cvtColor(clean, cv2.COLOR_RGB2GRAY)
    detail = np.abs(grey - cv2.blur(grey, (9, 9)))
    # A wide blot counts for less than its area, or thin marks would go unlearnt.
    crowd = cv2.blur(damaged, (17, 17))
    weight = np.where(damaged, (1 + 4 * change) / (1 + 6 * crowd**2), (1 + 12 * detail) * (change < 0.012))
    return marked, damaged, weight


def _scratches_loss(network: networks.ScratchFinder, marked: Tensor, damaged: Tensor, weight: Tensor) -> Loss:
    logits = network(2 * marked - 1)
    loss, found = F.binary_cross_entropy_with_logits(logits, damaged, weight), (logits > 0) * weight
    hits = (found * damaged).sum()
    terms = {"precision": hits / (found.sum() + 1), "recall": hits / ((weight * damaged).sum() + 1)}
    return loss, terms, logits.sigmoid().expand_as(marked)


def _inpainting_sample(photo: np.ndarray, stock: Stock, side: int, rng: Generator) -> Sample:
    marked, clean, change = prints.marked_pair(photo, stock.some_sheets((1, 2, 2, 3), rng), side, rng)
    visible = change > rng.uniform(0.015, 0.06)
    brushed: np.ndarray = prints.lay_sheet(stock.some_sheets((1,), rng)[0], side, rng) > 0.3
    marks, brushed = (
        cv2.dilate(mask.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))
        for mask, width in ((visible, rng.choice([3, 3, 3, 5])), (brushed, rng.choice([1, 3, 7, 13])))
    )
    holes = brushed * np.float32(rng.random() < 0.4)
    return marked, clean, np.maximum(marks, holes), holes


def _inpainting_loss(
    network: networks.Inpainter, marked: Tensor, clean: Tensor, marks: Tensor, holes: Tensor
) -> Loss:
    filled = (network(2 * marked - 1, marks, holes) + 1) / 2
    error = (filled - clean) * marks
    # The slopes' error keeps edges running through a mark, where the values' alone would blur them.
    slopes = sum(error.diff(dim=axis).abs().mean() for axis in (2, 3))
    squared = error.square().mean((1, 2, 3))
    loss = error.abs().mean() + slopes / 2 + (squared + 1e-6).sqrt().mean() / 2
    return loss, {"psnr": -10 * (squared.mean() / (marks.mean() + 1e-6) + 1e-9).log10()}, filled


def _grain_sample(photo: np.ndarray, stock: Stock, side: int, rng: Generator) -> Sample:
    zoom = rng.choice([1, rng.uniform(0.45, 1), rng.uniform(1, 3)], p=[0.35, 0.45, 0.2])
    large = prints.window(photo, 2 * side, zoom, rng)
    large = prints.with_details(large, rng) if rng.random() < 0.08 else large
    large = prints.restyled(large, rng) if rng.random() < 0.5 else large
    return *prints.add_grain(large, rng), large, np.array([rng.random()], np.float32)


def _grain_loss(
    network: networks.GrainNetworks, scan: Tensor, clean: Tensor, levels: Tensor, large: Tensor, trust: Tensor
) -> Loss:
    estimate = network.estimator(2 * scan - 1)
    # A whole photo's estimate is better than one patch's, and worse than the truth.
    denoised = network.denoise(2 * scan - 1, torch.lerp(levels, estimate.detach().clamp(min=0), trust))
    enlarged = F.interpolate(denoised.contiguous(), scale_factor=2.0, mode="bicubic") + network.detail(
        denoised
    )
    psnr, enlarged_psnr = (
        -10 * (((result + 1) / 2 - target).square().mean((1, 2, 3)) + 5e-5).log10().mean()
        for result, target in ((denoised, clean), (enlarged, large))
    )
    level_error = F.smooth_l1_loss(estimate, levels, beta=0.02)
    terms = {"psnr": psnr, "enlarged_psnr": enlarged_psnr, "level_error": level_error}
    return level_error - (psnr + 2 * enlarged_psnr) / 30, terms, (denoised + 1) / 2


def _fading_sample(photo: np.ndarray, stock: Stock, side: int, rng: Generator) -> Sample:
    return prints.faded_pair(photo, stock.photos[rng.integers(len(stock.photos))], side, rng)


def _lab(colours: Tensor) -> Tensor:
    """(B, 3, N) sRGB to CIELAB under D65."""
    linear = torch.where(colours > 0.04045, ((colours.clamp(min=0) + 0.055) / 1.055) ** 2.4, colours / 12.92)
    to_xyz = linear.new_tensor([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]])
    xyz = (to_xyz[..., None] * linear[:, None]).sum(2)
    x, y, z = torch.where(xyz > 0.008856, xyz.clamp(min=0.008) ** (1 / 3), 7.787 * xyz + 4 / 29).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 1)


def _fading_loss(network: networks.FadingEstimator, scan: Tensor, clean: Tensor, facts: Tensor) -> Loss:
    knots, logits = network(2 * scan - 1)
    faded, monochrome = facts.unbind(1)
    before, target = (picture.flatten(2)[..., ::11] for picture in (scan, clean))
    grey = before.mean(1, keepdim=True)
    curved = (networks.apply_curves(knots, 2 * torch.cat([before, grey], 1) - 1) + 1) / 2
    after = torch.where(
        monochrome[:, None, None] > 0, target + curved[:, 3:] - target.mean(1, True), curved[:, :3]
    )
    delta_e = ((_lab(after) - _lab(target)).square().sum(1) + 0.01).sqrt().mean(1)
    doubt = F.binary_cross_entropy_with_logits(logits, facts)
    terms = {"delta_e": (delta_e * faded).sum() / faded.sum().clamp(min=1), "cross_entropy": doubt}
    shown = networks.apply_curves(knots[:8, :3].detach(), 2 * scan[:8].flatten(2) - 1).view_as(scan[:8])
    return (delta_e * (0.2 + 0.8 * faded)).mean() / 10 + doubt / 2, terms, (shown + 1) / 2


_RECIPES: dict[str | None, tuple[type[nn.Module], Callable[..., Sample], Callable[..., Loss]]] = {
    "fading": (networks.FadingEstimator, _fading_sample, _fading_loss),
    "scratches": (networks.ScratchFinder, _scratches_sample, _scratches_loss),
    "inpainting": (networks.Inpainter, _inpainting_sample, _inpainting_loss),
    "grain": (networks.GrainNetworks, _grain_sample, _grain_loss),
}


class _Run:
    """All that is random follows from the seed and the step, so a resumed run ends as an unbroken one."""

    def __init__(self, config: RepairConfig, photos: Photos, device: torch.device) -> None:
        self.config, self.photos, self.device = config, photos, device
        kind, self.sample, self.loss = _RECIPES[config.repair]
        with torch.random.fork_rng([]):
            torch.manual_seed(config.seed)
            self.network = kind().to(device)
        self.precision = choose_precision(config.precision, device)
        self.optimiser = Optimiser(self.network, config.optimiser, self.precision)
        self.tensors = self.network.state_dict() | self.optimiser.state

    def batches(self, groups: Sequence[Sequence[str]], *key: int) -> Callable[[int], list[Tensor]]:
        """Reads some photos and draws some marks, and gives the batch that a step makes of them."""
        config, rng = self.config, default_rng([self.config.seed, *key])
        photos = self.photos.draw(groups, config.photos, rng)
        marked = config.repair in ("scratches", "inpainting")
        stock = Stock(photos, [prints.draw_sheet(rng) for _ in photos if marked])

        def batch(step: int) -> list[Tensor]:
            rng = default_rng([config.seed, *key, step + 1])
            chosen = rng.integers(len(photos), size=config.batch)
            samples = [self.sample(photos[index], stock, config.side, rng) for index in chosen]
            parts = (torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*samples, strict=True))
            return [x[:, None] if x.ndim == 3 else x.movedim(-1, 1) for x in parts]

        return batch

    def measure(self, batch: list[Tensor]) -> tuple[Tensor, dict[str, float], Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.precision == torch.bfloat16):
            loss, terms, result = self.loss(self.network, *batch)
        return loss, {name: value.item() for name, value in ({"loss": loss} | terms).items()}, result

    def step(self, batch: list[Tensor], step: int) -> dict[str, float]:
        loss, terms, _ = self.measure(batch)
        if not math.isfinite(terms["loss"]):
            raise SettingsError(f"The loss is not finite at step {step}. Train with a lower optimiser.rate.")
        loss.backward()
        spent = step / self.config.steps
        self.optimiser.step(step, spent)
        self.optimiser.clear()
        rate = learning_rate(self.config.optimiser, step, spent)
        for parameter in self.optimiser.parameters.values():
            parameter.detach().mul_(1 - rate * self.config.weight_decay)
        return terms | {"rate": rate}

    @torch.no_grad()
    def validate(self, batches: Sequence[list[Tensor]]) -> tuple[dict[str, float], np.ndarray]:
        """The mean of each term, and a sheet of inputs above their results."""
        self.network.eval()
        _, terms, results = zip(*map(self.measure, batches), strict=True)
        self.network.train()
        rows = torch.cat([torch.cat(tuple(each[:8]), 2) for each in (batches[0][0], results[0])], 1)
        sheet = (255 * rows.clamp(0, 1)).byte().permute(1, 2, 0).contiguous().cpu().numpy()
        return {name: float(np.mean([each[name] for each in terms])) for name in terms[0]}, sheet


def train_repair(
    config_path: Path, overrides: Sequence[str], data: Path, output: Path, device: str | torch.device
) -> Path:
    """Trains the config's network, or resumes its run in `output`, and returns the weights file."""
    config = read_settings(config_path, RepairConfig, overrides)
    check_outside(output, data)
    weights, state = output / f"{config.repair}.safetensors", output / STATE_FILE
    if weights.exists() and not state.exists():
        raise OutputError(f"{weights} exists, and is not of a run that can resume. Choose another folder.")
    photos = Photos(data)
    run = _Run(config, photos, choose_device(str(device)))
    settings: dict[str, Any] = json.loads(json.dumps(asdict(config) | {"list of photos": photos.fingerprint}))
    progress = load_state(state, settings, run.tensors) if state.exists() else Progress(run=settings)
    held_out = list(map(run.batches(photos.validation, 0), range(_VALIDATION_BATCHES)))
    save_state(state, progress, run.tensors)
    with Logger(output, progress.step) as logger:
        verb = f"resuming at step {progress.step}" if progress.step else "starting"
        logger.say(
            f"Repair {config.repair} in {output}: {verb}, with {sum(map(len, photos.training))} photos."
        )
        while progress.step < config.steps:
            stretch = progress.step // config.check_every + 1
            batch = run.batches(photos.training, stretch)
            while progress.step < min(config.steps, stretch * config.check_every):
                terms = run.step(batch(progress.step), progress.step)
                progress.step += 1
                logger.stepped(progress.step, progress.step / config.steps, terms)
            for name in sorted(photos.skipped.keys() - progress.skipped.keys()):
                logger.say(f"Skipped {name}: {progress.skipped.setdefault(name, photos.skipped[name])}")
            figures, sheet = run.validate(held_out)
            record = {"step": progress.step, "validation": figures}
            networks.save_network(run.network, weights, record | {"config": asdict(config)})
            progress.history.append(record | {"train": logger.take_means()})
            logger.validated(progress.history, sheet)
            save_state(state, progress, run.tensors)
    return weights
