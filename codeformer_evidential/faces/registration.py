"""Finding one picture in another of the same scene, which may be larger, smaller or a little cropped."""

import cv2
import numpy as np

from ..media import to_uint8
from ..media.tone import luma
from .geometry import chain, invert, reduce, reduce_to, scale_of, shift, warp, zoom

_SEARCHED, _REFINED, _COMPARED = 128, (256, 1024), 40
"""The longer side at which the place is sought, at which it is refined, and at which the two are compared."""

_SHOWN = np.geomspace(0.65, 1.15, 20)
"""The shares of the first picture's frame that the second may fill."""

_SMALLEST = 8

_SAME = 0.8
"""A correlation between that of two people's aligned faces and that of a ruined face with its original."""


def register(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """The map from the pixels of `after` to those of `before`, or None if they do not show the same thing.

    The same frame at another size is preferred. Fitting more freely would hide what a tool has moved.
    """
    if min(*before.shape[:2], *after.shape[:2]) < _SMALLEST:
        return None
    (before, to_before), (after, to_after) = (_grey(each, _REFINED[-1]) for each in (before, after))
    across, down = before.shape[1] / after.shape[1], before.shape[0] / after.shape[0]
    matrix, moved = zoom(across, down), _found(before, after)
    if moved is not None and _keeps_shape(moved):
        # Where the shapes agree, a fit must remove half of the mismatch, at one scale or the other.
        factor = 2 if abs(across - down) * min(after.shape) < 1 else 1
        mismatches = (
            [1 - _correlation(before, after, each, side) for each in (matrix, moved)] for side in _REFINED
        )
        if any(plain > factor * fitted + 0.002 for plain, fitted in mismatches):
            matrix = moved
    if _correlation(before, after, matrix, _COMPARED) < _SAME:
        return None
    return chain(to_after, matrix, invert(to_before))


def _keeps_shape(matrix: np.ndarray) -> bool:
    """With a free shear and turn, one face could be fitted on to another."""
    return bool(np.abs(matrix[:, :2] / scale_of(matrix) - np.eye(2)).max() < 0.03)


def _grey(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    small, to_small = reduce_to(pixels, side)
    return luma(to_uint8(small)), to_small


def _band(grey: np.ndarray) -> np.ndarray:
    """Without the finest detail, which a restorer changes, and the lighting, which it may."""
    return cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)


def _overlaid(
    before: np.ndarray, after: np.ndarray, matrix: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both in the frame of `after`, at most `side` long, and the map from `before` to that."""
    own, to_own = reduce(after, min(1.0, side / max(after.shape), scale_of(matrix)))
    to_frame = chain(invert(matrix), to_own)
    return _band(warp(before, to_frame, own.shape[::-1])), _band(own), to_frame


def _correlation(before: np.ndarray, after: np.ndarray, matrix: np.ndarray, side: int) -> float:
    x, y, _ = _overlaid(before, after, matrix, side)
    return float(((x * y).mean() + 0.01) / np.sqrt(((x * x).mean() + 0.01) * ((y * y).mean() + 0.01)))


def _found(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """By the middle of `after` at each size, and then by the enhanced correlation coefficient."""
    scene, to_scene = reduce(before, _SEARCHED / max(before.shape))
    scene, best, matrix = _band(scene), 0.0, None
    for share in _SHOWN:
        whole, to_whole = reduce(after, share * min(np.divide(scene.shape, after.shape)))
        top, left = (side // 6 for side in whole.shape)
        middle = _band(whole)[top : len(whole) - top, left : whole.shape[1] - left]
        if all(np.less_equal(middle.shape, scene.shape)):
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(scene, middle, cv2.TM_CCOEFF_NORMED))
            if score > best:
                best, matrix = score, chain(to_whole, shift(x - left, y - top), invert(to_scene))
    for side in (_SEARCHED, *_REFINED):
        if matrix is None:
            break
        seen, own, to_frame = _overlaid(before, after, matrix, side)
        try:
            _, step = cv2.findTransformECC(own, seen, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE)
        except cv2.error:  # It does not converge on unrelated or empty pictures.
            break
        matrix = chain(matrix, to_frame, step, invert(to_frame))
    return matrix
