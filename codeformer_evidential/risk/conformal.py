"""Conformal risk control (Angelopoulos et al. 2024), with faces as the exchangeable units."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ..core.errors import InputError
from ..core.filters import mean

FACTORS = np.geomspace(1 / 64, 4096, 8192)
"""The factors among which one is chosen. Neighbours differ by 0.15%."""


def faces_needed(level: float) -> int:
    """With fewer, the finite-sample correction alone uses up all the misses that `level` allows."""
    return math.ceil(round(1 / (1 - level), 9))


def enlarged(bound: np.ndarray, side: int) -> np.ndarray:
    """A square map with one value a pixel: each pixel takes its cell's."""
    return bound.repeat(side // len(bound), 0).repeat(side // len(bound), 1)


def tempered(quantile: Tensor) -> Tensor:
    """Quantile maps (B, 1, H, W), each drawn towards its mean: the shape of the bound.

    A level of width covers more pixels on smooth skin than at an edge. So a bound that covers the same share
    of the face is narrower if it is generous where the error is low, and tight where it is high. The power
    gave the least width on FFHQ. Stored factors depend on it, so a change needs a new format version.
    """
    return mean(quantile) * (quantile / mean(quantile)) ** 0.625


def miss_rates(error: np.ndarray, scale: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """For each of `FACTORS`, the share of pixels whose `error` exceeds that factor times `scale`."""
    ratios = error / np.maximum(enlarged(scale, len(error)), 1e-12)
    ratios = np.sort(ratios if where is None else ratios[where], axis=None)
    return 1 - np.searchsorted(ratios, FACTORS, side="right") / len(ratios)


def conformal_factor(misses: Sequence[np.ndarray], level: float) -> float:
    """The least factor at which a new face's expected miss rate is at most 1 − `level`.

    `misses` holds one face's `miss_rates` an entry. The new face counts as one more that misses everywhere.
    """
    if len(misses) < faces_needed(level):
        raise InputError(f"A level of {level:g} needs {faces_needed(level)} faces, not {len(misses)}.")
    holds = (np.sum(misses, axis=0) + 1) / (len(misses) + 1) <= 1 - level
    if not holds.any():
        raise InputError("No bound covers these faces: the risk map does not fit them. Give more faces.")
    return float(FACTORS[holds.argmax()])
