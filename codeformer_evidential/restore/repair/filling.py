"""Filling marks so that they look like the print around them."""

import cv2
import numpy as np
import torch

from ...models.repair import Filler
from .tiles import Advance, Bundled, as_pixels, halved, is_grey, tiles

MARK, HOLE = 1, 2
"""In a map of what to fill. The photo may show through a mark, and never through a hole."""

_CONTEXT = 64
_REACH = 32
"""How far into a mark the filler is trusted. What lies deeper is first filled at half the size."""

_LARGEST = 3e6
"""A scan of more pixels has little but grain at its finest scale, so all of it is filled at half the size."""

_OFFSETS = [
    (reach * y, reach * x) for reach in (5, 11, 23, 47) for y, x in ((1, 1), (-1, 1), (1, -1), (-1, -1))
]


def fill(filler: Bundled[Filler], pixels: np.ndarray, wanted: np.ndarray, advance: Advance) -> np.ndarray:
    """A copy in which every `MARK` and `HOLE` of `wanted` is filled, and no other pixel differs."""
    result, grey = pixels.copy(), is_grey(pixels)
    deep = wanted if wanted.size > _LARGEST else cv2.erode(wanted, np.ones((2 * _REACH + 1,) * 2, np.uint8))
    if deep.any() and not wanted.all():
        coarse = cv2.dilate(wanted, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2].copy()
        _enlarge_into(result, fill(filler, halved(pixels), coarse, advance), deep, wanted, advance)
        wanted = wanted * (deep == 0)
    filled = []
    for tile in tiles(pixels.shape, _CONTEXT, advance):
        if (where := wanted[tile.kept] > 0).any():
            with filler.running() as network:
                picture, kinds = (
                    filler.tensor(tile.read(result)),
                    torch.from_numpy(tile.read(wanted))[None, None],
                )
                output = network(picture, (kinds > 0).to(picture), (kinds == HOLE).to(picture))
                new = tile.crop(output.mean(1, True) if grey else output)[where]
            filled.append((tile, where, as_pixels(new, pixels)))
    # Only now, so that no tile sees what another made.
    for tile, where, new in filled:
        result[tile.kept][where] = new
    return result


def _enlarge_into(
    pixels: np.ndarray, small: np.ndarray, deep: np.ndarray, wanted: np.ndarray, advance: Advance
) -> None:
    """Sets the `deep` pixels from a fill of half the size. Each borrows its grain from a sound one nearby."""
    for tile in tiles(pixels.shape, _CONTEXT, advance):
        rows, columns = (span.start for span in tile.within())
        y, x = np.nonzero(deep[tile.kept])
        if not len(y):
            continue
        y, x, part = y + rows, x + columns, pixels[tile.seen]
        half = small[tuple(slice(span.start // 2, span.stop // 2 + 1) for span in tile.seen)]
        smooth = cv2.resize(half, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        unsound = cv2.dilate(wanted[tile.seen], np.ones((5, 5), np.uint8)) > 0
        grain, left = np.zeros((len(y), 3), np.float32), np.arange(len(y))
        for down, across in _OFFSETS:
            source = (y[left] + down) % part.shape[0], (x[left] + across) % part.shape[1]
            sound = ~unsound[source]
            source = source[0][sound], source[1][sound]
            grain[left[sound]], left = part[source].astype(np.float32) - smooth[source], left[~sound]
        # What stands out from the grain is an edge, and belongs where it is.
        limit = 4 * np.median(np.abs(np.delete(grain, left, 0))) if len(left) < len(y) else 0
        part[y, x] = (smooth[y, x] + grain.clip(-limit, limit)).clip(0, np.iinfo(pixels.dtype).max)
