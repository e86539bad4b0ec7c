"""Faces that are followed and fused from frame to frame."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.errors import InputError
from ..faces import Detection
from ..media import Picture
from ..media.tone import to_grey
from ..models import Prediction
from ..runtime.pytorch import TorchRuntime
from .finishing import Restoration, draft_face, finish_face, treats_as_monochrome
from .fusion import frame_weights, fuse, look_of, without_grain
from .plan import Plan, detect, is_wanted, protected_area
from .restorer import Restorer, decoding_of
from .results import Result
from .settings import Settings
from .tracking import Tracked, track_faces, windows

_HABIT_FRAMES = 9


@dataclass(frozen=True, slots=True)
class _Habits:
    """A track's latest readings of what a photo decides once, and a video must not keep switching."""

    monochrome: deque[bool] = field(default_factory=lambda: deque(maxlen=_HABIT_FRAMES))
    amounts: deque[float] = field(default_factory=lambda: deque(maxlen=_HABIT_FRAMES))


@dataclass(frozen=True, slots=True)
class _View:
    """One face in one frame."""

    crop: np.ndarray
    look: np.ndarray
    monochrome: bool
    habits: _Habits
    prediction: Prediction | None = None

    @property
    def input(self) -> np.ndarray:
        return to_grey(self.crop) if self.monochrome else self.crop


_Frame = tuple[Plan, dict[int, _View]]
"""The views are by track number, in the order of the plan's faces."""


def restore_frames(
    restorer: Restorer, pictures: Iterable[Picture], settings: Settings, fuse_frames: int
) -> Iterator[Result]:
    """One result a picture, in order. A face's number is its track's."""
    if settings.alternatives:
        raise InputError("--alternatives is for photos. Leave it out to restore a video.")
    if fuse_frames and not isinstance(restorer.runtime, TorchRuntime):
        raise InputError("An .onnx file cannot fuse frames. Give its checkpoint, or --fuse-frames 0.")
    return _Frames(restorer, restorer.resolve(settings), fuse_frames).restore(pictures)


class _Frames:
    def __init__(self, restorer: Restorer, settings: Settings, reach: int) -> None:
        self.restorer, self.settings, self.reach = restorer, settings, reach
        self.decoding = decoding_of(settings)
        runtime = restorer.runtime
        self.fusing = runtime if reach and isinstance(runtime, TorchRuntime) else None

    def restore(self, pictures: Iterable[Picture]) -> Iterator[Result]:
        for window in windows(self._encoded(track_faces(pictures, self._detect)), self.reach):
            plan, views = window[0]
            around = [others for at, (_, others) in window.items() if at]
            restorations = [
                self._restoration(view, [other[number] for other in around if number in other])
                for number, view in views.items()
            ]
            result = self.restorer.compose(plan, restorations)
            faces = (replace(face, number=n) for face, n in zip(result.faces, views, strict=True))
            yield replace(result, faces=tuple(faces), settings=self.settings)

    def _detect(self, picture: Picture) -> Sequence[Detection]:
        if self.settings.has_aligned:
            return [Detection.upright_in((0, 0, *picture.size))]
        return detect(picture, self.restorer.detector, self.settings)

    def _encoded(self, tracked: Iterable[Tracked]) -> Iterator[_Frame]:
        habits: dict[int, _Habits] = {}
        protected = None
        for picture, faces in tracked:
            protected = protected_area(picture, self.settings) if protected is None else protected
            numbers = list(faces)
            unwanted = ",".join(str(at) for at, n in enumerate(numbers) if not is_wanted(n, self.settings))
            in_frame = replace(self.settings, only_faces="", skip_faces=unwanted, protect_mask="")
            plan = self.restorer.locate(picture, in_frame, list(faces.values()))
            habits = {number: habits.get(number) or _Habits() for number in numbers}
            crops = {numbers[face.number]: face.crop for face in plan.faces}
            yield replace(plan, protected=protected), {n: self._view(crops[n], habits[n]) for n in crops}

    def _view(self, crop: np.ndarray, habits: _Habits) -> _View:
        habits.monochrome.append(treats_as_monochrome(crop, self.settings))
        view = _View(crop, look_of(crop), 2 * sum(habits.monochrome) > len(habits.monochrome), habits)
        return replace(view, prediction=self.fusing.predict([view.input])) if self.fusing else view

    def _restoration(self, own: _View, others: list[_View]) -> Restoration:
        settings, weights = self.settings, frame_weights([view.look for view in (own, *others)])
        if self.fusing:
            predictions = [view.prediction for view in (own, *others) if view.prediction]
            fused = fuse(predictions, weights, self.fusing.network.read_out)
            (decoded,) = self.fusing.decode(fused, self.decoding)
        else:
            (decoded,) = self.restorer.runtime.run([own.input], self.decoding)
        draft = draft_face(own.crop, decoded, own.monochrome, self.decoding, settings)
        own.habits.amounts.append(float(draft.amount.max()))
        draft = replace(draft, amount=np.full_like(draft.amount, np.mean(own.habits.amounts), order="C"))
        draft = without_grain(draft, [view.crop for view in others], weights, settings.strength)
        return finish_face(draft, decoded, own.monochrome, settings, self.restorer.calibration)
