"""A decoded picture, upright, with all that must reach the output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from ..core.errors import InputError
from .metadata import Metadata
from .positions import Move

Stored = tuple[np.ndarray, Metadata]
"""What a decoder gives: the channels before they are turned upright, and what the file says about them."""

Advance = Callable[[int, int], None]
"""Hears how much of a long read or write is done, and of what total. It may raise, which stops the work."""


@dataclass(frozen=True, slots=True)
class Picture:
    pixels: np.ndarray
    """(H, W, 3) RGB, uint8 or uint16 as in the file."""

    alpha: np.ndarray | None = None
    """(H, W), of the same type as `pixels`."""

    grey: bool = False
    """The file had one colour channel, so R = G = B."""

    metadata: Metadata = field(default_factory=Metadata)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about how the file was read."""
        return self.metadata.notes

    @classmethod
    def from_channels(cls, stored: np.ndarray, metadata: Metadata, orientation: int | None = None) -> Self:
        """From grey, grey and alpha, RGB or RGBA, turned upright as the metadata (or `orientation`) says."""
        move = Move(orientation or metadata.orientation, (stored.shape[1], stored.shape[0]))
        stored = move.turned(np.atleast_3d(stored))
        grey = stored.shape[2] < 3
        return cls(
            np.ascontiguousarray(stored[..., :1].repeat(3, axis=2) if grey else stored[..., :3]),
            np.ascontiguousarray(stored[..., -1]) if stored.shape[2] in (2, 4) else None,
            grey,
            metadata.upright(move.swaps).moved(move),
        )

    def channels(self, rows: slice = slice(None)) -> np.ndarray:
        """(H, W, C): the inverse of `from_channels`."""
        colour = self.pixels[rows, :, :1] if self.grey else self.pixels[rows]
        return np.ascontiguousarray(colour if self.alpha is None else np.dstack([colour, self.alpha[rows]]))

    def strips(self, size: int, advance: Advance) -> Iterator[np.ndarray]:
        """`channels` from top to bottom, about `size` bytes at a time."""
        height, rows = len(self.pixels), max(1, size // self.channels(slice(1)).nbytes)
        for top in range(0, height, rows):
            yield self.channels(slice(top, top + rows))
            advance(min(top + rows, height), height)

    @property
    def profile(self) -> bytes:
        """The ICC profile, unless it is for another number of channels: viewers reject such a file."""
        icc = self.metadata.icc
        return icc if icc[16:20] == (b"GRAY" if self.grey else b"RGB ") else b""


# A table needs no wider copy of a large scan.
_NEAREST_UINT8 = ((np.arange(2**16) + 128) // 257).astype(np.uint8)


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else _NEAREST_UINT8[pixels]


def resize(pixels: np.ndarray, size: tuple[int, int], enlarging: int = cv2.INTER_LINEAR) -> np.ndarray:
    """To (width, height), averaging areas when that shrinks it."""
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else enlarging)


def aligned_crop(picture: Picture, side: int = 512) -> np.ndarray:
    width, height = picture.size
    if abs(width - height) > 0.02 * width:
        raise InputError(f"It is {width}×{height}, but an aligned face is square. Leave out --has-aligned.")
    return to_uint8(resize(picture.pixels, (side, side)))
