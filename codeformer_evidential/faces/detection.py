"""One detected face, and what a detector must offer."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .alignment import TEMPLATE, TEMPLATE_BOX
from .geometry import corners, scale_of, transform


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    box: tuple[float, float, float, float]
    """Left, top, right, bottom."""

    score: float
    landmarks: np.ndarray
    """(5, 2), in the order of `alignment.TEMPLATE`."""

    @classmethod
    def upright_in(cls, box: tuple[float, float, float, float], score: float = 1.0) -> Self:
        """An average upright face that fills `box`."""
        low, high = np.reshape(TEMPLATE_BOX, (2, 2))
        start, end = np.reshape(box, (2, 2))
        return cls(box, score, start + (TEMPLATE - low) / (high - low) * (end - start))

    @property
    def centre(self) -> np.ndarray:
        return np.reshape(self.box, (2, 2)).mean(0)

    @property
    def size(self) -> float:
        """The box's longer side."""
        left, top, right, bottom = self.box
        return max(right - left, bottom - top)

    @property
    def area(self) -> float:
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)

    @property
    def roll(self) -> float:
        """Clockwise tilt in degrees, from −180 to 180, judged by the eyes and the mouth together."""
        left_eye, right_eye, _, left_mouth, right_mouth = self.landmarks @ (1, 1j)
        across = right_eye - left_eye + right_mouth - left_mouth
        down = left_mouth + right_mouth - left_eye - right_eye
        return float(np.angle(across - 1j * down, deg=True))

    @property
    def turns(self) -> int:
        """The quarter turns of `np.rot90` that bring the face nearest to upright."""
        return round(self.roll / 90) % 4

    @property
    def frontality(self) -> float:
        """The distance between the eyes over theirs from the mouth: about 1, and under 0.4 in profile."""
        left_eye, right_eye, _, left_mouth, right_mouth = self.landmarks @ (1, 1j)
        return float(2 * abs(right_eye - left_eye) / abs(left_mouth + right_mouth - left_eye - right_eye))

    @property
    def plausible(self) -> bool:
        """The eyes are apart, the mouth is below them, and all lie about the box."""
        eyes = self.landmarks[1] - self.landmarks[0]
        down = self.landmarks[3:].mean(0) - self.landmarks[:2].mean(0)
        spanned = eyes[0] * down[1] - eyes[1] * down[0]
        near = np.abs(self.landmarks - self.centre).max() < 0.7 * self.size
        return bool(near and spanned > 0.015 * self.size**2)

    def moved(self, matrix: np.ndarray) -> Self:
        """Through a map that turns by quarters, if at all; any other turn keeps the box's shape."""
        extent = np.ptp(corners(*self.box), axis=0) * scale_of(matrix)
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):
            extent = extent[::-1]
        centre = transform(matrix, self.centre)
        left, top, right, bottom = np.concatenate([centre - extent / 2, centre + extent / 2]).tolist()
        return type(self)((left, top, right, bottom), self.score, transform(matrix, self.landmarks))

    def overlap(self, other: "Detection") -> float:
        """The share of the smaller box that the two have in common, so a nested box gives 1."""
        width = min(self.box[2], other.box[2]) - max(self.box[0], other.box[0])
        height = min(self.box[3], other.box[3]) - max(self.box[1], other.box[1])
        return max(width, 0) * max(height, 0) / max(min(self.area, other.area), 1e-9)


class Detector(Protocol):
    """Finds upright faces of about 10 to 300 pixels. Safe to call from several threads."""

    name: str

    def __call__(self, rgb: np.ndarray, min_score: float) -> list[Detection]: ...
