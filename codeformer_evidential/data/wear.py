"""Drawn wear: cracks, dust, foxing and losses. Pictures are (H, W, 3) float32 RGB from 0 to 1."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from .prints import blur, cloud, each_channel, painted, rgb, spread

_SHEET = 320
_FINE = 2 * _SHEET
"""Marks are drawn at twice their size, so that they can be thinner than a pixel."""

_SHEETS = 600
"""Drawing one is slow, so each is laid over many pictures."""


@dataclass(frozen=True, slots=True)
class Sheet:
    """Marks of one kind."""

    opacity: np.ndarray
    cracked: bool


def _path(
    rng: Generator, start: np.ndarray, heading: float, length: float, bend: float, jag: float
) -> np.ndarray:
    """(N, 2) points. `bend` turns it smoothly, in radians a step; `jag` makes corners."""
    steps = max(3, int(length / 4))
    turns = np.convolve(rng.normal(0, bend, steps + 7), np.full(8, 8**-0.5), "valid").cumsum()
    corners = rng.normal(0, jag, (2, steps))
    angles = heading + turns + 0.7 * corners[0] + corners[1, (rng.random(steps) < 0.2).cumsum() % steps]
    return start + length / steps * np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0)


def _stroke(canvas: np.ndarray, points: np.ndarray, width: float, uneven: float, rng: Generator) -> None:
    pieces = range(0, len(points) - 1, 4)
    swell = np.convolve(rng.normal(0, uneven, len(pieces) + 2), np.full(3, 3**-0.5), "valid")
    fixed, ink = (16 * points).astype(np.int32), rng.uniform(150, 400)
    for first, thickness in zip(pieces, (width * np.exp(swell)).tolist(), strict=True):
        level = min(255, ink * min(1, thickness))
        cv2.polylines(canvas, [fixed[first : first + 5]], False, (level,), max(1, round(thickness)), 8, 4)


def _blob(canvas: np.ndarray, at: np.ndarray, radius: float, rng: Generator) -> None:
    angles, waves = np.linspace(0, 2 * np.pi, 48, endpoint=False), np.arange(2, 16)[:, None]
    heights = rng.normal(0, rng.uniform(0.05, 0.7), waves.shape) / waves ** rng.uniform(0.8, 1.5)
    reach = radius * np.exp((heights * np.cos(waves * angles + rng.uniform(0, 7, waves.shape))).sum(0))
    stretch = math.exp(rng.normal(0, 0.3))
    outline = reach * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch) * np.exp(7j * rng.random())
    points = at + np.stack([outline.real, outline.imag], 1)
    cv2.fillPoly(canvas, [(16 * points).astype(np.int32)], (min(255, rng.uniform(90, 450)),), 8, 4)


def _crack(
    canvas: np.ndarray, start: np.ndarray, heading: float, length: float, width: float, rng: Generator
) -> None:
    points = _path(rng, start, heading, length, rng.uniform(0, 0.035), rng.uniform(0.03, 0.5))
    _stroke(canvas, points, width, rng.uniform(0.15, 0.55), rng)
    for at in rng.choice(points, rng.poisson(length / 400)):
        _blob(canvas, at, width * spread(rng, 0.6, 2), rng)
    for at in rng.choice(points, rng.poisson(length / 250) if width > 1.5 else 0):
        turn = rng.choice([-1, 1]) * rng.uniform(0.3, 1.6)
        _crack(canvas, at, heading + turn, length * rng.uniform(0.1, 0.5), width * rng.uniform(0.3, 0.8), rng)


def some_sheet(rng: Generator) -> Sheet:
    """Cracks, scratches, or a mixture of dust, hairs and blots."""
    return _sheet(int(rng.integers(_SHEETS)))


@lru_cache(_SHEETS)
def _sheet(number: int) -> Sheet:
    rng = default_rng(number)
    canvas, kind = np.zeros((_FINE, _FINE), np.uint8), rng.random()

    def places(low: float, high: float) -> np.ndarray:
        return rng.uniform(0, _FINE, (int(spread(rng, low, high)), 2))

    if cracked := kind < 0.42:
        for at in places(2, 10):
            heading = math.atan2(*(_SHEET - at)[::-1]) + rng.normal(0, 0.8)
            _crack(canvas, at, heading, rng.uniform(100, 800), 1.2 * 14 ** (rng.random() ** 1.4), rng)
    elif kind < 0.5:
        heading = rng.uniform(0, 7) if rng.random() < 0.6 else np.pi / 2 * rng.integers(4)
        scatter, bend = spread(rng, 0.005, 2), spread(rng, 0.0003, 0.01)
        for at in places(3, 20):
            points = _path(rng, at, rng.normal(heading, scatter), spread(rng, 60, 900), bend, 0.02)
            _stroke(canvas, points, spread(rng, 0.8, 5), rng.uniform(0.1, 0.5), rng)
    else:
        for at in places(6, 90):
            _blob(canvas, at, 1.2 * 10 ** (rng.random() ** 1.5), rng)
        for at in places(0.5, 14):
            points = _path(rng, at, rng.uniform(0, 7), spread(rng, 14, 400), spread(rng, 0.015, 0.25), 0.04)
            _stroke(canvas, points, spread(rng, 1, 7), rng.uniform(0, 0.3), rng)
        for at in places(0.5, 7):
            radius = spread(rng, 8, 50)
            if rng.random() < 0.8:
                _blob(canvas, at, radius, rng)
            for near in rng.normal(at, 0.7 * radius, (int(spread(rng, 0.3, 25)), 2)):
                _blob(canvas, near, spread(rng, 1, radius / 3), rng)
    opacity: np.ndarray = cv2.resize(canvas, (_SHEET, _SHEET), interpolation=cv2.INTER_AREA) / np.float32(255)
    if rng.random() < 0.6:  # Ragged edges.
        grid = np.indices(opacity.shape, np.float32)
        cell = spread(rng, 1.5, 6)
        y, x = (axis + rng.uniform(0.05, 0.3) * cell * cloud(rng, _SHEET, cell) for axis in grid)
        opacity = cv2.remap(opacity, x, y, cv2.INTER_LINEAR)
    if cracked and rng.random() < 0.3:  # Where a print was only bent, the emulsion breaks in beads.
        opacity = opacity * (rng.uniform(0.3, 1) + 0.7 * cloud(rng, _SHEET, spread(rng, 2, 8))).clip(0.1, 1)
    mottle = sum(rng.uniform(0, 0.3) * cloud(rng, _SHEET, cell) for cell in (2, 7, 40))
    return Sheet(opacity * np.clip(1 + (rng.random() < 0.75) * mottle, 0.05, 1), cracked)


def lay_sheet(sheet: Sheet, side: int, rng: Generator) -> np.ndarray:
    """(side, side): a part of the sheet's opacity, at any angle and at some size."""
    zoom = spread(rng, 0.7, 1.4) if rng.random() < 0.7 else spread(rng, 1.4, 2.8)
    centre = rng.uniform(0.25, 0.75, 2) * _SHEET
    angle = rng.uniform(0, 360) if rng.random() < 0.7 else 90 * rng.integers(4)
    matrix: np.ndarray = cv2.getRotationMatrix2D(centre.tolist(), float(angle), zoom)
    matrix[:, 2] += side / 2 - centre
    return cv2.warpAffine(sheet.opacity, matrix, (side, side))


def _moved(plane: np.ndarray, by: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(plane, np.column_stack([np.eye(2), by]), plane.shape)


def _marked(picture: np.ndarray, sheet: Sheet, rng: Generator) -> np.ndarray:
    opacity = lay_sheet(sheet, len(picture), rng)
    if rng.random() < 0.6:
        opacity = blur(opacity, spread(rng, 0.35, 1.3 if sheet.cracked else 2))
    kind, strength = rng.random(), spread(rng, 0.18, 2.2)
    if kind < (0.82 if sheet.cracked else 0.55):
        cream = rng.random() < (0.5 if sheet.cracked else 0.3)
        colour = min(1, rng.uniform(0.72, 1.2)) - cream * rng.uniform(0, 1.3) * rgb([0, 0.09, 0.3])
    elif kind < 0.96:
        colour = max(0, rng.uniform(-0.2, 0.25)) + (rng.random() < 0.3) * rng.random() * rgb([0.3, 0.15, 0])
    else:
        colour = rgb(rng.uniform(0.1, 1, 3))
    if sheet.cracked and rng.random() < 0.6:  # The lifted edge of the emulsion casts a shadow.
        reach = spread(rng, 0.8, 3)
        shadow = blur(_moved(opacity, rng.normal(0, reach, 2)), reach * rng.uniform(0.4, 1))
        picture = picture * each_channel(1 - rng.uniform(0.1, 0.7) * np.maximum(shadow - opacity / 2, 0))
        strength *= 0.4 if rng.random() < 0.25 else 1
    picture = painted(picture, np.minimum(opacity * strength, 1), colour)
    if sheet.cracked and rng.random() < 0.3:  # Bare paper, stained, lies in the middle of a wide crack.
        middle = blur(cv2.erode(opacity, np.ones((4, 4), np.uint8)), 0.8) * min(1, strength)
        stain = (0.5 + 0.3 * cloud(rng, len(picture), 3)).clip(0, 1)
        picture = painted(picture, middle * stain, colour * rgb([0.8, 0.65, 0.4]))
    return picture


def _rough(side: int, cell: float, rng: Generator) -> np.ndarray:
    """A landscape with hills of every size up to `cell`."""
    fall = rng.uniform(0.8, 1.2)
    return np.sum([cloud(rng, side, max(2, cell / n)) / n**fall for n in (1, 3, 9, 27)], 0)


def lost_area(side: int, rng: Generator) -> np.ndarray:
    """(side, side), above 0 where a corner or an edge is torn off, or flakes have come away."""
    if rng.random() < 0.6:
        land = _rough(side, spread(rng, 0.1, 0.6) * side, rng)
        return 20 * (land - np.quantile(land[::4, ::4], 1 - spread(rng, 0.005, 0.15)))
    y, x = np.indices((side, side), np.float32) - side / 2
    turn = rng.uniform(0, 7)
    outwards = x * math.cos(turn) + y * math.sin(turn) + spread(rng, 4, 25) * _rough(side, side / 3, rng)
    return outwards - np.quantile(outwards[::4, ::4], 1 - spread(rng, 0.02, 0.2))


def _with_loss(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """Torn paper shows at the rim, and the paper, a mount or the scanner's lid within."""
    depth, paper = lost_area(len(picture), rng), rng.uniform(0.8, 1) - rng.random() ** 2 * rgb([0, 0.1, 0.3])
    opacity = blur((depth > 0).astype(np.float32), rng.uniform(0.4, 1.2))
    shadow = np.maximum(_moved(opacity, rng.normal(0, 1.5, 2)), opacity)
    picture = painted(picture * each_channel(1 - rng.uniform(0, 0.5) * shadow), opacity, paper)
    inner = blur((depth > spread(rng, 1, 10)).astype(np.float32), 1)
    behind = paper * rng.choice([1.2, 1.2, 0.9, 0.7, 0.1]) ** rgb([1, 1.1, 1.3])
    fibres = 1 - rng.uniform(0, 0.5) * np.abs(_rough(len(picture), 20, rng)).clip(0, 2) * (rng.random() < 0.6)
    return painted(picture, inner * fibres, behind.clip(0, 1))


def _foxed(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """Soft, rusty spots that dye the paper."""
    side = len(picture)
    land = _rough(side, spread(rng, 6, 30), rng) + 0.5 * cloud(rng, side, side / 2)
    spots = (land - np.quantile(land[::2, ::2], 1 - spread(rng, 0.004, 0.06))) * rng.uniform(1, 4)
    dye = rng.uniform(0.25, 0.9) * rgb([rng.uniform(0.2, 0.7), rng.uniform(0.55, 0.8), 1])
    return picture * (1 - each_channel(blur(spots.clip(0, 1), rng.uniform(0.6, 1.6))) * dye)


def worn(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """With one more kind of wear."""
    kind = rng.random()
    if kind < 0.8:
        return _marked(picture, some_sheet(rng), rng)
    return _with_loss(picture, rng) if kind < 0.93 else _foxed(picture, rng)
