"""Giving a smooth fill the texture and grain of the print around it."""

import cv2
import numpy as np

from .tiles import Advance, tiles

_CONTEXT = 96
_TURNS = np.arange(40)
_OFFSETS = 5 * 1.075**_TURNS * np.exp(2.4j * _TURNS)
"""Where texture is sought: a sunflower's spiral, from 5 to 84 pixels away."""

_WINDOW = 9, 9
"""At half the size: what must match, and so about the size of a borrowed patch."""


def add_texture(pixels: np.ndarray, filled: np.ndarray, advance: Advance) -> None:
    """In place. Each `filled` pixel gets the fine detail of the sound place nearby that is most like it."""
    white, changes = np.iinfo(pixels.dtype).max, []
    for tile in tiles(pixels.shape, _CONTEXT, advance):
        if (where := filled[tile.kept]).any() and min(where.shape) > 8:
            own = np.zeros(filled[tile.seen].shape, bool)
            own[tile.within()] = where
            grey = cv2.cvtColor(pixels[tile.seen], cv2.COLOR_RGB2GRAY).astype(np.float32) / white
            changes.append((tile, where, white * _missing_detail(grey, filled[tile.seen], *np.nonzero(own))))
    for tile, where, detail in changes:
        pixels[tile.kept][where] = (pixels[tile.kept][where] + detail[:, None] + 0.5).clip(0, white)


def _missing_detail(grey: np.ndarray, filled: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    unsound = cv2.dilate(filled.view(np.uint8), np.ones((3, 3), np.uint8))
    down, across = _best_offsets(grey, unsound)[:, y // 2, x // 2]
    source = (y + down).clip(0, grey.shape[0] - 1), (x + across).clip(0, grey.shape[1] - 1)
    depth = cv2.distanceTransform(filled.view(np.uint8), cv2.DIST_L2, 3)[y, x]
    sound, total = 1 - unsound.astype(np.float32), np.zeros(len(y), np.float32)
    # The filler gets coarser detail right further into a mark.
    for sigma, reach in ((1.0, 1.5), (2.5, 6.0)):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        band, grey = grey - smooth, smooth
        # What stands out from its surroundings is an edge or a thing, and belongs where it is.
        limit = (
            2.5
            * cv2.blur(np.abs(band) * sound, (31, 31))[source]
            / (cv2.blur(sound, (31, 31))[source] + 1e-3)
        )
        borrowed = (band[source] * sound[source]).clip(-limit, limit)
        total += (depth / reach - 0.3).clip(0, 1) * borrowed
    return total


def _best_offsets(grey: np.ndarray, unsound: np.ndarray) -> np.ndarray:
    """(2, H / 2, W / 2), in whole pixels."""
    size = -(-grey.shape[1] // 2), -(-grey.shape[0] // 2)
    small, lost = (
        cv2.resize(x.astype(np.float32), size, interpolation=cv2.INTER_AREA) for x in (grey, unsound)
    )
    margin = _CONTEXT // 2
    around, beyond = np.pad(small, margin), np.pad(lost, margin, constant_values=1)
    least, best = np.full(small.shape, np.inf, np.float32), np.zeros(small.shape, np.uint8)
    offsets = np.stack([_OFFSETS.imag, _OFFSETS.real]).round().astype(int) // 2
    for number, (top, left) in enumerate((offsets + margin).T):
        there = np.s_[top : top + size[1], left : left + size[0]]
        cost = cv2.blur(cv2.absdiff(small, around[there]) + 0.1 * lost * beyond[there], _WINDOW)
        cost = cost + 0.1 * beyond[there]
        best[cost < least] = number
        np.minimum(least, cost, out=least)
    return 2 * offsets[:, best]
