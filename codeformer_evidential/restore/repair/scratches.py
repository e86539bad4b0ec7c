"""Finding dust, hairs, blots, scratches and cracks, and filling them."""

import math

import cv2
import numpy as np
import torch

from ...models.repair import Inpainter, ScratchFinder
from .tiles import Bundled, as_pixels, halved, is_grey, tiles

MARK, HOLE = 1, 2
"""In a map of what to fill. The photo may show through a mark, and never through a hole."""

_CONTEXT = 64
_EVEN, _STEPS = 128, 8
"""Log-odds are kept as bytes: even odds, and the steps to the unit."""

_SURE = 2
_WEAR, _SEEDS, _EDGES = (2e-4, 1e-3, 8e-3), (3, 1.3, 1), (0.4, 0.4, 0.3)
"""By the share of a photo that is `_SURE`: the log-odds that start a mark, and those at which it ends."""

_SMALLEST_LEVEL = 150
_COARSE_SCAN, _CRACKED, _FAINT = 200_000, 0.012, (-1.6, -0.3)
"""In so few pixels, a print with so much wear also has faint cracks, which show best at twice their size."""

_GLANCE, _PLAIN = 100_000, 6e-4
"""Pixels in the thumbnail that tells whether a photo looks scratched, and the share that says so."""

_REACH = 20
"""How far into a mark the inpainter is trusted. What lies deeper is first filled at half the size."""


def log_odds(finder: Bundled[ScratchFinder], pixels: np.ndarray) -> np.ndarray:
    odds = np.empty(pixels.shape[:2], np.uint8)
    with finder.running() as network:
        for tile in tiles(pixels.shape, _CONTEXT):
            logits = tile.crop(network(finder.tensor(tile.read(pixels))))[..., 0]
            odds[tile.kept] = (_EVEN + _STEPS * logits).round().clip(0, 255)
    return odds


def _doubled(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `halved`, to the `shape` that it had."""
    return cv2.resize(array, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)[: shape[0], : shape[1]]


def _at_any_scale(finder: Bundled[ScratchFinder], pixels: np.ndarray) -> np.ndarray:
    odds = log_odds(finder, pixels)
    if min(odds.shape) >= 2 * _SMALLEST_LEVEL:
        np.maximum(odds, _doubled(_at_any_scale(finder, halved(pixels)), odds.shape), out=odds)
    return odds


def _above(odds: np.ndarray, level: float) -> np.ndarray:
    return odds > _EVEN + round(_STEPS * level)


def _hysteresis(odds: np.ndarray, low: float, high: float) -> np.ndarray:
    """uint8: the regions above `low` that somewhere rise above `high`."""
    count, labels = cv2.connectedComponents(_above(odds, low).view(np.uint8))
    regions, chosen = np.asarray(labels, np.int32), np.zeros(count, np.uint8)
    chosen[regions[_above(odds, high)]] = 1
    return chosen[regions]


def find(finder: Bundled[ScratchFinder], pixels: np.ndarray) -> np.ndarray:
    """(H, W) bool."""
    odds = _at_any_scale(finder, pixels)
    wear = _above(odds, _SURE).mean()
    marks = _hysteresis(odds, *(float(np.interp(wear, _WEAR, levels)) for levels in (_EDGES, _SEEDS)))
    if wear > _CRACKED and odds.size <= _COARSE_SCAN:
        larger = cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        marks |= _hysteresis(np.maximum(log_odds(finder, pixels), halved(log_odds(finder, larger))), *_FAINT)
    return cv2.dilate(marks, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))).view(bool)


def looks_scratched(finder: Bundled[ScratchFinder], pixels: np.ndarray) -> bool:
    height, width = pixels.shape[:2]
    if (scale := math.sqrt(_GLANCE / (height * width))) < 1:
        size = 2 * math.ceil(scale * width), 2 * math.ceil(scale * height)
        pixels = halved(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))
    return bool(_above(log_odds(finder, pixels), _SEEDS[0]).mean() > _PLAIN)


def fill(inpainter: Bundled[Inpainter], pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A copy in which every `MARK` and `HOLE` of `wanted` is filled, and no other pixel differs."""
    result, grey = pixels.copy(), is_grey(pixels)
    rest = _fill_depths(inpainter, result, wanted)
    filled = []
    with inpainter.running() as network:
        for tile in tiles(pixels.shape, _CONTEXT):
            if (where := rest[tile.kept] > 0).any():
                picture = inpainter.tensor(tile.read(result))
                kinds = torch.from_numpy(tile.read(rest))[None, None]
                output = network(picture, (kinds > 0).to(picture), (kinds == HOLE).to(picture))
                filled.append(
                    (tile, as_pixels(tile.crop(output.mean(1, True) if grey else output)[where], pixels))
                )
    # Only now, so that no tile sees what another made.
    for tile, new in filled:
        result[tile.kept][rest[tile.kept] > 0] = new
    return result


def _fill_depths(inpainter: Bundled[Inpainter], pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Fills the middles of wide marks in place, and returns what is left to fill."""
    deep = cv2.erode(wanted, np.ones((2 * _REACH + 1,) * 2, np.uint8))
    if not deep.any() or wanted.all():
        return wanted
    coarse = cv2.dilate(wanted, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2].copy()
    small = fill(inpainter, halved(pixels), coarse)
    for tile in tiles(pixels.shape, 2):
        if (where := deep[tile.kept] > 0).any():
            rows, columns = (slice(span.start // 2, span.stop // 2 + 1) for span in tile.seen)
            pixels[tile.kept][where] = _doubled(small[rows, columns], pixels.shape)[tile.within()][where]
    return np.multiply(wanted, deep == 0, out=deep)
