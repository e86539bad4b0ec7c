"""Restorations with a known error, varied enough that a map fitted on them holds at any setting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ...data.pairs import damaged, read_face, toned
from ...faces.alignment import CROP_SIZE, TEMPLATE
from ...restore.restorer import Restorer
from ...restore.settings import Settings
from ...risk.features import head_inputs, pixel_error, pooled

_DAMAGE_SHARES = {"heavy": 0.33, "mild": 0.13, "light": 0.17, "old": 0.08, "small": 0.24, "none": 0.05}
_FILTERS = Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
# With few smudges the head takes every smooth patch for an easy one, and blurring the eyes lowers their risk.
_SMUDGED_SHARE = 0.33


@dataclass(frozen=True, slots=True)
class Example:
    picture: np.ndarray
    signals: np.ndarray
    settings: np.ndarray
    mean_error: np.ndarray
    """(128, 128)."""

    pixel_errors: np.ndarray
    """(4, 128, 128): of four of the pixels in each cell."""


def draw_examples(
    restorer: Restorer, faces: Sequence[Path], numbers: Iterable[int], base: Settings, seed: int
) -> list[Example]:
    return [
        draw_example(restorer, read_face(faces[n % len(faces)]), base, np.random.default_rng([seed, n]))
        for n in numbers
    ]


def draw_example(restorer: Restorer, clean: np.ndarray, base: Settings, rng: np.random.Generator) -> Example:
    clean = np.ascontiguousarray(clean[:, :: rng.choice([1, -1])])
    if rng.random() < 0.1:
        clean = toned(clean, int(rng.integers(2**32)))
    if rng.random() < 0.02:
        clean = np.ascontiguousarray(np.rot90(clean, int(rng.integers(1, 4))))
    damage = str(rng.choice(list(_DAMAGE_SHARES), p=list(_DAMAGE_SHARES.values())))
    crop = _spoiled_in_part(clean, rng) if rng.random() < (0.6 if damage == "none" else 0.08) else clean
    if damage != "none":
        crop = _shrunk(crop, rng) if damage == "small" else damaged(crop, damage, int(rng.integers(2**32)))
        crop = _spoiled_in_part(crop, rng) if rng.random() < _SMUDGED_SHARE else crop
    draft = restorer.pipeline.draft(crop, _drawn_settings(base, rng))
    if rng.random() < 0.12:
        draft = replace(draft, amount=draft.amount * _drawn_amount(rng))
    picture, signals, settings = head_inputs(draft)
    error = pixel_error(draft.blended(), clean)
    some = np.stack([error[row::4, column::4] for row, column in ((0, 1), (1, 3), (2, 0), (3, 2))])
    return Example(picture.astype(np.float16), signals, settings, pooled(error), some.astype(np.float16))


def _shrunk(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A face that is only small, as most in group photos are."""
    side = round(CROP_SIZE / rng.uniform(2, 6.5))
    small = Image.fromarray(face).resize((side, side), _FILTERS[rng.integers(len(_FILTERS))])
    return cv2.resize(np.asarray(small), (CROP_SIZE, CROP_SIZE))


def _drawn_settings(base: Settings, rng: np.random.Generator) -> Settings:
    if rng.random() < 0.7:
        return base
    return replace(
        base,
        fidelity_weight=float(np.clip(rng.uniform(-0.3, 1.1), 0, 1)),
        top_t=int(rng.choice([1, 1, 2, 5, 10, 10, 32])),
        keep_sharp=bool(rng.random() < 0.7),
    )


def _drawn_amount(rng: np.random.Generator) -> np.ndarray:
    """Even, as `strength` makes it, or varying over the face, as `cautious` does."""
    side = int(rng.choice([1, 6]))
    coarse = rng.uniform(-0.2, 1.2, (side, side)).astype(np.float32)
    return np.clip(cv2.resize(coarse, (CROP_SIZE, CROP_SIZE)), 0, 1)


def _spoiled_in_part(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With a part blurred or covered, most often near the eyes, nose or mouth."""
    landmarks = TEMPLATE[rng.integers(len(TEMPLATE), size=2)].mean(0)
    x, y = (landmarks + rng.normal(0, rng.choice([8, 90]), 2)).astype(int).tolist()
    across, down = int(rng.integers(30, 150)), int(rng.integers(18, 70))
    mask: np.ndarray = np.zeros(face.shape[:2], np.float32)
    if rng.random() < 0.6:
        cv2.rectangle(mask, (x - across, y - down), (x + across, y + down), 1, -1)
    else:
        cv2.ellipse(mask, (x, y), (across, down), rng.normal(0, 25), 0, 360, 1, -1)
    mask = cv2.GaussianBlur(mask, (0, 0), rng.choice([0.3, 0.3, 5]))
    if rng.random() < 0.75:
        cover = cv2.GaussianBlur(face, (0, 0), rng.uniform(2, 14))
    else:
        colours = [
            (0, 0, 0),
            (255, 255, 255),
            (rng.integers(256),) * 3,
            rng.integers(256, size=3),
            face[300, 180],
        ]
        cover = np.full_like(face, colours[rng.integers(len(colours))])
    return cv2.blendLinear(cover, face, mask, 1 - mask)
