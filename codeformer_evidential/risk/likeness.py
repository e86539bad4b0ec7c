"""Two measures that are blind to tone: how far faces differ, and how much of one its input does not explain.

Pictures are (B, 3, 512, 512) RGB on the 0–255 scale, and maps (B, 1, 128, 128).
"""

import torch.nn.functional as F
from torch import Tensor

from ..core.filters import blurred, deviation, luma, mean, pooled
from .draft import MAP_SIZE

STRANGERS = 0.75
"""The usual `distance` between two people's aligned faces."""


def inner(maps: Tensor) -> Tensor:
    """From brows to chin and from cheek to cheek."""
    return maps[..., 44:108, 36:92]


def _grey(faces: Tensor) -> Tensor:
    return luma(pooled(faces, MAP_SIZE))


def dissimilarity(one: Tensor, other: Tensor) -> Tensor:
    """0 where the shapes agree and 1 where they are unrelated, at the scale of eyelids, nostrils and lips."""
    bands = (blurred(grey, 1.0) - blurred(grey, 3.0) for grey in map(_grey, (one, other)))
    x, y = (band / (deviation(inner(band)) + 0.05) for band in bands)
    return blurred((x - y).square(), 2.0) / (blurred(x.square() + y.square(), 2.0) + 0.2)


def distance(dissimilarities: Tensor) -> Tensor:
    """(B,): over the inner face."""
    return mean(inner(dissimilarities)).flatten()


def likeness_of(distances: Tensor) -> Tensor:
    """1 for the true face, and 0 for one that is as far from it as a stranger's."""
    return 1 - (distances / STRANGERS).clamp(0, 1).sqrt()


def invention(crops: Tensor, results: Tensor) -> Tensor:
    """From 0 to 1: the share of the result's local structure that the input does not explain.

    A sharpened edge follows the input's, so it scores low however far its pixels have moved. An eye that is
    drawn into a plain socket scores high.
    """
    x, y = ((grey - mean(grey)) / deviation(grey).clamp(min=4) for grey in map(_grey, (crops, results)))

    def covariance(a: Tensor, b: Tensor) -> Tensor:
        return blurred(a * b, 3.0) - blurred(a, 3.0) * blurred(b, 3.0)

    # The input with each of its edges made steep: every pixel goes towards the nearer of its local extremes.
    high, low = F.max_pool2d(x, 9, 1, 4), -F.max_pool2d(-x, 9, 1, 4)
    steep = low + (high - low) * (10 * ((x - low) / (high - low + 1e-3) - 0.5)).sigmoid()
    own = covariance(y, y).clamp(min=0)
    plain, steepened = (
        covariance(z, y).clamp(min=0).square() / (covariance(z, z).clamp(min=0) + 1e-4) for z in (x, steep)
    )
    return (blurred(own - plain.maximum(steepened), 2.5) / (blurred(own, 2.5) + 0.02)).clamp(0, 1)
