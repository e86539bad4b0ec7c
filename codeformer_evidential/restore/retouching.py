"""CodeFormer's two other tasks, each with its own checkpoint: filling holes in faces, and colouring them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from ..core.errors import CheckpointError, InputError, SettingsError
from ..core.weights import RELEASES, cache_folder
from ..faces import Detection
from ..faces.alignment import CROP_SIZE, TEMPLATE, crop_face
from ..faces.geometry import chain, corners, enclosing, invert, shift, transform, warp
from ..faces.paste import face_mask
from ..media import Picture, as_picture, to_uint8
from ..media.tone import luma
from ..models import InferenceDefaults
from ..models.checkpoint import OFFICIAL_DEFAULTS
from ..risk.features import Draft, pooled
from ..risk.grades import face_score
from ..runtime.pytorch import Decoded, Memo
from .compose import in_place_of
from .finishing import Restoration, finish_face
from .plan import Plan, PlannedFace, detect, plan_aligned, plan_photo, read_mask
from .restorer import Restorer, Source, decoding_of
from .settings import Settings

_OFF_TEMPLATE = 24
"""Pixels by which an aligned face's landmarks may stray on average."""


class Retoucher(Restorer):
    takes_video = False
    task: ClassVar[str]
    official_file: ClassVar[str]
    official_defaults: ClassVar[InferenceDefaults]

    def __init__(self, weights: str | Path | None = None, **model: Any) -> None:
        if weights in ("bundled", "codeformer"):
            raise SettingsError(f"The {weights} weights restore, and cannot {self.task}. {self._remedy()}")
        usual = cache_folder() / self.official_file
        if weights is None and not usual.is_file():
            raise CheckpointError(f"{self.task} needs its own weights. {self._remedy()}")
        super().__init__(usual if weights is None else weights, **model)
        if self.defaults is OFFICIAL_DEFAULTS:
            self.defaults = self.official_defaults
        # A calibration is fitted to blur and noise, and says nothing of holes or colours.
        self.calibration = None

    def _remedy(self) -> str:
        return (
            f"Get {RELEASES}{self.official_file}, and give it as --weights or save it in {cache_folder()}. "
            f"Or train your own with the config {self.task}."
        )

    def fingerprints(self, settings: Settings) -> dict[str, Any]:
        return super().fingerprints(settings) | {"task": self.task}

    def _plan(self, picture: Picture, settings: Settings, detections: Sequence[Detection] | None) -> Plan:
        """A 512×512 picture is aligned, as CodeFormer assumes, unless it shows a face somewhere else."""
        if not settings.has_aligned:
            found = detect(picture, self.detector, settings) if detections is None else detections
            strays = [np.linalg.norm(face.landmarks - TEMPLATE, axis=1).mean() for face in found]
            if picture.size != (CROP_SIZE, CROP_SIZE) or min(strays, default=0) > _OFF_TEMPLATE:
                return plan_photo(picture, found, settings)
        return plan_aligned(picture, replace(settings, has_aligned=True))

    def _finish(
        self, crop: np.ndarray, full: np.ndarray, amount: np.ndarray, decoded: Decoded, settings: Settings
    ) -> Restoration:
        decoding = decoding_of(settings)
        draft = Draft(
            crop=crop,
            full=full,
            amount=amount,
            signals=decoded.signals,
            fidelity=decoding.fidelity_weight,
            top_t=decoding.top_t,
        )
        return finish_face(draft, decoded, False, settings, None)


def crop_region(to_crop: np.ndarray, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The box of a picture that holds a crop."""
    return enclosing(transform(invert(to_crop), corners(-1, -1, CROP_SIZE, CROP_SIZE)), size)


_SQUARE = np.ones((CROP_SIZE, CROP_SIZE), np.float32)
_NO_MASK = "There was no --mask, so every pure white pixel was taken for a hole."
_BEYOND = "Part of the mask lies beyond the chosen faces, and was not filled."


class Inpainter(Retoucher):
    """A plan's `protected` is all that is not a hole."""

    task, official_file = "inpaint", "codeformer_inpainting.pth"
    official_defaults = InferenceDefaults(fidelity_weight=1.0, top_t=1, adain=False)

    def __init__(self, weights: str | Path | None = None, mask: str | Path = "", **model: Any) -> None:
        super().__init__(weights, **model)
        self._mask = str(mask)

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        return "mask", self._mask

    def locate(
        self, source: Source, settings: Settings, detections: Sequence[Detection] | None = None
    ) -> Plan:
        picture, settings = as_picture(source, settings.max_megapixels), self.resolve(settings)
        pixels = to_uint8(picture.pixels)
        hole = read_mask(self._mask, picture, settings) if self._mask else pixels.min(-1) == 255
        if not (self._mask or settings.has_aligned):
            if picture.size != (CROP_SIZE, CROP_SIZE):
                raise InputError("It is not an aligned 512×512 face, so its holes must be given with --mask.")
            settings = replace(settings, has_aligned=True)
        # Bright strokes can hide a face from the detector.
        searched = (
            pixels if settings.has_aligned else cv2.inpaint(pixels, hole.view(np.uint8), 3, cv2.INPAINT_TELEA)
        )
        plan = self._plan(Picture(searched), settings, detections)
        faces = [replace(face, crop=crop_face(picture.pixels, face.to_crop)) for face in plan.faces]
        holed = [face for face in faces if plan.settings.has_aligned or _hole_in(face, hole).any()]
        return replace(plan, picture=picture, faces=tuple(holed), protected=~hole)

    def infer(self, plan: Plan, memo: Memo | None = None) -> list[Restoration]:
        assert plan.protected is not None
        hole = ~plan.protected
        holes = [_hole_in(face, hole) for face in plan.faces]
        inputs = [np.where(own[..., None], 255, f.crop) for f, own in zip(plan.faces, holes, strict=True)]
        outputs = self.runtime.run(inputs, decoding_of(plan.settings), memo=memo)
        for face in plan.faces:
            region, covered = _placed(_SQUARE, face, plan.picture.size)
            hole[region] &= covered == 0
        warnings = (() if self._mask else (_NO_MASK,)) + ((_BEYOND,) if hole.any() else ())
        restorations = []
        for face, own, decoded in zip(plan.faces, holes, outputs, strict=True):
            done = self._finish(face.crop, decoded.face, own.astype(np.float32), decoded, plan.settings)
            # Nothing is guessed outside the hole.
            risk = done.assessment.risk * pooled(done.amount)
            assessment = replace(done.assessment, risk=risk, score=face_score(risk))
            untouched = None if own.any() else "it has no hole"
            restorations.append(replace(done, assessment=assessment, untouched=untouched, warnings=warnings))
        return restorations

    def _picture(self, plan: Plan, restorations: Sequence[Restoration]) -> Picture:
        assert plan.protected is not None
        pixels = plan.picture.pixels.copy()
        white = np.iinfo(pixels.dtype).max
        # Where two crops overlap, the second round gives each face its own oval back.
        for extent in (_SQUARE, face_mask()):
            for face, restoration in zip(plan.faces, restorations, strict=True):
                region, covered = _placed(extent, face, plan.picture.size)
                to_region = chain(invert(face.to_crop), shift(-region[1].start, -region[0].start))
                new = warp(
                    restoration.full * np.float32(white / 255),
                    to_region,
                    covered.shape[::-1],
                    cv2.INTER_CUBIC,
                )
                chosen = (covered > 0) & ~plan.protected[region]
                pixels[region][chosen] = np.rint(new[chosen].clip(0, white))
        if plan.picture.grey:
            pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return in_place_of(plan.picture, pixels)


def _hole_in(face: PlannedFace, hole: np.ndarray) -> np.ndarray:
    """(512, 512) bool: the crop's pixels that owe anything to the hole."""
    return warp(hole.view(np.uint8) * np.uint8(255), face.to_crop, (CROP_SIZE, CROP_SIZE)) > 0


def _placed(
    extent: np.ndarray, face: PlannedFace, size: tuple[int, int]
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The region of the picture round a face, and a map over its crop as it lies in that region."""
    left, top, right, bottom = crop_region(face.to_crop, size)
    to_region = chain(invert(face.to_crop), shift(-left, -top))
    return np.s_[top:bottom, left:right], cv2.warpAffine(extent, to_region, (right - left, bottom - top))


class Colorizer(Retoucher):
    task, official_file = "colorize", "codeformer_colorization.pth"
    official_defaults = InferenceDefaults(fidelity_weight=0.0, top_t=1, adain=True)

    def locate(
        self, source: Source, settings: Settings, detections: Sequence[Detection] | None = None
    ) -> Plan:
        return self._plan(as_picture(source, settings.max_megapixels), self.resolve(settings), detections)

    def infer(self, plan: Plan, memo: Memo | None = None) -> list[Restoration]:
        crops, everywhere = [face.crop for face in plan.faces], np.ones((CROP_SIZE, CROP_SIZE), np.float32)
        outputs = self.runtime.run(crops, decoding_of(plan.settings), memo=memo)
        return [
            self._finish(crop, in_colours_of(crop, decoded.face, 255), everywhere, decoded, plan.settings)
            for crop, decoded in zip(crops, outputs, strict=True)
        ]

    def _picture(self, plan: Plan, restorations: Sequence[Restoration]) -> Picture:
        source = plan.picture.pixels
        pixels, white = source.copy(), np.iinfo(source.dtype).max
        for face, restoration in zip(plan.faces, restorations, strict=True):
            left, top, right, bottom = crop_region(face.to_crop, plan.picture.size)
            region, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
            to_region = chain(invert(face.to_crop), shift(-left, -top))
            colours = warp(restoration.full * np.float32(white / 255), to_region, size)
            if not plan.settings.has_aligned:
                weight = cv2.warpAffine(face_mask(), to_region, size)[..., None]
                colours = pixels[region] + weight * (colours - pixels[region])
            pixels[region] = np.rint(in_colours_of(source[region], colours, white))
        return in_place_of(plan.picture, pixels)


def in_colours_of(picture: np.ndarray, colours: np.ndarray, white: int) -> np.ndarray:
    """Float32 RGB with the luma of `picture`. A colour that would leave [0, white] is paled until it fits."""
    brightness = luma(picture).clip(0, white)[..., None]
    chroma = colours - luma(colours)[..., None]
    room = np.where(chroma > 0, white - brightness, brightness)
    fits = np.minimum((room / np.maximum(np.abs(chroma), 1e-6)).min(-1, keepdims=True), 1)
    return (brightness + fits * chroma).clip(0, white).astype(np.float32)
