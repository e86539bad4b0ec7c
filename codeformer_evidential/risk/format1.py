"""Calibrations of format 1: other features, in the picture's own contrast, and no likeness."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from ..media.tone import luma
from .draft import Draft, edge_strength, pixel_error, pooled

HEAD_SIZES = 16, 2, 2

_OPPONENTS = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [-0.5, -0.5, 1]])


def inputs_of(draft: Draft) -> list[Tensor]:
    return [
        torch.tensor(x).float()[None]
        for x in (_picture_features(draft), draft.signals, _setting_features(draft))
    ]


def _picture_features(draft: Draft) -> np.ndarray:
    """(16, 128, 128) float32, each of order 1."""
    before, after = luma(draft.crop), luma(draft.full)
    colour, old_colour = pooled(draft.full), pooled(draft.crop).astype(np.float32)
    magnitudes = [
        *(pooled(edge_strength(grey)) for grey in (before, after)),
        *(4 * pooled(np.abs(grey - cv2.blur(grey, (3, 3)))) for grey in (before, after)),
        pooled(np.abs(after - before)),
        pixel_error(colour, old_colour),
        np.abs(cv2.Laplacian(pooled(after), cv2.CV_32F)) / 4,
        _chroma_edges(colour),
    ]
    signed = [
        *np.moveaxis(colour / 64 - 2, -1, 0),
        pooled(before) / 64 - 2,
        *np.moveaxis(np.tanh(cv2.transform(colour - old_colour, _OPPONENTS) / 10), -1, 0),
    ]
    return np.stack([*np.log(np.stack(magnitudes) + 0.2), *signed, 2 * pooled(draft.amount) - 1])


def _chroma_edges(colour: np.ndarray) -> np.ndarray:
    _, red, blue = cv2.split(cv2.transform(colour, _OPPONENTS))
    return edge_strength(red) + edge_strength(blue)


def _setting_features(draft: Draft) -> np.ndarray:
    # Beyond a few dozen codes, blending more changes nothing that shows.
    return np.array([2 * draft.fidelity - 1, math.log(min(draft.top_t, 32)) / 2 - 1], np.float32)
