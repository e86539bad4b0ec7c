"""The grain that restoring took from a face, so that the face can have it back.

In each octave, the photo is taken to be a weaker copy of the restored face, plus grain. What is left over is
the photo's own grain, in its own size, colour and pattern, halftone dots included. Where more is left than
the flat parts of the head and its surroundings show, it is damage or detail, and is turned down.
"""

import cv2
import numpy as np

from .geometry import smoothstep

_HEADROOM = 2.0
"""Grain varies with the tone and by chance. It may be this many times as strong as in the flat parts."""

_FLAT_IN_HEAD, _FLAT_AROUND = 30, 50
"""Percentiles of the local strength."""

_UNSEEN, _PLAIN = 0.7, 1.5
"""Standard deviations, in levels of 255. Clean photos lie below the first."""

_BLACK, _WHITE = 6, 249
_CELL, _FEWEST_CELLS = 4, 8


def lost_grain(
    photo: np.ndarray, restored: np.ndarray, head: np.ndarray, octaves: int
) -> tuple[np.ndarray, float]:
    """What to add to `restored`, and how plainly the photo has grain, from 0 to 1.

    Args:
        photo, restored: (H, W) or (H, W, 3) float32 on the 0–255 scale.
        head: (H, W) float32: how much of `restored` is pasted.
        octaves: how many count as grain, from the finest on.
    """
    bands, variance = [], 0.0
    for octave in range(octaves):
        (seen, photo), (made, restored) = _split(photo), _split(restored)
        covered, level = _sampled(head, _CELL << octave), _mean(_sampled(photo, _CELL // 2))
        inside, around = covered > 0.5, (covered < 0.1) & (level > _BLACK) & (level < _WHITE)
        a, b = (_sampled(band, _CELL)[inside] for band in (seen, made))
        left = cv2.scaleAdd(made, -float(np.clip((a * b).sum() / ((b * b).sum() + 1e-6), 0, 1)), seen)
        strength = _strength(left)
        flat = float(np.percentile(strength[inside], _FLAT_IN_HEAD)) if inside.any() else 0.0
        if around.sum() >= _FEWEST_CELLS:
            flat = min(flat, float(np.percentile(_strength(seen)[around], _FLAT_AROUND)))
        bands.append((left, np.minimum(1, _HEADROOM * flat / (strength + 1e-6))))
        variance += flat**2
    grain, plain = np.zeros_like(photo), float(smoothstep(variance**0.5, _UNSEEN, _PLAIN))
    for band, gain in reversed(bands):
        size = band.shape[1::-1]
        grain = cv2.pyrUp(grain, dstsize=size)
        grain += weighted(band, cv2.resize(plain * gain, size))
    return grain, plain


def weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of one channel or three. NumPy is slow to broadcast along so short an axis."""
    return values * (weights if values.ndim == 2 else cv2.merge([weights] * 3))


def _split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One step of a Laplacian pyramid: the finest octave, and the rest at half the size."""
    rest = cv2.pyrDown(values)
    return values - cv2.pyrUp(rest, dstsize=values.shape[1::-1]), rest


def _sampled(values: np.ndarray, step: int) -> np.ndarray:
    return values[::step, ::step]


def _mean(values: np.ndarray) -> np.ndarray:
    return values if values.ndim == 2 else cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)


def _strength(band: np.ndarray) -> np.ndarray:
    """The root mean square around each cell."""
    return np.sqrt(cv2.pyrDown(cv2.pyrDown(_mean(band * band))))
