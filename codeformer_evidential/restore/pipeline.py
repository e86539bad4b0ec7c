"""The one place that sequences the stages: read → steps → detect → align → run → assess → paste.

The user's own pixels travel to the end, beside a record of what each stage changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.console import UNHEARD, Monitor
from ..core.errors import SettingsError
from ..faces import Detection
from ..media import Picture, as_picture
from ..media.masks import read_mask
from ..media.picture import aligned_crop
from ..risk import Calibration
from ..risk.draft import Draft
from ..runtime import ModelInfo, Runtime
from .assessment import assess
from .plan import AlignedFace, FaceSearch, Plan, check_result_size, result_size
from .provenance import marked
from .results import Face, Patch, Result
from .settings import MASKS, REPAIRS, FaceSettings, Settings
from .step import Step, stepped
from .task import Task, decoding_of

Source = str | Path | bytes | BinaryIO | Image.Image | np.ndarray | Tensor | Picture


@dataclass(frozen=True, kw_only=True, slots=True)
class Pipeline:
    """Holds nothing of any photo, so threads may share one. `dataclasses.replace` swaps a part."""

    runtime: Runtime
    model: ModelInfo
    search: FaceSearch
    task: Task
    steps: tuple[Step, ...] = ()
    monitor: Monitor = UNHEARD

    reference: "Pipeline | None" = None
    """Restores each crop too, to map the error of a `model` that has no calibration."""

    def restore(self, source: Source, settings: Settings) -> Result:
        plan = self.locate(source, settings)
        return self.paste(plan, self.assess(plan, self.run(plan)))

    def locate(self, source: Source, settings: Settings) -> Plan:
        """Read, run the steps, detect and align."""
        plan = self.open(source, self.resolve(settings))
        if not settings.has_aligned and (count := self.search.count_prints(plan.source)) > 1:
            note = f"This scan holds {count} prints. `split` gives each its own file, straight and upright."
            plan = replace(plan, notes=(note, *plan.notes))
        return self.task.align(replace(plan, found=dict(enumerate(self.detect(plan)))))

    def open(self, source: Source, settings: Settings) -> Plan:
        """Read, and run the steps."""
        with self.monitor.stage("read"):
            picture = as_picture(source, settings.max_megapixels)
            check_result_size(picture.size, settings)
            mask, enlarged = settings.protect_mask, result_size(picture.size, settings)
            protected = read_mask(mask).at(picture.size, enlarged) if mask else None
        if "auto" in settings.repairs:
            asked = replace(settings, repair=",".join(sorted(settings.repairs - {"auto"})))
            settings = replace(asked, repair=",".join(sorted({*asked.repairs, *self.needs(picture, asked)})))
        plan = Plan(source=picture, picture=picture, settings=settings, protected=protected)
        return self.task.open(stepped(plan, self.active_steps(settings), self.monitor))

    def detect(self, plan: Plan) -> Sequence[Detection]:
        if plan.settings.has_aligned:
            return [Detection.upright_in((0, 0, *plan.picture.size))]
        with self.monitor.stage("detect"):
            return self.search(self.task.searched(plan), plan.settings, self.monitor)

    def run(self, plan: Plan) -> Iterator[Draft]:
        """A draft for each face, made as it is asked for."""
        for decoding, alike in groupby(plan.faces, lambda x: decoding_of(plan.settings.for_face(x.number))):
            faces = [self.task.mend(plan, face, self.runtime) for face in alike]
            outputs = self.runtime.run([self.task.prepare(plan, face) for face in faces], decoding)
            yield from map(partial(self.task.finish, plan), faces, outputs)

    def assess(self, plan: Plan, drafts: Iterable[Draft]) -> list[Patch]:
        patches = []
        with self.monitor.stage("restore"):
            for face, draft in zip(plan.faces, drafts, strict=True):
                settings = plan.settings.for_face(face.number)
                own = self.reference.draft(face.crop, Settings(), face.filled) if self.reference else None
                patches.append(
                    assess(face, draft, settings, self.calibration, own, self.model.vacuity_trained)
                )
                self.monitor.advance("restore", len(patches), len(plan.faces))
        return patches

    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Result:
        settings = plan.settings
        with self.monitor.stage("paste"):
            picture, faces = self.task.paste(plan, patches), tuple(patch.face for patch in patches)
        if settings.has_aligned and faces:
            faces = (replace(faces[0], restored=aligned_crop(picture)),)
        masks = filter(None, (self.task.mask_path(settings)[1], settings.scratch_mask, settings.keep_mask))
        result = Result(
            picture=picture,
            source=plan.source,
            faces=faces,
            settings=settings,
            found=len(plan.found),
            invented=plan.invented,
            doubted=plan.doubted,
            repairs=plan.repairs,
            retoned=plan.retoned,
            notes=(*plan.source.notes, *(note for x in masks for note in read_mask(x).notes), *plan.notes),
        )
        return marked(result, self.task, self.model.sha256)

    def draft(self, crop: np.ndarray, settings: Settings, filled: np.ndarray | None = None) -> Draft:
        """An aligned face before its risk is known, for those who fit or measure that."""
        plan = self.open(crop, self.resolve(replace(settings, has_aligned=True)))
        (draft,) = self.run(self.task.align(plan if filled is None else replace(plan, invented=filled > 0.5)))
        return draft

    def judge(self, face: AlignedFace, after: np.ndarray) -> Face:
        """The maps and grade of `after`, which any tool has made of `face.crop`. It needs a calibration."""
        own = (self.reference or self).draft(face.crop, Settings())
        draft = replace(own, full=after.astype(np.float32), amount=np.ones_like(own.amount), signals=None)
        return assess(face, draft, Settings(), self.calibration, own, False).face

    def needs(self, picture: Picture, settings: Settings) -> tuple[str, ...]:
        """The repairs that a photo looks as if it needs, beyond those that `settings` ask for."""
        if settings.has_aligned or "auto" in settings.repairs:
            return ()
        unasked = {step.name: step for step in self.steps if step.name not in settings.repairs}
        return tuple(name for name in REPAIRS if name in unasked and unasked[name].needed(picture, settings))

    @property
    def calibration(self) -> Calibration | None:
        """That behind the maps."""
        return (self.reference or self).model.calibration

    def resolve(self, settings: Settings) -> Settings:
        """With its masks read, and the checkpoint's defaults wherever it has None."""
        chosen: list[Settings | FaceSettings] = [settings, *settings.faces.values()]
        for each in chosen:
            if each.alternatives and not self.runtime.stages:
                raise SettingsError("These weights cannot draw alternatives. Give a checkpoint as --weights.")
            if each.min_likeness is not None and not (self.calibration and self.calibration.version > 1):
                raise SettingsError(
                    "--min-likeness needs weights that give a likeness. Run `calibrate` on them."
                )
        values = {
            name: x for name, x in asdict(self.model.defaults).items() if getattr(settings, name) is None
        }
        for name in MASKS:
            if mask := getattr(settings, name):
                values[name] = read_mask(mask, settings.max_megapixels)
        return replace(settings, **values)

    def recipe(self, settings: Settings) -> dict[str, Any]:
        """What decides a result beyond the text of `settings`. Reads every file that they name."""
        name, mask = self.task.mask_path(settings)
        widest = replace(settings, repair="all") if "auto" in settings.repairs else settings
        steps = {step.name: step.recipe(widest) for step in self.active_steps(widest)}
        return (
            {
                name: mask and read_mask(mask, settings.max_megapixels).digest,
                "detection_model": None if settings.has_aligned else self.search.detector.name,
                **self.task.recipe(settings),
            }
            | ({"steps": steps} if steps else {})
            | ({"reference": self.reference.model.sha256} if self.reference else {})
        )

    def active_steps(self, settings: Settings) -> list[Step]:
        return [step for step in self.steps if step.recipe(settings) is not None]
