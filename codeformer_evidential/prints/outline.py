"""Where a print lies in a scan."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np


@dataclass(frozen=True, slots=True)
class Outline:
    """A turned rectangle. Points are x + iy, and a scan's first pixel reaches from 0 to 1 + i."""

    centre: complex
    width: float
    height: float

    angle: float = 0.0
    """Degrees clockwise."""

    @classmethod
    def whole(cls, pixels: np.ndarray) -> Self:
        height, width = pixels.shape[:2]
        return cls(complex(width, height) / 2, width, height)

    @classmethod
    def around(cls, points: np.ndarray, angle: float) -> Self:
        """The smallest at this angle that holds the points."""
        across = np.exp(1j * np.radians(angle))
        x, y = (points / across).real, (points / across).imag
        return cls(complex(x.min() + x.max(), y.min() + y.max()) / 2 * across, np.ptp(x), np.ptp(y), angle)

    @property
    def across(self) -> complex:
        """A step of one pixel along its top."""
        return complex(np.exp(1j * np.radians(self.angle)))

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def corners(self) -> np.ndarray:
        """Clockwise from its top left."""
        x, y = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) / 2
        return self.centre + (x * self.width + 1j * y * self.height) * self.across

    def turned(self, quarters: int) -> Self:
        """The same place, whose `cut` is turned as by `np.rot90`."""
        width, height = (self.height, self.width) if quarters % 2 else (self.width, self.height)
        return replace(self, width=width, height=height, angle=self.angle + 90 * quarters)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre * factor, self.width * factor, self.height * factor, self.angle)

    def grown(self, top: float, right: float, bottom: float, left: float) -> Self:
        centre = self.centre + complex(right - left, bottom - top) / 2 * self.across
        return type(self)(centre, self.width + left + right, self.height + top + bottom, self.angle)

    def points(self, size: tuple[int, int]) -> np.ndarray:
        """(height, width): where `cut` takes its sample."""
        x, y = ((np.arange(count) + 0.5) / count - 0.5 for count in size)
        return self.centre + (x * self.width + 1j * y[:, None] * self.height) * self.across

    def cut(
        self, pixels: np.ndarray, size: tuple[int, int] | None = None, method: int = cv2.INTER_LINEAR
    ) -> np.ndarray:
        """What lies in it, set straight. With `size`, a width and a height, an even sample of that."""
        width, height = size or (max(1, round(self.width)), max(1, round(self.height)))
        right = self.across * (self.width / width if size else 1)
        down = 1j * self.across * (self.height / height if size else 1)
        first = self.centre - (right * (width - 1) + down * (height - 1) + 1 + 1j) / 2
        matrix = np.array([[right.real, down.real, first.real], [right.imag, down.imag, first.imag]])
        flags = method | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """(H, W) bool."""
        corners = (16 * (self.corners - 0.5 - 0.5j)).view(float).reshape(4, 2).round().astype(np.int32)
        return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), corners, (1,), shift=4).view(bool)
