"""What `evaluate` can be told. Imports no torch."""

from dataclasses import dataclass

from ..core.options import check_options, option
from ..data.presets import RESTORATION_KINDS, DamageKind

DAMAGE_KINDS = RESTORATION_KINDS


@dataclass(frozen=True, kw_only=True, slots=True)
class EvaluationSettings:
    degraded: str = option("", "Damaged copies, named as the clean faces. Default: made with --damage.")
    damage: DamageKind = option("heavy", "The damage to make.")
    seed: int = option(0, "Seed of the damage.", low=0, high=2**32 - 1)
    limit: int | None = option(None, "Use only the first faces, by name.", low=1)
    sweep: bool = option(False, "Also vary t, the vacuity threshold and the weights of the blend.")
    probes: bool = option(False, "Also blur and cover the eyes, and turn each face upside down.")
    non_faces: str = option("", "A folder of pictures with no face, to be told from the damaged faces.")
    teacher: str = option("", "The Stage I weights that label faces for code accuracy. Default: --weights.")
    lpips: str = option("", "torchvision's VGG-16 weights, for LPIPS. Default: those in torch's cache.")
    identity: str = option("", "An ArcFace network as ONNX, for identity similarity.")

    def __post_init__(self) -> None:
        check_options(self)
