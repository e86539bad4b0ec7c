"""What a print has lost of an aligned face. A restorer that is trained on holes draws them again."""

import cv2
import numpy as np
from numpy.random import Generator

from .prints import spread
from .wear import lay_sheet, lost_area, some_sheet

HOLE_COLOUR = np.array([255, 0, 255], np.uint8)
"""No face has it, so the network needs no channel for a mask."""

_FEATURES = (193, 240), (319, 240), (193, 240), (319, 240), (256, 314), (257, 372), (185, 200), (327, 200)
"""Of a face at 512 pixels: the eyes twice, the nose, the mouth and the brows."""

_SIDE = 256


def draw_holes(rng: Generator, size: int) -> np.ndarray:
    """(size, size) bool: cracks, flakes, torn edges, brush strokes and covered features."""
    holes = np.zeros((size, size), np.uint8)
    for kind in rng.random(rng.integers(1, 4)):
        if kind < 0.3:
            marks = cv2.resize(lay_sheet(some_sheet(rng), _SIDE, rng), holes.shape) > 0.2
            width = int(rng.choice([3, 5, 9]))
            holes |= cv2.dilate(marks.view(np.uint8), np.ones((width, width), np.uint8)) > 0
        elif kind < 0.45:
            holes |= cv2.resize(lost_area(_SIDE, rng), holes.shape) > 0
        else:
            for feature in rng.choice(_FEATURES, rng.choice([1, 1, 2, 3])):
                _cover(holes, rng.normal(feature, 9) * size / 512, spread(rng, 16, 65) * size / 512, rng)
    return holes.view(bool)


def _cover(holes: np.ndarray, centre: np.ndarray, radius: float, rng: Generator) -> None:
    if (kind := rng.random()) < 0.35:
        points = centre + rng.normal(0, radius, (rng.integers(2, 5), 2)) * rng.choice([0.6, 3])
        points += centre - points[:2].mean(0)
        cv2.polylines(
            holes, [points.astype(np.int32)], False, (1,), max(2, round(radius * rng.uniform(0.3, 1)))
        )
        return
    corners, rough = (4, 0.0) if kind < 0.45 else (24, rng.uniform(0, 0.25))
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    outline = np.stack([1.2 * np.cos(angles), rng.uniform(0.6, 1.2) * np.sin(angles)], 1)
    outline *= radius * rng.lognormal(0, rough, (corners, 1))
    cv2.fillPoly(holes, [(centre + outline).astype(np.int32)], (1,))
