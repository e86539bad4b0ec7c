"""Windows of worn scans, from clean photos and from real prints whose damage is labelled."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from .prints import blur, each_channel, grain_field, restyled, spread, stored, toned, window, with_details
from .wear import worn

DAMAGE, UNSURE = 255, 128
"""In a label."""


@dataclass(frozen=True, slots=True)
class Labelled:
    pixels: np.ndarray
    label: np.ndarray

    def window(self, side: int, rng: Generator, on_damage: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A turned and stretched part, and where it is damaged and where unsure."""
        places = np.argwhere(self.label[::4, ::4] == DAMAGE) * 4
        centre = rng.uniform(0.15, 0.85, 2) * self.label.shape
        if on_damage and len(places):
            centre = rng.normal(rng.choice(places), side / 5)
        zoom = spread(rng, 0.6, 1.5) if rng.random() < 0.75 else spread(rng, 0.35, 0.6)
        angles = np.array([rng.normal(0, 4), 90 * rng.integers(4), rng.uniform(0, 360)])
        angle = rng.choice(angles, p=[0.6, 0.2, 0.2])
        move = cv2.getRotationMatrix2D((0, 0), float(angle), zoom)
        move[:, 0] *= rng.choice([-1, 1]) * spread(rng, 0.85, 1.18)
        move[:, 2] = side / 2 - move[:, :2] @ centre[::-1]
        pixels = blur(self.pixels, 0.4 / zoom) if zoom < 0.65 else self.pixels
        picture, damaged, unsure = (
            cv2.warpAffine(x, move, (side, side), borderMode=cv2.BORDER_REFLECT)
            for x in (pixels, *(cv2.inRange(self.label, (n,), (n,)) for n in (DAMAGE, UNSURE)))
        )
        return picture / np.float32(255), damaged > 100, unsure > 0


def clean_print(photo: np.ndarray, side: int, rng: Generator, details: float) -> np.ndarray:
    """Old prints are mostly soft. `details` is the share that gets something that looks like wear."""
    zoom = rng.choice([1, spread(rng, 0.5, 1), spread(rng, 1, 2.5)], p=[0.2, 0.35, 0.45])
    clean = window(photo, side, zoom, rng)
    if rng.random() < details:
        clean = with_details(clean, rng)
    if (focus := rng.random()) < 0.5:
        clean = blur(clean, spread(rng, 0.4, 1.8))
    elif focus < 0.6:
        clean = clean + rng.uniform(0.3, 1.2) * (clean - blur(clean, 1.0))
    clean = restyled(clean, rng)
    if rng.random() < 0.4:
        clean = clean + spread(rng, 0.003, 0.04) * grain_field(rng, side, rng.choice([0, 0.6, 1.2]), 0)
    return clean


def with_real_marks(clean: np.ndarray, source: Labelled, rng: Generator) -> np.ndarray:
    """Each mark keeps the opacity that it has against its surroundings on its own print."""
    picture, damaged, _ = source.window(len(clean), rng, on_damage=True)
    marks = cv2.dilate(damaged.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)
    known = blur(1 - marks, 3.5)
    under = blur(picture * each_channel(1 - marks), 3.5) / each_channel(known + 1e-4)
    level, shown = (cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) for x in (under, picture))
    opacity = np.where(shown > level, (shown - level) / (1.05 - level), (level - shown) / (level + 0.05))
    # Nothing is known of what lay under a wide mark, so it is opaque.
    opacity = np.maximum(opacity, 2 - 10 * known).clip(0, 1)
    lifted = picture + each_channel(1 - opacity) * (clean - under)
    return clean + each_channel(blur(marks, 0.7)) * (lifted - clean)


def worn_pair(
    clean: np.ndarray, source: Labelled | None, layers: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A scan with the marks of `source` and drawn ones, the scan without, and how much they change it."""
    marked = with_real_marks(clean, source, rng) if source else clean
    for _ in range(layers):
        marked = worn(marked, rng)
    # One seed, so that both are copied alike.
    seed = rng.integers(2**62)
    marked, clean = (copied(x, np.random.default_rng(seed)) for x in (marked, clean))
    change = np.maximum.reduce(cv2.split(cv2.absdiff(marked, clean)))
    return *(scanned(x, np.random.default_rng(seed + 1)) for x in (marked, clean)), change  # type: ignore[return-value]


def copied(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """A copy may be grey, flat or soft, marks and all, so that they cannot be known by colour or edge."""
    if rng.random() < 0.4:
        picture = toned(picture, rng)
    if rng.random() < 0.5:
        low, high = 0.3 * rng.random() ** 2, 1.05 - 0.45 * rng.random() ** 2
        ramp = np.linspace(0, 1, 256)[:, None, None] ** rng.lognormal(rng.normal(0, 0.25), 0.06, 3)
        levels = cv2.convertScaleAbs(picture.clip(0, 1), alpha=255)
        picture = cv2.LUT(levels, (low + (high - low) * ramp).astype(np.float32))
    return blur(picture, rng.uniform(0.4, 1.2)) if rng.random() < 0.2 else picture


def scanned(picture: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.3:
        picture = picture + spread(rng, 0.003, 0.025) * grain_field(rng, len(picture), 0, rng.random() < 0.3)
    return stored(picture, int(rng.uniform(40, 98)) if rng.random() < 0.4 else None)
