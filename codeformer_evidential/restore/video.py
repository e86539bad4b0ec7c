"""Restoring a film: faces are followed and fused from frame to frame, a dozen frames at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from ..core.devices import running_on
from ..core.errors import InputError
from ..faces.preparation import Preparation
from ..media import Picture
from ..models import Prediction
from ..risk.draft import Draft
from .fusion import frame_weights, fuse, look_of, without_grain
from .pipeline import Pipeline
from .plan import AlignedFace, Plan
from .results import Result
from .settings import Settings
from .task import decoding_of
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


def restore_film(
    pipeline: Pipeline, frames: Iterable[Picture], settings: Settings, reach: int
) -> Iterator[Result]:
    """A face's number is its track's. The evidence of `reach` frames on each side is fused."""
    if settings.alternatives:
        raise InputError("--alternatives is for photos. Leave it out to restore a video.")
    repairs = ",".join(sorted(settings.repairs - {"auto"}))
    settings = pipeline.resolve(replace(settings, repair=repairs, print_size="", dpi=None))
    for step in pipeline.active_steps(settings):
        if not step.takes_video:
            raise InputError(f"The {step.name} repair is for photos: on a video it would flicker.")
    plans = _tracked(pipeline, (pipeline.open(frame, settings) for frame in frames))
    for window in windows(_viewed(pipeline, map(pipeline.task.align, plans), bool(reach)), reach):
        (plan, views), around = window[0], [others for at, (_, others) in window.items() if at]
        drafts = [_fused(pipeline, plan, own, [x[n] for x in around if n in x]) for n, own in views.items()]
        yield pipeline.paste(plan, pipeline.assess(plan, drafts))


def _tracked(pipeline: Pipeline, plans: Iterable[Plan]) -> Iterator[Plan]:
    held: deque[Plan] = deque()

    def pictures() -> Iterator[Picture]:
        for plan in plans:
            held.append(plan)
            yield plan.picture

    for _, faces in track_faces(pictures(), lambda _: pipeline.detect(held[-1])):
        yield replace(held.popleft(), found=faces, frame=True)


def _viewed(
    pipeline: Pipeline, plans: Iterable[Plan], fusing: bool
) -> Iterator[tuple[Plan, dict[int, _View]]]:
    stages, histories = pipeline.runtime.stages if fusing else None, dict[int, _History]()
    for plan in plans:
        histories, views = {number: histories.get(number) or _History() for number in plan.found}, {}
        for seen in plan.faces:
            history = histories[seen.number]
            history.monochrome.append(seen.monochrome)
            history.preparations.append(seen.preparation)
            steady = Preparation(*np.mean([astuple(each) for each in history.preparations], 0).tolist())
            face = replace(seen, monochrome=np.mean(history.monochrome).item() > 0.5, preparation=steady)
            prediction = stages.encode([pipeline.task.prepare(plan, face)]) if stages else None
            views[face.number] = _View(face, look_of(face.crop), history, prediction)
        yield plan, views


def _fused(pipeline: Pipeline, plan: Plan, own: _View, others: list[_View]) -> Draft:
    settings, stages = plan.settings.for_face(own.face.number), pipeline.runtime.stages
    weights = frame_weights([view.look for view in (own, *others)])
    if stages and own.prediction:
        with running_on(stages.network.codebook.device):
            fused = fuse(
                [x.prediction for x in (own, *others) if x.prediction], weights, stages.network.read_out
            )
        (decoded,) = stages.decode(fused, decoding_of(settings))
    else:
        (decoded,) = pipeline.runtime.run([pipeline.task.prepare(plan, own.face)], decoding_of(settings))
    first = pipeline.task.finish(plan, own.face, decoded)
    own.history.amounts.append(float(first.amount.max()))
    steady = replace(first, amount=np.full_like(first.amount, np.mean(own.history.amounts), order="C"))
    return without_grain(steady, [view.face.crop for view in others], weights, settings.strength)
