"""Putting a restored crop back into the photo. The cost depends on the face's area alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from ..media.picture import resize
from .alignment import CROP_SIZE
from .detection import Detection
from .geometry import (
    chain,
    corners,
    enclosing,
    invert,
    scale_of,
    shift,
    smoothstep,
    transform,
    warp,
    zoom,
)
from .grain import lost_grain, weighted
from .verifier import head_odds

_OVAL_CENTRE, _OVAL_RADII = (256, 262), (205, 244)
_FEATURES_CENTRE, _FEATURES_RADII = (256, 290), (130, 170)
_STRIP_PIXELS = 1 << 20
_LEAST_FINENESS = 0.85
_GRAIN_ON_FEATURES = 0.6

_EDGE, _HEAD_FEATHER, _COARSEST_GRAIN = 48, 6, 8
"""In pixels of the crop."""


def face_mask() -> np.ndarray:
    """(512, 512) float32: 1 over the face, falling smoothly to 0 on an oval inside the crop."""
    return _oval(_OVAL_CENTRE, _OVAL_RADII)


def head_mask(face: np.ndarray) -> np.ndarray:
    """(512, 512) float32: 1 over the head in an RGB uint8 crop. Eyes, nose and mouth are always in it."""
    coarse = smoothstep(cv2.resize(head_odds(face), (128, 128), interpolation=cv2.INTER_CUBIC), -0.5, 1.5)
    head = cv2.resize(cv2.GaussianBlur(coarse, (0, 0), _HEAD_FEATHER / 4), (CROP_SIZE, CROP_SIZE))
    # Hair and beards often cross the crop's edges.
    places = np.arange(CROP_SIZE, dtype=np.float32)
    fade = smoothstep(np.minimum(places, places[::-1]), 2, _EDGE)
    return np.maximum(head, _oval(_FEATURES_CENTRE, _FEATURES_RADII)) * fade * fade[:, None]


@cache
def _oval(centre: tuple[int, int], radii: tuple[int, int], feather: float = 0.22) -> np.ndarray:
    y, x = np.ogrid[:CROP_SIZE, :CROP_SIZE]
    radius = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1])
    mask = (1 - smoothstep(radius, 1 - feather, 1)).astype(np.float32)
    mask.flags.writeable = False
    return mask


@cache
def _grain_share() -> np.ndarray:
    """All of the grain at the head's outline, where a step would show, easing off towards the features."""
    return 1 - (1 - _GRAIN_ON_FEATURES) * _oval(_FEATURES_CENTRE, _OVAL_RADII, 0.65)


def _is_grey(pixels: np.ndarray) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in (1, 2))


def _cell_means(pixels: np.ndarray, cell: int) -> np.ndarray:
    below, beside = (-side % cell for side in pixels.shape[:2])
    whole = (
        cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE) if below or beside else pixels
    )
    return cv2.resize(whole, None, fx=1 / cell, fy=1 / cell, interpolation=cv2.INTER_AREA)


def _enlarged(grid: np.ndarray, cell: int, row: int, shape: tuple[int, ...]) -> np.ndarray:
    """The part of `grid`, at `cell` times its size, that starts at `row` and has `shape`."""
    first = max(0, row // cell - 2)
    part = grid[first : (row + shape[0]) // cell + 3]
    enlarged = cv2.resize(part, None, fx=cell, fy=cell, interpolation=cv2.INTER_CUBIC)
    return enlarged[row - first * cell :][: shape[0], : shape[1]]


@dataclass(frozen=True, slots=True)
class Canvas:
    """The output while faces are pasted into it."""

    pixels: np.ndarray
    """(H, W, 3) uint8 or uint16; changed in place."""

    size: tuple[int, int]
    """The input's width and height."""

    protected: np.ndarray | None = None
    """(H, W) bool at the input's size: pixels that must not change."""

    @property
    def scale(self) -> tuple[float, float]:
        """Across and down. Rounding to whole pixels may set them a little apart."""
        return self.pixels.shape[1] / self.size[0], self.pixels.shape[0] / self.size[1]

    def paste(
        self,
        face: np.ndarray,
        weight: np.ndarray,
        to_crop: np.ndarray,
        *,
        shape: np.ndarray | None = None,
        replaces: np.ndarray | None = None,
        with_grain: bool = False,
        neighbours: Sequence[Detection] = (),
        bystanders: Sequence[Detection] = (),
    ) -> bool:
        """Blend `face` in by `weight`. Returns whether any of its shape lies in the picture.

        Args:
            face: (N, N, 3) on the 0–255 scale, covering the crop's square.
            weight: (512, 512) in [0, 1].
            to_crop: the map from the input to the crop.
            shape: (512, 512) in [0, 1], and 0 at the crop's edges. Default: `face_mask()`.
            replaces: the crop. If given, a face larger than the crop keeps the detail that the crop lacks.
            with_grain: the face gets the canvas's grain back.
            neighbours: other faces that are restored too; their ovals are avoided.
            bystanders: faces that stay as they are; their whole boxes are avoided.
        """
        from_crop = chain(invert(to_crop), zoom(*self.scale))
        square = transform(from_crop, corners(0, 0, CROP_SIZE, CROP_SIZE))
        left, top, right, bottom = enclosing(square, self.pixels.shape[1::-1])
        if right <= left or bottom <= top:
            return False
        # The change holds nothing finer than `face` does, so it is worked out on a grid about that fine.
        cell = max(1, int(scale_of(from_crop) * CROP_SIZE / len(face) / _LEAST_FINENESS))
        old = _cell_means(self.pixels[top:bottom, left:right], cell)
        to_grid, extent = chain(from_crop, shift(-left, -top), zoom(1 / cell)), old.shape[1::-1]
        own_detail = 0.0 if replaces is None else float(smoothstep(1 / scale_of(to_crop), 1.0, 1.4))
        # A grey face is pasted as one channel, because OpenCV may round equal channels apart.
        channels = np.s_[..., 0] if _is_grey(old) and _is_grey(face) else np.s_[...]
        unit = np.iinfo(old.dtype).max // 255
        old = old[channels] * np.float32(1 / unit)
        new: np.ndarray = face[channels].astype(np.float32)
        if replaces is not None and own_detail:
            new -= own_detail * resize(replaces, face.shape[:2], cv2.INTER_CUBIC)[channels].astype(np.float32)
        new = warp(new, chain(zoom(CROP_SIZE / len(face)), to_grid), extent, cv2.INTER_CUBIC)
        new = cv2.scaleAdd(old, own_detail, new)
        head = cv2.warpAffine(face_mask() if shape is None else shape, to_grid, extent)
        if with_grain:
            coarsest = max(_COARSEST_GRAIN, 1.5 * scale_of(to_crop)) * scale_of(to_grid)
            grain, plain = lost_grain(old, new, head, 1 + int(math.log2(max(1, coarsest))))
            new += weighted(grain, cv2.warpAffine(_grain_share(), to_grid, extent))
            own_detail = max(own_detail, plain)
        # Of the canvas's detail that is finer than the grid, this share goes.
        lost, alpha = 1 - own_detail if cell > 1 else 0, head * warp(weight, to_grid, extent)
        change = weighted(cv2.scaleAdd(old, lost - 1, new), alpha * unit)
        rows = max(1, _STRIP_PIXELS // (right - left))
        for row in range(top, bottom, rows):
            window = left, row, right, min(row + rows, bottom)
            strip = self.pixels[row : window[3], left:right]
            step = _enlarged(change, cell, row - top, strip.shape)
            if lost:
                share = _enlarged(alpha * lost, cell, row - top, strip.shape)
                step = step - weighted(strip[channels].astype(np.float32), share)
            if (allowed := self._allowed(window, neighbours, bystanders)).min() < 1:
                step = weighted(step, allowed)
            step = step if step.ndim == 3 else cv2.merge([step] * 3)
            strip[:] = cv2.add(strip, step, dtype=cv2.CV_8U if unit == 1 else cv2.CV_16U)
        return bool(head.any())

    def outline(self, to_crop: np.ndarray) -> None:
        """Draw the crop's square in green."""
        from_crop = chain(invert(to_crop), zoom(*self.scale))
        square = transform(from_crop, corners(0, 0, CROP_SIZE - 1, CROP_SIZE - 1)).round().astype(np.int32)
        green = 0, int(np.iinfo(self.pixels.dtype).max), 0
        cv2.polylines(self.pixels, [square], True, green, max(1, round(3 * scale_of(from_crop))))

    def _allowed(
        self,
        window: tuple[int, int, int, int],
        neighbours: Sequence[Detection],
        bystanders: Sequence[Detection],
    ) -> np.ndarray:
        """How far each pixel of `window` may change: 0 on other faces and where protected."""
        left, top, right, bottom = window
        x = (np.arange(left, right, dtype=np.float32) + 0.5) / self.scale[0]
        y = (np.arange(top, bottom, dtype=np.float32) + 0.5) / self.scale[1]
        allowed = np.ones((len(y), len(x)), np.float32)
        for others, distance, start in ((neighbours, np.hypot, 0.8), (bystanders, np.maximum, 1.05)):
            for other in others:
                across = np.abs(x - other.centre[0]) * 2 / (other.box[2] - other.box[0])
                down = np.abs(y - other.centre[1]) * 2 / (other.box[3] - other.box[1])
                if max(across.min(), down.min()) < start + 0.3:
                    allowed *= smoothstep(distance(across, down[:, None]), start, start + 0.3)
        if self.protected is not None:
            free = ~self.protected[np.ix_(y.astype(int), x.astype(int))]
            reach = cv2.distanceTransform(free.astype(np.uint8), cv2.DIST_L2, 3)
            allowed *= smoothstep(reach, 0, 1 + len(x) / 40)
        return allowed
