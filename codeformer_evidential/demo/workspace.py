"""The models, and the photos that were used last.

A visitor's state (the upload and the settings) stays in their browser and comes with each request. What is
kept here only saves work, so visitors cannot disturb one another, and anything may be forgotten at any time.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import SettingsError
from ..media import Picture, encode_picture, read_picture
from ..restore.caching import OpenPhoto
from ..restore.restorer import Restorer
from ..restore.results import Result
from ..restore.settings import Settings
from .scratch import Scratch, Upload
from .settings import DemoSettings

OPEN_PHOTO_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Choices:
    weights: str
    settings: Settings


@dataclass(slots=True)
class _Entry:
    photo: OpenPhoto
    latest: Result | None = None

    @property
    def nbytes(self) -> int:
        result = self.latest
        shown = result.image.nbytes + sum(2 * face.crop.nbytes for face in result.faces) if result else 0
        return self.photo.nbytes + shown


class Workspace:
    def __init__(self, restorers: Mapping[str, Restorer], limits: DemoSettings, scratch: Scratch) -> None:
        self.restorers, self.limits, self.scratch = restorers, limits, scratch
        self.first_weights = next(iter(restorers))
        self._open: dict[tuple[Path, str], _Entry] = {}
        self._lock = threading.Lock()

    def choices(self, weights: str | None = None, **values: Any) -> Choices:
        """Checked. A value that is None, or the checkpoint's own, is left at its default."""
        weights = weights or self.first_weights
        if weights not in list(self.restorers):
            raise SettingsError(f"weights is {weights!r}, but must be one of {', '.join(self.restorers)}.")
        usual = self.restorers[weights].resolve(Settings())
        changes = {name: v for name, v in values.items() if v is not None and v != getattr(usual, name)}
        return Choices(weights, Settings(**changes))

    def limited(self, settings: Settings) -> Settings:
        return replace(settings, max_megapixels=self.limits.max_megapixels, max_faces=self.limits.max_faces)

    def restore(self, upload: Upload, choices: Choices) -> tuple[OpenPhoto, Result]:
        key, restorer = (upload.path, choices.weights), self.restorers[choices.weights]
        settings = restorer.resolve(self.limited(choices.settings))
        entry = self._open.get(key) or _Entry(
            OpenPhoto(restorer.pipeline, read_picture(upload.path, settings.max_megapixels))
        )
        result = entry.latest
        if result is None or result.settings != settings:
            result = entry.latest = entry.photo.restore(settings)
        self._remember(key, entry)
        return entry.photo, result

    def keep_png(self, upload: Upload, ending: str, picture: Picture) -> str:
        return self.scratch.keep(f"{Path(upload.file_name).stem}_{ending}.png", encode_picture(picture))

    def sweep(self) -> None:
        """Delete old files, and forget the photos that were among them."""
        self.scratch.sweep(60 * self.limits.keep_minutes)
        with self._lock:
            self._open = {key: entry for key, entry in self._open.items() if key[0].exists()}

    def _remember(self, key: tuple[Path, str], entry: _Entry) -> None:
        """Past the budget, the photos unused for longest go. The one in use stays, whatever its size."""
        with self._lock:
            self._open.pop(key, None)
            self._open[key] = entry
            while len(self._open) > 1 and sum(e.nbytes for e in self._open.values()) > OPEN_PHOTO_BYTES:
                del self._open[next(iter(self._open))]
