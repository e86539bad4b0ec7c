"""What lies on the ground, in one piece for each print."""

from itertools import combinations

import cv2
import numpy as np

from .ground import Ground, largest
from .outline import Outline

_SMALLEST = 0.04
"""A print's shorter side, as a share of the scan's longer one: 12 mm of A4."""


def find_pieces(scan: np.ndarray, ground: Ground) -> list[np.ndarray]:
    """For each, the (N, 2) pixels of its rim. There are none where little is straight."""
    apart = (largest(cv2.blur(scan, (3, 3)) - ground.colour) > ground.tolerance).view(np.uint8)
    smallest = _SMALLEST * max(apart.shape)
    shapes = [rim for rim in _rims(apart) if np.ptp(rim, axis=0).max() > smallest]
    # A scanner's frame, or the rim of a page, encloses the ground itself.
    filled = _drawn([rim for rim in shapes if cv2.contourArea(rim) < 0.9 * apart.size], apart.shape) | apart
    solids = _solids(filled, smallest)
    if _straightness(solids, apart.shape, smallest) < 0.4:
        return []
    pieces = [part for rim in solids for part in _parted(rim, scan, ground, apart, smallest)]
    return [rim for rim in _joined(pieces) if min(cv2.minAreaRect(rim)[1]) > smallest]


def points_of(rim: np.ndarray) -> np.ndarray:
    return rim @ (1, 1j) + 0.5 + 0.5j


def _solids(mask: np.ndarray, smallest: float, thinnest: float = 0.2) -> list[np.ndarray]:
    """Dust, hairs and handwriting go: all that is thinner than that share of `smallest`."""
    solid = cv2.morphologyEx(
        mask, cv2.MORPH_OPEN, np.ones((int(smallest * thinnest / 2) * 2 + 1,) * 2, np.uint8)
    )
    return [rim for rim in _rims(solid) if cv2.contourArea(rim) > smallest**2 / 4]


def _straightness(rims: list[np.ndarray], shape: tuple[int, ...], smallest: float) -> float:
    """The share of their length that is straight, the scan's frame aside. A sitter's outline has little."""
    lengths = [0.0]
    for rim in rims:
        corners = cv2.approxPolyDP(rim, smallest / 7, closed=True)[:, 0]
        for start, end in zip(corners, np.roll(corners, 1, 0), strict=True):
            if min(*(start + end) / 2, *(shape[::-1] - (start + end) / 2)) > 3:
                lengths.append(np.hypot(*(end - start)))
    return sum(length for length in lengths if length > 1.5 * smallest) / (sum(lengths) + 1)


def _rims(mask: np.ndarray) -> list[np.ndarray]:
    return [rim[:, 0] for rim in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]]


def _drawn(rims: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    return cv2.drawContours(np.zeros(shape, np.uint8), rims, -1, (1,), cv2.FILLED)


def directions(points: np.ndarray) -> list[float]:
    """The angles, from −45° to 45°, along or across which most of the points line up; the best first."""
    angles = np.arange(-45, 45, 0.25)
    turned = (points[::3] - points.mean()) * np.exp(-1j * np.radians(angles))[:, None]
    score = np.zeros(len(angles))
    for offsets in (turned.real, turned.imag):
        bins = (offsets - offsets.min()).astype(int)
        bins += (span := bins.max() + 1) * np.arange(len(angles))[:, None]
        counts = np.bincount(bins.ravel(), minlength=span * len(angles)).reshape(-1, span)
        score += ((counts[:, 1:] + counts[:, :-1]) ** 2).sum(1)
    peaks = (score >= np.roll(score, 1)) & (score > np.roll(score, -1)) & (score > 1.5 * np.median(score))
    return [float(angles[at]) for at in np.argsort(-score) if peaks[at]] or [0.0]


def _parted(
    rim: np.ndarray, scan: np.ndarray, ground: Ground, apart: np.ndarray, smallest: float
) -> list[np.ndarray]:
    """Prints that nearly touch are joined by their shadows, but straight gutters run between them."""
    points, mask = points_of(rim), _drawn([rim], apart.shape)
    covered = mask & cv2.morphologyEx(apart, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    for angle in directions(points)[: 1 if _squareness(rim) > 0.95 else 6]:
        frame = Outline.around(points, angle).grown(4, 4, 4, 4)
        inside = frame.cut(covered, method=cv2.INTER_NEAREST) > 0
        view, colour = frame.cut(scan) + 8, frame.cut(ground.colour).clip(0) + 8
        light = (view[..., 1] / colour[..., 1]).clip(0.45, 1)
        shaded = largest(view - cv2.merge([light] * 3) * colour) < ground.tolerance + 3 + 12 * (1 - light)
        level, reach = view[..., 1], int(smallest / 8)
        across = _gutters(level, shaded, inside, ground.tolerance, reach)
        rows, columns = np.nonzero(across | _gutters(level.T, shaded.T, inside.T, ground.tolerance, reach).T)
        places = frame.corners[0] + (columns + 0.5 + 1j * (rows + 0.5)) * frame.across
        for x, y in np.ndindex(2, 2):
            at = (places.imag + y - 0.5, places.real + x - 0.5)
            mask[
                tuple(each.astype(int).clip(0, most - 1) for each, most in zip(at, mask.shape, strict=True))
            ] = 0
    parts = _solids(_drawn(_rims(mask), mask.shape), smallest, thinnest=0.45)
    # Neither a patch of ground that prints enclose, nor a strip of a border.
    parts = [
        part
        for part in parts
        if min(cv2.minAreaRect(part)[1]) > smallest and apart[_drawn([part], mask.shape) > 0].mean() > 0.3
    ]
    parts = [each for part in parts for each in _snapped(part, smallest)]
    if sum(_squareness(part) > 0.8 for part in parts) < 2:
        return [rim]
    return [
        each
        for part in parts
        for each in ([part] if _squareness(part) > 0.95 else _parted(part, scan, ground, apart, smallest))
    ]


def _snapped(rim: np.ndarray, smallest: float) -> list[np.ndarray]:
    """Prints that touch have no gutter. But a rectangle breaks off between two notches of the rim."""
    step = int(smallest / 3) + 1
    points = points_of(rim)
    ahead, behind = np.roll(points, -step) - points, points - np.roll(points, step)
    bends = np.angle(ahead * behind.conj(), deg=True)
    notches = [
        at for at in np.flatnonzero(bends > 50) if bends[at] == np.roll(bends, step - at)[: 2 * step].max()
    ]
    for start, stop in sorted(
        combinations(notches[:24], 2), key=lambda ends: abs(np.diff(points[list(ends)]))
    ):
        halves = rim[start : stop + 1], np.vstack([rim[stop:], rim[: start + 1]])
        if all(min(cv2.minAreaRect(half)[1]) > 1.5 * smallest for half in halves):
            rest, whole = sorted(halves, key=_squareness)
            if _squareness(whole) > 0.95:
                others = _snapped(rest, smallest)
                return [whole, *others] if max(map(_squareness, others)) > 0.9 else [rim]
    return [rim]


def _squareness(rim: np.ndarray) -> float:
    return cv2.contourArea(rim) / float(np.prod(cv2.minAreaRect(rim)[1]))


def _gutters(
    level: np.ndarray, shaded: np.ndarray, inside: np.ndarray, tolerance: float, reach: int
) -> np.ndarray:
    """The stretches of rows that cross a piece on evenly shaded ground, with an edge close on both sides."""
    uneven = np.abs(level - np.roll(level, 6, 1)) > 2 * tolerance + 3
    smooth = cv2.blur(np.ascontiguousarray(level), (7, 1))
    steps = (~inside | (np.abs(np.roll(smooth, 1, 0) - np.roll(smooth, -1, 0)) > 1.2 * tolerance)).view(
        np.uint8
    )
    near = cv2.dilate(np.ascontiguousarray(steps), np.ones((reach, 1), np.uint8))
    flanked = np.minimum(np.roll(near, reach // 2 + 1, 0), np.roll(near, -(reach // 2) - 1, 0))
    if not inside.any():
        return inside
    starts = np.flatnonzero(np.diff(inside, prepend=False)[inside])
    length, coloured, rough, open_ = (
        np.add.reduceat(each[inside], starts, dtype=np.int32)
        for each in (inside, ~shaded, uneven, flanked == 0)
    )
    free = (coloured <= 0.06 * length) & (rough < 0.08 * length + 4 * reach) & (open_ < 0.25 * length)
    gutters = np.zeros_like(inside)
    gutters[inside] = free.repeat(length)
    return gutters


def _joined(pieces: list[np.ndarray]) -> list[np.ndarray]:
    """Where a print has the ground's colour, it falls into parts, whose rectangles overlap."""
    boxes = [cv2.minAreaRect(rim) for rim in pieces]
    for first, second in combinations(range(len(pieces)), 2):
        common = cv2.rotatedRectangleIntersection(boxes[first], boxes[second])[1]
        smaller = min(first, second, key=lambda each: np.prod(boxes[each][1]))
        least = (0.95 if _squareness(pieces[smaller]) > 0.9 else 0.2) * np.prod(boxes[smaller][1])
        if common is not None and cv2.contourArea(cv2.convexHull(common)) > least:
            others = [rim for each, rim in enumerate(pieces) if each not in (first, second)]
            return _joined([*others, np.concatenate([pieces[first], pieces[second]])])
    return pieces
