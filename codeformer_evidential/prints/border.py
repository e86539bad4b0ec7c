"""The picture inside a print's border or mount."""

import numpy as np

from .ground import largest
from .outline import Outline

_SIDE = 192


def picture_in(pixels: np.ndarray, outline: Outline) -> Outline:
    """It errs inwards, since borders are seldom straight: this is for measuring, not for cropping."""
    view = outline.cut(pixels, (_SIDE, _SIDE)) * np.float32(255 / np.iinfo(pixels.dtype).max)
    rows = np.zeros(4, int)
    # Twice, as the border on two sides may be most of what a row along the others holds.
    for _ in range(2):
        top, right, bottom, left = rows
        spans = [(left, right), (top, bottom), (right, left), (bottom, top)]
        rows = np.array(
            [_border(np.rot90(view, side)[:, start : _SIDE - end]) for side, (start, end) in enumerate(spans)]
        )
    return outline.grown(*(-(rows / _SIDE + 0.012) * np.tile([outline.height, outline.width], 2)))


def _border(view: np.ndarray) -> int:
    """How many rows at the top are plain, and end at an edge. A sky or a backdrop ends at none."""
    rows = view[: int(0.36 * _SIDE), 8:-8]
    plain = (largest(rows - np.median(rows, 1, keepdims=True)) < 14).mean(1) > 0.8
    edge = (largest(rows[3:] - rows[:-3]) > 18).mean(1) > 0.7
    # A slanting edge, a rule or a line of print takes a few rows.
    within = np.cumsum(~plain[:-3]) <= 4
    return int(np.flatnonzero(edge & within).max(initial=-2)) + 2
