"""What it costs that part of a face was filled in. `filled` is the share filled of each cell of a map."""

from functools import cache

import cv2
import numpy as np

from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from .draft import MAP_SIZE

_PARTS = (
    *(("an eye", x, 240, 26, 14, 0.19) for x in (193, 319)),
    *(("a brow", x, 203, 36, 12, 0.06) for x in (185, 327)),
    ("the nose", 256, 312, 28, 22, 0.12),
    ("the mouth", 256, 374, 42, 17, 0.22),
    ("", 256, 300, 100, 110, 0.16),
)
"""The place of each in the crop, its sigmas, and its share of a face's identity. The last is all the rest."""

_FROM_MIRROR = 0.6
"""How much of a lost part its mirror image tells, where that is left."""

_SKIN_RISK, _FEATURE_RISK, _BOUND_OVER_RISK = 14, 32, 2.5


@cache
def _blobs() -> np.ndarray:
    """One map for each of `_PARTS`, summing to 1."""
    y, x = (np.mgrid[:MAP_SIZE, :MAP_SIZE] + 0.5) * CROP_SIZE / MAP_SIZE
    blobs = np.exp([-(((x - px) / sx) ** 2 + ((y - py) / sy) ** 2) / 2 for _, px, py, sx, sy, _ in _PARTS])
    return blobs / blobs.sum((1, 2), keepdims=True)


@cache
def _identity() -> np.ndarray:
    return np.tensordot([part[-1] for part in _PARTS], _blobs(), 1)


def _lost(filled: np.ndarray) -> np.ndarray:
    """From 0 to 1. What lay under a speck or a hairline can be read from its sides."""
    return smoothstep(cv2.GaussianBlur(filled, (0, 0), 1.5), 0.2, 0.7)


def hidden_share(filled: np.ndarray) -> float:
    """The share of a face's identity that the photo no longer shows."""
    lost = _lost(filled)
    return float((_identity() * lost * (1 - _FROM_MIRROR * (1 - lost[:, ::-1]))).sum())


def lost_parts(filled: np.ndarray) -> list[str]:
    """Those of which a fifth or more is gone, in words."""
    shares = (_blobs() * _lost(filled)).sum((1, 2))
    names = [part[0] for part, share in zip(_PARTS, shares, strict=True) if part[0] and share > 0.2]
    return [f"both {x.split()[1]}s" if names.count(x) > 1 else x for x in dict.fromkeys(names)]


def least_error(filled: np.ndarray, contrast: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The risk and the bound of fills, for a calibration that saw none: their usual errors on FFHQ."""
    usual = _SKIN_RISK + (_FEATURE_RISK - _SKIN_RISK) * np.sqrt(_identity() / _identity().max())
    risk = (contrast * usual * (0.4 + 0.6 * _lost(filled))).astype(np.float32)
    return risk * filled, _BOUND_OVER_RISK * risk * (filled > 0)
