"""Finding one picture in another of the same scene, which may be cropped, a little turned and of any size."""

import math

import cv2
import numpy as np

from ..core.errors import InputError
from ..faces.geometry import chain, invert, reduce, reduce_to, scale_of, shift, warp, zoom
from ..media import to_uint8
from ..media.tone import luma

_OUTLINE, _MATCHED, _REFINED = 40, 640, (128, 320, 1024)
"""The longer side at which outlines are compared, points are matched, and a fit is refined."""

_SMALLEST, _LARGEST_TURN = 8, 30

_FAIR = 0.15
"""A mismatch above which a better fit is sought."""

_SAME = 0.8
"""A correlation between that of two people's aligned faces and that of a ruined face with its original."""

_SHARED = 0.3
"""Pictures whose outlines differ still belong together if they have this share of their detail in common."""


def align(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The map from the pixels of `after` to those of `before`. Refuses two different pictures."""
    if min(*before.shape[:2], *after.shape[:2]) < _SMALLEST:
        raise InputError(f"One of the two is under {_SMALLEST} pixels wide, which is too small to compare.")
    (before, to_before), (after, to_after) = (_grey(each) for each in (before, after))
    matrix, mismatch = _best_fit(before, after)
    # A face is nearly its own mirror image, so a fair fit does not settle it.
    if mismatch > _FAIR / 2:
        mirrored = np.ascontiguousarray(after[:, ::-1])
        other, less = _best_fit(before, mirrored)
        if less < 0.8 * mismatch and _belong(before, mirrored, other):
            raise InputError(
                "The result is a mirror image of the original. Flip it back, and audit it again."
            )
    if not _belong(before, after, matrix):
        blank = [name for name, grey in (("original", before), ("result", after)) if grey.std() < 1]
        raise InputError(
            "The two do not show the same picture" + (f": the {blank[0]} is blank." if blank else ".")
        )
    if abs(turn := turn_of(matrix)) > _LARGEST_TURN:
        raise InputError(f"The result is turned by {abs(turn):.0f}°. Turn it back, and audit it again.")
    return chain(to_after, matrix, invert(to_before))


def turn_of(matrix: np.ndarray) -> float:
    """In degrees."""
    return math.degrees(math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]))


def covered(size: tuple[int, ...], matrix: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    """(H, W) uint8: 1 where a picture of `size` lies in `frame`, both as (width, height)."""
    return cv2.warpAffine(np.ones(size[::-1], np.uint8), matrix, frame, flags=cv2.INTER_NEAREST)


def _grey(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    small, to_small = reduce_to(pixels, _REFINED[-1])
    return luma(to_uint8(small)), to_small


def _best_fit(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
    """With its mismatch. The same frame is preferred: a freer fit would hide what a tool has moved."""

    def judged(matrix: np.ndarray) -> tuple[np.ndarray, float]:
        return matrix, 1 - _correlation(*_overlaid(before, after, matrix, _REFINED[-1]))

    def better(first: tuple[np.ndarray, float], second: np.ndarray) -> tuple[np.ndarray, float]:
        return other if (other := judged(second))[1] + 1e-4 < 0.9 * first[1] else first

    best = judged(zoom(*np.divide(before.shape, after.shape)[::-1]))
    if best[1] > 1e-4:
        best = better(best, _refined(before, after, best[0]))
    for search in _by_points, _by_middle:
        if best[1] > _FAIR and (found := search(before, after)) is not None:
            best = better(best, _refined(before, after, found))
    return best


def _by_points(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """The turn, scale and shift on which most of the two pictures' SIFT points agree."""
    found = []
    for grey in before, after:
        small, to_small = reduce_to(grey, _MATCHED)
        even = cv2.convertScaleAbs(small - small.min(), alpha=255 / (np.ptp(small) + 1.0))
        points, descriptions = cv2.SIFT.create(1500, contrastThreshold=0.015).detectAndCompute(even, None)
        if len(points) < 6:
            return None
        found.append((np.array([point.pt for point in points]), descriptions, to_small))
    (there, known, to_there), (here, sought, to_here) = found
    nearest = cv2.BFMatcher().knnMatch(sought, known, 2)
    pairs = [(one.queryIdx, one.trainIdx) for one, other in nearest if one.distance < 0.8 * other.distance]
    if len(pairs) < 6:
        return None
    sources, targets = np.transpose(pairs)
    matrix, agreed = cv2.estimateAffinePartial2D(here[sources], there[targets])
    if matrix is None or agreed.sum() < 6 or not 0.1 < scale_of(matrix) < 10:
        return None
    return chain(to_here, matrix, invert(to_there))


def _by_middle(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """Where the middle of `after` fits best, at any size. For pictures too plain to have points."""
    scene, to_scene = reduce(before, _REFINED[0] / max(before.shape))
    scene, best, matrix = _detail(scene), 0.0, None
    for share in np.geomspace(0.65, 1.15, 20):
        whole, to_whole = reduce(after, share * min(np.divide(scene.shape, after.shape)))
        top, left = (side // 6 for side in whole.shape)
        middle = _detail(whole)[top : len(whole) - top, left : whole.shape[1] - left]
        if all(np.less_equal(middle.shape, scene.shape)):
            _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(scene, middle, cv2.TM_CCOEFF_NORMED))
            if score > best:
                best, matrix = score, chain(to_whole, shift(x - left, y - top), invert(to_scene))
    return matrix


def _refined(before: np.ndarray, after: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """By the enhanced correlation coefficient (Evangelidis and Psarakis 2008)."""
    for side in _REFINED:
        seen, own, both = _overlaid(before, after, matrix, side)
        to_frame = _frame(before, after, matrix, side)[1]
        start, stop = (
            np.eye(2, 3, dtype=np.float32),
            (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 4000 // side + 2, 1e-4),
        )
        try:
            step = cv2.findTransformECC(seen, own, start, cv2.MOTION_AFFINE, stop, both, 1)[1].astype(float)
        except cv2.error:  # It does not converge on unrelated or empty pictures.
            break
        # With a free shear, one face could be fitted on to another.
        if np.hypot(step[0, 0] - step[1, 1], step[0, 1] + step[1, 0]) > 0.05:
            break
        matrix = chain(matrix, to_frame, invert(step), invert(to_frame))
    return matrix


def _frame(
    before: np.ndarray, after: np.ndarray, matrix: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """`before` at most `side` long and no finer than `after`, and the map to that."""
    return reduce(before, min(1.0, side / max(before.shape), 1 / scale_of(matrix)))


def _overlaid(
    before: np.ndarray, after: np.ndarray, matrix: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detail of both in one frame, and where both are."""
    own, to_frame = _frame(before, after, matrix, side)
    matrix, size = chain(matrix, to_frame), own.shape[::-1]
    both = covered(after.shape[::-1], matrix, size)
    # Each has the same surroundings, so that the edge of a crop is no mismatch.
    moved = cv2.copyTo(warp(after, matrix, size), both, own.copy())
    inside = cv2.erode(both, np.ones((1 + 2 * min(3, side // 100),) * 2, np.uint8))
    return _detail(own), _detail(moved), inside


def _detail(grey: np.ndarray) -> np.ndarray:
    """Without grain and lighting. Strong edges are softened, so that no pasted one decides the fit."""
    band = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)
    return band / np.sqrt(1 + np.abs(band) / 4)


def _correlation(x: np.ndarray, y: np.ndarray, both: np.ndarray) -> float:
    if not both.any():
        return 0.0
    xy, xx, yy = (cv2.mean(product, both)[0] + 0.01 for product in (x * y, x * x, y * y))
    return xy / math.sqrt(xx * yy)


def _belong(before: np.ndarray, after: np.ndarray, matrix: np.ndarray) -> bool:
    if _correlation(*_overlaid(before, after, matrix, _OUTLINE)) >= _SAME:
        return True
    x, y, both = _overlaid(before, after, matrix, _REFINED[1])
    xy, xx, yy = (cv2.GaussianBlur(product, (0, 0), 5) for product in (x * y, x * x, y * y))
    detailed = (both > 0) & (np.maximum(xx, yy) > 1)
    return bool((xy > 0.9 * np.sqrt(xx * yy) + 0.01)[detailed].sum() > _SHARED * max(detailed.sum(), 1))
