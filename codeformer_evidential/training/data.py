"""From a folder of aligned faces to training pairs on the device.

Sample n is the same face, with the same random numbers, however the run is split, stopped or resumed.
"""

import hashlib
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.distributed import Processes
from ..core.errors import InputError, MissingExtraError
from ..data.degradation import apply_damage
from ..data.draws import upload
from ..data.holes import HOLE_COLOUR, draw_holes
from ..data.pairs import list_pictures
from ..data.presets import draw_damage
from ..data.toning import luma, tone_by
from ..media import read_picture
from ..media.colour_guard import is_monochrome
from ..media.picture import aligned_crop
from ..models import FACE_SIZE
from .config import Augmentation

_MAX_MEGAPIXELS = 70
_RESIDENT_SHARE = 0.15
"""Of a GPU's memory, the most that faces may take."""

_MOST_SHIFT = 15


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True, slots=True)
class Faces:
    pixels: Tensor
    """(B, 3, 512, 512) uint8."""

    monochrome: np.ndarray

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.pixels[rows], self.monochrome[rows])

    def to(self, device: torch.device) -> Self:
        return replace(self, pixels=upload(self.pixels, device)) if self.pixels.is_cpu else self

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(torch.cat([x.pixels for x in parts]), np.concatenate([x.monochrome for x in parts]))


class FaceDataset:
    """Holds names only, unless all the faces fit on a GPU: then each stays there once it has been read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = list_pictures(folder)
        self.skipped: dict[str, str] = {}
        """Why each file that was tried could not be used."""
        self._resident: dict[str, Faces] = {}

    def fingerprint(self) -> str:
        return hashlib.sha256(os.fsencode("\n".join(self.names))).hexdigest()

    def read(self, name: str) -> Faces | None:
        if name in self.skipped or name in self._resident:
            return self._resident.get(name)
        try:
            picture = read_picture(self.folder / name, _MAX_MEGAPIXELS)
        except (InputError, MissingExtraError) as error:
            self.skipped[name] = str(error)
            return None
        try:
            crop = aligned_crop(picture)
        except InputError:
            self.skipped[name] = "It is not square, so not an aligned face. `prepare` aligns photos."
            return None
        pixels = torch.tensor(crop).permute(2, 0, 1).contiguous()[None]
        return Faces(pixels, is_monochrome(pixels.float()).flatten().numpy())

    def usable(self, names: Iterable[str]) -> Iterator[tuple[str, Faces]]:
        """Those of `names` that can be read. There must be one."""
        found = False
        for name in names:
            if (face := self.read(name)) is not None:
                found = True
                yield name, face
        if not found:
            name, reason = next(iter(self.skipped.copy().items()))
            raise InputError(f"{self.folder} has too few usable faces. Skipped {name}: {reason}")

    def leave_out(self, folder: Path) -> None:
        """Validation faces may lie in a subfolder of the training faces."""
        root, other = self.folder.resolve(), folder.resolve()
        if other.is_relative_to(root):
            self.names = [name for name in self.names if not (root / name).is_relative_to(other)]
        if not self.names:
            raise InputError(f"{self.folder} has no faces but those for validation. Leave out --validation.")

    def first(self, count: int) -> Faces:
        return Faces.join([face for _, face in islice(self.usable(self.names), count)])

    def hold_out(self, count: int) -> Faces:
        """Take the last faces, at most a fifth of all, out of training."""
        count = max(1, min(count, len(self.names) // 5))
        names, faces = zip(*islice(self.usable(reversed(self.names)), count), strict=True)
        self.names = self.names[: self.names.index(names[-1])]
        if not self.names:
            raise InputError(f"{self.folder} has too few usable faces: one to train on and one to validate.")
        return Faces.join(faces)

    def sample(self, number: int, seed: int) -> tuple[str, Faces]:
        """The next usable file stands in for one that is not."""
        count = len(self.names)
        epoch, place = divmod(number, count)
        start = _order(count, seed, epoch)[place]
        return next(self.usable(self.names[(start + step) % count] for step in range(count)))

    def stream(self, batches: Iterable[Sequence[int]], seed: int, processes: Processes) -> Generator[Faces]:
        """Each batch of sample numbers on the device, read two batches ahead."""
        device, pool = processes.device, ThreadPoolExecutor(processes.reading_threads)
        room = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        fits = len(self.names) * 3 * FACE_SIZE**2 <= _RESIDENT_SHARE * room
        ahead: deque[list[Future[tuple[str, Faces]]]] = deque()

        def next_batch() -> Faces:
            found = [(name, face.to(device)) for name, face in (x.result() for x in ahead.popleft())]
            self._resident.update(found if fits else ())
            return Faces.join([face for _, face in found])

        try:
            for numbers in batches:
                ahead.append([pool.submit(self.sample, number, seed) for number in numbers])
                if len(ahead) > 2:
                    yield next_batch()
            while ahead:
                yield next_batch()
        finally:
            pool.shutdown(cancel_futures=True)


Item = TypeVar("Item")


class Stream(IntEnum):
    """What random numbers are for, so that no two uses share them."""

    AUGMENT, PRESET, DAMAGE, FIDELITY, TOP_T, STEP, RESTART, MEMORY, HOLES = range(1, 10)


def random_for(seed: int, stream: Stream, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, number])


@dataclass(frozen=True, slots=True)
class Batch:
    """Clean faces, (B, 3, 512, 512) RGB in [−1, 1], and their numbers in the whole run."""

    clean: Tensor
    numbers: Sequence[int]
    seed: int
    monochrome: np.ndarray

    @classmethod
    def of(cls, faces: Faces, numbers: Sequence[int], seed: int, device: torch.device) -> Self:
        return cls(faces.to(device).pixels.float().div_(127.5).sub_(1), numbers, seed, faces.monochrome)

    def _generators(self, stream: Stream) -> list[np.random.Generator]:
        return [random_for(self.seed, stream, number) for number in self.numbers]

    def draw(self, stream: Stream, choices: Sequence[Item]) -> list[Item]:
        return [choices[int(generator.integers(len(choices)))] for generator in self._generators(stream)]

    def damaged(self, presets: Sequence[str], holes: float = 0.0) -> tuple[Tensor, Self]:
        """The network's input, and the batch with its targets, whose tone the damage may have changed."""
        seeds = [int(generator.integers(2**62)) for generator in self._generators(Stream.DAMAGE)]
        damages = map(draw_damage, self.draw(Stream.PRESET, presets), seeds, self.monochrome)
        damaged, target = apply_damage(self.clean, list(damages))
        for face, rng in zip(damaged, self._generators(Stream.HOLES), strict=True):
            if rng.random() < holes:
                colour = upload(HOLE_COLOUR, face.device)[:, None, None] / 127.5 - 1
                face.copy_(torch.where(upload(draw_holes(rng, FACE_SIZE), face.device), colour, face))
        return damaged, replace(self, clean=target)

    def augmented(self, settings: Augmentation) -> Self:
        rows = np.stack([generator.random(13, np.float32) for generator in self._generators(Stream.AUGMENT)])
        mirror, choice, toning, moves, colours = torch.from_numpy(rows).split([1, 1, 2, 4, 5], 1)
        device = self.clean.device
        clean = torch.where(upload(mirror < 0.5, device)[..., None, None], self.clean.flip(3), self.clean)
        edge = settings.jitter
        for move, low, high in ((_warp, 0.0, edge), (_shift, edge, edge + settings.shift)):
            if len(chosen := ((low <= choice) & (choice < high)).nonzero()[:, 0]):
                places = upload(chosen, device)
                moved = move(clean[places], 2 * moves[chosen] - 1)
                clean.index_copy_(0, places, _recolour(moved, upload(2 * colours[chosen] - 1, device)))
        monochrome = self.monochrome | (toning[:, 0] < settings.monochrome).numpy()
        return replace(self, clean=tone_by(clean, settings.monochrome, toning), monochrome=monochrome)


def _warp(faces: Tensor, draws: Tensor) -> Tensor:
    """As far as alignment errs on a damaged photo: 8% in size, 5° and 15 pixels. `draws` are on the CPU."""
    if faces.device.type == "mps":  # Older torch has no bicubic sampling there.
        return _warp(faces.cpu(), draws).to(faces.device)
    zoom, angle, right, down = (draws * torch.tensor([0.08, 0.087, 0.06, 0.06])).T
    cos, sin = (1 + zoom) * angle.cos(), (1 + zoom) * angle.sin()
    matrices = upload(torch.stack([cos, -sin, right, sin, cos, down], 1).view(-1, 2, 3), faces.device)
    grid = F.affine_grid(matrices, list(faces.shape), align_corners=False)
    return F.grid_sample(faces, grid, "bicubic", "reflection", align_corners=False)


def _shift(faces: Tensor, draws: Tensor) -> Tensor:
    padded, side = F.pad(faces, (_MOST_SHIFT,) * 4, "reflect"), faces.shape[2]
    corners = (_MOST_SHIFT * (1 + draws[:, 2:])).round().int().tolist()
    return torch.stack(
        [face[:, y : y + side, x : x + side] for face, (x, y) in zip(padded, corners, strict=True)]
    )


def _recolour(faces: Tensor, draws: Tensor) -> Tensor:
    saturation, gamma, gains = draws[..., None, None].split([1, 1, 3], 1)
    faded = torch.lerp(luma(faces), faces, 0.95 + 0.2 * saturation)
    levels = (faded / 2 + 0.5).clamp(0, 1) ** (0.2 * gamma).exp() * (1 + 0.04 * gains)
    return levels.clamp(max=1) * 2 - 1
