"""Marks that the host draws: dust, cracks, and what the inpainting and colouring networks learn to undo."""

import cmath
import math
import random

import cv2
import numpy as np
import torch
from torch import Tensor

from .draws import upload
from .toning import luma, to_levels, tone_by


def with_strokes(face: Tensor, seed: int) -> Tensor:
    """CodeFormer's one to three white zigzags. A face is (3, H, W) RGB in [−1, 1]."""
    draw, (height, width) = random.Random(seed), face.shape[1:]
    painted = np.zeros((height, width), np.uint8)
    for _ in range(draw.randint(1, 3)):
        points = [(draw.randrange(width), draw.randrange(height))]
        for turn in range(draw.randint(8, 27)):
            heading = (-1) ** turn * math.radians(draw.uniform(42, 102))
            end = complex(*points[-1]) + cmath.rect(min(max(draw.gauss(90.5, 45), 0), 181), heading)
            points.append((min(max(round(end.real), 0), width), min(max(round(end.imag), 0), height)))
        cv2.polylines(painted, [np.array(points, np.int32)], False, 1, draw.randint(30, 69))
    return face.masked_fill(upload(painted, face.device).bool(), 1)


def faded(face: Tensor, seed: int) -> Tensor:
    """Half become grey or sepia. The rest lose some colour and gain a cast of up to 20 levels."""
    draw = random.Random(seed)
    if draw.random() < 0.5:
        return tone_by(face[None], 1.0, torch.tensor([[0.0, draw.random()]]))[0]
    cast = upload([draw.uniform(-20, 20) / 127.5 for _ in range(3)], face.device)
    return to_levels(torch.lerp(luma(face[None])[0], face, draw.random()) + cast[:, None, None])


def _wander(rng: np.random.Generator, start: complex, steps: int, stride: float, bend: float) -> np.ndarray:
    """A path as complex numbers, whose heading drifts by `bend` a step and jitters by twice that."""
    headings = rng.uniform(0, math.tau) + rng.normal(0, bend, steps).cumsum() + rng.normal(0, 2 * bend, steps)
    return start + (stride * np.exp(1j * headings)).cumsum()


def _points(path: np.ndarray) -> np.ndarray:
    return np.stack([path.real, path.imag], 1).round().astype(np.int32)


def dust_mask(rng: np.random.Generator, severity: float, side: int) -> np.ndarray:
    """(2, side, side) uint8: the opacity of light marks and of dark ones. Specks, blots and hairs."""
    mask, light = np.zeros((2, side, side), np.uint8), rng.choice([0.1, 0.6, 0.95])
    for _ in range(round(8 * 14**severity)):
        layer, opacity = mask[int(rng.random() > light)], int(rng.integers(110, 256))
        place = complex(*rng.uniform(0, side, 2))
        if rng.random() < 0.1:
            hair = _wander(rng, place, int(rng.integers(5, 30)), 4, 0.15)
            cv2.polylines(layer, [_points(hair)], False, opacity, 1, cv2.LINE_AA)
        else:
            radius = min(rng.lognormal(0.3 + 0.7 * severity, 0.7), 30)
            outline = place + radius * rng.uniform(0.5, 1.4, 9) * np.exp(1j * np.linspace(0, 5.6, 9))
            cv2.fillPoly(layer, [_points(outline)], opacity, cv2.LINE_AA)
    return mask


def crack_mask(rng: np.random.Generator, severity: float, side: int) -> np.ndarray:
    """As `dust_mask`: branching creases with a shadow beside them, and straight scratches."""
    mask = np.zeros((2, side, side), np.uint8)
    for _ in range(round(1.4 * 5**severity)):
        bend, width = rng.choice([0.01, 0.1, 0.17]), rng.uniform(1, 2 + 4 * severity)
        trunk = _wander(rng, 0, int(rng.integers(30, 110)), 6, bend)
        trunk += complex(*rng.uniform(0.15, 0.85, 2)) * side - trunk[len(trunk) // 2]
        twigs = [
            _wander(rng, x, int(rng.integers(4, 25)), 5, bend) for x in rng.choice(trunk, int(bend * 20))
        ]
        for path, thickness in [(trunk, width), *((twig, width / 2) for twig in twigs)]:
            points = _points(path)
            cv2.polylines(mask[1], [points + 2], False, int(rng.integers(90)), 2, cv2.LINE_AA)
            for start in range(0, len(points), 4):
                opacity, here = int(rng.integers(120, 256)), max(1, round(thickness * rng.uniform(0.4, 1.2)))
                cv2.polylines(mask[0], [points[start : start + 5]], False, opacity, here, cv2.LINE_AA)
    return mask
