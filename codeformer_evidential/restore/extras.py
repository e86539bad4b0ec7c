"""The optional networks of one restorer, each loaded when settings first ask for it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core.devices import choose_device
from ..core.weights import is_off
from ..faces.parsing import FaceParser
from ..runtime.upscaling import Upscaler
from .settings import Settings


@dataclass(frozen=True, slots=True)
class Extras:
    background: Upscaler | None = None
    faces: Upscaler | None = None
    parser: FaceParser | None = None


class Shelf:
    def __init__(self, device: str) -> None:
        self._device, self._lock = device, threading.Lock()
        self._loaded: dict[tuple[Callable[..., Any], str], Any] = {}

    def extras_for(self, settings: Settings) -> Extras:
        """Aligned faces are not pasted back, so they need none."""
        if settings.has_aligned:
            return Extras()
        background = self._load(Upscaler, settings.bg_upsampler)
        faces = (background or self._load(Upscaler, "realesrgan")) if settings.face_upsample else None
        return Extras(background, faces, self._load(FaceParser, settings.face_parsing))

    def _load(self, kind: Callable[..., Any], choice: str) -> Any:
        if is_off(choice):
            return None
        with self._lock:
            if (kind, choice) not in self._loaded:
                self._loaded[kind, choice] = kind(choice, choose_device(self._device))
            return self._loaded[kind, choice]
