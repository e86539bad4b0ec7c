"""Filling marks so that they look like the print around them."""

import cv2
import numpy as np
import torch

from ...models.repair import Filler
from .texture import add_texture
from .tiles import Advance, Bundled, as_pixels, halved, is_grey, tiles

MARK, HOLE = 1, 2
"""In a map of what to fill. The photo may show through a mark, and never through a hole."""

_CONTEXT = 64
_REACH = 20
"""How far into a mark the filler is trusted. What lies deeper is first filled at half the size."""

_LARGEST = 3e6
"""A scan of more pixels has little but grain at its finest scale, so all of it is filled at half the size."""


def fill(filler: Bundled[Filler], pixels: np.ndarray, wanted: np.ndarray, advance: Advance) -> np.ndarray:
    """A copy in which every `MARK` and `HOLE` of `wanted` is filled, and no other pixel differs."""
    result = _smoothly(filler, pixels, wanted, advance)
    add_texture(result, wanted > 0, advance)
    return result


def _smoothly(
    filler: Bundled[Filler], pixels: np.ndarray, wanted: np.ndarray, advance: Advance
) -> np.ndarray:
    """Tones, edges and lines."""
    result, grey = pixels.copy(), is_grey(pixels)
    deep = wanted if wanted.size > _LARGEST else cv2.erode(wanted, np.ones((2 * _REACH + 1,) * 2, np.uint8))
    if deep.any() and not wanted.all():
        coarse = cv2.dilate(wanted, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2].copy()
        _enlarge_into(result, _smoothly(filler, halved(pixels), coarse, advance), deep)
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


def _enlarge_into(pixels: np.ndarray, small: np.ndarray, where: np.ndarray) -> None:
    for tile in tiles(pixels.shape, 4):
        if (own := where[tile.kept] > 0).any():
            half = small[tuple(slice(span.start // 2, span.stop // 2 + 1) for span in tile.seen)]
            doubled = cv2.resize(half, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
            pixels[tile.kept][own] = doubled[tile.within()][: own.shape[0], : own.shape[1]][own]
