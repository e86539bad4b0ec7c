"""What `calibrate` can be told. Imports no torch."""

from dataclasses import dataclass

from ...core.errors import SettingsError
from ...core.options import check_options, option
from ...evaluation.settings import DAMAGE_KINDS

PROCESSED = "streaked", "smoothed", "recoded", "haloed"
"""The kinds of `damage.processed`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CalibrationSettings:
    level: float = option(0.9, "The share of pixels whose error the bound covers.", low=0.5, high=0.999)
    damage: str = option(
        "heavy,mild,light,old,faults,streaked,smoothed,recoded,haloed",
        "The kinds of damage for which the bound is guaranteed; faults is any one real fault.",
    )
    leave_out: str = option(
        "", "Kinds of damage to keep out of the fit, to test how it carries over to others."
    )
    examples: int | None = option(
        None, "Restorations to fit the map on; each holds 0.8 MB. Default: 4 a face, up to 3,000.", low=1
    )
    epochs: int = option(24, "Passes over those restorations.", low=1)
    fresh: bool = option(False, "Fit from nothing, which takes hundreds of faces, not from the bundled fit.")
    signals: bool = option(True, "Let the map use the evidential signals, beside the pictures.")
    seed: int = option(0, "Seed of the split, the damage and the fit.", low=0, high=2**32 - 1)

    def __post_init__(self) -> None:
        check_options(self)
        for name, kinds in ("damage", self.kinds or [""]), ("leave_out", self.left_out):
            if not set(kinds) <= set(known := (*DAMAGE_KINDS, "faults", *PROCESSED)):
                raise SettingsError(
                    f"{name} is {getattr(self, name)!r}, but must be some of {','.join(known)}."
                )

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(self.damage.replace(",", " ").split()))

    @property
    def left_out(self) -> list[str]:
        return self.leave_out.replace(",", " ").split()
