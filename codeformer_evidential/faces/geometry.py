"""Affine maps as (2, 3) matrices on pixel centres, and resampling through them."""

import math

import cv2
import numpy as np

from ..media.picture import resize


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def invert(matrix: np.ndarray) -> np.ndarray:
    return cv2.invertAffineTransform(matrix)


def chain(*matrices: np.ndarray) -> np.ndarray:
    """The map that applies these one after another, first to last."""
    total = np.eye(3)
    for matrix in matrices:
        total[:2] = matrix @ total
    return total[:2]


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y]], float)


def zoom(x: float, y: float | None = None) -> np.ndarray:
    """Where `cv2.resize` by these factors puts each pixel."""
    y = x if y is None else y
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]], float)


def quarter_turns(turns: int, width: int, height: int) -> np.ndarray:
    """Where `np.rot90(picture, turns)` puts each pixel."""
    matrix = shift(0, 0)
    for _ in range(turns % 4):
        matrix = chain(matrix, np.array([[0, 1, 0], [-1, 0, width - 1]], float))
        width, height = height, width
    return matrix


def scale_of(matrix: np.ndarray) -> float:
    return math.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))


def corners(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def enclosing(points: np.ndarray, size: tuple[int, int], margin: float = 0) -> tuple[int, int, int, int]:
    """The whole-pixel box round `points`, cut to a picture of `size`. It may be empty."""
    left, top = np.clip(np.floor(points.min(0) - margin), 0, size).astype(int).tolist()
    right, bottom = np.clip(np.ceil(points.max(0) + margin) + 1, 0, size).astype(int).tolist()
    return left, top, right, bottom


def reduce(pixels: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """A copy at about `factor` times the size, and the map from the original to it."""
    height, width = pixels.shape[:2]
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return pixels if size == (width, height) else resize(pixels, size), zoom(
        size[0] / width, size[1] / height
    )


def reduce_to(pixels: np.ndarray, max_side: int) -> tuple[np.ndarray, np.ndarray]:
    """As `reduce`, to at most `max_side` long."""
    return reduce(pixels, min(1.0, max_side / max(pixels.shape[:2])))


def warp(
    pixels: np.ndarray, matrix: np.ndarray, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Resample to (width, height) without aliasing. Only the needed region is read; edges repeat."""
    scale, (height, width) = scale_of(matrix), pixels.shape[:2]
    needed = transform(invert(matrix), corners(0, 0, *size))
    left, top, right, bottom = enclosing(needed, (width, height), margin=4 + 4 / scale)
    left, top = min(left, width - 1), min(top, height - 1)
    region = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
    # Stopping a little short of the final scale keeps the two resamplings from blurring twice.
    region, to_reduced = reduce(region, min(1.0, 1.3 * scale))
    matrix = chain(invert(to_reduced), shift(left, top), matrix)
    return cv2.warpAffine(region, matrix, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)


def smoothstep(x: np.ndarray | float, low: float, high: float) -> np.ndarray:
    """0 up to `low`, 1 from `high`, and a smooth ramp between."""
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)
