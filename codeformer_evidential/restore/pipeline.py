"""The one place that sequences the stages, and the parts that it takes.

A picture flows read → whole-photo steps → detect → align → run → assess → paste, and never back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.console import UNHEARD, Monitor
from ..core.errors import RestorationError, SettingsError
from ..faces import Detection
from ..faces.alignment import BORDER, beyond_photo
from ..media import Picture, as_picture
from ..media.picture import aligned_crop
from ..risk import Calibration
from ..risk.draft import Draft
from ..runtime import Decoded, Decoding, ModelInfo, Runtime
from .assessment import assess
from .plan import AlignedFace, FaceSearch, Plan, aligned, check_result_size, mask_hash, read_mask
from .provenance import marked
from .results import Patch, Result
from .settings import Settings

Source = str | Path | bytes | BinaryIO | Image.Image | np.ndarray | Tensor | Picture


class Step(ABC):
    """Changes the whole photo, before faces are sought in it."""

    name: str
    takes_video = True

    def recipe(self, settings: Settings) -> Any:
        """A JSON value that decides its result, besides the picture. None if `settings` leave it off."""
        return True

    @abstractmethod
    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, np.ndarray | None]:
        """A new picture of the same size and depth, and where it was invented: (H, W) bool, or None."""


class Task(ABC):
    """How a crop is prepared, finished and pasted."""

    takes_video = False
    alters = True
    """Whether the picture that it gives is our work, and is marked as that."""

    as_codeformer = False
    """Faces are aligned and bordered as CodeFormer does it, which other people's weights expect."""

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        """What its mask is called in a manifest, and that file, if there is one."""
        return "protect_mask", settings.protect_mask

    @abstractmethod
    def recipe(self, settings: Settings) -> dict[str, Any]:
        """JSON values that decide its result, beyond the text of `settings`."""

    def needs(self, picture: Picture, settings: Settings) -> tuple[str, ...]:
        """Further repairs to suggest."""
        return ()

    def open(self, plan: Plan) -> Plan:
        """Settle what must be known before faces are sought."""
        return plan

    def searched(self, plan: Plan) -> Picture:
        """What the detector is shown."""
        return plan.picture

    def align(self, plan: Plan) -> Plan:
        return aligned(plan, self.as_codeformer)

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        """The network's input."""
        return self.bordered(plan, face, face.crop, BORDER)

    def bordered(self, plan: Plan, face: AlignedFace, pixels: np.ndarray, border: Any) -> np.ndarray:
        if not self.as_codeformer or plan.settings.has_aligned:
            return pixels
        return np.where(beyond_photo(face.to_crop, plan.picture.size), border, pixels)

    @abstractmethod
    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft: ...

    @abstractmethod
    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture: ...


class Timeline:
    """How pictures bear on one another. Photos do not; a film's frames do."""

    def check(self, pipeline: "Pipeline", settings: Settings) -> None:
        """Refuse what cannot be done, before any work."""

    def track(self, plans: Iterable[Plan], detect: Callable[[Plan], Sequence[Detection]]) -> Iterator[Plan]:
        return (replace(plan, found=dict(enumerate(detect(plan)))) for plan in plans)

    def run(
        self, plans: Iterable[Plan], runtime: Runtime, task: Task
    ) -> Iterator[tuple[Plan, Iterable[Draft]]]:
        """Each plan with a draft for each of its faces. They are made as they are asked for."""
        for plan in plans:
            outputs = runtime.run(
                [task.prepare(plan, face) for face in plan.faces], decoding_of(plan.settings)
            )
            yield plan, map(partial(task.finish, plan), plan.faces, outputs)


@dataclass(frozen=True, kw_only=True, slots=True)
class Pipeline:
    """Holds nothing of any photo, so threads may share one. `dataclasses.replace` swaps a part."""

    runtime: Runtime
    model: ModelInfo
    search: FaceSearch
    task: Task
    steps: tuple[Step, ...] = ()
    timeline: Timeline = field(default_factory=Timeline)
    monitor: Monitor = UNHEARD

    reference: "Pipeline | None" = None
    """Restores each crop too, to map the error of a `model` that has no calibration."""

    @property
    def calibration(self) -> Calibration | None:
        """That behind the maps."""
        return (self.reference or self).model.calibration

    def restore(self, source: Source, settings: Settings) -> Result:
        (result,) = self.stream([source], settings)
        return result

    def stream(self, sources: Iterable[Source], settings: Settings) -> Iterator[Result]:
        """One result a picture, in order."""
        for plan, drafts in self.run(self.locate(sources, settings)):
            yield self.paste(plan, self.assess(plan, drafts))

    def locate(self, sources: Iterable[Source], settings: Settings) -> Iterator[Plan]:
        """Read, run the steps, detect and align."""
        settings = self.resolve(settings)
        self.timeline.check(self, settings)
        plans = (self.task.open(self._stepped(plan)) for plan in self._read(sources, settings))
        return map(self.task.align, self.timeline.track(plans, self._detect))

    def run(self, plans: Iterable[Plan]) -> Iterator[tuple[Plan, Iterable[Draft]]]:
        return self.timeline.run(plans, self.runtime, self.task)

    def draft(self, crop: np.ndarray, settings: Settings) -> Draft:
        """An aligned face before its risk is known, for those who fit or measure that."""
        ((_, (draft,)),) = self.run(self.locate([crop], replace(settings, has_aligned=True)))
        return draft

    def assess(self, plan: Plan, drafts: Iterable[Draft]) -> list[Patch]:
        patches = []
        with self.monitor.stage("restore"):
            for face, draft in zip(plan.faces, drafts, strict=True):
                own = self.reference.draft(face.crop, Settings()) if self.reference else None
                patches.append(
                    assess(face, draft, plan.settings, self.calibration, own, self.model.vacuity_trained)
                )
                self.monitor.advance("restore", len(patches), len(plan.faces))
        return patches

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Result:
        with self.monitor.stage("paste"):
            picture, faces = self.task.paste(plan, patches), tuple(patch.face for patch in patches)
        if plan.settings.has_aligned:
            faces = (replace(faces[0], restored=aligned_crop(picture)),)
        result = Result(
            picture=picture, source=plan.source, faces=faces, settings=plan.settings, invented=plan.invented
        )
        return marked(self, plan, result) if self.task.alters else result

    def resolve(self, settings: Settings) -> Settings:
        """`settings` with the checkpoint's defaults wherever it has None."""
        if settings.alternatives and not self.runtime.stages:
            raise SettingsError("These weights cannot draw alternatives. Give a checkpoint as --weights.")
        if settings.min_likeness is not None and not (self.calibration and self.calibration.version > 1):
            raise SettingsError("--min-likeness needs weights that give a likeness. Run `calibrate` on them.")
        defaults = asdict(self.model.defaults)
        return replace(
            settings, **{name: v for name, v in defaults.items() if getattr(settings, name) is None}
        )

    def recipe(self, settings: Settings) -> dict[str, Any]:
        """What decides a result beyond the text of `settings`. Reads every file that they name."""
        name, mask = self.task.mask_path(settings)
        steps = {step.name: step.recipe(settings) for step in self.active_steps(settings)}
        return (
            {
                name: mask_hash(mask, settings),
                "detection_model": None if settings.has_aligned else self.search.detector.name,
                **self.task.recipe(settings),
            }
            | ({"steps": steps} if steps else {})
            | ({"reference": self.reference.model.sha256} if self.reference else {})
        )

    def active_steps(self, settings: Settings) -> list[Step]:
        return [step for step in self.steps if step.recipe(settings) is not None]

    def _read(self, sources: Iterable[Source], settings: Settings) -> Iterator[Plan]:
        protected = None
        for source in sources:
            with self.monitor.stage("read"):
                picture = as_picture(source, settings.max_megapixels)
                check_result_size(picture.size, settings)
                if settings.protect_mask and (protected is None or protected.shape[::-1] != picture.size):
                    protected = read_mask(settings.protect_mask, picture, settings)
            yield Plan(source=picture, picture=picture, settings=settings, protected=protected)

    def _stepped(self, plan: Plan) -> Plan:
        picture, invented, before = plan.picture, None, plan.source.pixels
        for step in self.active_steps(plan.settings):
            with self.monitor.stage(step.name):
                picture, mask = step(picture, plan.settings)
            if (picture.pixels.shape, picture.pixels.dtype) != (before.shape, before.dtype):
                raise RestorationError(f"The step {step.name} changed the picture's size or depth.")
            invented = mask if invented is None else invented if mask is None else invented | mask
        if plan.protected is not None and picture is not plan.source:
            picture = replace(picture, pixels=np.where(plan.protected[..., None], before, picture.pixels))
            invented = None if invented is None else invented & ~plan.protected
        return replace(plan, picture=picture, invented=invented)

    def _detect(self, plan: Plan) -> Sequence[Detection]:
        if plan.settings.has_aligned:
            return [Detection.upright_in((0, 0, *plan.picture.size))]
        with self.monitor.stage("detect"):
            return self.search(self.task.searched(plan), plan.settings, self.monitor)


def decoding_of(resolved: Settings) -> Decoding:
    return Decoding(**{each.name: getattr(resolved, each.name) for each in fields(Decoding)})


def drafted(plan: Plan, face: AlignedFace, decoded: Decoded, **values: Any) -> Draft:
    """`values` are the fields that differ from task to task."""
    decoding = decoding_of(plan.settings)
    return Draft(
        crop=face.crop,
        signals=decoded.signals,
        fidelity=decoding.fidelity_weight,
        top_t=decoding.top_t,
        **values,
    )
