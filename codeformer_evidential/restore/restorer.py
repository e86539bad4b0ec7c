"""The public way to restore a photo."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..core.errors import SettingsError
from ..core.files import sha256_of
from ..core.options import options_of
from ..faces import Detection, Detector, load_detector
from ..media import Picture, as_picture, read_picture
from ..media.picture import aligned_crop
from ..media.tone import to_grey
from ..models import InferenceDefaults
from ..risk.features import Draft
from ..risk.signals import SIGNALS
from ..runtime.loading import load_model
from ..runtime.pytorch import Decoded, Memo
from .compose import compose_aligned, compose_photo
from .extras import Shelf
from .finishing import Restoration, draft_face, finish_face, treats_as_monochrome
from .plan import Plan, PlannedFace, check_result_size, detect, plan_aligned, plan_photo
from .results import Face, Result
from .settings import ModelSettings, Settings

Source = str | Path | Image.Image | np.ndarray | Picture


class Restorer:
    """Holds the networks and nothing of any photo, so threads may share one.

    The arguments are those of `ModelSettings`.
    """

    takes_video = True

    def __init__(
        self,
        weights: str | Path = "bundled",
        *,
        device: str = "auto",
        precision: Literal["auto", "float32", "bfloat16"] = "auto",
        batch_size: int | None = None,
        detection_model: str | Path = "auto",
    ) -> None:
        self.model_settings = ModelSettings(
            weights=str(weights),
            device=str(device),
            precision=precision,
            batch_size=batch_size,
            detection_model=str(detection_model),
        )
        model = load_model(self.model_settings)
        self.runtime, self.defaults, self.calibration = model.runtime, model.defaults, model.calibration
        self.vacuity_trained, self.weights_sha256 = model.vacuity_trained, model.sha256
        self.description = f"{weights} weights on {self.runtime.description}"
        self._shelf = Shelf(self.model_settings.device)

    @property
    def calibrated(self) -> bool:
        return self.calibration is not None

    @cached_property
    def detector(self) -> Detector:
        """Loaded on first use: aligned faces need none."""
        return load_detector(self.model_settings.detection_model, self.model_settings.device)

    @property
    def detector_name(self) -> str:
        return self.detector.name

    def restore(self, source: Source, settings: Settings | None = None, **changes: Any) -> Result:
        """Restore a file, a PIL image or an RGB array. `changes` are fields of `Settings`."""
        plan = self.locate(source, changed(settings, changes))
        return self.compose(plan, self.infer(plan))

    def resolve(self, settings: Settings) -> Settings:
        """`settings` with the checkpoint's defaults wherever it has None."""
        missing = {name: v for name, v in asdict(self.defaults).items() if getattr(settings, name) is None}
        return replace(settings, **missing)

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        """What its mask is called in a manifest, and that file, if there is one."""
        return "protect_mask", settings.protect_mask

    def fingerprints(self, settings: Settings) -> dict[str, Any]:
        """What decides a result beyond the text of `settings`. Reads every file that they name."""
        extras, (name, mask) = self._shelf.extras_for(settings), self.mask_path(settings)
        if mask:
            read_picture(mask, settings.max_megapixels)
        return {
            name: mask and f"sha256:{sha256_of(Path(mask))}",
            "bg_upsampler": f"sha256:{extras.background.sha256}" if extras.background else "none",
            "face_parsing": f"sha256:{extras.parser.sha256}" if extras.parser else "none",
            "precision": self.model_settings.precision,
            "detection_model": None if settings.has_aligned else self.detector_name,
        }

    def locate(
        self, source: Source, settings: Settings, detections: Sequence[Detection] | None = None
    ) -> Plan:
        """Stage 1 of `restore`: read, detect and align. Given `detections` stand in for the detector's."""
        picture, settings = as_picture(source, settings.max_megapixels), self.resolve(settings)
        if settings.has_aligned:
            return plan_aligned(picture, settings)
        check_result_size(picture, settings)
        if detections is None:
            detections = detect(picture, self.detector, settings)
        return plan_photo(picture, detections, settings)

    def infer(self, plan: Plan, memo: Memo | None = None) -> list[Restoration]:
        """Stage 2: the network and the risk."""
        drafts = self.drafts([face.crop for face in plan.faces], plan.settings, memo)
        return [finish_face(*draft, plan.settings, self.calibration) for draft in drafts]

    def drafts(
        self, crops: Sequence[np.ndarray], settings: Settings, memo: Memo | None = None
    ) -> Iterator[tuple[Draft, Decoded, bool]]:
        """For each crop: the face before its risk is known, the network's output, and whether it is toned."""
        settings = self.resolve(settings)
        decoding = decoding_of(settings)
        monochrome = [treats_as_monochrome(crop, settings) for crop in crops]
        inputs = [to_grey(crop) if toned else crop for crop, toned in zip(crops, monochrome, strict=True)]
        outputs = self.runtime.run(inputs, decoding, settings.alternatives, settings.seed, memo)
        for crop, decoded, toned in zip(crops, outputs, monochrome, strict=True):
            yield draft_face(crop, decoded, toned, decoding, settings), decoded, toned

    def compose(self, plan: Plan, restorations: Sequence[Restoration]) -> Result:
        """Stage 3: paste-back."""
        faces = tuple(self._face(*pair) for pair in zip(plan.faces, restorations, strict=True))
        picture = self._picture(plan, restorations)
        if plan.settings.has_aligned:
            faces = (replace(faces[0], restored=aligned_crop(picture)),)
        return Result(picture=picture, source=plan.picture, faces=faces, settings=plan.settings)

    def _picture(self, plan: Plan, restorations: Sequence[Restoration]) -> Picture:
        if plan.settings.has_aligned:
            return compose_aligned(plan, plan.faces[0], restorations[0])
        return compose_photo(plan, restorations, self._shelf.extras_for(plan.settings))

    def _face(self, planned: PlannedFace, restoration: Restoration) -> Face:
        return Face(
            number=planned.number,
            box=planned.detection.box,
            score=planned.detection.score,
            to_crop=planned.to_crop,
            crop=planned.crop,
            restored=restoration.restored,
            vacuity=restoration.signals[SIGNALS.index("vacuity")],
            dissonance=restoration.signals[SIGNALS.index("dissonance")],
            risk=restoration.assessment.risk,
            bound=restoration.assessment.bound,
            bound_level=self.calibration.level if self.calibration else None,
            risk_score=restoration.assessment.score,
            grade=restoration.assessment.grade,
            vacuity_trained=self.vacuity_trained,
            untouched=restoration.untouched,
            strangeness=restoration.strangeness,
            warnings=restoration.warnings,
            alternatives=restoration.alternatives,
        )


def decoding_of(resolved: Settings) -> InferenceDefaults:
    return InferenceDefaults(**{name: getattr(resolved, name) for name in options_of(InferenceDefaults)})


def changed(settings: Settings | None, changes: dict[str, Any]) -> Settings:
    if unknown := sorted(changes.keys() - options_of(Settings).keys()):
        raise SettingsError(f"{unknown[0]} is not a setting. There are: {', '.join(options_of(Settings))}.")
    return replace(settings or Settings(), **changes)
