"""Running a bundled repair network over a photo of any size, a tile at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import Generic

import cv2
import numpy as np
import torch
from torch import Tensor

from ...core.devices import choose_device, choose_precision, running_on
from ...core.errors import CheckpointError
from ...core.files import sha256_of
from ...core.tensors import require_finite
from ...models.repair import STRIDE, Network, load_network

Advance = Callable[[int, int], None]
"""Hears how many parts of how many are done, and may raise to stop the work."""

TILE = 768
"""The longest side of what is kept of a tile."""


class Bundled(Generic[Network]):
    """A network that is read from its file when it is first needed."""

    def __init__(self, kind: type[Network], path: Path, device: str) -> None:
        self.kind, self.path, self._device = kind, path, device

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self._device)

    @cached_property
    def sha256(self) -> str:
        try:
            return sha256_of(self.path)
        except OSError as error:
            raise CheckpointError(f"Cannot read {self.path}: {error.strerror}.") from error

    @cached_property
    def network(self) -> Network:
        return load_network(self.kind, self.path).to(self.device).to(memory_format=torch.channels_last)

    @contextmanager
    def running(self) -> Iterator[Network]:
        quick = choose_precision("auto", self.device) == torch.bfloat16
        with running_on(self.device), torch.autocast(self.device.type, torch.bfloat16, quick):
            yield self.network

    def tensor(self, pixels: np.ndarray) -> Tensor:
        """(H, W, 3) or (B, H, W, 3) pixels of either depth, as a network takes them."""
        values = torch.from_numpy(pixels.astype(np.float32)).to(self.device)
        values = values.mul_(2 / np.iinfo(pixels.dtype).max).sub_(1)
        return values.view(-1, *pixels.shape[-3:]).permute(0, 3, 1, 2)


@dataclass(frozen=True, slots=True)
class Tile:
    kept: tuple[slice, slice]
    """The part of the photo that it answers for."""

    seen: tuple[slice, slice]
    """That part with its surroundings."""

    def read(self, array: np.ndarray) -> np.ndarray:
        """What is seen, mirrored at the photo's far edges up to a size that the networks take."""
        part = array[self.seen]
        bottom, right = (-length % STRIDE for length in part.shape[:2])
        return cv2.copyMakeBorder(part, 0, bottom, 0, right, cv2.BORDER_REFLECT)

    def within(self, scale: int = 1) -> tuple[slice, ...]:
        """The kept part of what is seen."""
        return tuple(
            slice(scale * (kept.start - seen.start), scale * (kept.stop - seen.start))
            for kept, seen in zip(self.kept, self.seen, strict=True)
        )

    def crop(self, output: Tensor, scale: int = 1) -> np.ndarray:
        """The kept part of a network's output, as (H, W, C)."""
        require_finite(output)
        return output[0].permute(1, 2, 0)[self.within(scale)].cpu().numpy()


def tiles(shape: tuple[int, ...], context: int, advance: Advance = lambda *_: None) -> Iterator[Tile]:
    """All start on the networks' grid, so that each gives what the whole photo would."""

    def spans(length: int) -> list[tuple[slice, slice]]:
        step = STRIDE * math.ceil(length / math.ceil(length / TILE) / STRIDE)
        return [
            (slice(start, stop), slice(max(0, start - context), stop + context))
            for start, stop in pairwise([*range(0, length, step), length])
        ]

    places = list(product(spans(shape[0]), spans(shape[1])))
    for done, (rows, columns) in enumerate(places, 1):
        yield Tile((rows[0], columns[0]), (rows[1], columns[1]))
        advance(done, len(places))


def as_pixels(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """From [−1, 1] to the depth of `like`."""
    white = np.iinfo(like.dtype).max
    return (values * (white / 2) + (white + 1) / 2).clip(0, white).astype(like.dtype)


def is_grey(pixels: np.ndarray) -> bool:
    return all(np.array_equal(row[:, :2], row[:, 1:]) for row in pixels)


def halved(array: np.ndarray) -> np.ndarray:
    """An odd last row or column is doubled, so that each new pixel stands for exactly four."""
    if any(odd := [length % 2 for length in array.shape[:2]]):
        array = cv2.copyMakeBorder(array, 0, odd[0], 0, odd[1], cv2.BORDER_REPLICATE)
    return cv2.resize(array, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def patches(pixels: np.ndarray, side: int, across: int) -> np.ndarray:
    """(N, side, side, 3): up to `across`² squares, evenly spread over the photo."""
    tops, lefts = (
        np.linspace(0, max(0, length - side), 2 * min(across, math.ceil(length / side)) + 1)[1::2].astype(int)
        for length in pixels.shape[:2]
    )
    parts = [pixels[top : top + side, left : left + side] for top, left in product(tops, lefts)]
    bottom, right = (side - length for length in parts[0].shape[:2])
    return np.stack([cv2.copyMakeBorder(part, 0, bottom, 0, right, cv2.BORDER_REFLECT) for part in parts])
