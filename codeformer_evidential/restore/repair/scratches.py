"""Finding cracks, flakes, foxing and dust, and telling the sure ones from the doubtful."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ...changes.evidence import seeded
from ...media import to_uint8
from ...models.repair import ScratchFinder
from .filling import HOLE, MARK
from .tiles import Advance, Bundled, tiles

Finders = Sequence[Bundled[ScratchFinder]]

_SIDES = {"resnet": 540, "convnext": 380, "none": 760}
"""The long side at which each kind of finder sees a print best. A scan of any size is brought to it."""

_FINE_SIDES, _FINE_DOUBT = (640, 1200), 3.0
"""The first finder also looks closer, for dust. With less context, it is trusted by so many log-odds less."""

_PLAIN = 0.5
"""The log-odds of a mark that counts as wear. Dust stays below them, since daisies look the same."""

_UNIT = 512
"""Widths are given for a print with this long side."""

_CONTEXT = 64

_WEAR, _SEEDS, _EDGES = (8e-4, 3.5e-3, 6e-3), (2.2, 0.1, 0.1), (-0.3, -1.3, -1.5)
"""By a print's wear: the log-odds that make a mark sure, and at which it ends."""

_THICK, _BLOTS = 9, (3.8, 3.8, 1.2)
"""A mark so wide could be a flower or a medal. By the wear, it is sure at these log-odds."""

_SENSITIVITY, _DOUBT = 4.0, 1.5
"""In log-odds: from a sensitivity of 0 to one of 1, and how far below the sure line marks are listed."""

_SHORT, _SPECK = 16, 1.0
"""A mark so short could be a stud or a glint, and needs these log-odds even on a worn print."""

_BROAD = 11
"""A part so wide needs a sure blot of its own. A crack that crosses a buckle must not take it along."""

_WIDE = 25
"""A loss so wide is filled only if all of it was found."""

_NEEDY = 1.2e-3
"""The wear at which a print looks as if it needs the repair."""


def _resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    smaller = shape[0] < array.shape[0]
    method = cv2.INTER_AREA if smaller else cv2.INTER_CUBIC if array.ndim == 3 else cv2.INTER_LINEAR
    return array if shape[:2] == array.shape[:2] else cv2.resize(array, shape[1::-1], interpolation=method)


def _at_side(pixels: np.ndarray, side: float) -> np.ndarray:
    """A thumbnail is at most doubled."""
    scale = min(2, side / max(pixels.shape[:2]))
    return _resized(pixels, tuple(math.ceil(scale * n) for n in pixels.shape[:2]))


def _run(finder: Bundled[ScratchFinder], pixels: np.ndarray, advance: Advance) -> np.ndarray:
    odds = np.empty(pixels.shape[:2], np.float32)
    for tile in tiles(pixels.shape, _CONTEXT, advance):
        with finder.running() as network:
            odds[tile.kept] = tile.crop(network(finder.tensor(tile.read(pixels))))[..., 0]
    # A finder that has seen only drawn marks is too sure of itself.
    return odds - (finder.network.kind == "none")


def _whole(finder: Bundled[ScratchFinder], pixels: np.ndarray, advance: Advance) -> np.ndarray:
    return _run(finder, _at_side(pixels, _SIDES[finder.network.kind]), advance)


def log_odds(finders: Finders, pixels: np.ndarray, advance: Advance) -> np.ndarray:
    """For one print, at a size of its own. The finders err differently, so their mean errs less."""
    fine = _at_side(pixels, np.clip(max(pixels.shape[:2]), *_FINE_SIDES))
    source = fine if fine.size < pixels.size else pixels
    mean = np.mean([_resized(_whole(finder, source, advance), fine.shape) for finder in finders], 0)
    return np.maximum(mean, np.minimum(_run(finders[0], fine, advance) - _FINE_DOUBT, _PLAIN))


def _disc(width: float, like: np.ndarray) -> np.ndarray:
    side = 2 * max(1, round((width - 1) / 2 * max(like.shape) / _UNIT)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _grown(mask: np.ndarray, width: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(width, mask)).view(bool)


def _wider_than(mask: np.ndarray, width: float) -> np.ndarray:
    """Those parts of it, with their ragged rims."""
    radius = width / 2 * max(mask.shape) / _UNIT
    middles = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) > radius
    return cv2.distanceTransform((~middles).view(np.uint8), cv2.DIST_L2, 3) < 2 * radius


def _regions(within: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    return seeded(within, seeds).view(bool)


def _long(mask: np.ndarray) -> np.ndarray:
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return (boxes[:, 2:4].max(1) > _SHORT * max(mask.shape) / _UNIT)[np.asarray(labels, np.int32)]


def _wear(odds: np.ndarray) -> float:
    """The share of the print in thin marks, and a little for each mark: one alone may be a hair clip."""
    plain = odds > _PLAIN
    count = cv2.connectedComponents(plain.view(np.uint8))[0] - 1
    return float((plain & ~_wider_than(odds > 0, 7)).mean()) + 1e-4 * count


def _half_found(sure: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The wide losses whose own colour goes on beyond them. Filled from there, they would be smears."""
    losses, found = _wider_than(sure, _WIDE) & sure, np.zeros_like(sure)
    count, labels = cv2.connectedComponents(losses.view(np.uint8))
    if count == 1:
        return found
    colours, clear = _resized(to_uint8(pixels), sure.shape).astype(np.int16), ~_grown(sure, 5)
    for number in range(1, count):
        loss = labels == number
        beyond = colours[_grown(loss, 9) & clear]
        alike = np.abs(beyond - np.median(colours[loss], 0)).max(1) < 14
        found |= loss & (not len(alike) or alike.mean() > 0.45)
    return found


def sort_marks(odds: np.ndarray, pixels: np.ndarray, sensitivity: float) -> tuple[np.ndarray, np.ndarray]:
    """At the print's size: what to fill, as `MARK` and `HOLE`, and what is doubtful.

    The more worn a print is, the less its marks are doubted.
    """
    bolder, wear = (sensitivity - 0.5) * _SENSITIVITY, _wear(odds)
    seed, edge, blot = (float(np.interp(wear, _WEAR, levels)) for levels in (_SEEDS, _EDGES, _BLOTS))
    seed, edge = seed - bolder, min(seed - bolder, edge - bolder / 2)
    marks = odds > edge
    sure = _regions(marks, odds > np.where(_wider_than(odds > -0.5, _THICK), blot - bolder, seed))
    sure = _regions(sure, _long(sure) | (odds > _SPECK - bolder))
    broad, blots = sure & _wider_than(marks, _BROAD), _wider_than(odds > 0, 7) & (odds > _BLOTS[-1] - bolder)
    sure &= ~broad | _regions(broad, blots) | (odds > _PLAIN - bolder)
    sure &= ~_half_found(sure, pixels)
    doubtful = _regions(marks & ~sure, odds > max(edge + 0.5, seed - _DOUBT))
    sure = _grown(sure, 3)
    # The filler sees through faint marks well, and is misled by what shows in wide ones.
    holes = sure & _wider_than(sure, 7)
    sure, holes, doubtful = (_resized(x * np.uint8(255), pixels.shape) > 100 for x in (sure, holes, doubtful))
    return np.where(holes, np.uint8(HOLE), sure * np.uint8(MARK)), doubtful & ~sure


def looks_scratched(finders: Finders, pixels: np.ndarray) -> bool:
    """The first finder, which is the cheapest, may clear a print alone."""
    odds = _whole(finders[0], pixels, lambda *_: None)
    if _wear(odds) < _NEEDY / 3:
        return False
    others = [_resized(_whole(finder, pixels, lambda *_: None), odds.shape) for finder in finders[1:]]
    return _wear(np.mean([odds, *others], 0)) > _NEEDY
