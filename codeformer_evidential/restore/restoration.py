"""The task of restoring: what the network is shown, how its face is matched to the photo, and the paste."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from ..core.devices import choose_device
from ..core.filters import as_planes
from ..core.print_size import PRINT_DPI
from ..data.holes import HOLE_COLOUR
from ..faces.alignment import BORDER, CROP_SIZE
from ..faces.holes import feathered, holes_in, wide_parts
from ..faces.parsing import FaceParser
from ..faces.preparation import Preparation
from ..faces.sharpness import sharpness
from ..faces.sketch import sketched
from ..media import Picture, colour_guard
from ..media.picture import resize
from ..media.tone import to_grey
from ..risk.draft import Draft
from ..runtime import Decoded, ModelInfo, Runtime
from ..runtime.upscaling import Upscaler
from .compose import compose_aligned, compose_photo
from .plan import AlignedFace, Plan, result_size
from .repair import Repairs
from .results import Patch
from .settings import Settings
from .task import Task, decoding_of, drafted

_SKETCH_BLUR, _SKETCH_FIDELITY, _SKETCH_CODES = 6.5, 0.2, 3
"""Blurred as much as its sketch, a face looks like damage that the codebook knows how to undo."""


class Restoration(Task):
    """Upscalers and the face parser are loaded on `device` when settings first ask for them."""

    takes_video = True

    def __init__(
        self,
        model: ModelInfo,
        repairs: Repairs | None = None,
        device: str = "auto",
        choose: Callable[[np.ndarray], Preparation] | None = None,
    ) -> None:
        """`choose` stands in for the preparation of the model's calibration."""
        network = model.calibration and model.calibration.preparation
        self._choose = choose or (network.choose if network else None)
        self.as_codeformer, self._draws_holes = model.as_codeformer, model.draws_holes
        self._repairs, self._device, self._lock = repairs or Repairs(device=device), device, threading.Lock()
        self._loaded: dict[tuple[Callable[..., Any], str], Any] = {}

    def recipe(self, settings: Settings) -> dict[str, Any]:
        background, _, parser = self._extras(settings)
        used = {"bg_upsampler": background, "face_parsing": parser}
        return {name: f"sha256:{network.sha256}" if network else "none" for name, network in used.items()}

    def align(self, plan: Plan) -> Plan:
        def judged(face: AlignedFace) -> AlignedFace:
            settings = plan.settings.for_face(face.number)
            toned = settings.monochrome == "yes" or (
                settings.monochrome == "auto" and bool(colour_guard.is_monochrome(as_planes(face.crop)))
            )
            chosen = self._choose(face.crop) if self._choose and settings.prepare else Preparation()
            return replace(face, monochrome=toned, preparation=chosen)

        plan = super().align(plan)
        return replace(plan, faces=tuple(map(judged, plan.faces)))

    def mend(self, plan: Plan, face: AlignedFace, runtime: Runtime) -> AlignedFace:
        """Weights that never learned holes get a sketch in them, and turn its wide parts into features."""
        settings = plan.settings.for_face(face.number)
        if face.filled is None or not settings.strength or (holes := holes_in(face.filled)) is None:
            return face
        if self._draws_holes:
            return replace(face, holes=holes)
        face = replace(face, holes=holes, mended=(sketch := sketched(_unprepared(face), holes)))
        if not (wide := wide_parts(holes)).any():
            return face
        soft = replace(face, preparation=replace(face.preparation, blur=_SKETCH_BLUR))
        decoding = replace(
            decoding_of(settings), fidelity_weight=_SKETCH_FIDELITY, top_t=_SKETCH_CODES, alternatives=0
        )
        (decoded,) = runtime.run([self.prepare(plan, soft)], decoding)
        drawing = soft.preparation.undone(np.asarray(decoded.face, np.float32), _unprepared(face))
        drawing = _as_picture(colour_guard.match_tone(as_planes(drawing), as_planes(sketch)))
        share = feathered(wide)
        return replace(face, mended=cv2.blendLinear(cv2.convertScaleAbs(drawing), sketch, share, 1 - share))

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        shown = self.bordered(plan, face, face.preparation.applied(_unprepared(face)), BORDER)
        if face.holes is None or not self._draws_holes:
            return shown
        return np.where(face.holes[..., None], HOLE_COLOUR, shown)

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        settings = plan.settings.for_face(face.number)
        drawn = None if face.holes is None else feathered(face.holes)
        full, *others = (
            _recoloured(self.bordered(plan, face, each, face.crop), face, settings)
            for each in (decoded.face, *decoded.alternatives)
        )
        strength = settings.strength
        # A face that had to be blurred is sharp with its damage alone.
        if settings.keep_sharp and not face.preparation.blur:
            strength *= 1 - float(sharpness(as_planes(face.crop), as_planes(full), face.holes))
        amount = np.broadcast_to(np.float32(strength), (CROP_SIZE, CROP_SIZE))
        return drafted(
            plan,
            face,
            decoded,
            full=full,
            amount=amount if drawn is None else np.maximum(amount, drawn),
            drawn=drawn,
            preparation=face.preparation,
            alternatives=tuple(map(cv2.convertScaleAbs, others)),
        )

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        settings = plan.settings
        if settings.has_aligned:
            picture = compose_aligned(plan, patches[0])
        else:
            background, upscaler, parser = self._extras(settings)
            picture = compose_photo(
                plan, patches, _enlarged(plan, background, self._repairs), upscaler, parser
            )
        dpi = settings.dpi or (settings.print_size and PRINT_DPI)
        return replace(picture, metadata=picture.metadata.with_dpi(dpi)) if dpi else picture

    def _extras(self, settings: Settings) -> tuple[Upscaler | None, Upscaler | None, FaceParser | None]:
        """For the background, for faces, and for the mask. Aligned faces are not pasted back."""
        if settings.has_aligned:
            return None, None, None
        background = self._load(Upscaler, settings.bg_upsampler)
        faces = (background or self._load(Upscaler, "realesrgan")) if settings.face_upsample else None
        return background, faces, self._load(FaceParser, settings.face_parsing)

    def _load(self, kind: Callable[..., Any], choice: str) -> Any:
        if choice.lower() == "none":  # CodeFormer's default is the text None.
            return None
        with self._lock:
            if (kind, choice) not in self._loaded:
                self._loaded[kind, choice] = kind(choice, choose_device(self._device))
            return self._loaded[kind, choice]


def _unprepared(face: AlignedFace) -> np.ndarray:
    crop = face.crop if face.mended is None else face.mended
    return to_grey(crop) if face.monochrome else crop


def _recoloured(pixels: np.ndarray, face: AlignedFace, settings: Settings) -> np.ndarray:
    restored = as_planes(face.preparation.undone(np.asarray(pixels, np.float32), _unprepared(face)))
    crop, known = as_planes(face.crop), None if face.holes is None else as_planes(~face.holes)
    if settings.keep_colour:
        restored = colour_guard.match_tone(restored, crop, known)
    if face.monochrome:
        restored = colour_guard.retone(restored, crop)
    elif settings.keep_colour:
        restored = colour_guard.limit_colour_drift(restored, crop, known)
    return _as_picture(restored)


def _as_picture(planes: Tensor) -> np.ndarray:
    return cv2.merge(list(planes[0].clamp(0, 255).numpy()))


def _enlarged(plan: Plan, upscaler: Upscaler | None, repairs: Repairs) -> np.ndarray:
    pixels, size = plan.picture.pixels, result_size(plan.picture.size, plan.settings)
    if upscaler:
        upscaled = upscaler(pixels, size, plan.settings.bg_tile)
    elif "grain" in plan.settings.repairs and size > plan.picture.size:
        upscaled = repairs.enlarge(pixels, size)
    else:
        return resize(pixels, size, cv2.INTER_CUBIC)
    if plan.protected is not None:
        protected = resize(plan.protected.view(np.uint8), size, cv2.INTER_NEAREST_EXACT).view(bool)
        upscaled[protected] = resize(pixels, size, cv2.INTER_CUBIC)[protected]
    return upscaled
