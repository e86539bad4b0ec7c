"""Auditing what another tool made of a photo: what it changed, and how far its faces can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from ..changes import Comparison, Edit, compare
from ..changes.alignment import covered
from ..changes.comparison import scaled
from ..changes.edits import FACE_ALTERED, FACE_CROPPED, gravest_first, sentence
from ..changes.people import is_wiped, with_face
from ..changes.tone import in_tones_of
from ..core.errors import SettingsError
from ..faces import Detection
from ..faces.alignment import CROP_SIZE, TEMPLATE_BOX, crop_face
from ..faces.geometry import chain, corners, enclosing, invert, reduce_to, scale_of, transform, warp, zoom
from ..faces.paste import face_mask
from ..media import Picture, as_picture, to_uint8
from ..media.picture import aligned_crop, resize
from ..risk.draft import pooled
from .pipeline import Pipeline, Source
from .plan import AlignedFace, Plan, aligned
from .results import Face, Result
from .settings import Settings
from .step import stepped
from .wording import CLOSE, GUESS, PARTLY

_FINDER_SIDE = 800


@dataclass(frozen=True, kw_only=True, slots=True)
class Audit(Result):
    """`picture` is the tool's, in the frame of `source`. `invented` covers all of `changes`."""

    changes: tuple[Edit, ...]
    """The gravest first."""

    overall: tuple[str, ...]
    """What differs all over the picture: any of tone, sharpness, grain, framing and size."""

    sentence: str

    @property
    def summary(self) -> str:
        return self.sentence

    def record(self) -> dict[str, Any]:
        changes = [change.record() for change in self.changes]
        return Result.record(self) | {
            "changes": changes,
            "overall": list(self.overall),
            "sentence": self.sentence,
        }


def audit(pipeline: Pipeline, before: Source, after: Source, settings: Settings) -> Audit:
    """Only the settings that find faces count."""
    if not pipeline.calibration:
        raise SettingsError("An audit needs calibrated weights. Leave out --weights, or run `calibrate`.")
    monitor = pipeline.monitor
    with monitor.stage("read"):
        before, after = (_opaque(as_picture(each, settings.max_megapixels)) for each in (before, after))
    with monitor.stage("compare"):
        comparison = compare(before.pixels, after.pixels, partial(_damage, pipeline), monitor)
        framed = _in_frame(before, after, comparison.to_before)
    content = scaled(comparison.content, before.size)
    listed = (content | scaled(comparison.repairs, before.size)).view(bool) if comparison.edits else None
    plan = Plan(source=before, picture=before, settings=settings, invented=listed)

    # A tool may have made a face of what the detector passes over in the original, or the reverse.
    old = new = pipeline.detect(plan)
    if not np.array_equal(shown := resize(framed.pixels, before.size), before.pixels):
        new = pipeline.detect(replace(plan, picture=Picture(shown)))
    everyone = sorted(
        [*old, *(face for face in new if not _among(face, old))], key=lambda face: face.centre[0]
    )
    edits, found, fates = list(comparison.edits), {}, {}
    for number, face in enumerate(everyone):
        box = _face_box(face, settings)
        at = transform(invert(comparison.to_before), face.centre.clip(0, np.subtract(before.size, 1)))
        if (at >= -1).all() and (at < after.size).all():
            found[number] = face
            seen, wiped = (_among(face, old), _among(face, new)), is_wiped(before.pixels, shown, box)
            edits, fates[number] = with_face(edits, content, box, seen, wiped)
        else:
            edits.append(Edit(enclosing(corners(*box), before.size), FACE_CROPPED, face.area))

    faces, chosen = [], aligned(replace(plan, found=found)).faces
    with monitor.stage("restore"):
        for cut in chosen:
            faces.append(_judged(pipeline, plan, cut, framed, comparison, fates.get(cut.number)))
            monitor.advance("restore", len(faces), len(chosen))
    guessed = sum(face.grade != CLOSE and not fates.get(face.number) for face in faces)
    return Audit(
        picture=framed,
        source=before,
        faces=tuple(faces),
        settings=pipeline.resolve(settings),
        found=len(everyone),
        invented=listed,
        retoned="tone" in comparison.overall,
        notes=before.notes,
        changes=gravest_first(edits),
        overall=comparison.overall,
        sentence=sentence(edits, comparison.overall, guessed),
    )


def _opaque(picture: Picture) -> Picture:
    """On white. A background that was made transparent was removed, whatever colours lie under it."""
    if picture.alpha is None:
        return picture
    shade = cv2.multiply(~to_uint8(picture.pixels), cv2.merge([to_uint8(picture.alpha)] * 3), scale=1 / 255)
    return replace(picture, pixels=cv2.bitwise_not(shade), alpha=None)


def _damage(pipeline: Pipeline, pixels: np.ndarray) -> np.ndarray:
    """What our own repair would fill, or doubt."""
    small, settings = Picture(reduce_to(pixels, _FINDER_SIDE)[0]), Settings(repair="scratches")
    steps = [step for step in pipeline.steps if step.name in ("scratches", "inpainting")]
    plan = stepped(Plan(source=small, picture=small, settings=settings), steps, pipeline.monitor)
    marks = np.zeros(small.size[::-1], np.uint8)
    for mask in plan.invented, plan.doubted:
        marks |= False if mask is None else mask
    return scaled(marks, pixels.shape[1::-1]).view(bool)


def _in_frame(before: Picture, after: Picture, to_before: np.ndarray) -> Picture:
    """`after` at its own resolution. What it has cropped off is filled from `before`, in grey."""
    if np.allclose(to_before, zoom(*np.divide(before.size, after.size)), atol=1e-6):
        return after
    width, height = (max(1, round(side / scale_of(to_before))) for side in before.size)
    to_frame = chain(to_before, zoom(width / before.size[0], height / before.size[1]))
    grey = resize(cv2.cvtColor(to_uint8(before.pixels), cv2.COLOR_RGB2GRAY), (width, height))
    moved = warp(to_uint8(after.pixels), to_frame, (width, height), cv2.INTER_CUBIC)
    pixels = cv2.copyTo(moved, covered(after.size, to_frame, (width, height)), cv2.merge([grey] * 3))
    return Picture(pixels, metadata=after.metadata.stripped())


def _among(face: Detection, others: Sequence[Detection]) -> bool:
    return any(face.overlap(other) > 0.5 for other in others)


def _face_box(face: Detection, settings: Settings) -> tuple[float, ...]:
    """An aligned face's detection is the whole picture."""
    return tuple(side * face.size / CROP_SIZE for side in TEMPLATE_BOX) if settings.has_aligned else face.box


def _judged(
    pipeline: Pipeline, plan: Plan, cut: AlignedFace, after: Picture, comparison: Comparison, fate: str | None
) -> Face:
    """Its risk leaves tone out. A face whose content was changed is never close to the photo."""
    to_crop = chain(zoom(*np.divide(plan.source.size, after.size)), cut.to_crop)
    given = aligned_crop(after) if plan.settings.has_aligned else crop_face(after.pixels, to_crop)
    known = np.ones(given.shape[:2], np.uint8)
    if cut.filled is not None and cut.filled.mean() < 0.5:
        known[cut.filled > 0] = 0
    retoned = "tone" in comparison.overall
    face = pipeline.judge(cut, in_tones_of(cut.crop, given, known) if retoned else given)
    face = replace(face, restored=given, retoned=retoned)
    if np.array_equal(given, cut.crop):
        poor = face.likeness is not None and face.likeness < 0.75
        return replace(face, untouched="the tool did not change it" + "; the original shows it poorly" * poor)
    if cut.filled is not None and face.invented is not None:
        fills = pooled(cut.filled)
        filled = float(np.average(cut.filled, weights=face_mask()))
        face = replace(face, fills=fills, filled=filled, invented=np.maximum(face.invented, fills))
    if fate:
        face = replace(
            face, grade=PARTLY if fate == FACE_ALTERED and face.grade != GUESS else GUESS, guessed=1.0
        )
    return face
