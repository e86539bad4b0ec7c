"""The lines that dirt on a feed scanner's sensor draws through a whole scan."""

import cv2
import numpy as np

from ...media import to_uint8

_BANDS, _SAMPLES = 16, 400
_REACH, _LEVELS = 4, 5
"""A line is at most so many pixels wide, and differs by so many levels of 255 from both its sides."""

_MOST = 24
"""More are a pattern, such as a halftone's."""


def feed_lines(pixels: np.ndarray) -> np.ndarray:
    """(H, W) bool."""
    return _columns(pixels)[None, :] | _columns(pixels.swapaxes(0, 1))[:, None]


def _columns(pixels: np.ndarray) -> np.ndarray:
    """Nothing in a photo keeps to one column of pixels from edge to edge."""
    height, width = pixels.shape[:2]
    if min(height, width) < 8 * _BANDS:
        return np.zeros(width, bool)
    rows = np.linspace(0, height - 1, min(_SAMPLES, height) // _BANDS * _BANDS).astype(int)
    sample = np.ascontiguousarray(to_uint8(pixels[rows]))
    found = np.zeros(width, bool)
    for kind, full in ((cv2.MORPH_TOPHAT, 255), (cv2.MORPH_BLACKHAT, 0)):
        ridges = cv2.morphologyEx(sample, kind, np.ones((1, _REACH + 1), np.uint8))
        # Texture has ridges too, but in the columns beside it as well.
        middle = len(rows) // _BANDS // 2
        level = np.partition(ridges.reshape(_BANDS, -1, width, 3), middle, 1)[:, middle].astype(np.float32)
        beside = np.maximum(np.roll(level, _REACH, 1), np.roll(level, -_REACH, 1))
        shows = level > _LEVELS + np.minimum(1.5 * beside, beside + 10)
        # A light line cannot show on white, nor a dark one on black.
        hidden = np.abs(sample.reshape(_BANDS, -1, width, 3).mean(1) - full) < 2 * _LEVELS
        unbroken = shows | hidden
        found |= ((shows.mean(0) >= 0.5) & (unbroken.mean(0) >= 0.85) & unbroken[0] & unbroken[-1]).any(1)
    # The edge of a print, or a rule around its picture, can be as straight.
    found[: width // 50 + _REACH] = found[-(width // 50 + _REACH) :] = False
    runs = np.flatnonzero(np.diff(found)).reshape(-1, 2) + 1
    for first, end in runs:
        found[first:end] = len(runs) <= _MOST and _lies_on_top(
            sample[:, first - 2 : end + 2].astype(np.float32)
        )
    return found


def _lies_on_top(strip: np.ndarray) -> bool:
    """Unlike a pole or a ledge, it has the same picture on both sides, and shows it through."""
    left, right = strip[:, :2].mean(1), strip[:, -2:].mean(1)
    under, line = (left + right) / 2, strip[:, 2:-2].mean(1)
    strength = np.median(np.abs(line - under), 0).max()
    continues = np.median(np.abs(left - right), 0).max() < 0.4 * strength
    # Dirt takes a share of the light, or adds some, so the line is a function of what it covers.
    fits = (np.polyfit(x + np.arange(len(x)) % 2, y, 1) for x, y in zip(under.T, line.T, strict=True))
    misfit = max(np.median(np.abs(np.polyval(fit, under[:, n]) - line[:, n])) for n, fit in enumerate(fits))
    return bool(continues and misfit < 0.25 * strength and under.std(0).max() > 10)
