"""The public way to restore a photo."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from ..core.errors import CheckpointError, SettingsError
from ..core.options import options_of
from ..core.weights import RELEASES, cache_folder
from ..faces import Detector, load_detector
from ..media import as_picture
from ..models.checkpoint import OFFICIAL_DEFAULTS
from ..runtime import Runtime, load_runtime
from .audit import Audit, audit
from .batches import Batch, check_batch
from .pipeline import Pipeline, Source
from .plan import FaceSearch
from .repair import Repairs
from .restoration import Restoration
from .results import Result
from .retouching import Colorization, Inpainting, Retouching
from .settings import ModelSettings, Precision, Settings
from .step import Step


class Restorer:
    """Assembles a `Pipeline`. It holds the networks and nothing of any photo, so threads may share one.

    The arguments are those of `ModelSettings`, but `weights` may be a `Runtime` and `detection_model` a
    `Detector`. `steps` run on the whole photo, after its repairs and before faces are sought. `repairs` is a
    folder of repair networks, in place of the bundled ones.
    """

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        restorer = super().__new__(cls)
        restorer._arguments = arguments, named
        return restorer

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the networks anew, since they hold locks and handles that cannot travel."""
        return partial(type(self), **self._arguments[1]), self._arguments[0]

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
        if not isinstance(weights, Runtime):
            weights = load_runtime(model.weights, model.device, precision, batch_size)
        self.runtime, info, built_in = weights, weights.info, Repairs(repairs, model.device)
        self.vacuity_trained, self.weights_sha256 = info.vacuity_trained, info.sha256
        self.description = f"{model.weights} weights on {weights.description}"
        detector = partial(load_detector, model.detection_model, model.device)
        self.pipeline = Pipeline(
            runtime=weights,
            model=info,
            search=FaceSearch((lambda: detection_model) if callable(detection_model) else detector),
            task=Restoration(info, built_in, model.device),
            steps=(*built_in.steps, *steps),
            reference=None if info.calibration else _reference_for(model),
        )

    @property
    def detector(self) -> Detector:
        return self.pipeline.search.detector

    @property
    def calibrated(self) -> bool:
        """Whether the maps are, by the weights' own calibration or the reference's."""
        return self.pipeline.calibration is not None

    def restore(self, source: Source, settings: Settings | None = None, **changes: Any) -> Result:
        """Restore a file or its bytes, a PIL image, an RGB array or a tensor. `changes` are of `Settings`."""
        return self.pipeline.restore(source, changed(settings, changes))

    def restore_batch(self, images: Tensor, settings: Settings | None = None, **changes: Any) -> Batch:
        """`images` are (B, 3, H, W), RGB in [0, 1]."""
        check_batch(images)
        settings = self.resolve(changed(settings, changes))
        return Batch.of([self.pipeline.restore(image, settings) for image in images], images.device)

    def audit(self, before: Source, after: Source, settings: Settings | None = None, **changes: Any) -> Audit:
        """The changes, maps and grades of `after`, which any tool has made of `before`."""
        return audit(self.pipeline, before, after, changed(settings, changes))

    def needs(self, source: Source, settings: Settings | None = None) -> tuple[str, ...]:
        """The repairs that a photo looks as if it needs, beyond those that `settings` ask for."""
        settings = settings or Settings()
        return self.pipeline.needs(as_picture(source, settings.max_megapixels), settings)

    def resolve(self, settings: Settings) -> Settings:
        return self.pipeline.resolve(settings)

    def fingerprints(self, settings: Settings) -> dict[str, Any]:
        """What decides a result beyond the text of `settings`."""
        return self.pipeline.recipe(settings) | {"precision": self.model_settings.precision}


class _Retoucher(Restorer):
    def __init__(self, task: Retouching, weights: str | Path | Runtime | None, **model: Any) -> None:
        remedy = (
            f"Get {RELEASES}{task.official_file}, and give it as --weights or save it in {cache_folder()}. "
            f"Or train your own with the config {task.name}."
        )
        if weights in ("bundled", "codeformer"):
            raise SettingsError(f"The {weights} weights restore, and cannot {task.name}. {remedy}")
        usual = cache_folder() / task.official_file
        if weights is None and not usual.is_file():
            raise CheckpointError(f"{task.name} needs its own weights. {remedy}")
        model["reference"] = "none"
        super().__init__(usual if weights is None else weights, **model)
        # A calibration is fitted to restoring, and says nothing of these tasks.
        info = replace(self.runtime.info, calibration=None)
        if info.defaults == OFFICIAL_DEFAULTS and not info.vacuity_trained:
            info = replace(info, defaults=task.official_defaults)
        task.as_codeformer = info.as_codeformer
        self.pipeline = replace(self.pipeline, model=info, task=task)


class Inpainter(_Retoucher):
    """Fills what is white in `mask`, or else an aligned face's own pure white pixels."""

    def __init__(
        self, weights: str | Path | Runtime | None = None, mask: str | Path = "", **model: Any
    ) -> None:
        super().__init__(Inpainting(str(mask)), weights, **model)


class Colorizer(_Retoucher):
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
