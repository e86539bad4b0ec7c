"""Which fills of a face the network draws again, and how its drawing is blended in."""

import cv2
import numpy as np

from .paste import face_mask

_NARROWEST, _WIDE, _FEATHER = 7, 23, 10
"""In pixels of the crop. A narrower fill is as good as the network's."""


def holes_in(filled: np.ndarray) -> np.ndarray | None:
    """(512, 512) bool, from the share filled of each pixel. None if there are only specks and hairlines."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_NARROWEST, _NARROWEST))
    cores = cv2.erode(((filled > 0.5) & (face_mask() > 0.5)).view(np.uint8), disc)
    holes = cv2.dilate(cores, disc, iterations=2).view(bool) & (filled > 0.25)
    return holes if holes.any() else None


def wide_parts(holes: np.ndarray) -> np.ndarray:
    """Those in which a whole feature can be lost."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_WIDE, _WIDE))
    return cv2.dilate(cv2.morphologyEx(holes.view(np.uint8), cv2.MORPH_OPEN, disc), disc).view(bool) & holes


def feathered(holes: np.ndarray) -> np.ndarray:
    """Float32: 1 in the holes, falling to 0 just outside them."""
    away = cv2.distanceTransform((~holes).view(np.uint8), cv2.DIST_L2, 3)
    return np.clip(1 - away / _FEATHER, 0, 1)
