"""How a tool changed a picture's tones, learnt from the two pictures."""

import cv2
import numpy as np

from ..media.picture import resize
from ..media.tone import luma

_SAMPLES = 12_000
_QUANTILES = np.r_[0.002, 0.01, np.linspace(0.03, 0.97, 48), 0.99, 0.998]
_LEVELS = np.arange(256, dtype=np.float32)


def spread_over(where: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows and columns of a seeded sample of the pixels that `where` marks."""
    rng = np.random.default_rng(0)
    rows, columns = (rng.integers(side, size=min(_SAMPLES, 2 * where.size)) for side in where.shape)
    chosen = where[rows, columns] > 0
    return rows[chosen], columns[chosen]


def robust_fit(
    terms: np.ndarray, target: np.ndarray, start: np.ndarray, noise: np.ndarray | float
) -> np.ndarray:
    """Weights for the columns of `terms`, which stay at `start` where nothing speaks against that.

    Least squares with Cauchy weights, so that content which was changed has no say.
    """
    terms, weights = terms.astype(float), start
    for _ in range(4):
        errors = np.abs(target - terms @ weights) / noise
        trusted = terms.T / (noise * noise * (1 + (errors / (3 * np.median(errors) + 0.5)) ** 2) ** 2)
        pull = 0.01 * len(target) * np.eye(len(start))
        weights = np.linalg.solve(trusted @ terms + pull, trusted @ target + pull @ start)
    return weights


def toned(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(H, W) float32: the brightness that `after` would have, had the tool changed only tones.

    Both are RGB uint8. Single pixels give the exact curve of a plain tool, and averages that of a grainy one.
    """
    rows, columns = spread_over(known)
    at = np.r_[rows, np.maximum(rows - 3, 0)], np.r_[columns, np.maximum(columns - 4, 0)]
    found = luma(after)

    def misfit(expected: np.ndarray) -> float:
        return float(np.abs(_steps(cv2.blur(expected - found, (3, 3))[at])).clip(max=20).mean())

    return min((_toned(before, after, at, side) for side in (1, 5)), key=misfit)


def _steps(samples: np.ndarray) -> np.ndarray:
    """Between neighbours. Dodging and burning hardly change these."""
    return np.subtract(*np.split(samples, 2))


def _toned(before: np.ndarray, after: np.ndarray, at: tuple[np.ndarray, ...], side: int) -> np.ndarray:
    """By a curve for each channel, a mix of the channels, and a curve of that mix."""
    colours, targets = (cv2.blur(each, (side, side))[at].astype(np.float32) for each in (before, after))
    curves = np.stack([_curve(*pair) for pair in zip(colours.T, targets.T, strict=True)], -1)
    curved, target = cv2.LUT(colours.astype(np.uint8)[None], curves[None])[0], luma(targets[None])[0]
    steps = _steps(np.column_stack([curved, colours]))
    weights = robust_fit(
        steps, _steps(target), np.r_[0.299, 0.587, 0.114, 0, 0, 0], 2 + 0.1 * np.abs(steps).max(-1)
    )
    tables = curves * weights[:3] + _LEVELS[:, None] * weights[3:]
    mix = np.zeros(before.shape[:2], np.float32)
    for channel, table in enumerate(tables.T.astype(np.float32)):
        mix += cv2.LUT(cv2.extractChannel(before, channel), table)
    cv2.normalize(mix, mix, 0, 255, cv2.NORM_MINMAX)
    return cv2.LUT(cv2.convertScaleAbs(mix), _curve(cv2.blur(mix, (side, side))[at], target))


def in_tones_of(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`after` in the colours and the lighting of `before`. Both are aligned faces, RGB uint8.

    Only what the new tones leave unexplained is carried back, so highlights that were clipped return too.
    """
    found = luma(after)
    expected = toned(before, after, known)
    rest = (found - expected) * (luma(before).std() + 1) / (expected.std() + 1)
    lighting = cv2.GaussianBlur(resize(rest, (32, 32)), (0, 0), 2.5)
    rest -= resize(lighting, rest.shape[::-1])
    return np.clip(np.rint(before + rest[..., None]), 0, 255).astype(np.uint8)


def _curve(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A rising table from the levels of `source` to those of `target`, by matching their quantiles."""
    rough = np.interp(
        source, _LEVELS, _through(*(np.quantile(x, _QUANTILES[3:-3]) for x in (source, target)))
    )
    # The only white thing in a photo, erased, would otherwise pass for a curve that turns white to grey.
    errors = np.abs(rough - target)
    kept = errors <= 30 + 6 * np.median(errors)
    return _through(*(np.quantile(x[kept], _QUANTILES) for x in (source, target)))


def _through(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The table through these points, continued at the slope of their last stretches."""
    low, high = ((y[b] - y[a] + 2) / (x[b] - x[a] + 2) for a, b in ((0, 4), (-5, -1)))
    beyond = low * np.minimum(_LEVELS - x[0], 0) + high * np.maximum(_LEVELS - x[-1], 0)
    return np.clip(np.interp(_LEVELS, x, y) + beyond, 0, 255).astype(np.float32)
