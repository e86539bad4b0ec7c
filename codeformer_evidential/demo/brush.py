"""From brush strokes, and decisions on doubtful marks, to the masks that `restore` takes."""

import hashlib
import io
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from ..media.masks import read_mask
from ..restore.heatmaps import filled_at
from .state import Stroke

MASKS = {"scratch_mask": "fill", "keep_mask": "keep", "protect_mask": "protect"}
"""By setting: the word in its file's name."""

_COLOURS = {"scratch_mask": (255, 48, 96), "keep_mask": (40, 140, 255), "protect_mask": (30, 200, 110)}
_BITS = {"scratch_mask": 1, "keep_mask": 2, "protect_mask": 4, "eraser": 8}
_FRACTION_BITS = 4


class Painting:
    """What the strokes leave of a photo's masks. A stroke covers all that is under it."""

    def __init__(self, strokes: tuple[Stroke, ...], size: tuple[int, int], *loaded: tuple[str, str]) -> None:
        """`loaded` are a recipe's masks, each after its setting."""
        self._bits, self._files = np.zeros(size[::-1], np.uint8), dict[bool, dict[str, tuple[str, bytes]]]()
        for setting, mask in loaded:
            self._bits[read_mask(mask).at(size)] |= _BITS[setting]
        for stroke in strokes:
            self._paint(stroke, size)

    def files(self, finding: bool) -> dict[str, tuple[str, bytes]]:
        """By setting, for each mask that marks anything: its name's ending, and its PNG.

        While the repair is `finding` marks, those that were erased are kept from it. The name changes with
        the mask, so that a command never picks up an earlier download.
        """
        if finding not in self._files:
            bits = _BITS | {"keep_mask": _BITS["keep_mask"] | _BITS["eraser"] * finding}
            data = {name: _png(mask) for name in MASKS if (mask := self._bits & bits[name] > 0).any()}
            self._files[finding] = {
                name: (f"{MASKS[name]}-{hashlib.sha256(png).hexdigest()[:6]}.png", png)
                for name, png in data.items()
            }
        return self._files[finding]

    def overlay(self, filled: np.ndarray | None, size: tuple[int, int]) -> bytes:
        """A transparent PNG of this size: the masks, and all that was `filled`, however thin."""
        colours = np.zeros((*size[::-1], 4), np.uint8)
        for name, colour in _COLOURS.items():
            mask = filled if name == "scratch_mask" and filled is not None else self._bits & _BITS[name] > 0
            colours[filled_at(mask, size)] = *colour, 140
        return _png(colours)

    def _paint(self, stroke: Stroke, size: tuple[int, int]) -> None:
        if stroke.tool == "clear":
            self._bits[:] = 0
            return
        outlines = [np.array(outline, np.int32) for outline in stroke.outlines]
        cv2.drawContours(self._bits, outlines, -1, _BITS[stroke.tool], cv2.FILLED)
        if not stroke.points:
            return
        centres, width = np.multiply([stroke.points[0], *stroke.points], size) - 0.5, stroke.width * size[0]
        left, top, right, bottom = (
            np.r_[centres.min(0) - width, centres.max(0) + width + 2].clip(0).astype(int)
        )
        if (under := self._bits[top:bottom, left:right]).size:
            line = np.rint((centres - (left, top)) * 2**_FRACTION_BITS).astype(np.int32)
            drawn = (
                cv2.polylines(
                    np.zeros_like(under), [line], False, 1, max(round(width), 1), shift=_FRACTION_BITS
                )
                > 0
            )
            # The eraser lifts blue and green paint, and only elsewhere reaches the marks that were found.
            lifted = (stroke.tool == "eraser") & (
                under[drawn] & (_BITS["keep_mask"] | _BITS["protect_mask"]) > 0
            )
            under[drawn] = np.where(lifted, 0, _BITS[stroke.tool])


painting_of = lru_cache(2)(Painting)


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
