"""Undoing fading with a tone curve for each channel."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.tensors import require_finite
from ...models.repair import FadingEstimator, apply_curves
from .tiles import Bundled, as_pixels

_DOUBTFUL, _FADED = 0.5, 0.95
"""Between these probabilities that a photo is faded, the curves go from none to whole."""

_KNEE = 0.02
"""How far from black and white a curve bends, in place of being cut off."""


def _estimate(estimator: Bundled[FadingEstimator], pixels: np.ndarray) -> tuple[Tensor, Tensor, float, bool]:
    """The sampled pixels (3, N), the curves' knots (4, 7), their strength, and whether it is monochrome."""
    side = FadingEstimator.SIDE
    rows, columns = (
        ((np.arange(2 * side) + 0.5) * length / (2 * side)).astype(int) for length in pixels.shape[:2]
    )
    grid = pixels[rows[:, None], columns]
    samples = estimator.tensor(np.stack([grid[::2, ::2], grid[1::2, ::2], grid[::2, ::-2], grid[1::2, ::-2]]))
    with torch.inference_mode():
        knots, logits = (each.mean(0).cpu() for each in estimator.network(samples))
    require_finite(knots)
    faded, monochrome = logits.sigmoid().tolist()
    strength = min(1, max(0, (faded - _DOUBTFUL) / (_FADED - _DOUBTFUL)))
    grey = np.array_equal(grid[..., :2], grid[..., 1:])
    return samples.transpose(0, 1).flatten(1).cpu(), knots, strength, grey or monochrome > 0.5


def tone_curves(estimator: Bundled[FadingEstimator], pixels: np.ndarray, levels: int) -> np.ndarray | None:
    """(levels, 3): what each value becomes, in [−1, 1]. None for a photo that is not faded."""
    samples, knots, strength, monochrome = _estimate(estimator, pixels)
    if not strength:
        return None
    values = torch.linspace(-1, 1, levels).expand(3, -1)
    if monochrome:
        # Each channel moves as far as the brightness that goes with its value, which keeps the tone.
        (spread, mean), (grey_spread, grey_mean) = (
            torch.std_mean(each, -1, keepdim=True) for each in (samples, samples.mean(0))
        )
        grey = grey_mean + (values - mean) * (grey_spread + 0.01) / (spread + 0.01)
        curves = values + apply_curves(knots[None, 3:], grey[None])[0] - grey
    else:
        curves = apply_curves(knots[None, :3], values[None])[0]
    curves = F.softplus(curves + 1, 1 / _KNEE) - F.softplus(curves - 1, 1 / _KNEE) - 1
    return torch.lerp(values, curves, strength).cummax(1).values.T.numpy()


def unfade(estimator: Bundled[FadingEstimator], pixels: np.ndarray) -> np.ndarray:
    curves = tone_curves(estimator, pixels, np.iinfo(pixels.dtype).max + 1)
    if curves is None:
        return pixels
    table = np.ascontiguousarray(as_pixels(curves, pixels))
    if pixels.dtype == np.uint8:
        return cv2.LUT(pixels, table[:, None])
    result = np.empty_like(pixels)
    for channel in range(3):
        for row, new in zip(pixels[..., channel], result[..., channel], strict=True):
            new[:] = table[:, channel][row]
    return result


def looks_faded(estimator: Bundled[FadingEstimator], pixels: np.ndarray) -> bool:
    return _estimate(estimator, pixels)[2] == 1
