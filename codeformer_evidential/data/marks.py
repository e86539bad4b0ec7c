"""What the inpainting and colouring networks learn to undo. Faces are (3, H, W) RGB in [−1, 1]."""

import cmath
import math
import random

import cv2
import numpy as np
import torch
from torch import Tensor

from .toning import luma, to_levels, tone_by


def with_strokes(face: Tensor, seed: int) -> Tensor:
    """CodeFormer's one to three white zigzags."""
    draw, (height, width) = random.Random(seed), face.shape[1:]
    painted = np.zeros((height, width), np.uint8)
    for _ in range(draw.randint(1, 3)):
        points = [(draw.randrange(width), draw.randrange(height))]
        for turn in range(draw.randint(8, 27)):
            heading = (-1) ** turn * math.radians(draw.uniform(42, 102))
            end = complex(*points[-1]) + cmath.rect(min(max(draw.gauss(90.5, 45), 0), 181), heading)
            points.append((min(max(round(end.real), 0), width), min(max(round(end.imag), 0), height)))
        cv2.polylines(painted, [np.array(points, np.int32)], False, 1, draw.randint(30, 69))
    return face.masked_fill(torch.from_numpy(painted).to(face.device).bool(), 1)


def faded(face: Tensor, seed: int) -> Tensor:
    """Half become grey or sepia. The rest lose some colour and gain a cast of up to 20 levels."""
    draw = random.Random(seed)
    if draw.random() < 0.5:
        return tone_by(face[None], 1.0, torch.tensor([[0.0, draw.random()]]))[0]
    cast = face.new_tensor([draw.uniform(-20, 20) / 127.5 for _ in range(3)])
    return to_levels(torch.lerp(luma(face[None])[0], face, draw.random()) + cast[:, None, None])
