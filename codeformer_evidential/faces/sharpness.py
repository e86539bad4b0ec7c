"""Telling a face that needs no restoring from a blurred, noisy or blocky one."""

import cv2
import numpy as np

from ..media.tone import luma
from .geometry import smoothstep

_FEATURES = np.s_[176:432, 144:368]
_CELLS = 14, 16


def sharpness(crop: np.ndarray, restored: np.ndarray) -> float:
    """1 if restoring could only soften the crop, 0 if it is damaged. Both are 512×512 RGB, 0–255.

    Each ramp lies between the values of clean and of damaged FFHQ faces.
    """
    grey = luma(crop[_FEATURES])
    fine, _ = _band_energies(grey)
    restored_fine, restored_middle = _band_energies(luma(restored[_FEATURES]))
    edges = restored_middle >= np.percentile(restored_middle, 80)
    detail = np.sqrt(fine[edges].mean() / restored_fine[edges].mean())
    # Noise is as strong on flat skin as at edges; real detail is not.
    noise = np.sqrt(np.percentile(fine, 15) / fine[edges].mean())
    return float(
        smoothstep(detail, 0.78, 1.0)
        * (1 - smoothstep(noise, 0.3, 0.42))
        * smoothstep(_evenness(grey), 0.6, 0.67)
    )


def _cell_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, _CELLS, interpolation=cv2.INTER_AREA) + 1e-6


def _band_energies(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of fine and of middle frequencies, cell by cell."""
    soft, softer = cv2.GaussianBlur(grey, (0, 0), 1.2), cv2.GaussianBlur(grey, (0, 0), 4)
    return _cell_means((grey - soft) ** 2), _cell_means((soft - softer) ** 2)


def _evenness(grey: np.ndarray) -> float:
    """Mean step over root-mean-square step: 0.8 for noise, and less where flat blocks meet in jumps."""
    steps = (np.abs(np.diff(grey, axis=axis)) for axis in (0, 1))
    return float(np.median([_cell_means(step) / np.sqrt(_cell_means(step**2)) for step in steps]))
