"""One number and one phrase for a whole face."""

from functools import cache

import numpy as np

from ..faces.alignment import CROP_SIZE, TEMPLATE

LIKENESS_GRADES = {"close to the photo": 0.75, "partly a guess": 0.5, "largely a guess": 0.0}
"""Each grade, and the likeness from which it holds."""

GRADES = {"close to the photo": 6.0, "partly a guess": 10.0, "largely a guess": float("inf")}
"""Each grade, and the face score up to which it holds where a calibration gives no likeness."""

UNCALIBRATED = "uncalibrated"

DOUBTFUL_RISK = GRADES["partly a guess"]


@cache
def _feature_weights(side: int) -> np.ndarray:
    """Sums to 1. At an eye, the nose or the mouth it is about twenty times its value in a corner."""
    y, x = (np.mgrid[:side, :side] + 0.5) * CROP_SIZE / side
    features = [*TEMPLATE[:3], TEMPLATE[3:].mean(0)]
    nearness = np.max([np.exp(-((x - fx) ** 2 + (y - fy) ** 2) / (2 * 45**2)) for fx, fy in features], axis=0)
    return (nearness + 0.05) / (nearness + 0.05).sum()


def face_score(error_map: np.ndarray) -> float:
    """The mean of a square map over the crop, weighing eyes, nose and mouth over hair and background."""
    return float((error_map * _feature_weights(len(error_map))).sum())


def grade_of(score: float, likeness: float | None = None, guessed: float = 1.0) -> str:
    """`guessed` is the share of the face's doubt that the result has guessed at."""
    if likeness is not None:
        return next(
            grade for grade, least in LIKENESS_GRADES.items() if 1 - guessed * (1 - likeness) >= least
        )
    return next(grade for grade, limit in GRADES.items() if guessed * score <= limit)
