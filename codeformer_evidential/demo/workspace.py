"""The models, and the photos that were used last. What is kept only saves work, and may be forgotten."""

import hashlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ..batch import OutputSettings
from ..batch.recipes import ENDING
from ..core.console import UNHEARD, Monitor
from ..core.errors import SettingsError
from ..core.files import shipped
from ..media import read_picture
from ..restore.audit import audit
from ..restore.caching import OpenPhoto
from ..restore.restorer import Restorer
from ..restore.results import Result
from ..restore.settings import Settings
from .scratch import Scratch, file_name
from .settings import DemoSettings
from .state import State, Upload

OPEN_PHOTO_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Choices:
    weights: str
    settings: Settings
    saving: OutputSettings

    def but(self, **changes: Any) -> "Choices":
        return replace(self, settings=replace(self.settings, **changes))


@dataclass(slots=True)
class _Entry:
    photo: OpenPhoto
    latest: tuple[Any, Result] | None = None

    @property
    def nbytes(self) -> int:
        return self.photo.nbytes + (self.latest[1].image.nbytes if self.latest else 0)

    def result(self, recipe: Any, work: Callable[[], Result]) -> Result:
        latest = self.latest
        if latest is None or latest[0] != recipe:
            latest = self.latest = recipe, work()
        return latest[1]


class Workspace:
    def __init__(self, restorers: Mapping[str, Restorer], limits: DemoSettings, scratch: Scratch) -> None:
        self.limits, self.scratch, self.restorers = limits, scratch, dict[str, Restorer]()
        self._names = dict[str, str]()  # By the value of `--weights`: what visitors see, which is no path.
        for number, (given, restorer) in enumerate(restorers.items(), 1):
            name = f"{bare(given)} ({number})" if bare(given) in self.restorers else bare(given)
            self._names[given], self.restorers[name] = name, restorer
        self.first_weights = next(iter(self.restorers))
        self._open: dict[tuple[Path, str], _Entry] = {}
        self._lock = threading.Lock()

    def choices(self, weights: str | None = None, **values: Any) -> Choices:
        """Checked. A value that is None, or the checkpoint's own, is left at its default."""
        weights = self._names.get(str(weights), weights or self.first_weights)
        if weights not in list(self.restorers):
            raise SettingsError(f"weights is {weights!r}, but must be one of {', '.join(self.restorers)}.")
        saving = OutputSettings(format=values.pop("format", "png"), proof=values.pop("proof", False))
        usual = self.restorers[weights].resolve(Settings())
        changes = {name: v for name, v in values.items() if v is not None and v != getattr(usual, name)}
        return Choices(weights, Settings(**changes), saving)

    def settings(self, choices: Choices) -> Settings:
        """With the checkpoint's defaults and the demo's limits."""
        limited = choices.but(max_megapixels=self.limits.max_megapixels, max_faces=self.limits.max_faces)
        return self.restorers[choices.weights].resolve(limited.settings)

    def photo(self, path: Path, choices: Choices, monitor: Monitor = UNHEARD) -> OpenPhoto:
        return self._entry(path, choices.weights, monitor).photo

    def restore(self, path: Path, choices: Choices, monitor: Monitor = UNHEARD) -> Result:
        entry, settings = self._entry(path, choices.weights, monitor), self.settings(choices)
        result = entry.result(settings, partial(entry.photo.restore, settings, monitor))
        self._remember((path, choices.weights), entry)
        return result

    def audit(self, before: Path, after: Path, choices: Choices, monitor: Monitor) -> Result:
        entry, settings = self._entry(before, choices.weights, monitor), self.settings(choices)
        pipeline = replace(self.restorers[choices.weights].pipeline, monitor=monitor)
        return entry.result((after, settings), partial(audit, pipeline, entry.photo.picture, after, settings))

    def sweep(self) -> None:
        """Delete old files, and forget the photos that were among them."""
        self.scratch.sweep(60 * self.limits.keep_minutes)
        with self._lock:
            self._open = {key: entry for key, entry in self._open.items() if key[0].exists()}

    def _entry(self, path: Path, weights: str, monitor: Monitor) -> _Entry:
        if (entry := self._open.get((path, weights))) is None:
            with monitor.stage("read"):
                picture = read_picture(path, self.limits.max_megapixels, partial(monitor.advance, "read"))
            entry = _Entry(OpenPhoto(self.restorers[weights].pipeline, picture))
        self._remember((path, weights), entry)
        return entry

    def _remember(self, key: tuple[Path, str], entry: _Entry) -> None:
        """Past the budget, the photos unused for longest go. The one in use stays, whatever its size."""
        with self._lock:
            self._open.pop(key, None)
            self._open[key] = entry
            while len(self._open) > 1 and sum(e.nbytes for e in self._open.values()) > OPEN_PHOTO_BYTES:
                del self._open[next(iter(self._open))]


@dataclass(frozen=True, slots=True)
class Visit:
    """One question from the page."""

    workspace: Workspace
    visitor: str
    local: bool
    """The visitor sits at this machine, and may be told its paths."""

    state: State

    def path(self, upload: Upload, beside: Sequence[Upload] = ()) -> Path:
        scratch = self.workspace.scratch
        if beside:
            files = {file_name(each.name): self.path(each) for each in (*beside, upload)}
            # A browser renames a second download, so any recipe that comes with a photo is its own.
            for recipe in [path for name, path in files.items() if name.lower().endswith((".yaml", ".yml"))]:
                files.setdefault(file_name(upload.name) + ENDING, recipe)
            entry = hashlib.sha256(repr(files).encode()).hexdigest()
            return scratch.gather(self.visitor, entry, files) / file_name(upload.name)
        if upload.is_example:
            return shipped("examples") / upload.name
        return scratch.find(self.visitor, upload.entry, upload.name)

    def add(self, name: str, content: bytes | BinaryIO, drop: str = "", preview: str = "") -> Upload:
        """The entry is named after the content, so a photo that is added again finds its brush strokes."""
        entry = self.workspace.scratch.keep(self.visitor, name, content).parent.name
        return Upload(entry=entry, name=name, drop=drop, preview=preview)


def bare(choice: str) -> str:
    """A model setting that may be a path, without its folder."""
    return Path(choice).name if os.path.exists(os.path.expanduser(choice)) else choice  # noqa: PTH110, PTH111
