"""Training the verifier: on aligned faces in `faces/`, and photos of anything in `photos/`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save

from ..core.config import read_settings
from ..core.console import in_terminal, say
from ..core.devices import choose_device, choose_precision
from ..core.errors import InputError, OutputError
from ..core.files import write_atomically
from ..core.options import check_options, option
from ..core.tensors import to_batch
from ..data.pairs import list_faces, read_face
from ..faces import load_detector
from ..faces.verifier import WEIGHTS_FILE, Verifier
from ..media import read_picture, to_uint8
from .backbones import load_backbone
from .config import Optimisation
from .optimiser import Optimiser
from .verifier_examples import Example, HeadFinder, in_photo, in_portrait, muzzled, varied

FORMAT_VERSION = 1
_FACES_FOR_THE_HEAD_FINDER = 120


@dataclass(frozen=True, kw_only=True, slots=True)
class VerifierSettings:
    steps: int = option(10000, "Optimiser steps.", low=1)
    batch: int = option(64, "Examples in a step, half of them faces.", low=16)
    heads: int = option(1400, "Faces whose heads DINOv2 outlines.", low=0)
    views: int = option(40, "Views of each photo in which the detector looks for candidates.", low=1)
    backbones: str = option("", "A folder with a local copy of DINOv2, to train with no network.")
    seed: int = option(0, "Seed of every draw.", low=0)
    optimiser: Optimisation = field(default_factory=Optimisation)
    without_people: tuple[str, ...] = ()
    """Photos in which whatever the detector takes for a face is none."""

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True, slots=True)
class VerifierConfig:
    verifier: VerifierSettings


@dataclass(frozen=True, slots=True)
class Examples:
    portraits: list[Example] = field(default_factory=list)
    people: list[Example] = field(default_factory=list)
    """Faces in the photos: fewer than the portraits, but with more hats and profiles."""

    false: list[Example] = field(default_factory=list)


def train_verifier(
    config_path: Path, overrides: Sequence[str], data: Path, output: Path, device: str | torch.device
) -> Path:
    """Returns the weights file. A run takes minutes, and does not resume."""
    settings = read_settings(config_path, VerifierConfig, overrides).verifier
    if (path := output / WEIGHTS_FILE).exists():
        raise OutputError(f"{path} exists. Choose another folder.")
    chosen = choose_device(str(device))
    network = fit(gather(data, settings, chosen), settings, chosen)
    tensors = {name: tensor.half().cpu().contiguous() for name, tensor in network.state_dict().items()}
    record = {"format_version": FORMAT_VERSION, "config": asdict(settings)}
    write_atomically(path, save(tensors, {"verifier": json.dumps(record)}))
    return path


def gather(data: Path, settings: VerifierSettings, device: torch.device) -> Examples:
    faces, photos = list_faces(data / "faces"), list_faces(data / "photos")
    examples, detector, draw = Examples(), load_detector(), np.random.default_rng(settings.seed)
    if settings.heads:
        dino = load_backbone("dino", Path(settings.backbones) if settings.backbones else None, device)
        find_head = HeadFinder(dino, list(map(read_face, faces[:_FACES_FOR_THE_HEAD_FINDER])), draw)
    for number, face in enumerate(map(read_face, in_terminal(faces, "Faces"))):
        head = find_head(face) if number < settings.heads else None
        examples.portraits.extend(in_portrait(face, head, detector, draw))
    for path in in_terminal(photos, "Photos"):
        photo, has_nobody = to_uint8(read_picture(path).pixels), path.name in settings.without_people
        for example, real in in_photo(photo, has_nobody, settings.views, detector, draw):
            (examples.people if real else examples.false).append(example)
    if not examples.false:
        raise InputError(f"The detector finds no false face in {data / 'photos'}. Give it more photos.")
    say(f"{len(examples.portraits) + len(examples.people)} views of faces, {len(examples.false)} false ones.")
    return examples


def fit(examples: Examples, settings: VerifierSettings, device: torch.device) -> Verifier:
    torch.manual_seed(settings.seed)
    network, precision = Verifier().to(device), choose_precision("auto", device)
    optimiser = Optimiser(network, settings.optimiser, precision)
    draw, sixteenth = np.random.default_rng(settings.seed), settings.batch // 16
    outlined = [example for example in examples.portraits if example.head is not None]
    # False faces are drawn by how far they fooled the detector, and then by how far they fool the network.
    hardness, recent = np.array([example.score for example in examples.false]), []
    appeal = hardness.copy()

    def some(pool: list[Example], count: int) -> list[Example]:
        return [pool[index] for index in draw.integers(len(pool), size=count)]

    for step in in_terminal(range(settings.steps), "Training"):
        heads = some(outlined, 3 * sixteenth) if outlined else []
        real = heads + some(examples.people or examples.portraits, 2 * sixteenth)
        real += some(examples.portraits, settings.batch // 2 - len(real))
        chances = (hardness + 0.15) * appeal
        picks = draw.choice(len(chances), settings.batch // 2 - 2 * sixteenth, p=chances / chances.sum())
        false = [examples.false[pick] for pick in picks]
        false += map(partial(muzzled, draw=draw), false[:sixteenth], some(examples.portraits, sixteenth))
        shown = [(example, 0) for example in real + false]
        shown += [(example, int(draw.integers(1, 4))) for example in some(examples.portraits, sixteenth)]
        pairs = zip(shown, some(examples.false, len(shown)), strict=True)
        pictures, masks = zip(
            *(varied(each, other, turns, draw) for (each, turns), other in pairs), strict=True
        )
        with torch.autocast(device.type, torch.bfloat16, precision == torch.bfloat16):
            maps = network.encode(to_batch(pictures, device))
            logits = network.face_logits(maps).float()
            outlines = network.head_logits([each[: len(heads)] for each in maps]).float() if heads else None
        loss = F.binary_cross_entropy_with_logits(logits, (torch.arange(len(logits)) < len(real)).to(logits))
        recent.append(loss.item())
        if outlines is not None:
            targets = torch.from_numpy(np.stack(masks[: len(heads)])).to(device)
            loss = loss + F.binary_cross_entropy_with_logits(outlines, targets)
        optimiser.clear()
        loss.backward()
        optimiser.step(step, step / settings.steps)
        fooled = logits.detach()[len(real) :][: len(picks)].sigmoid().cpu().numpy()
        hardness[picks] = (hardness[picks] + fooled) / 2
        if (step + 1) % 500 == 0:
            say(f"Step {step + 1}: cross-entropy {np.mean(recent[-500:]):.3f}")
    return network.eval()
