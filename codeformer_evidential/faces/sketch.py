"""Sketching a lost eye, brow, nose or mouth from the rest of the face, for the network to finish.

Aligned faces are taken as one Gaussian. The sketch is its mean, given what is left near the hole and near the
hole's mirror image.
"""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core.files import shipped
from ..core.weights import tensors_in
from .geometry import smoothstep

WEIGHTS_FILE = "sketch.safetensors"

_WINDOW = np.s_[152:440, 96:416]
_CELLS = 80, 72
"""Across and down the window."""

_EVEN, _ODD = 384, 256
"""Components that a mirror leaves as they are, and that it negates. Half of each is stored."""

_NOISE, _REACH = 0.3, 4.0
"""What the Gaussian cannot explain, in the face's contrast, and how far from a hole it looks, in cells."""


def _planes(crop: np.ndarray) -> np.ndarray:
    small = cv2.resize(crop[_WINDOW], _CELLS, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small.astype(np.float32), cv2.COLOR_RGB2YCrCb)


def _levels(planes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean colour and the contrast, which the Gaussian leaves out."""
    return planes[known].mean(0), float(planes[known][:, 0].std()) + 1


def fit_gaussian(faces: Iterable[np.ndarray]) -> dict[str, Tensor]:
    """What the file holds, from clean 512×512 faces and their mirror images."""
    rng, everywhere, samples = np.random.default_rng(0), np.ones(_CELLS[::-1], bool), []
    for planes in map(_planes, faces):
        colour, contrast = _levels(planes, everywhere)
        # Holes make both a little uncertain.
        samples.append(
            (planes - colour) / contrast * rng.lognormal(0, 0.08) + rng.normal(0, (0.08, 0.02, 0.02))
        )
    stacked, half = torch.tensor(np.array(samples, np.float32)), _CELLS[0] // 2
    left, right = stacked[:, :, :half], stacked.flip(2)[:, :, :half]
    mean = (left + right).mean(0) / 2
    # Components are spent on the features, not on hair and background.
    y, x = np.ogrid[: _CELLS[1], :half]
    eye, mouth = np.hypot((x - 24) / 16, (y - 20) / 13), np.hypot((x - 40) / 22, (y - 50) / 20)
    focus = torch.tensor(1 - 0.75 * smoothstep(np.minimum(eye, mouth), 0.7, 1.3)).float()[..., None]
    components = []
    for part, count in ((left + right) / 2 - mean, _EVEN), ((left - right) / 2, _ODD):
        torch.manual_seed(0)
        scores = torch.svd_lowrank((part * focus).flatten(1), count + 64, niter=3)[0][:, :count]
        components.append(torch.tensordot(scores.T, part, 1) / len(part) ** 0.5)
    scales = (whole := torch.cat(components)).abs().amax((1, 2), True) / 127
    return {"mean": mean, "components": (whole / scales).round().char(), "scales": scales}


@cache
def _gaussian() -> tuple[Tensor, Tensor]:
    """The mean (H, W, 3) and the components (H, W, 3, K)."""
    with tensors_in(shipped("weights") / "faces" / WEIGHTS_FILE, "the Gaussian of faces") as tensors:
        mean, halves = tensors["mean"], (tensors["components"] * tensors["scales"]).movedim(0, -1)
    parity = torch.where(torch.arange(halves.shape[-1]) < _EVEN, 1, -1)
    return torch.cat([mean, mean.flip(1)], 1), torch.cat([halves, parity * halves.flip(1)], 1).contiguous()


def sketched(crop: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """The crop with a soft sketch in its `holes`, as far as they lie between brows and chin."""
    planes, within = _planes(crop), holes[_WINDOW].astype(np.float32)
    left = cv2.resize(within, _CELLS, interpolation=cv2.INTER_AREA) < 0.2
    if left.all() or not left.any():
        return crop
    colour, contrast = _levels(planes, left)
    seen = (planes - colour) / contrast
    # A grey face says nothing by its colour.
    sketch = _expected(seen, left, 2.0 * bool(np.ptp(crop[::8, ::8], axis=-1).any()))
    # What the Gaussian misses at the hole's rim is carried into it, so that no edge shows.
    missed, rim = (
        cv2.GaussianBlur(x * left[..., None], (0, 0), 1.5) for x in (seen - sketch, np.ones_like(seen))
    )
    rgb = cv2.cvtColor((sketch + missed / (rim + 0.02)) * contrast + colour, cv2.COLOR_YCrCb2RGB)
    large = cv2.resize(rgb.clip(0, 255), within.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 255)
    share = within * np.minimum(
        1, cv2.distanceTransform(np.pad(np.ones_like(within, np.uint8), 1), cv2.DIST_L1, 3)[1:-1, 1:-1] / 16
    )
    result = crop.copy()
    result[_WINDOW] = cv2.blendLinear(cv2.convertScaleAbs(large), crop[_WINDOW], share, 1 - share)
    return result


def _expected(seen: np.ndarray, left: np.ndarray, colour_weight: float) -> np.ndarray:
    mean, components = _gaussian()
    away = cv2.distanceTransform(left.view(np.uint8), cv2.DIST_L2, 3)
    near = np.exp(-np.square(np.minimum(away, away[:, ::-1]) / _REACH)) * left
    weights = torch.tensor(near[..., None] * (1, colour_weight, colour_weight)).float()
    known = components[used := weights > 0.03]
    weighted = known.T * weights[used] / _NOISE**2
    scores = torch.linalg.solve(
        weighted @ known + torch.eye(known.shape[1]), weighted @ (torch.tensor(seen) - mean)[used]
    )
    return (mean + components @ scores).numpy()
