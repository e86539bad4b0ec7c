"""What a restoration returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import cv2
import numpy as np

from ..faces.preparation import Preparation
from ..media import Picture, Provenance
from . import wording
from .settings import Box, Settings

Layer = Literal["risk", "invented", "vacuity", "dissonance"]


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
    """The user's own pixels, before any repair."""

    restored: np.ndarray
    """Equal to `crop` when the face was left untouched and no repair reached it."""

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
    """How much was guessed, in plain words: one of `risk.GRADES`, or "uncalibrated"."""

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

    filled: float = 0.0
    """The share of the face that whole-photo steps made up."""

    fills: np.ndarray | None = None
    """Shaped as `risk`: the share of each cell that they made up. None if there is none."""

    repaired: bool = False
    """Whole-photo steps changed it, whether or not it was restored."""

    retoned: bool = False
    """They changed its tones. The risk and the bound leave that out: no one knows the true tones."""

    guessed: float = 1.0
    """How much of what the input leaves open was guessed at. It is less than 1 if the face barely changed."""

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
            "filled": round(self.filled, 5),
            "repaired": self.repaired,
            "retoned": self.retoned,
            "guessed": round(self.guessed, 3),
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

    found: int = 0
    """How many faces were found or boxed, chosen or not."""

    invented: np.ndarray | None = None
    """(H, W) bool at the input's size: what whole-photo steps made up, if any did."""

    doubted: np.ndarray | None = None
    """As `invented`: what may be damage, and was left."""

    repairs: tuple[str, ...] = ()
    """The names of the steps that changed a pixel."""

    retoned: bool = False
    notes: tuple[str, ...] = ()
    """Sentences on how the file was read, and from the steps."""

    provenance: Provenance | None = None
    """How it was made. `picture` carries this only if a network altered it."""

    @property
    def filled(self) -> float:
        """The share of the photo that `invented` covers."""
        return 0.0 if self.invented is None else int(np.count_nonzero(self.invented)) / self.invented.size

    @property
    def doubtful(self) -> tuple[Box, ...]:
        """A box round each patch of `doubted`, the largest first."""
        if self.doubted is None:
            return ()
        patches = cv2.connectedComponentsWithStats(self.doubted.view(np.uint8))[2][1:].tolist()
        return tuple((x, y, x + w, y + h) for x, y, w, h, _ in sorted(patches, key=lambda each: -each[-1]))

    @property
    def summary(self) -> str:
        """One plain sentence on what was done."""
        return wording.summary(self.record())

    def record(self) -> dict[str, Any]:
        """JSON values for the manifest."""
        return {
            "faces": [face.record() for face in self.faces],
            "filled": round(self.filled, 8),
            "doubtful": [list(box) for box in self.doubtful],
            "repairs": list(self.repairs),
            "retoned": self.retoned,
            "notes": list(self.notes),
        }

    def of_skipped(self, box: Box) -> str:
        """What became of a face that was not chosen."""
        if not self.repairs:
            return "Left as it is."
        left, top, right, bottom = (max(0, round(side)) for side in box)
        filled = self.invented is not None and self.invented[top:bottom, left:right].any()
        return f"Not restored, but the photo's repairs apply to it{', and filled part of it' * bool(filled)}."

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
