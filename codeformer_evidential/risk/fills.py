"""What it costs that part of a face was filled in. `filled` is the share filled of each cell of a map."""

from functools import cache

import cv2
import numpy as np

from ..faces.alignment import CROP_SIZE
from ..faces.geometry import smoothstep
from .draft import MAP_SIZE

_FEATURES = (
    *((x, 240, 26, 14, 0.19) for x in (193, 319)),
    *((x, 203, 36, 12, 0.06) for x in (185, 327)),
    (256, 312, 28, 22, 0.12),
    (256, 374, 42, 17, 0.22),
    (256, 300, 100, 110, 0.16),
)
"""Eyes, brows, nose, mouth and the rest: the place of each in the crop, its sigmas, and its share of all."""

_FROM_MIRROR = 0.6
"""How much of a lost part its mirror image tells, where that is left."""

_SKIN_RISK, _FEATURE_RISK, _BOUND_OVER_RISK = 14, 32, 2.2


@cache
def _identity() -> np.ndarray:
    """Sums to 1."""
    y, x = (np.mgrid[:MAP_SIZE, :MAP_SIZE] + 0.5) * CROP_SIZE / MAP_SIZE
    blobs = [np.exp(-(((x - fx) / sx) ** 2 + ((y - fy) / sy) ** 2) / 2) for fx, fy, sx, sy, _ in _FEATURES]
    return np.sum([share * blob / blob.sum() for blob, (*_, share) in zip(blobs, _FEATURES, strict=True)], 0)


def _lost(filled: np.ndarray) -> np.ndarray:
    """From 0 to 1. What lay under a speck or a hairline can be read from its sides."""
    return smoothstep(cv2.GaussianBlur(filled, (0, 0), 1.5), 0.2, 0.7)


def hidden_share(filled: np.ndarray) -> float:
    """The share of a face's identity that the photo no longer shows."""
    lost = _lost(filled)
    return float((_identity() * lost * (1 - _FROM_MIRROR * (1 - lost[:, ::-1]))).sum())


def least_error(filled: np.ndarray, contrast: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The risk and the bound of fills, for a calibration that saw none: their usual errors on FFHQ."""
    usual = _SKIN_RISK + (_FEATURE_RISK - _SKIN_RISK) * np.sqrt(_identity() / _identity().max())
    risk = (contrast * usual * (0.4 + 0.6 * _lost(filled))).astype(np.float32)
    return risk * filled, _BOUND_OVER_RISK * risk * (filled > 0)
