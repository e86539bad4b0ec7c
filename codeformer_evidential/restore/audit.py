"""Auditing what another tool made of a photo. Its faces take the place of a network's in the pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ..core.errors import InputError, SettingsError
from ..faces.alignment import CROP_SIZE, crop_face
from ..faces.geometry import chain, invert, scale_of, transform, warp, zoom
from ..faces.registration import register
from ..media import Picture, as_picture, to_uint8
from ..media.picture import aligned_crop, resize
from ..risk.draft import Draft
from ..runtime import Decoded, Decoding, ModelInfo, Runtime
from .pipeline import Pipeline, Source, Task, drafted
from .plan import AlignedFace, Plan, aligned
from .results import Patch, Result
from .settings import Settings

_TONE_SHIFT = 12
_RETONED = "Its brightness or colour differs from the input's, and that counts as error."


def audit(own: Pipeline, before: Source, after: Source, settings: Settings) -> Result:
    """The result's picture is `after` in the frame of `before`. Only the settings that find faces count."""
    judge = own.reference or own
    if not judge.calibration:
        raise SettingsError("An audit needs calibrated weights. Leave out --weights, or run `calibrate`.")
    with own.monitor.stage("read"):
        before, after = (as_picture(each, settings.max_megapixels) for each in (before, after))
    with own.monitor.stage("register"):
        if (to_before := register(before.pixels, after.pixels)) is None:
            raise InputError(
                "The two do not show the same picture, or one is turned, mirrored or much cropped."
            )
        task = Audit(_in_frame(before, after, to_before), invert(to_before), after.size)
    pipeline = replace(own, runtime=_Given(), model=ModelInfo(), task=task, steps=(), reference=judge)
    acting = {"max_risk": None, "min_likeness": None, "cautious": False, "alternatives": 0, "upscale": 1}
    return pipeline.restore(before, replace(settings, **acting))  # type: ignore[arg-type]


def _in_frame(before: Picture, after: Picture, to_before: np.ndarray) -> Picture:
    """`after` at its own resolution. What it has cropped off is filled from `before`."""
    width, height = (max(1, round(side / scale_of(to_before))) for side in before.size)
    size = width, height
    to_frame = chain(to_before, zoom(size[0] / before.size[0], size[1] / before.size[1]))
    if np.allclose(to_before, zoom(*np.divide(before.size, after.size)), atol=1e-6):
        return after
    pixels = resize(to_uint8(before.pixels), size).copy()
    moved = warp(to_uint8(after.pixels), to_frame, size, cv2.INTER_CUBIC)
    shown = cv2.warpAffine(np.ones(after.size[::-1], np.uint8), to_frame, size, flags=cv2.INTER_NEAREST)
    return Picture(cv2.copyTo(moved, shown, pixels), metadata=after.metadata.stripped())


class _Given(Runtime):
    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        return map(Decoded, crops)


@dataclass
class Audit(Task):
    after: Picture
    """In the frame of the input, at any size."""

    to_given: np.ndarray
    """The map from the input to the picture as it was given, which had `given_size`."""

    given_size: tuple[int, int]
    alters = False

    def recipe(self, settings: Settings) -> dict[str, Any]:
        return {"task": "audit"}

    def searched(self, plan: Plan) -> Picture:
        """A tool may have made a face of what the detector would pass over in the input."""
        return Picture(resize(self.after.pixels, plan.picture.size))

    def align(self, plan: Plan) -> Plan:
        centres = {number: transform(self.to_given, face.centre) for number, face in plan.found.items()}
        shown = {
            n: plan.found[n] for n, at in centres.items() if (at >= 0).all() and (at < self.given_size).all()
        }
        return aligned(replace(plan, found=shown))

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        if plan.settings.has_aligned:
            return aligned_crop(self.after)
        to_input = zoom(*np.divide(plan.picture.size, self.after.size))
        return crop_face(self.after.pixels, chain(to_input, face.to_crop))

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        full, everywhere = decoded.face.astype(np.float32), np.ones((CROP_SIZE, CROP_SIZE), np.float32)
        drift = np.abs(resize(full - face.crop, (4, 4))).mean()
        return drafted(
            plan,
            face,
            decoded,
            full=full,
            amount=everywhere,
            warnings=(_RETONED,) * bool(drift > _TONE_SHIFT),
        )

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        return self.after
