"""The task of restoring: what the network is shown, how its face is matched to the photo, and the paste."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..core.devices import choose_device
from ..core.filters import as_planes
from ..faces.alignment import BORDER, CROP_SIZE
from ..faces.parsing import FaceParser
from ..faces.preparation import Preparation
from ..faces.sharpness import sharpness
from ..media import Picture, tone
from ..media.picture import resize
from ..risk.draft import Draft
from ..runtime import Decoded
from ..runtime.upscaling import Upscaler
from .compose import compose_aligned, compose_photo
from .pipeline import Task, drafted
from .plan import AlignedFace, Plan, result_size
from .repair import Repairs
from .results import Patch
from .settings import Settings


class Restoration(Task):
    """Upscalers and the face parser are loaded on `device` when settings first ask for them."""

    takes_video = True

    def __init__(
        self,
        device: str = "auto",
        choose: Callable[[np.ndarray], Preparation] | None = None,
        repairs: Repairs | None = None,
    ) -> None:
        self._repairs = repairs or Repairs(device=device)
        self._device, self._choose, self._lock = device, choose, threading.Lock()
        self._loaded: dict[tuple[Callable[..., Any], str], Any] = {}

    def recipe(self, settings: Settings) -> dict[str, Any]:
        background, _, parser = self._extras(settings)
        used = {"bg_upsampler": background, "face_parsing": parser}
        return {name: f"sha256:{network.sha256}" if network else "none" for name, network in used.items()}

    def needs(self, picture: Picture, settings: Settings) -> tuple[str, ...]:
        return () if settings.has_aligned else self._repairs.needs(picture, settings.repairs)

    def align(self, plan: Plan) -> Plan:
        plan = super().align(plan)

        def judged(face: AlignedFace) -> AlignedFace:
            settings = plan.settings.for_face(face.number)
            toned = (
                tone.is_monochrome(face.crop)
                if settings.monochrome == "auto"
                else settings.monochrome == "yes"
            )
            chosen = self._choose(face.crop) if self._choose and settings.prepare else Preparation()
            return replace(face, monochrome=toned, preparation=chosen)

        return replace(plan, faces=tuple(map(judged, plan.faces)))

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        return self.bordered(plan, face, face.preparation.applied(_unprepared(face)), BORDER)

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        settings, amount = plan.settings, plan.settings.strength
        full, *others = (
            _recoloured(self.bordered(plan, face, each, face.crop), face, settings)
            for each in (decoded.face, *decoded.alternatives)
        )
        # A face that had to be blurred is sharp with its damage alone.
        if settings.keep_sharp and not face.preparation.blur:
            amount *= 1 - float(sharpness(as_planes(face.crop), as_planes(full)))
        return drafted(
            plan,
            face,
            decoded,
            full=full,
            amount=np.broadcast_to(np.float32(amount), (CROP_SIZE, CROP_SIZE)),
            preparation=face.preparation,
            alternatives=tuple(map(cv2.convertScaleAbs, others)),
        )

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        if plan.settings.has_aligned:
            return compose_aligned(plan, patches[0])
        background, upscaler, parser = self._extras(plan.settings)
        return compose_photo(plan, patches, _enlarged(plan, background, self._repairs), upscaler, parser)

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
    return tone.to_grey(face.crop) if face.monochrome else face.crop


def _recoloured(pixels: np.ndarray, face: AlignedFace, settings: Settings) -> np.ndarray:
    pixels = face.preparation.undone(np.asarray(pixels, np.float32), _unprepared(face))
    if settings.keep_colour:
        pixels = tone.match_tone(pixels, face.crop)
    if face.monochrome:
        pixels = tone.retone(pixels, face.crop)
    elif settings.keep_colour:
        pixels = tone.limit_colour_drift(pixels, face.crop)
    return np.clip(pixels, 0, 255)


def _enlarged(plan: Plan, upscaler: Upscaler | None, repairs: Repairs) -> np.ndarray:
    pixels, size = plan.picture.pixels, result_size(plan.picture.size, plan.settings)
    if upscaler:
        upscaled = upscaler(pixels, size, plan.settings.bg_tile)
    elif "grain" in plan.settings.repairs:
        upscaled = repairs.enlarge(pixels, size)
    else:
        return resize(pixels, size, cv2.INTER_CUBIC)
    if plan.protected is not None:
        protected = resize(plan.protected.view(np.uint8), size, cv2.INTER_NEAREST_EXACT).view(bool)
        upscaled[protected] = resize(pixels, size, cv2.INTER_CUBIC)[protected]
    return upscaled
