"""Restorations with a known error, varied enough that a map fitted on them holds at any setting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...core.filters import as_planes
from ...data.pairs import damaged_pair, toned
from ...data.presets import FAULTS
from ...faces.alignment import CROP_SIZE, TEMPLATE
from ...media.masks import read_mask
from ...restore.pipeline import Pipeline
from ...restore.settings import Settings
from ...risk.draft import Draft, pixel_error, pooled
from ...risk.features import contrast_of, inputs_of
from ...risk.likeness import dissimilarity
from .damage import losses, processed
from .settings import PROCESSED

ORDINARY = {"heavy": 0.17, "mild": 0.08, "light": 0.05, "old": 0.04, "small": 0.1, "none": 0.03}
"""The damage that the network was trained on, and its share of the examples. Real faults have the rest."""

_FILTERS = Image.Resampling.BOX, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
# With few smudges the head takes every smooth patch for an easy one, and blurring the eyes lowers their risk.
_SMUDGED_SHARE = 0.45
_FADED_SHARE, _HOLED_SHARE = 0.25, 0.25


@dataclass(frozen=True, slots=True)
class Example:
    """Errors are in the face's own contrast."""

    picture: Tensor
    signals: Tensor
    settings: Tensor
    mean_error: Tensor
    """(1, 128, 128)."""

    pixel_errors: Tensor
    """(1, 4, 128, 128): of four of the pixels in each cell."""

    dissimilarity: Tensor


def draw_kind(rng: np.random.Generator, left_out: Sequence[str], ordinary: float = 1.0) -> str:
    """`ordinary` scales the shares of those kinds. A mix may hold any fault, so it is left out too."""
    # Faults that blur are the commonest, and the hardest to tell from the network's own damage.
    faults = [
        *FAULTS,
        "shake",
        "shake",
        "defocus",
        "defocus",
        "sharpened",
        "pixelated",
        "halftone",
        *PROCESSED * 3,
    ]
    faults = [kind for kind in faults + ["mixed"] * 5 * (not left_out) if kind not in left_out]
    shares = {kind: ordinary * share for kind, share in ORDINARY.items() if kind not in left_out}
    rest = 1 - sum(shares.values())
    return str(rng.choice([*shares, *faults], p=[*shares.values(), *[rest / len(faults)] * len(faults)]))


def pair_of(clean: np.ndarray, kind: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The damaged face and its target."""
    if kind in PROCESSED:
        return processed(clean, kind, np.random.default_rng(seed)), clean
    return damaged_pair(clean, kind, seed)


def with_losses(pipeline: Pipeline, crop: np.ndarray, settings: Settings, lost: np.ndarray | None) -> Draft:
    """Its draft once what is `lost` has been painted out, and filled as a user's mask is."""
    if lost is not None:
        crop, settings = (
            np.where(lost[..., None], np.uint8(255), crop),
            replace(settings, scratch_mask=read_mask(lost)),
        )
    return pipeline.draft(crop, settings)


def draw_pair(clean: np.ndarray, kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """As `pair_of`, of a face that may be mirrored, toned or faded."""
    clean = np.ascontiguousarray(clean[:, :: rng.choice([1, -1])])
    if rng.random() < 0.12:
        clean = toned(clean, int(rng.integers(2**32)))
    if kind in ("none", "small"):
        crop = _shrunk(clean, rng) if kind == "small" else clean
    else:
        crop, clean = pair_of(clean, kind, int(rng.integers(2**32)))
    if rng.random() < _FADED_SHARE:
        contrast = rng.uniform(0.25, 0.9)
        black = (1 - contrast) * rng.uniform(0, 255)
        crop, clean = (cv2.convertScaleAbs(x, alpha=contrast, beta=black) for x in (crop, clean))
    return crop, clean


@torch.no_grad()
def draw_example(
    pipeline: Pipeline, clean: np.ndarray, kind: str, base: Settings, rng: np.random.Generator
) -> Example:
    if rng.random() < 0.01:
        clean = np.ascontiguousarray(np.rot90(clean, int(rng.integers(1, 4))))
    lost = losses(rng.choice(["holes", "holes", "features"]), rng) if rng.random() < _HOLED_SHARE else None
    # A cracked print is often sharp.
    crop, clean = draw_pair(clean, "none" if lost is not None and rng.random() < 0.2 else kind, rng)
    if lost is None and rng.random() < (
        0.6 if kind == "none" else _SMUDGED_SHARE if kind in ORDINARY else 0.04
    ):
        crop = _spoiled_in_part(crop, rng)
    draft = with_losses(pipeline, crop, _drawn_settings(base, rng), lost)
    if rng.random() < 0.08:
        draft = replace(draft, amount=draft.amount * _drawn_amount(rng))
    (picture, signals, settings), restored = inputs_of(draft), draft.blended()
    error = pixel_error(restored, clean) / float(contrast_of(as_planes(draft.crop)))
    some = np.stack([error[row::4, column::4] for row, column in ((0, 1), (1, 3), (2, 0), (3, 2))])
    maps = (
        torch.tensor(pooled(error)),
        torch.tensor(some),
        dissimilarity(as_planes(restored), as_planes(clean))[0],
    )
    return Example(picture.half(), signals, settings, *(each.half()[None] for each in maps))


def _shrunk(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A face that is only small, as most in group photos are."""
    side = round(CROP_SIZE / rng.uniform(2, 6.5))
    small = Image.fromarray(face).resize((side, side), _FILTERS[rng.integers(len(_FILTERS))])
    return cv2.resize(np.asarray(small), (CROP_SIZE, CROP_SIZE))


def _drawn_settings(base: Settings, rng: np.random.Generator) -> Settings:
    if rng.random() < 0.78:
        return base
    return replace(
        base,
        fidelity_weight=float(np.clip(rng.uniform(-0.3, 1.1), 0, 1)),
        top_t=int(rng.choice([1, 1, 2, 5, 10, 10, 32])),
        keep_sharp=bool(rng.random() < 0.7),
        prepare=bool(rng.random() < 0.6),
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
