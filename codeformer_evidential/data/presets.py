"""Kinds of damage as ranges, and one face's draw from them. Imports no torch."""

import math
import random
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

from ..core.errors import SettingsError

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True, slots=True)
class Preset:
    """Every range is drawn uniformly."""

    blur: Range
    """Gaussian sigma in pixels."""

    shrink: Range
    noise: Range
    """Gaussian sigma on the 0–255 scale."""

    quality: Range
    saves: tuple[int, int] = (1, 1)
    """How many times the picture is saved as a JPEG."""

    grain: bool = False
    """The noise is the same in all channels, as in film."""

    plain: float = 0.0
    """Share of faces that are only shrunk, with anti-aliasing."""


PRESETS = {
    "heavy": Preset(blur=(1, 15), shrink=(4, 30), noise=(0, 20), quality=(30, 80)),
    "mild": Preset(blur=(0.1, 10), shrink=(1, 12), noise=(0, 15), quality=(60, 100)),
    "light": Preset(blur=(0.1, 2), shrink=(1, 5), noise=(0, 6), quality=(70, 100), plain=0.5),
    "old": Preset(blur=(0.8, 6), shrink=(1.5, 6), noise=(3, 18), quality=(40, 90), saves=(2, 3), grain=True),
}

DamageKind = Literal[
    "heavy", "mild", "light", "old", "mixed",
    "shake", "defocus", "ghosting", "halftone", "paper", "dust", "cracks", "fading", "exposure", "noise",
    "smear", "sharpened", "bleed", "scanlines", "dither", "pixelated", "jpeg", "wavelet", "video",
]  # fmt: skip

RESTORATION_KINDS: tuple[str, ...] = get_args(DamageKind)
"""What a restorer should undo: the presets, a stack of real faults, and each of those faults alone."""

FAULTS = RESTORATION_KINDS[len(PRESETS) + 1 :]

KINDS = (*RESTORATION_KINDS, "strokes", "faded")
"""All that training can draw. The last two are for `inpaint` and `colorize`."""


_MOST_SHRINK = {"halftone": 1.5, "paper": 1.5, "dust": 2.0, "cracks": 2.0, "fading": 5.0, "exposure": 5.0}
_MOST_SHRINK |= {"sharpened": 5.0, "jpeg": 4.0}
"""3 for the others. A print's flaws show only in a fine scan, and tone alone leaves nothing to restore."""


class Effect(NamedTuple):
    severity: float
    """From 0, slight, to 1, severe."""

    seed: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Damage:
    """All that happens to one face."""

    shrink: float
    antialias: bool = False
    blur: tuple[float, float, float] | None = None
    """The two sigmas and the angle of the first."""

    noise: float = 0.0
    noise_seed: int = 0
    grain: bool = False
    qualities: tuple[int, ...] = ()
    effects: dict[str, Effect] = field(default_factory=dict)
    enlarge: str = "bilinear"
    monochrome: bool = False
    """The face is grey or toned, and gets no coloured flaws."""

    stroke_seed: int | None = None
    fading_seed: int | None = None


def draw_damage(name: str, seed: int, monochrome: bool = False) -> Damage:
    return replace(_draw(name, seed), monochrome=bool(monochrome))


def _draw(name: str, seed: int) -> Damage:
    if name == "strokes":
        return Damage(shrink=1, stroke_seed=seed)
    if name == "faded":
        choice = random.Random(f"faded {seed}")
        return replace(_draw(choice.choice(list(PRESETS)), seed), fading_seed=choice.getrandbits(32))
    if name == "mixed" or name in FAULTS:
        return _draw_faults(name, random.Random(f"{name} {seed}"))
    if name not in PRESETS:
        raise SettingsError(f"The damage preset is {name!r}, but must be one of {', '.join(KINDS)}.")
    preset, draw = PRESETS[name], random.Random(seed)
    shrink = draw.uniform(*preset.shrink)
    if draw.random() < preset.plain:
        return Damage(shrink=shrink, antialias=True)
    sigma = draw.uniform(*preset.blur)
    across = sigma if draw.random() < 0.5 else draw.uniform(*preset.blur)
    return Damage(
        shrink=shrink,
        blur=(sigma, across, draw.uniform(-math.pi, math.pi)),
        noise=draw.uniform(*preset.noise),
        noise_seed=draw.getrandbits(32),
        grain=preset.grain,
        qualities=tuple(int(draw.uniform(*preset.quality)) for _ in range(draw.randint(*preset.saves))),
    )


def _draw_faults(name: str, draw: random.Random) -> Damage:
    """The faults, in a picture that may also be small, slightly noisy and saved as a JPEG."""
    names = draw.sample(FAULTS, draw.randint(2, 4)) if name == "mixed" else [name]
    # The more faults there are, the slighter each.
    effects = {x: Effect(draw.random() * 0.85 ** (len(names) - 1), draw.getrandbits(62)) for x in names}
    most_shrink = min(_MOST_SHRINK.get(x, 3.0) for x in names) * (2.5 if name == "mixed" else 1)
    damage = Damage(
        shrink=most_shrink ** draw.random(),
        antialias=True,
        noise=max(0.0, draw.uniform(-3, 5)),
        noise_seed=draw.getrandbits(32),
        qualities=(draw.randint(70, 95),) if draw.random() < 0.4 else (),
        effects=effects,
        enlarge=draw.choice(["bilinear", "bicubic"]),
    )
    if "halftone" in names or "paper" in names or "fading" in names:
        sigma = draw.uniform(0.5, 3)
        damage = replace(damage, blur=(sigma, sigma, 0.0), grain=True)
    if effect := effects.pop("pixelated", None):
        damage = replace(damage, shrink=2.5 * 7**effect.severity, enlarge="nearest-exact")
    if effect := effects.pop("jpeg", None):
        damage = replace(damage, qualities=(*damage.qualities, round(45 / 9**effect.severity)))
    return damage
