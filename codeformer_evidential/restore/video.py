"""The timeline of a film: faces are followed and fused from frame to frame, a dozen frames at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from ..core.errors import InputError
from ..faces import Detection
from ..faces.preparation import Preparation
from ..media import Picture
from ..models import Prediction
from ..risk.draft import Draft
from ..runtime import Runtime
from .fusion import frame_weights, fuse, look_of, without_grain
from .pipeline import Pipeline, Task, Timeline, decoding_of
from .plan import AlignedFace, Plan
from .settings import Settings
from .tracking import track_faces, windows

_HISTORY_FRAMES = 9


@dataclass(frozen=True, slots=True)
class _History:
    """A track's latest readings of what a photo decides once, and a video must not keep switching."""

    monochrome: deque[bool] = field(default_factory=lambda: deque(maxlen=_HISTORY_FRAMES))
    preparations: deque[Preparation] = field(default_factory=lambda: deque(maxlen=_HISTORY_FRAMES))
    amounts: deque[float] = field(default_factory=lambda: deque(maxlen=_HISTORY_FRAMES))


@dataclass(frozen=True, slots=True)
class _View:
    """One face in one frame."""

    face: AlignedFace
    look: np.ndarray
    history: _History
    prediction: Prediction | None


@dataclass(frozen=True, slots=True)
class Film(Timeline):
    """A face's number is its track's. Only a runtime with `stages` can fuse evidence."""

    reach: int
    """The frames on each side whose evidence is fused."""

    def check(self, pipeline: Pipeline, settings: Settings) -> None:
        if settings.alternatives:
            raise InputError("--alternatives is for photos. Leave it out to restore a video.")
        for step in pipeline.active_steps(settings):
            if not step.takes_video:
                raise InputError(f"The {step.name} repair is for photos: on a video it would flicker.")

    def track(self, plans: Iterable[Plan], detect: Callable[[Plan], Sequence[Detection]]) -> Iterator[Plan]:
        held: deque[Plan] = deque()

        def pictures() -> Iterator[Picture]:
            for plan in plans:
                held.append(plan)
                yield plan.picture

        for _, faces in track_faces(pictures(), lambda _: detect(held[-1])):
            yield replace(held.popleft(), found=faces, frame=True)

    def run(
        self, plans: Iterable[Plan], runtime: Runtime, task: Task
    ) -> Iterator[tuple[Plan, Iterable[Draft]]]:
        stages = runtime.stages if self.reach else None

        def viewed() -> Iterator[tuple[Plan, dict[int, _View]]]:
            histories: dict[int, _History] = {}
            for plan in plans:
                histories = {number: histories.get(number) or _History() for number in plan.found}
                yield plan, {face.number: view(plan, face, histories[face.number]) for face in plan.faces}

        def view(plan: Plan, face: AlignedFace, history: _History) -> _View:
            history.monochrome.append(face.monochrome)
            history.preparations.append(face.preparation)
            steady = Preparation(*np.mean([astuple(each) for each in history.preparations], 0).tolist())
            face = replace(
                face, monochrome=2 * sum(history.monochrome) > len(history.monochrome), preparation=steady
            )
            return _View(
                face,
                look_of(face.crop),
                history,
                stages.encode([task.prepare(plan, face)]) if stages else None,
            )

        def draft(plan: Plan, own: _View, others: list[_View]) -> Draft:
            weights, decoding = frame_weights([v.look for v in (own, *others)]), decoding_of(plan.settings)
            if stages:
                predictions = [v.prediction for v in (own, *others) if v.prediction]
                (decoded,) = stages.decode(fuse(predictions, weights, stages.network.read_out), decoding)
            else:
                (decoded,) = runtime.run([task.prepare(plan, own.face)], decoding)
            first = task.finish(plan, own.face, decoded)
            own.history.amounts.append(float(first.amount.max()))
            steady = replace(
                first, amount=np.full_like(first.amount, np.mean(own.history.amounts), order="C")
            )
            return without_grain(steady, [v.face.crop for v in others], weights, plan.settings.strength)

        for window in windows(viewed(), self.reach):
            (plan, views), around = window[0], [others for at, (_, others) in window.items() if at]
            yield plan, [draft(plan, own, [o[n] for o in around if n in o]) for n, own in views.items()]
