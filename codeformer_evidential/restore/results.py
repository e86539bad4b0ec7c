"""What a restoration returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from ..faces.preparation import Preparation
from ..media.picture import Picture
from ..risk import Assessment
from .settings import Box, Settings

Layer = Literal["risk", "invented", "vacuity", "dissonance"]

NO_STRENGTH = "strength is 0"
"""A face's `untouched`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Face:
    """One face. Pictures are 512×512 RGB uint8, and maps cover the same square."""

    number: int
    """Counts from 0, left to right in the upright photo, whichever faces are chosen."""

    box: Box
    score: float
    """The detector's confidence; 1 for aligned input and for a box that the user gave."""

    to_crop: np.ndarray
    """(2, 3): the affine map from the input's pixels to the crop's."""

    crop: np.ndarray
    restored: np.ndarray
    """Equal to `crop` when the face was left untouched."""

    vacuity: np.ndarray | None
    """(16, 16) float32 in [0, 1]. None from a network that has no opinions."""

    dissonance: np.ndarray | None
    """As `vacuity`."""

    risk: np.ndarray
    """(128, 128) float32: the expected absolute error of the restoration, on the 0–255 scale."""

    bound: np.ndarray | None
    """Shaped as `risk`: the error stays below it for `bound_level` of the pixels. None when uncalibrated."""

    bound_level: float | None
    risk_score: float
    """The mean of `risk`, with eyes, nose and mouth weighing most."""

    grade: str
    """`likeness` in plain words, or else `risk_score`: one of `risk.GRADES`, or "uncalibrated"."""

    vacuity_trained: bool
    """False for a softmax checkpoint."""

    untouched: str | None = None
    """Why the face was left as it is, if it was."""

    strangeness: float | None = None
    """The log-odds that the crop is not an upright, uncovered face. None when uncalibrated."""

    warnings: tuple[str, ...] = ()
    alternatives: tuple[np.ndarray, ...] = ()

    likeness: float | None = None
    """From 0 to 1: how much of the person the input still determines. It says nothing of who that is."""

    invented: np.ndarray | None = None
    """Shaped as `risk`, from 0 to 1: the share of the local structure that the input does not explain."""

    preparation: Preparation = field(default_factory=Preparation)
    signals: np.ndarray | None = None
    """(len(SIGNALS), 16, 16) float32: vacuity, dissonance and the others that the risk was predicted from."""

    @property
    def calibrated(self) -> bool:
        return self.bound is not None

    def record(self) -> dict[str, Any]:
        """JSON values for the manifest."""
        return {
            "number": self.number,
            "box": [round(side, 1) for side in self.box],
            "score": round(self.score, 3),
            "risk": round(self.risk_score, 2),
            "likeness": None if self.likeness is None else round(self.likeness, 3),
            "grade": self.grade,
            "calibrated": self.calibrated,
            "vacuity_trained": self.vacuity_trained,
            "untouched": self.untouched,
            "strangeness": None if self.strangeness is None else round(self.strangeness, 2),
            "warnings": list(self.warnings),
            "preparation": {name: round(value, 2) for name, value in asdict(self.preparation).items()},
        }


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    picture: Picture
    """The whole photo at `upscale` times its size, or the restored face for aligned input."""

    source: Picture
    """The input, upright."""

    faces: tuple[Face, ...]
    settings: Settings
    """With the checkpoint's defaults filled in."""

    invented: np.ndarray | None = None
    """(H, W) bool at the input's size: what whole-photo steps made up, if any did."""

    @property
    def image(self) -> np.ndarray:
        """(H, W, 3) RGB: uint8, or uint16 for 16-bit input. Transparency is in `picture.alpha`."""
        return self.picture.pixels


@dataclass(frozen=True, slots=True)
class Patch:
    """A face on its way back into the photo."""

    face: Face
    full: np.ndarray
    """(512, 512, 3) uint8, at full strength."""

    amount: np.ndarray
    """(512, 512) float32: how much of `full` is used."""

    @property
    def assessment(self) -> Assessment:
        face = self.face
        return Assessment(
            risk=face.risk, bound=face.bound, score=face.risk_score, grade=face.grade, likeness=face.likeness
        )

    def __getattr__(self, name: str) -> Any:
        """What `Restorer.infer` returns also reads as its face."""
        return getattr(object.__getattribute__(self, "face"), name)
