"""Putting a restored crop back into the photo. The cost depends on the face's area alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from .alignment import CROP_SIZE
from .detection import Detection
from .geometry import chain, corners, enclosing, invert, scale_of, shift, smoothstep, transform, warp, zoom

_OVAL_CENTRE, _OVAL_RADII, _FEATHER = (256, 262), (205, 244), 0.22
_STRIP_PIXELS = 1 << 20


@cache
def face_mask() -> np.ndarray:
    """(512, 512) float32: 1 over the face, falling smoothly to 0 on an oval inside the crop."""
    y, x = np.ogrid[:CROP_SIZE, :CROP_SIZE]
    radius = np.hypot((x - _OVAL_CENTRE[0]) / _OVAL_RADII[0], (y - _OVAL_CENTRE[1]) / _OVAL_RADII[1])
    mask = (1 - smoothstep(radius, 1 - _FEATHER, 1)).astype(np.float32)
    mask.flags.writeable = False
    return mask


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
        replaces: np.ndarray | None = None,
        neighbours: Sequence[Detection] = (),
        bystanders: Sequence[Detection] = (),
    ) -> bool:
        """Blend `face` in by `weight`. Returns whether any of the oval lies in the picture.

        Args:
            face: (N, N, 3) on the 0–255 scale, covering the crop's square.
            weight: (512, 512) in [0, 1].
            to_crop: the map from the input to the crop.
            replaces: the crop. If given, a face larger than the crop keeps the detail that the crop lacks.
            neighbours: other faces that are restored too; their ovals are avoided.
            bystanders: faces that stay as they are; their whole boxes are avoided.
        """
        from_crop = chain(invert(to_crop), zoom(*self.scale))
        size = self.pixels.shape[1], self.pixels.shape[0]
        left, top, right, bottom = enclosing(transform(from_crop, corners(0, 0, CROP_SIZE, CROP_SIZE)), size)
        own_detail = 0.0 if replaces is None else float(smoothstep(1 / scale_of(to_crop), 1.0, 1.4))
        face, in_picture = face.astype(np.float32), False
        rows = max(1, _STRIP_PIXELS // max(1, right - left))
        for row in range(top, bottom if right > left else top, rows):
            window = left, row, right, min(row + rows, bottom)
            region = self.pixels[row : window[3], left:right]
            to_region, extent = chain(from_crop, shift(-left, -row)), region.shape[1::-1]
            oval = cv2.warpAffine(face_mask(), to_region, extent)
            in_picture |= bool(oval.any())
            alpha = oval * warp(weight, to_region, extent) * self._allowed(window, neighbours, bystanders)
            from_face = chain(zoom(CROP_SIZE / len(face)), to_region)
            unit = np.iinfo(region.dtype).max / 255
            old = region.astype(np.float32)
            change = warp(face, from_face, extent, cv2.INTER_CUBIC) * unit - old
            if replaces is not None and own_detail:
                coarse = warp(replaces.astype(np.float32), to_region, extent, cv2.INTER_CUBIC) * unit
                change += own_detail * (old - coarse)
            region[:] = np.clip(np.rint(old + alpha[..., None] * change), 0, 255 * unit)
        return in_picture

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
