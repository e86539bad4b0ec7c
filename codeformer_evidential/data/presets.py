"""Kinds of damage as ranges, and one face's draw from them."""

import math
import random
from dataclasses import dataclass, replace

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

KINDS = (*PRESETS, "strokes", "faded")
"""All that training can draw. The last two are for `inpaint` and `colorize`."""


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
    stroke_seed: int | None = None
    fading_seed: int | None = None


def draw_damage(name: str, seed: int, monochrome: bool = False) -> Damage:
    """A `monochrome` face gets no coloured noise."""
    if name == "strokes":
        return Damage(shrink=1, stroke_seed=seed)
    if name == "faded":
        choice = random.Random(f"faded {seed}")
        return replace(
            draw_damage(choice.choice(list(PRESETS)), seed, monochrome), fading_seed=choice.getrandbits(32)
        )
    if name not in PRESETS:
        raise SettingsError(f"The damage preset is {name!r}, but must be one of {', '.join(PRESETS)}.")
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
        grain=preset.grain or monochrome,
        qualities=tuple(int(draw.uniform(*preset.quality)) for _ in range(draw.randint(*preset.saves))),
    )
