"""The small network that notices input which is out of distribution: unlike the training faces."""

import numpy as np
import torch
from torch import Tensor, nn

from .draft import pooled

THUMBNAIL_SIZE = 64

KINDS = ("a face", "upside down or on its side", "partly covered", "not a face")


def thumbnail(crop: np.ndarray) -> Tensor:
    """(3, 64, 64) in [0, 1]."""
    return torch.from_numpy(pooled(crop, THUMBNAIL_SIZE)).permute(2, 0, 1) / 255


class OodNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def halve(inputs: int, outputs: int) -> list[nn.Module]:
            return [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

        self.layers = nn.Sequential(
            *halve(3, 16), *halve(16, 32), *halve(32, 48), *halve(48, 64), nn.Flatten()
        )
        self.classify = nn.Sequential(nn.Linear(64 * 16, 64), nn.ReLU(), nn.Linear(64, len(KINDS)))

    def forward(self, thumbnails: Tensor) -> Tensor:
        """Logits over `KINDS`. Exposure and colour cast are taken out first: old prints vary in both."""
        centred = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        levelled = centred / (centred.std((1, 2, 3), keepdim=True) + 0.02)
        return self.classify(self.layers(levelled.contiguous(memory_format=torch.channels_last)))


def strangeness(logits: Tensor) -> Tensor:
    """The log-odds that the input is anything but an upright, uncovered face."""
    return logits[..., 1:].logsumexp(-1) - logits[..., 0]
