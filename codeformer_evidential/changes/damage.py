"""Which of the things that a tool took out were cracks, scratches and specks."""

import cv2
import numpy as np

from .evidence import blurred, disc, grown, seeded

_WIDEST, _SPECK, _CRACK = 0.012, 0.013, 0.12
"""Shares of the longer side: half the widest crack's width, a speck's size, the shortest crack's length."""

_SLENDER = {1: 12, -1: 25}
"""The least length over width of a light and of a dark crack. Few cracks are dark, and much lettering is."""

_WORN = 0.001
"""The share of a picture that the repairs of a worn print cover."""

_DUSTY = 6
"""So many specks are dust or foxing. Fewer, if they are dark, may be moles or buttons."""

_LARGEST_SPECK = 14
"""In the original's pixels, unless the print is worn."""


def cracks(before: np.ndarray, after: np.ndarray, changed: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """uint8: the damage that is gone from `after`: what a scratch finder `marks`, and long, slender lines.

    Outside what is known to have `changed`, it counts only on a worn print that the tool has mended.
    """
    side, difference = max(before.shape), before - after
    radius = max(4, round(_WIDEST * side))
    drift = cv2.medianBlur(cv2.add(difference, 128, dtype=cv2.CV_8U), 4 * radius + 1) - np.float32(128)
    least = 5 + 4 * np.median(np.abs(difference - drift)[::3, ::3])
    damage = marks & changed & (np.abs(difference) > least)
    for operation, sign in (cv2.MORPH_TOPHAT, 1), (cv2.MORPH_BLACKHAT, -1):
        ridge, kept = (
            cv2.morphologyEx(x, operation, np.ones((2 * radius + 1,) * 2)) for x in (before, after)
        )
        height = sign * (difference - drift)
        gone = (height > least) & (height > 0.3 * cv2.dilate(height, disc(3))) & (ridge > 0.5 * height)
        gone &= kept < 0.5 * ridge
        linked = cv2.morphologyEx(gone.view(np.uint8), cv2.MORPH_CLOSE, disc(max(1, side // 300)))
        count, labels, boxes, _ = cv2.connectedComponentsWithStats(linked)
        area, length = boxes[:, 4], np.hypot(boxes[:, 2], boxes[:, 3])
        chosen = (length > _CRACK * side) & (length * length > _SLENDER[sign] * area)
        chosen |= np.bincount(labels[marks > 0], minlength=count) > 0.3 * area
        damage |= chosen[labels] & linked
    sure = seeded(grown(damage, 1) > 0, changed > 0) & damage
    return damage if sure.mean() > _WORN else sure


def blemishes(
    content: np.ndarray, difference: np.ndarray, repairs: np.ndarray, marks: np.ndarray, pixel: float
) -> np.ndarray:
    """uint8: the patches of `content` that were specks, or the fringes and faint ends of `repairs`.

    `difference` is the original less the result. A `pixel` is so many of the original's.
    """
    side, strength = max(content.shape), np.abs(blurred(difference, 0.6))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(grown(content, max(1, side // 300)))
    worn, beside = repairs.mean() > _WORN, grown(repairs, max(3, side // 60))
    limit = max(6 / pixel, _SPECK * side)
    limit = 1.4 * limit if worn else min(limit, _LARGEST_SPECK / pixel)
    mended, specks = np.zeros(count, np.uint8), []
    for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        at = np.s_[top : top + height, left : left + width]
        own = strength[at] * (labels[at] == label)
        core = (own >= 0.3 * own.max()).view(np.uint8)
        extent, light = cv2.boundingRect(core)[2:], cv2.mean(difference[at], core)[0] > 0
        thin = cv2.distanceTransform(np.pad(core, 1), cv2.DIST_L2, 3).max() <= max(2.5, side / 250)
        slender, close = np.dot(extent, extent) > 5 * core.sum(), cv2.mean(beside[at], core)[0]
        if speck := max(extent) <= limit:
            specks.append(label)
        mended[label] = (
            (speck and (worn or light))
            or cv2.mean(marks[at], core)[0] > 0.3
            or (thin and (close > 0.5 or (slender and (close > 0 or (worn and light)))))
        )
    mended[specks] |= len(specks) >= _DUSTY
    return mended[np.asarray(labels, np.int32)] & content
