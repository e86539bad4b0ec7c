"""From finished faces to the resulting picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.errors import RestorationError
from ..faces.alignment import CROP_SIZE
from ..faces.parsing import FaceParser
from ..faces.paste import Canvas, head_mask
from ..media import Picture
from ..media.picture import resize
from ..runtime.upscaling import Upscaler
from .plan import Plan
from .results import Patch


def compose_photo(
    plan: Plan,
    patches: Sequence[Patch],
    background: np.ndarray,
    upscaler: Upscaler | None,
    parser: FaceParser | None,
) -> Picture:
    """`background` has the result's size, and is changed in place."""
    settings = plan.settings
    canvas = Canvas(background, plan.picture.size, plan.protected)
    changed = {patch.face.number: patch for patch in patches if not patch.face.untouched}
    crops = {face.number: face.crop for face in plan.faces}
    bystanders = [other for number, other in plan.found.items() if number not in changed]
    side = round(CROP_SIZE * max(1, canvas.scale[0]))
    for number, patch in changed.items():
        pasted = canvas.paste(
            upscaler(patch.full, (side, side), settings.bg_tile) if upscaler else patch.full,
            patch.amount * parser(patch.full) if parser else patch.amount,
            patch.face.to_crop,
            shape=head_mask(patch.full),
            with_grain=not plan.frame,
            replaces=crops[number] if settings.for_face(number).keep_sharp else None,
            neighbours=[plan.found[other] for other in changed if other != number],
            bystanders=bystanders,
        )
        if not pasted:
            raise RestorationError(f"Face {number} could not be pasted back: it lies outside the photo.")
    for face in plan.faces if settings.draw_box else ():
        canvas.outline(face.to_crop)
    return in_place_of(plan.picture, canvas.pixels)


def compose_aligned(plan: Plan, patch: Patch) -> Picture:
    pixels = patch.face.restored
    if plan.protected is not None:
        protected = resize(plan.protected.astype(np.float32), (CROP_SIZE, CROP_SIZE)) > 0
        pixels = np.where(protected[..., None], patch.face.crop, pixels)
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
        metadata=source.metadata.scaled(size[0] / source.size[0], size[1] / source.size[1]),
    )
