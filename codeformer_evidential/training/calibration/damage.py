"""Damage for the calibration alone. It leaves a face looking clean, so the risk map must learn its signs."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from ...data.holes import draw_holes
from ...faces.alignment import CROP_SIZE, TEMPLATE
from ...media.picture import resize

_SQUARE = CROP_SIZE, CROP_SIZE


def processed(face: np.ndarray, kind: str, rng: Generator) -> np.ndarray:
    """As a camera or a program left it, at some smaller size."""
    work, smallest = _PROCESSES[kind]
    side = round(CROP_SIZE * (smallest / CROP_SIZE) ** rng.random())
    enlarging = cv2.INTER_LINEAR if rng.random() < 0.7 else cv2.INTER_CUBIC
    return resize(work(resize(face, (side, side)), rng), _SQUARE, enlarging)


def _streaked(face: np.ndarray, rng: Generator) -> np.ndarray:
    """The camera zoomed or turned, so one place stays sharp."""
    centre, amount = rng.normal(0.5, 0.1, 2) * len(face), rng.uniform(0.015, 0.1)
    zoom, turn = ((amount, 0), (amount, 0), (0, 50 * amount), (amount / 2, 25 * amount))[rng.integers(4)]
    total = np.zeros(face.shape, np.float32)
    for moment in np.linspace(-1, 1, 13):
        view = cv2.getRotationMatrix2D(centre.tolist(), moment * turn, 1 + moment * zoom)
        cv2.accumulate(cv2.warpAffine(face, view, face.shape[:2], borderMode=cv2.BORDER_REPLICATE), total)
    return cv2.convertScaleAbs(total, alpha=1 / 13)


def _smoothed(face: np.ndarray, rng: Generator) -> np.ndarray:
    """By a filter that keeps edges."""
    reach = max(1, round(rng.uniform(2, 12) * len(face) / CROP_SIZE))
    if rng.random() < 0.65:
        return cv2.medianBlur(face, 2 * reach + 1)
    return cv2.bilateralFilter(face, 2 * min(reach, 7) + 1, rng.uniform(30, 120), reach)


def _recoded(face: np.ndarray, rng: Generator) -> np.ndarray:
    """By a codec that hides its blocks."""
    saved = cv2.imencode(".webp", face[..., ::-1], (cv2.IMWRITE_WEBP_QUALITY, round(50 ** rng.random())))[1]
    return np.ascontiguousarray(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR))[..., ::-1])


def _haloed(face: np.ndarray, rng: Generator) -> np.ndarray:
    """By an unsharp mask."""
    amount, sigma = rng.uniform(0.7, 3.5), max(0.6, rng.uniform(1.5, 6) * len(face) / CROP_SIZE)
    return cv2.addWeighted(face, 1 + amount, cv2.GaussianBlur(face, (0, 0), sigma), -amount, 0)


_PROCESSES: dict[str, tuple[Callable[[np.ndarray, Generator], np.ndarray], int]] = {
    "streaked": (_streaked, 256),
    "smoothed": (_smoothed, 160),
    "recoded": (_recoded, 72),
    "haloed": (_haloed, 80),
}
"""What each of `settings.PROCESSED` does, and the least side at which it does so."""


def losses(kind: str, rng: Generator) -> np.ndarray:
    """(512, 512) bool: whole "features", or any "holes" that leave most of the picture."""
    if kind == "holes":
        holes = draw_holes(rng, CROP_SIZE)
        return holes if 0 < holes.mean() < 0.4 else losses("features", rng)
    lost, places = np.zeros(_SQUARE, np.uint8), [*TEMPLATE[:3], TEMPLATE[3:].mean(0)]
    for index in ((0,), (1,), (0, 1), (0, 1), (0, 1, 3), (3,), (2,))[rng.integers(7)]:
        radii = rng.uniform((24, 14), (50, 34)) * (1.4 if index == 3 else 1, 1)
        cv2.ellipse(
            lost, (rng.normal(places[index], 4).tolist(), (2 * radii).tolist(), rng.normal(0, 12)), (1,), -1
        )
    return lost.view(bool)
