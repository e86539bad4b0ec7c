"""CodeFormer's two other tasks, each with its own checkpoint: filling holes in faces, and colouring them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import cv2
import numpy as np

from ..core.errors import InputError
from ..faces.alignment import CROP_SIZE, TEMPLATE, crop_face
from ..faces.geometry import chain, corners, enclosing, invert, shift, transform, warp
from ..faces.paste import face_mask
from ..media import Picture, to_uint8
from ..media.masks import read_mask
from ..media.tone import luma, to_grey
from ..models import InferenceDefaults
from ..risk.draft import Draft
from ..runtime import Decoded
from .compose import in_place_of
from .plan import AlignedFace, Plan
from .results import Patch
from .settings import Settings
from .task import Task, drafted

_OFF_TEMPLATE = 24
"""Pixels by which an aligned face's landmarks may stray on average."""

_SQUARE = np.ones((CROP_SIZE, CROP_SIZE), np.float32)
_NO_MASK = "There was no --mask, so every pure white pixel was taken for a hole."
_BEYOND = "Part of the mask lies beyond the chosen faces, and was not filled."


class Retouching(Task):
    name: ClassVar[str]
    official_file: ClassVar[str]
    official_defaults: ClassVar[InferenceDefaults]

    def recipe(self, settings: Settings) -> dict[str, Any]:
        return {"task": self.name}

    def align(self, plan: Plan) -> Plan:
        """A 512×512 picture is aligned, as CodeFormer assumes, unless it shows a face somewhere else."""
        strays = [np.linalg.norm(face.landmarks - TEMPLATE, axis=1).mean() for face in plan.found.values()]
        if plan.picture.size == (CROP_SIZE, CROP_SIZE) and min(strays, default=0) <= _OFF_TEMPLATE:
            plan = replace(plan, settings=replace(plan.settings, has_aligned=True))
        return super().align(plan)


@dataclass
class Inpainting(Retouching):
    """No pixel outside the holes changes. A plan's `protected` is all that is not a hole."""

    name, official_file = "inpaint", "codeformer_inpainting.pth"
    official_defaults = InferenceDefaults(fidelity_weight=1.0, top_t=1, adain=False)

    mask: str = ""

    @cached_property
    def _read(self) -> str:
        return self.mask and read_mask(self.mask)

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        return "mask", self._read

    def open(self, plan: Plan) -> Plan:
        picture, settings = plan.picture, plan.settings
        if self.mask:
            (mask := read_mask(self._read)).check_fillable()
            return replace(plan, protected=~mask.at(picture.size))
        if not settings.has_aligned and picture.size != (CROP_SIZE, CROP_SIZE):
            raise InputError("It is not an aligned 512×512 face, so its holes must be given with --mask.")
        whole = to_uint8(picture.pixels).min(-1) < 255
        return replace(plan, settings=replace(settings, has_aligned=True), protected=whole)

    def searched(self, plan: Plan) -> Picture:
        """Bright strokes can hide a face from the detector."""
        pixels = to_uint8(plan.picture.pixels)
        return Picture(cv2.inpaint(pixels, _holes(plan).view(np.uint8), 3, cv2.INPAINT_TELEA))

    def align(self, plan: Plan) -> Plan:
        plan = super().align(plan)
        faces = (replace(face, crop=crop_face(plan.picture.pixels, face.to_crop)) for face in plan.faces)
        holed = (face for face in faces if plan.settings.has_aligned or _hole_in(face, _holes(plan)).any())
        return replace(plan, faces=tuple(holed))

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        return np.where(_hole_in(face, _holes(plan))[..., None], 255, super().prepare(plan, face))

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        left = _holes(plan)
        own = _hole_in(face, left).astype(np.float32)
        for each in plan.faces:
            region, _, covered = _placed(_SQUARE, each, plan.picture.size)
            left[region] &= covered == 0
        warnings = (() if self.mask else (_NO_MASK,)) + ((_BEYOND,) if left.any() else ())
        return drafted(
            plan,
            face,
            decoded,
            full=decoded.face,
            amount=own,
            extent=own,
            warnings=warnings,
            unused="it has no hole",
        )

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        pixels, holes = plan.picture.pixels.copy(), _holes(plan)
        white = np.iinfo(pixels.dtype).max
        # Where two crops overlap, the second round gives each face its own oval back.
        for extent in (_SQUARE, face_mask()):
            for face, patch in zip(plan.faces, patches, strict=True):
                region, to_region, covered = _placed(extent, face, plan.picture.size)
                new = warp(
                    patch.full * np.float32(white / 255), to_region, covered.shape[::-1], cv2.INTER_CUBIC
                )
                chosen = (covered > 0) & holes[region]
                pixels[region][chosen] = np.rint(new[chosen].clip(0, white))
        if plan.picture.grey:
            pixels = to_grey(pixels)
        return in_place_of(plan.picture, pixels)


class Colorization(Retouching):
    """The network gives the colour alone: brightness, and so all detail, stays the input's."""

    name, official_file = "colorize", "codeformer_colorization.pth"
    official_defaults = InferenceDefaults(fidelity_weight=0.0, top_t=1, adain=True)

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        return drafted(plan, face, decoded, full=in_colours_of(face.crop, decoded.face, 255), amount=_SQUARE)

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        source = plan.picture.pixels
        pixels, white = source.copy(), np.iinfo(source.dtype).max
        for face, patch in zip(plan.faces, patches, strict=True):
            region, to_region, oval = _placed(face_mask(), face, plan.picture.size)
            colours = warp(patch.full * np.float32(white / 255), to_region, oval.shape[::-1])
            if not plan.settings.has_aligned:
                colours = pixels[region] + oval[..., None] * (colours - pixels[region])
            pixels[region] = np.rint(in_colours_of(source[region], colours, white))
        return in_place_of(plan.picture, pixels)


def _holes(plan: Plan) -> np.ndarray:
    assert plan.protected is not None
    return ~plan.protected


def _placed(
    extent: np.ndarray, face: AlignedFace, size: tuple[int, int]
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """The picture's region round a face, the map from its crop to that, and `extent` as it lies there."""
    from_crop = invert(face.to_crop)
    left, top, right, bottom = enclosing(transform(from_crop, corners(-1, -1, CROP_SIZE, CROP_SIZE)), size)
    to_region = chain(from_crop, shift(-left, -top))
    placed = cv2.warpAffine(extent, to_region, (right - left, bottom - top))
    return np.s_[top:bottom, left:right], to_region, placed


def _hole_in(face: AlignedFace, hole: np.ndarray) -> np.ndarray:
    """(512, 512) bool: the crop's pixels that owe anything to the hole."""
    return warp(hole.view(np.uint8) * np.uint8(255), face.to_crop, (CROP_SIZE, CROP_SIZE)) > 0


def in_colours_of(picture: np.ndarray, colours: np.ndarray, white: int) -> np.ndarray:
    """Float32 RGB with the luma of `picture`. A colour that would leave [0, white] is paled until it fits."""
    brightness = luma(picture).clip(0, white)[..., None]
    chroma = colours - luma(colours)[..., None]
    room = np.where(chroma > 0, white - brightness, brightness)
    fits = np.minimum((room / np.maximum(np.abs(chroma), 1e-6)).min(-1, keepdims=True), 1)
    return (brightness + fits * chroma).clip(0, white).astype(np.float32)
