"""From finished crops to the result."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..core.errors import RestorationError
from ..faces.alignment import CROP_SIZE
from ..faces.paste import Canvas
from ..media import Picture
from ..media.picture import resize
from .extras import Extras
from .finishing import Restoration
from .plan import Plan, PlannedFace


def compose_photo(plan: Plan, restorations: Sequence[Restoration], extras: Extras) -> Picture:
    source, settings = plan.picture, plan.settings
    canvas = Canvas(_background(plan, extras), settings.upscale, plan.protected)
    changed = [(face, r) for face, r in zip(plan.faces, restorations, strict=True) if not r.untouched]
    numbers = {face.number for face, _ in changed}
    bystanders = [other for number, other in enumerate(plan.detections) if number not in numbers]
    for face, restoration in changed:
        full, side = restoration.full, CROP_SIZE * settings.upscale
        pasted = canvas.paste(
            extras.faces(full, (side, side), settings.bg_tile) if extras.faces else full,
            restoration.amount * extras.parser(full) if extras.parser else restoration.amount,
            face.to_crop,
            replaces=face.crop if settings.keep_sharp else None,
            neighbours=[other.detection for other, _ in changed if other is not face],
            bystanders=bystanders,
        )
        if not pasted:
            raise RestorationError(f"Face {face.number} could not be pasted back: it lies outside the photo.")
    for face in plan.faces if settings.draw_box else ():
        canvas.outline(face.to_crop)
    return in_place_of(source, canvas.pixels)


def _background(plan: Plan, extras: Extras) -> np.ndarray:
    pixels, scale = plan.picture.pixels, plan.settings.upscale
    size = pixels.shape[1] * scale, pixels.shape[0] * scale
    if extras.background is None:
        return resize(pixels, size, cv2.INTER_CUBIC)
    upscaled = extras.background(pixels, size, plan.settings.bg_tile)
    if plan.protected is not None:
        protected = plan.protected.repeat(scale, 0).repeat(scale, 1)
        upscaled[protected] = resize(pixels, size, cv2.INTER_CUBIC)[protected]
    return upscaled


def compose_aligned(plan: Plan, face: PlannedFace, restoration: Restoration) -> Picture:
    pixels = restoration.restored
    if plan.protected is not None:
        protected = resize(plan.protected.astype(np.float32), (CROP_SIZE, CROP_SIZE)) > 0
        pixels = np.where(protected[..., None], face.crop, pixels)
    depth = plan.picture.pixels.dtype
    return in_place_of(plan.picture, pixels.astype(depth) * (np.iinfo(depth).max // 255))


def in_place_of(source: Picture, pixels: np.ndarray) -> Picture:
    """`source` with new pixels, its alpha and resolution following their size."""
    size = pixels.shape[1], pixels.shape[0]
    return replace(
        source,
        pixels=pixels,
        alpha=None if source.alpha is None else resize(source.alpha, size),
        grey=source.grey and np.array_equal(pixels[..., :2], pixels[..., 1:]),
        metadata=source.metadata.scaled(size[0] / source.size[0]),
    )
