"""The one place that sequences the stages, and the parts that it takes.

A picture flows read → whole-photo steps → detect → align → run → assess → paste, and never back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.console import UNHEARD, Monitor
from ..core.errors import RestorationError, SettingsError
from ..faces import Detection
from ..faces.alignment import BORDER, CROP_SIZE, beyond_photo, crop_face
from ..media import Picture, as_picture
from ..media.picture import aligned_crop
from ..risk import Calibration
from ..risk.draft import Draft
from ..runtime import Decoded, Decoding, ModelInfo, Runtime
from .assessment import assess
from .plan import AlignedFace, FaceSearch, Plan, aligned, check_result_size, mask_hash, read_mask
from .provenance import marked
from .results import Face, Patch, Result
from .settings import REPAIRS, Settings
from .step import Step

Source = str | Path | bytes | BinaryIO | Image.Image | np.ndarray | Tensor | Picture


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
            yield plan, self._drafts(plan, runtime, task)

    def _drafts(self, plan: Plan, runtime: Runtime, task: Task) -> Iterator[Draft]:
        for settings, alike in groupby(plan.faces, lambda face: plan.settings.for_face(face.number)):
            own, faces = replace(plan, settings=settings), list(alike)
            outputs = runtime.run([task.prepare(own, face) for face in faces], decoding_of(settings))
            yield from map(partial(task.finish, own), faces, outputs)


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
                settings = plan.settings.for_face(face.number)
                patch = assess(face, draft, settings, self.calibration, own, self.model.vacuity_trained)
                if plan.repairs:
                    crop = (
                        aligned_crop(plan.source)
                        if settings.has_aligned
                        else crop_face(plan.source.pixels, face.to_crop)
                    )
                    patch = replace(
                        patch,
                        face=replace(patch.face, crop=crop, repaired=not np.array_equal(crop, face.crop)),
                    )
                patches.append(patch)
                self.monitor.advance("restore", len(patches), len(plan.faces))
        return patches

    def judge(self, face: AlignedFace, after: np.ndarray) -> Face:
        """The maps and grade of `after`, which any tool has made of `face.crop`. Needs a calibration."""
        own = (self.reference or self).draft(face.crop, Settings())
        everywhere = np.ones((CROP_SIZE, CROP_SIZE), np.float32)
        draft = replace(own, full=after.astype(np.float32), amount=everywhere, signals=None)
        return assess(face, draft, Settings(), self.calibration, own, False).face

    def needs(self, picture: Picture, settings: Settings) -> tuple[str, ...]:
        """The repairs that a photo looks as if it needs, beyond those that `settings` ask for."""
        return () if "auto" in settings.repairs else self.task.needs(picture, settings)

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Result:
        with self.monitor.stage("paste"):
            picture, faces = self.task.paste(plan, patches), tuple(patch.face for patch in patches)
        if plan.settings.has_aligned:
            faces = (replace(faces[0], restored=aligned_crop(picture)),)
        result = Result(
            picture=picture,
            source=plan.source,
            faces=faces,
            settings=plan.settings,
            invented=plan.invented,
            doubted=plan.doubtful,
            repairs=plan.repairs,
            retoned=plan.retoned,
            notes=(*plan.source.notes, *plan.notes),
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
        widest = replace(settings, repair=",".join(REPAIRS)) if "auto" in settings.repairs else settings
        steps = {step.name: step.recipe(widest) for step in self.active_steps(widest)}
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
        if "auto" in plan.settings.repairs:
            asked = replace(plan.settings, repair=",".join(sorted(plan.settings.repairs - {"auto"})))
            needed = self.needs(plan.source, asked) if type(self.timeline) is Timeline else ()
            plan = replace(plan, settings=replace(asked, repair=",".join(sorted({*asked.repairs, *needed}))))
        before = plan.source.pixels
        for step in self.active_steps(plan.settings):
            with self.monitor.stage(step.name):
                change = step.apply(plan.picture, plan.settings, self.monitor)
            if (change.picture.pixels.shape, change.picture.pixels.dtype) != (before.shape, before.dtype):
                raise RestorationError(f"The step {step.name} changed the picture's size or depth.")
            changed = not np.array_equal(change.picture.pixels, plan.picture.pixels)
            plan = replace(
                plan,
                picture=change.picture,
                invented=_either(plan.invented, change.filled),
                doubtful=_either(plan.doubtful, change.doubtful),
                repairs=plan.repairs + (step.name,) * changed,
                retoned=plan.retoned or (changed and change.retoned),
                notes=plan.notes + change.notes,
            )
        if plan.protected is not None and plan.picture is not plan.source:
            pixels = np.where(plan.protected[..., None], before, plan.picture.pixels)
            invented = None if plan.invented is None else plan.invented & ~plan.protected
            plan = replace(plan, picture=replace(plan.picture, pixels=pixels), invented=invented)
        return plan

    def _detect(self, plan: Plan) -> Sequence[Detection]:
        if plan.settings.has_aligned:
            return [Detection.upright_in((0, 0, *plan.picture.size))]
        with self.monitor.stage("detect"):
            return self.search(self.task.searched(plan), plan.settings, self.monitor)


def _either(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    return other if one is None else one if other is None else one | other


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
