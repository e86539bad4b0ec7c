"""How near one picture is to another, and how well a score orders errors.

Pictures are RGB uint8. Scores of any shape are taken whole, and ties get no credit.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import cv2
import numpy as np


def mse(picture: np.ndarray, clean: np.ndarray) -> float:
    return cv2.norm(picture, clean, cv2.NORM_L2SQR) / clean.size


def psnr(picture: np.ndarray, clean: np.ndarray) -> float:
    """At most 100 dB: equal pictures would give infinity, which neither a mean nor JSON can hold."""
    return -10 * math.log10(max(mse(picture, clean) / 255**2, 1e-10))


def pixel_metrics(picture: np.ndarray, clean: np.ndarray) -> dict[str, float]:
    return {
        "psnr": psnr(picture, clean),
        "mse": mse(picture, clean),
        "l1": cv2.norm(picture, clean, cv2.NORM_L1) / clean.size,
        "ssim": ssim(picture, clean),
    }


def ssim(picture: np.ndarray, clean: np.ndarray) -> float:
    """Wang et al. 2004: an 11×11 Gaussian window with σ = 1.5, averaged over R, G and B."""

    def local(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (11, 11), 1.5)[5:-5, 5:-5]

    x, y = picture.astype(np.float32), clean.astype(np.float32)
    mean_x, mean_y = local(x), local(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    structure = (2 * (local(x * y) - product) + c2) / (local(x * x + y * y) - squares + c2)
    return float(((2 * product + c1) / (squares + c1) * structure).mean(dtype=np.float64))


def means(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: fmean(score[name] for score in scores) for name in scores[0]}


SHARES = np.arange(50) / 50
"""The shares of the data that a sparsification curve removes."""


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1; equal values share the mean of their ranks."""
    _, group, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[group]


def spearman(score: np.ndarray, error: np.ndarray) -> float | None:
    """None where either is constant."""
    if not (np.ptp(score) and np.ptp(error)):
        return None
    return float(np.corrcoef(_ranks(score), _ranks(error))[0, 1])


def auroc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative."""
    ranks = _ranks(np.concatenate([positives, negatives]))[: len(positives)]
    return float((ranks.mean() - (len(positives) + 1) / 2) / len(negatives))


def sparsification(score: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The mean error that is left once each of `SHARES` is removed, highest score first."""
    _, group, counts = np.unique(score.ravel(), return_inverse=True, return_counts=True)
    ordered = np.repeat(np.bincount(group, error.ravel()) / counts, counts)
    kept = np.maximum(1, np.rint((1 - SHARES) * len(ordered)).astype(int))
    return ordered.cumsum()[kept - 1] / kept


def ause(score: np.ndarray, error: np.ndarray) -> float:
    """The area between the score's sparsification curve and the best possible, over the mean error."""
    gap = sparsification(score, error) - sparsification(error, error)
    return float(gap.mean() / error.mean()) if error.any() else 0.0


def binned(score: np.ndarray, outcome: np.ndarray, bins: int = 10) -> list[tuple[float, float]]:
    """Mean score and mean outcome in bins of equal count, from the lowest score up."""
    parts = np.array_split(np.argsort(score, axis=None), min(bins, score.size))
    return [(float(score.flat[part].mean()), float(outcome.flat[part].mean())) for part in parts]
