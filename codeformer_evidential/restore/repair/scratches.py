"""Finding cracks, flakes, foxing and dust, and telling the sure ones from the doubtful."""

import math

import cv2
import numpy as np

from ...models.repair import ScratchFinder
from .tiles import Advance, Bundled, tiles

_SIDES = 512, 1000
"""The long side at which the finder knows prints. A scan of any size is brought within these."""

_FINEST = 1600
"""A larger scan is also searched at up to this size, for dust."""

_CONTEXT = 64
_EVEN, _STEPS = 128, 8
"""Log-odds are kept as bytes: even odds, and the steps to the unit."""

_PLAIN = 2.0
_WEAR, _SEEDS, _EDGES = (2e-4, 1e-3, 8e-3), (3.0, 1.5, 1.0), (0.4, 0.2, 0.0)
"""By the share of a print above `_PLAIN`: the log-odds that make a mark sure, and those at which it ends."""

_SENSITIVITY = 5.0
"""The log-odds between a sensitivity of 0 and one of 1."""

_DOUBT = 1.5
"""How far below the sure line a mark is still listed."""

_NEEDY = 4e-4
"""The share of sure marks at which a print looks as if it needs the repair."""


def _resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    smaller = shape[0] < array.shape[0]
    method = cv2.INTER_AREA if smaller else cv2.INTER_CUBIC if array.ndim == 3 else cv2.INTER_LINEAR
    return array if shape[:2] == array.shape[:2] else cv2.resize(array, shape[1::-1], interpolation=method)


def _at_side(pixels: np.ndarray, side: float) -> np.ndarray:
    return _resized(pixels, tuple(math.ceil(n * side / max(pixels.shape[:2])) for n in pixels.shape[:2]))


def _run(finder: Bundled[ScratchFinder], pixels: np.ndarray, advance: Advance) -> np.ndarray:
    odds = np.empty(pixels.shape[:2], np.float32)
    for tile in tiles(pixels.shape, _CONTEXT, advance):
        with finder.running() as network:
            odds[tile.kept] = tile.crop(network(finder.tensor(tile.read(pixels))))[..., 0]
    return odds


def log_odds(finder: Bundled[ScratchFinder], pixels: np.ndarray, advance: Advance) -> np.ndarray:
    """(H, W) uint8, for one print."""
    longest = max(pixels.shape[:2])
    side = min(max(longest, _SIDES[0]), _SIDES[1])
    usual = _at_side(pixels, side)
    odds = _run(finder, usual, advance)
    # From further off, a wide loss is seen whole.
    odds = np.maximum(odds, _resized(_run(finder, _at_side(usual, side / 2), advance), odds.shape) - 1)
    if longest > 1.3 * side:
        fine = _run(finder, _at_side(pixels, min(longest, _FINEST)), advance)
        odds = np.maximum(_resized(odds, fine.shape), fine - 1)
    return _resized((_EVEN + _STEPS * odds).round().clip(0, 255).astype(np.uint8), pixels.shape)


def _above(odds: np.ndarray, level: float) -> np.ndarray:
    return odds > _EVEN + round(_STEPS * level)


def _regions(within: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Those of `within` that hold a seed."""
    count, labels = cv2.connectedComponents(within.view(np.uint8))
    regions, chosen = np.asarray(labels, np.int32), np.zeros(count, bool)
    chosen[regions[seeds & within]] = True
    return chosen[regions]


def sort_marks(odds: np.ndarray, sensitivity: float) -> tuple[np.ndarray, np.ndarray]:
    """The sure marks and the doubtful ones of one print. The more worn it is, the less a mark is doubted."""
    wear, bolder = _above(odds, _PLAIN).mean(), (sensitivity - 0.5) * _SENSITIVITY
    seed, edge = (float(np.interp(wear, _WEAR, levels)) for levels in (_SEEDS, _EDGES))
    seed, edge = seed - bolder, edge - bolder / 2
    sure = _regions(_above(odds, min(edge, seed)), _above(odds, seed))
    faint = _above(odds, min(edge, seed - _DOUBT))
    doubtful = _regions(faint, _above(odds, seed - _DOUBT)) & ~_regions(faint, sure)
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * max(1, round(max(odds.shape) / 1000)) + 1,) * 2)
    sure, doubtful = (cv2.dilate(x.view(np.uint8), rim).view(bool) for x in (sure, doubtful))
    return sure, doubtful & ~sure


def looks_scratched(finder: Bundled[ScratchFinder], pixels: np.ndarray) -> bool:
    odds = _run(finder, _at_side(pixels, min(max(pixels.shape[:2]), _SIDES[0])), lambda *_: None)
    return bool((odds > _PLAIN).mean() > _NEEDY)
