"""Training the verifier: on aligned faces in `faces/`, and photos of anything in `photos/`."""

import json
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count, repeat
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from ..core.config import read_settings
from ..core.console import in_terminal
from ..core.devices import choose_device
from ..core.errors import InputError
from ..core.folders import check_outside
from ..core.options import check_options, option
from ..core.tensors import to_batch
from ..data.pairs import list_faces, read_face
from ..faces import load_detector
from ..faces.verifier import WEIGHTS_FILE, Verifier
from ..media import read_picture, to_uint8
from .backbones import load_backbone
from .loop import Budget, Clock, Terms
from .optimiser import Optimisation
from .run import Course, check_folder, run
from .state import Progress, run_file
from .verifier_examples import Example, HeadFinder, in_photo, in_portrait, muzzled, varied

FORMAT_VERSION = 1
_FACES_FOR_THE_HEAD_FINDER = 120
_CHECK_EVERY = 500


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
    settings, chosen = (
        read_settings(config_path, VerifierConfig, overrides).verifier,
        choose_device(str(device)),
    )
    check_outside(output, data)
    check_folder(output, VerifierCourse.results)
    return run(VerifierCourse(gather(data, settings, chosen), settings, chosen), output)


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
    return examples


class VerifierCourse(Course):
    results = (WEIGHTS_FILE,)

    def __init__(self, examples: Examples, settings: VerifierSettings, device: torch.device) -> None:
        torch.manual_seed(settings.seed)
        self.network, self.examples, self.settings = Verifier().to(device), examples, settings
        super().__init__(self.network, settings.optimiser, Budget(settings.steps, _CHECK_EVERY), "auto")
        faces, false = len(examples.portraits) + len(examples.people), len(examples.false)
        self.title = f"The verifier, with {faces} views of faces and {false} false ones"
        self.identity = asdict(settings) | {"number of examples": [faces, false]}
        self.outlined = [example for example in examples.portraits if example.head is not None]
        # False faces are drawn by how far they fooled the detector, then by how far they fool the network.
        self.appeal = np.array([example.score for example in examples.false])
        self.hardness = self.appeal.copy()

    def tensors(self) -> dict[str, Tensor]:
        hardness = {"hardness": torch.from_numpy(self.hardness)}
        return self.network.state_dict() | self.optimisers["network"].state | hardness

    def batches(self, first: int) -> Generator[np.random.Generator]:
        """A generator for each stretch between two saves."""
        for step in count(first):
            if step == first or step % _CHECK_EVERY == 0:
                draw = np.random.default_rng([self.settings.seed, step])
                if step:  # For dropout.
                    torch.manual_seed(int(draw.integers(2**62)))
            yield draw

    def backward(self, draw: np.random.Generator, clock: Clock) -> Terms:
        def some(pool: list[Example], number: int) -> list[Example]:
            return [pool[index] for index in draw.integers(len(pool), size=number)]

        examples, network = self.examples, self.network
        half, sixteenth = self.settings.batch // 2, self.settings.batch // 16
        heads = some(self.outlined, 3 * sixteenth) if self.outlined else []
        real = heads + some(examples.people or examples.portraits, 2 * sixteenth)
        real += some(examples.portraits, half - len(real))
        chances = (self.hardness + 0.15) * self.appeal
        picks = draw.choice(len(chances), half - 2 * sixteenth, p=chances / chances.sum())
        false = [examples.false[pick] for pick in picks]
        false += map(muzzled, false[:sixteenth], some(examples.portraits, sixteenth), repeat(draw))
        shown = [(example, 0) for example in real + false]
        shown += [(example, int(draw.integers(1, 4))) for example in some(examples.portraits, sixteenth)]
        pairs = zip(shown, some(examples.false, len(shown)), strict=True)
        pictures, masks = zip(
            *(varied(each, other, turns, draw) for (each, turns), other in pairs), strict=True
        )
        with self.autocast():
            maps = network.encode(to_batch(pictures, self.device))
            logits = network.face_logits(maps).float()
            outlines = network.head_logits([each[: len(heads)] for each in maps]).float() if heads else None
        labels = (torch.arange(len(logits)) < len(real)).to(logits)
        terms = {"faces": F.binary_cross_entropy_with_logits(logits, labels)}
        if outlines is not None:
            targets = torch.from_numpy(np.stack(masks[: len(heads)])).to(self.device)
            terms["heads"] = F.binary_cross_entropy_with_logits(outlines, targets)
        torch.stack(list(terms.values())).sum().backward()
        fooled = logits.detach()[len(real) :][: len(picks)].sigmoid().cpu().numpy()
        self.hardness[picks] = (self.hardness[picks] + fooled) / 2
        return terms

    def save(self, folder: Path, progress: Progress) -> None:
        if progress.step:
            tensors = {name: x.half().cpu().contiguous() for name, x in self.network.state_dict().items()}
            record = {"format_version": FORMAT_VERSION, "config": asdict(self.settings)}
            with run_file(folder / WEIGHTS_FILE) as partial:
                partial.write_bytes(save(tensors, {"verifier": json.dumps(record)}))
