"""The pattern of embossed paper: a few waves of brightness that cover the whole print alike."""

from collections.abc import Sequence

import cv2
import numpy as np

from .tiles import patches
from .tone import LUMA

Waves = Sequence[tuple[np.ndarray, float]]
"""Each one's cycles a pixel, down and across, and its height."""

CONTEXT = 96

_SIDE = 256
_PERIODS = 5, 43
_MOST_WAVES = 12

_FAINTEST, _STRONGEST = 0.6, 20
"""A wave's height in levels. Anything stronger is a halftone screen, or a part of the scene."""


def find_waves(pixels: np.ndarray) -> Waves:
    side = min(_SIDE, *pixels.shape[:2])
    if side < 128:
        return []
    greys = np.array([_fine(patch) for patch in patches(pixels, side, 4)])
    window = np.outer(*[np.hanning(side).astype(np.float32)] * 2)
    spectra = [
        cv2.magnitude(*cv2.split(cv2.dft(grey * window, flags=cv2.DFT_COMPLEX_OUTPUT))) for grey in greys
    ]
    spectrum = np.fft.fftshift(np.mean([cv2.log(each + 1) for each in spectra], 0))
    excess = spectrum - cv2.blur(spectrum, (13, 13))
    # A small print has few patches to average, and more peaks by chance.
    least = 0.8 + 1.5 / min(4, np.sqrt(pixels[..., 0].size) / side)
    peaks = np.argwhere((excess > least) & (spectrum == cv2.dilate(spectrum, np.ones((5, 5)))))
    waves = []
    for peak in sorted(peaks.tolist(), key=lambda at: -excess[tuple(at)]):
        cycles = np.subtract(peak, side // 2)
        if tuple(cycles) <= (0, 0) or not side / _PERIODS[1] < np.hypot(*cycles) < side / _PERIODS[0]:
            continue
        # A parabola through the peak and its neighbours places it between them.
        around = spectrum[peak[0] - 1 : peak[0] + 2, peak[1] - 1 : peak[1] + 2]
        before, middle, after = np.array([around[:, 1], around[1]]).T
        wave = (cycles + (after - before) / (4 * middle - 2 * before - 2 * after + 1e-6)) / side
        low, usual = np.quantile([np.abs(_measured(grey, wave)[0]) for grey in greys], (0.12, 0.5))
        # Bricks, stripes and fences leave some part of a picture free.
        if low > 0.55 * usual and _FAINTEST < usual < _STRONGEST:
            waves.append((wave, float(usual)))
    return waves[:_MOST_WAVES]


def without_waves(pixels: np.ndarray, waves: Waves) -> np.ndarray:
    """Each is measured anew from place to place, since paper is never quite regular."""
    if not waves:
        return pixels
    grey, white = _fine(pixels), np.iinfo(pixels.dtype).max
    pattern = np.zeros_like(grey)
    for wave, usual in waves:
        heights, down, across = _measured(grey, wave)
        # An edge in the picture would ring.
        heights *= np.minimum(1, 1.4 * usual / (np.abs(heights) + 1e-6))
        pattern += (down @ heights @ across.T).real
    return (pixels - cv2.merge([pattern * (white // 255) - 0.5] * 3)).clip(0, white).astype(pixels.dtype)


def _fine(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.transform(pixels.astype(np.float32), LUMA * 255 / np.iinfo(pixels.dtype).max)
    return grey - cv2.blur(cv2.blur(grey, (_PERIODS[1],) * 2), (_PERIODS[1],) * 2)


def _measured(grey: np.ndarray, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its complex height on a coarse grid, and the matrices that draw it from that, down and across."""
    reach = np.clip(1.7 / np.hypot(*wave), 16, CONTEXT / 2.4)
    reading, drawing = [], []
    for length, cycles in zip(grey.shape, wave, strict=True):
        places = np.arange(length)[:, None]
        offsets = (places - np.linspace(0, length, int(length / reach) + 2)) / reach
        phases, wide, narrow = (
            np.exp(2j * np.pi * cycles * places),
            np.exp(-(offsets**2) / 2),
            np.exp(-2 * offsets**2),
        )
        reading.append((phases.conj() * wide / wide.sum(0)).astype(np.complex64))
        drawing.append((phases * narrow / narrow.sum(1, keepdims=True)).astype(np.complex64))
    return 2 * reading[0].T @ grey @ reading[1], drawing[0], drawing[1]
