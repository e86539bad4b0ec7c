"""Aligned faces from a folder. Sample n is the same face however the run is split, stopped or resumed."""

import hashlib
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError, MissingExtraError
from ..data.pairs import list_pictures
from ..media import read_picture
from ..media.picture import aligned_crop

_MAX_MEGAPIXELS = 70


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Faces:
    """Holds names only. Faces come out as (3, 512, 512) uint8."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = list_pictures(folder)
        self.skipped: dict[str, str] = {}
        """Why each file that was tried could not be used."""

    def fingerprint(self) -> str:
        return hashlib.sha256(os.fsencode("\n".join(self.names))).hexdigest()

    def read(self, name: str) -> Tensor | None:
        if name in self.skipped:
            return None
        try:
            picture = read_picture(self.folder / name, _MAX_MEGAPIXELS)
        except (InputError, MissingExtraError) as error:
            self.skipped[name] = str(error)
            return None
        try:
            return torch.tensor(aligned_crop(picture)).permute(2, 0, 1)
        except InputError:
            self.skipped[name] = "It is not square, so not an aligned face. `prepare` aligns photos."
            return None

    def usable(self, names: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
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

    def first(self, count: int) -> Tensor:
        return torch.stack([face for _, face in islice(self.usable(self.names), count)])

    def hold_out(self, count: int) -> Tensor:
        """Take the last faces, at most a fifth of all, out of training."""
        count = max(1, min(count, len(self.names) // 5))
        names, faces = zip(*islice(self.usable(reversed(self.names)), count), strict=True)
        self.names = self.names[: self.names.index(names[-1])]
        if not self.names:
            raise InputError(f"{self.folder} has too few usable faces: one to train on and one to validate.")
        return torch.stack(faces)

    def sample(self, number: int, seed: int) -> Tensor:
        """The next usable file stands in for one that is not."""
        count = len(self.names)
        epoch, place = divmod(number, count)
        start = _order(count, seed, epoch)[place]
        return next(self.usable(self.names[(start + step) % count] for step in range(count)))[1]

    def stream(self, batches: Iterable[Sequence[int]], seed: int, threads: int) -> Generator[Tensor]:
        """Each batch of sample numbers as (B, 3, 512, 512), read two batches ahead."""
        pool = ThreadPoolExecutor(threads)
        ahead: deque[list[Future[Tensor]]] = deque()
        try:
            for numbers in batches:
                ahead.append([pool.submit(self.sample, number, seed) for number in numbers])
                if len(ahead) > 2:
                    yield torch.stack([future.result() for future in ahead.popleft()])
            for futures in ahead:
                yield torch.stack([future.result() for future in futures])
        finally:
            pool.shutdown(cancel_futures=True)
