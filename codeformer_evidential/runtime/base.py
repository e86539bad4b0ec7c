"""What the pipeline needs of whatever restores a crop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from ..models import Checkpoint, CodeFormer, InferenceDefaults, Prediction
from ..risk import Calibration


@dataclass(frozen=True, kw_only=True, slots=True)
class Decoding(InferenceDefaults):
    alternatives: int = 0
    """Other plausible faces to draw. Asked only of a runtime that has `stages`."""

    seed: int = 0


@dataclass(frozen=True, slots=True)
class Decoded:
    face: np.ndarray
    """(512, 512, 3) RGB in [0, 255]."""

    signals: np.ndarray | None = None
    """(len(SIGNALS), 16, 16) float32, if the network has opinions."""

    alternatives: tuple[np.ndarray, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelInfo:
    sha256: str = ""
    """Of the weights. A folder job restores again what was done with others."""

    defaults: InferenceDefaults = field(default_factory=InferenceDefaults)
    vacuity_trained: bool = False
    calibration: Calibration | None = None

    as_codeformer: bool = False
    """The weights expect CodeFormer's alignment and border."""

    draws_holes: bool = False
    """The weights draw whatever is painted in `data.holes.HOLE_COLOUR`."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, sha256: str) -> Self:
        values, tensors = checkpoint.calibration, checkpoint.calibration_tensors
        return cls(
            sha256=sha256,
            defaults=checkpoint.defaults,
            vacuity_trained=checkpoint.read_out != "softmax",
            as_codeformer=checkpoint.read_out == "softmax" and not checkpoint.provenance,
            draws_holes=checkpoint.draws_holes,
            calibration=None if values is None else Calibration.load(values, tensors, checkpoint.name),
        )


class Stages(Protocol):
    """A CodeFormer in two halves, so that encodings can be kept, or fused between frames."""

    @property
    def network(self) -> CodeFormer: ...

    def encode(self, crops: Sequence[np.ndarray]) -> Prediction: ...

    def decode(self, prediction: Prediction, decoding: Decoding) -> list[Decoded]: ...


class Runtime(ABC):
    """Only `run` is required. The attributes declare what else it has. Threads may share one."""

    description = "its own runtime"
    info = ModelInfo()
    stages: Stages | None = None

    batch_size = 1
    shares_batches = False
    """Whether faces from several photos should be run together, as on a GPU."""

    @abstractmethod
    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterable[Decoded]:
        """One result for each (512, 512, 3) RGB uint8 crop, in order."""
