"""From brush strokes to the masks that `restore` takes."""

import hashlib
import io
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from ..restore.heatmaps import filled_at
from .state import Stroke

MASKS = {"scratch_mask": "fill", "keep_mask": "keep", "protect_mask": "protect"}
"""By setting: the word in its file's name."""

_COLOURS = {"scratch_mask": (255, 48, 96), "keep_mask": (40, 140, 255), "protect_mask": (30, 200, 110)}
_FRACTION_BITS = 4


@lru_cache(8)
def mask_files(strokes: tuple[Stroke, ...], size: tuple[int, int]) -> dict[str, tuple[str, bytes]]:
    """By setting, for each mask that marks anything: its name's ending, and its PNG.

    The name changes with the mask, so that a command never picks up an earlier download.
    """
    files = {}
    for setting, mask in _masks(strokes, size).items() if strokes else ():
        if mask.any():
            data = _png(mask)
            files[setting] = f"{MASKS[setting]}-{hashlib.sha256(data).hexdigest()[:6]}", data
    return files


def overlay(strokes: Sequence[Stroke], filled: np.ndarray | None, size: tuple[int, int]) -> bytes:
    """A transparent PNG of this size: the strokes, and all that was `filled`, however thin."""
    masks, colours = _masks(strokes, size), np.zeros((*size[::-1], 4), np.uint8)
    if filled is not None:
        masks["scratch_mask"] = filled_at(filled, size)
    for setting, mask in masks.items():
        colours[mask] = *_COLOURS[setting], 140
    return _png(colours)


def _masks(strokes: Sequence[Stroke], size: tuple[int, int]) -> dict[str, np.ndarray]:
    """A stroke covers the earlier ones, so a pixel is in one mask at most."""
    tools, painted = ["eraser", *MASKS], np.zeros(size[::-1], np.uint8)
    for stroke in strokes:
        centres = np.multiply([stroke.points[0], *stroke.points], size) - 0.5
        line, width = np.rint(centres * 2**_FRACTION_BITS).astype(np.int32), round(stroke.width * size[0])
        cv2.polylines(painted, [line], False, tools.index(stroke.tool), max(width, 1), shift=_FRACTION_BITS)
    return {setting: painted == tools.index(setting) for setting in MASKS}


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
