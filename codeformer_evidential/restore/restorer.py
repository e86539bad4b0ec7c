"""The public way to restore a photo."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from ..core.errors import CheckpointError, SettingsError
from ..core.options import options_of
from ..core.weights import RELEASES, cache_folder
from ..faces import Detection, Detector, load_detector
from ..media import as_picture
from ..models import InferenceDefaults
from ..models.checkpoint import OFFICIAL_DEFAULTS
from ..risk.draft import Draft
from ..runtime import Decoded, ModelInfo, Runtime, load_runtime
from ..runtime.wrappers import Cached, Encodings
from .audit import audit
from .batches import Batch, check_batch
from .pipeline import Pipeline, Source, Task, decoding_of
from .plan import FaceSearch, GivenFaces, Plan
from .repair import Repairs
from .restoration import Restoration
from .results import Patch, Result
from .retouching import Colorization, Inpainting
from .settings import ModelSettings, Precision, Settings
from .step import Step


class Restorer:
    """Assembles a `Pipeline`. It holds the networks and nothing of any photo, so threads may share one.

    The arguments are those of `ModelSettings`, but `weights` may be a `Runtime` and `detection_model` a
    `Detector`. `steps` run on the whole photo, after its repairs and before faces are sought. `repairs` is a
    folder of repair networks, in place of the bundled ones.
    """

    _LOADED = frozenset({"runtime", "steps", "repairs", "calibration", "_search", "_reference", "_task"})

    def __init__(
        self,
        weights: str | Path | Runtime = "bundled",
        *,
        device: str = "auto",
        precision: Precision = "auto",
        batch_size: int | None = None,
        detection_model: str | Path | Detector = "auto",
        reference: str | Path = "bundled",
        steps: Sequence[Step] = (),
        repairs: str | Path | None = None,
    ) -> None:
        model = self.model_settings = ModelSettings(
            weights=type(weights).__name__ if isinstance(weights, Runtime) else str(weights),
            device=str(device),
            precision=precision,
            batch_size=batch_size,
            reference=str(reference),
            detection_model=detection_model.name if callable(detection_model) else str(detection_model),
        )
        self._parts = {
            "weights": weights,
            "detection_model": detection_model,
            "steps": steps,
            "repairs": repairs,
        }
        if not isinstance(weights, Runtime):
            weights = load_runtime(model.weights, model.device, precision, batch_size)
        self.runtime, self.steps, self.repairs = weights, tuple(steps), Repairs(repairs, model.device)
        self._search = FaceSearch(partial(load_detector, model.detection_model, model.device))
        if callable(detection_model):
            self.detector = detection_model
        info = self.runtime.info
        self.defaults, self.calibration = info.defaults, info.calibration
        self.vacuity_trained, self.weights_sha256 = info.vacuity_trained, info.sha256
        preparation = info.calibration and info.calibration.preparation
        self._task: Task = Restoration(
            model.device, preparation.choose if preparation else None, self.repairs
        )
        self._task.as_codeformer = info.as_codeformer
        self._reference = None if info.calibration else _reference_for(model)
        self.description = f"{model.weights} weights on {self.runtime.description}"

    def __getstate__(self) -> dict[str, Any]:
        """Another process loads the networks anew, since they hold locks and handles that cannot travel."""
        return {name: value for name, value in vars(self).items() if name not in self._LOADED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Restorer.__init__(self, **asdict(state["model_settings"]) | state["_parts"])
        vars(self).update(state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def pipeline(self) -> Pipeline:
        model = ModelInfo(
            sha256=self.weights_sha256,
            defaults=self.defaults,
            vacuity_trained=self.vacuity_trained,
            calibration=self.calibration,
        )
        return Pipeline(
            runtime=self.runtime,
            model=model,
            search=self._search,
            task=self._task,
            steps=(*self.repairs.steps, *self.steps),
            reference=self._reference,
        )

    @property
    def detector(self) -> Detector:
        return self._search.detector

    @detector.setter
    def detector(self, detector: Detector) -> None:
        self._search.detector = detector

    @property
    def detector_name(self) -> str:
        return self.detector.name

    @property
    def calibrated(self) -> bool:
        """Whether the maps are, by the weights' own calibration or the reference's."""
        return self.pipeline.calibration is not None

    @property
    def takes_video(self) -> bool:
        return self._task.takes_video

    def restore(self, source: Source, settings: Settings | None = None, **changes: Any) -> Result:
        """Restore a file or its bytes, a PIL image, an RGB array or a tensor. `changes` are of `Settings`."""
        return self.pipeline.restore(source, changed(settings, changes))

    def restore_batch(self, images: Tensor, settings: Settings | None = None, **changes: Any) -> Batch:
        """`images` are (B, 3, H, W), RGB in [0, 1]."""
        check_batch(images)
        return Batch.of(list(self.pipeline.stream(images, changed(settings, changes))), images.device)

    def audit(
        self, before: Source, after: Source, settings: Settings | None = None, **changes: Any
    ) -> Result:
        """The maps and grades for `after`, which any tool has made of `before`."""
        return audit(self.pipeline, before, after, changed(settings, changes))

    def needs(self, source: Source, settings: Settings | None = None) -> tuple[str, ...]:
        """The repairs that a photo looks as if it needs, beyond those that `settings` ask for."""
        settings = settings or Settings()
        return self.pipeline.needs(as_picture(source, settings.max_megapixels), settings)

    def resolve(self, settings: Settings) -> Settings:
        return self.pipeline.resolve(settings)

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        return self._task.mask_path(settings)

    def fingerprints(self, settings: Settings) -> dict[str, Any]:
        """What decides a result beyond the text of `settings`."""
        return self.pipeline.recipe(settings) | {"precision": self.model_settings.precision}

    def locate(
        self, source: Source, settings: Settings, detections: Sequence[Detection] | None = None
    ) -> Plan:
        """Stage 1 of `restore`: read, detect and align. Given `detections` stand in for the detector's."""
        search = self._search if detections is None else GivenFaces(detections)
        return next(replace(self.pipeline, search=search).locate([source], settings))

    def infer(self, plan: Plan, memo: Encodings | None = None) -> list[Patch]:
        """Stage 2: the network and the risk. With a `memo`, a face that comes again is only decoded."""
        pipeline = (
            self.pipeline if memo is None else replace(self.pipeline, runtime=Cached(self.runtime, memo))
        )
        return pipeline.assess(*next(pipeline.run([plan])))

    def compose(self, plan: Plan, restorations: Sequence[Patch]) -> Result:
        """Stage 3: paste-back."""
        return self.pipeline.paste(plan, restorations)

    def drafts(
        self, crops: Sequence[np.ndarray], settings: Settings, memo: Encodings | None = None
    ) -> Iterator[tuple[Draft, Decoded, bool]]:
        """For each crop: the face before its risk is known, the network's output, and whether it is toned."""
        for plan in self.pipeline.locate(crops, replace(settings, has_aligned=True)):
            (face,) = plan.faces
            (decoded,) = Cached(self.runtime, memo).run(
                [self._task.prepare(plan, face)], decoding_of(plan.settings)
            )
            yield self._task.finish(plan, face, decoded), decoded, face.monochrome


class _Retoucher(Restorer):
    _LOADED = Restorer._LOADED - {"calibration", "_task"}
    task: ClassVar[str]
    official_file: ClassVar[str]
    official_defaults: ClassVar[InferenceDefaults]

    def __init__(self, task: Task, weights: str | Path | Runtime | None, **model: Any) -> None:
        remedy = (
            f"Get {RELEASES}{self.official_file}, and give it as --weights or save it in {cache_folder()}. "
            f"Or train your own with the config {self.task}."
        )
        if weights in ("bundled", "codeformer"):
            raise SettingsError(f"The {weights} weights restore, and cannot {self.task}. {remedy}")
        usual = cache_folder() / self.official_file
        if weights is None and not usual.is_file():
            raise CheckpointError(f"{self.task} needs its own weights. {remedy}")
        model["reference"] = "none"
        super().__init__(usual if weights is None else weights, **model)
        if self.defaults == OFFICIAL_DEFAULTS and not self.vacuity_trained:
            self.defaults = self.official_defaults
        # A calibration is fitted to blur and noise, and says nothing of holes or colours.
        task.as_codeformer = self._task.as_codeformer
        self._task, self.calibration = task, None


class Inpainter(_Retoucher):
    """Fills what is white in `mask`, or else an aligned face's own pure white pixels."""

    task, official_file = Inpainting.name, "codeformer_inpainting.pth"
    official_defaults = InferenceDefaults(fidelity_weight=1.0, top_t=1, adain=False)

    def __init__(
        self, weights: str | Path | Runtime | None = None, mask: str | Path = "", **model: Any
    ) -> None:
        super().__init__(Inpainting(str(mask)), weights, **model)


class Colorizer(_Retoucher):
    task, official_file = Colorization.name, "codeformer_colorization.pth"
    official_defaults = InferenceDefaults(fidelity_weight=0.0, top_t=1, adain=True)

    def __init__(self, weights: str | Path | Runtime | None = None, **model: Any) -> None:
        super().__init__(Colorization(), weights, **model)


def _reference_for(model: ModelSettings) -> Pipeline | None:
    if model.reference.lower() == "none":
        return None
    precision = "auto" if model.precision == "int8" else model.precision
    reference = Restorer(model.reference, device=model.device, precision=precision, reference="none")
    if not reference.calibrated:
        raise SettingsError(f"The reference {model.reference} is not calibrated. Run `calibrate` on it.")
    return reference.pipeline


def changed(settings: Settings | None, changes: dict[str, Any]) -> Settings:
    if unknown := sorted(changes.keys() - {*options_of(Settings), "faces"}):
        raise SettingsError(f"{unknown[0]} is not a setting. There are: {', '.join(options_of(Settings))}.")
    return replace(settings or Settings(), **changes)
