"""The task of restoring: what the network is shown, how its face is matched to the photo, and the paste."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..core.devices import choose_device
from ..core.errors import RestorationError
from ..faces.alignment import CROP_SIZE
from ..faces.parsing import FaceParser
from ..faces.paste import Canvas
from ..faces.sharpness import sharpness
from ..media import Picture, tone
from ..media.picture import resize
from ..risk.features import Draft
from ..runtime import Decoded
from ..runtime.upscaling import Upscaler
from .pipeline import Task, drafted
from .plan import AlignedFace, Plan, aligned, result_size
from .results import Patch
from .settings import Settings


class Restoration(Task):
    """Upscalers and the face parser are loaded on `device` when settings first ask for them."""

    takes_video = True

    def __init__(self, device: str = "auto") -> None:
        self._device, self._lock = device, threading.Lock()
        self._loaded: dict[tuple[Callable[..., Any], str], Any] = {}

    def recipe(self, settings: Settings) -> dict[str, Any]:
        background, _, parser = self._extras(settings)
        used = {"bg_upsampler": background, "face_parsing": parser}
        return {name: f"sha256:{network.sha256}" if network else "none" for name, network in used.items()}

    def align(self, plan: Plan) -> Plan:
        plan, choice = aligned(plan), plan.settings.monochrome
        toned = (
            tone.is_monochrome(face.crop) if choice == "auto" else choice == "yes" for face in plan.faces
        )
        return replace(
            plan, faces=tuple(replace(f, monochrome=m) for f, m in zip(plan.faces, toned, strict=True))
        )

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        return tone.to_grey(face.crop) if face.monochrome else face.crop

    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft:
        settings = plan.settings
        full, *others = (_recoloured(each, face, settings) for each in (decoded.face, *decoded.alternatives))
        amount = settings.strength * (1 - sharpness(face.crop, full) if settings.keep_sharp else 1)
        return drafted(
            plan,
            face,
            decoded,
            full=full,
            amount=np.broadcast_to(np.float32(amount), (CROP_SIZE, CROP_SIZE)),
            alternatives=tuple(map(cv2.convertScaleAbs, others)),
        )

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture:
        if plan.settings.has_aligned:
            return _alone(plan, patches[0])
        settings, (background, upscaler, parser) = plan.settings, self._extras(plan.settings)
        canvas = Canvas(_enlarged(plan, background), settings.upscale, plan.protected)
        changed = {patch.face.number: patch for patch in patches if not patch.face.untouched}
        bystanders = [other for number, other in plan.found.items() if number not in changed]
        for number, patch in changed.items():
            side = round(CROP_SIZE * settings.upscale)
            pasted = canvas.paste(
                upscaler(patch.full, (side, side), settings.bg_tile) if upscaler else patch.full,
                patch.amount * parser(patch.full) if parser else patch.amount,
                patch.face.to_crop,
                replaces=patch.face.crop if settings.keep_sharp else None,
                neighbours=[plan.found[other] for other in changed if other != number],
                bystanders=bystanders,
            )
            if not pasted:
                raise RestorationError(f"Face {number} could not be pasted back: it lies outside the photo.")
        for face in plan.faces if settings.draw_box else ():
            canvas.outline(face.to_crop)
        return in_place_of(plan.picture, canvas.pixels)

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


def _recoloured(pixels: np.ndarray, face: AlignedFace, settings: Settings) -> np.ndarray:
    pixels = np.asarray(pixels, np.float32)
    if settings.keep_colour:
        pixels = tone.match_tone(pixels, face.crop)
    if face.monochrome:
        pixels = tone.retone(pixels, face.crop)
    elif settings.keep_colour:
        pixels = tone.limit_colour_drift(pixels, face.crop)
    return np.clip(pixels, 0, 255)


def _enlarged(plan: Plan, upscaler: Upscaler | None) -> np.ndarray:
    pixels, size = plan.picture.pixels, result_size(plan.picture.size, plan.settings)
    if upscaler is None:
        return resize(pixels, size, cv2.INTER_CUBIC)
    upscaled = upscaler(pixels, size, plan.settings.bg_tile)
    if plan.protected is not None:
        protected = resize(plan.protected.view(np.uint8), size, cv2.INTER_NEAREST_EXACT).view(bool)
        upscaled[protected] = resize(pixels, size, cv2.INTER_CUBIC)[protected]
    return upscaled


def _alone(plan: Plan, patch: Patch) -> Picture:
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
        metadata=source.metadata.scaled(size[0] / source.size[0]),
    )
