"""A small network that knows aligned faces: whether a crop shows one, and where its head ends."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.files import shipped
from ..core.tensors import to_batch
from ..core.weights import tensors_in
from ..media import to_uint8
from .alignment import CROP_SIZE, fit_alignment
from .detection import Detection
from .geometry import chain, warp, zoom

SIDE = 64
WEIGHTS_FILE = "verifier.safetensors"


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.halve = _layer(inputs, outputs, 2)
        self.residuals = nn.ModuleList(_layer(outputs, outputs) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        x = self.halve(x)
        for residual in self.residuals:
            x = x + residual(x)
        return x


class Verifier(nn.Module):
    """Takes (B, 3, 64, 64) RGB in [−1, 1]. Exposure, contrast and colour cast make no difference to it."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_Stage(3, 16, 0), _Stage(16, 32, 1), _Stage(32, 64, 2), _Stage(64, 96, 2)])
        self.face = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(96, 1, 4))
        self.up = nn.ModuleList([_layer(96, 64), _layer(64, 32)])
        self.head = nn.Sequential(nn.Conv2d(32, 4, 3, padding=1), nn.PixelShuffle(2))

    def encode(self, images: Tensor) -> list[Tensor]:
        x = images - images.mean((2, 3), keepdim=True)
        x, maps = x / (x.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.02), []
        for stage in self.down:
            maps.append(x := stage(x))
        return maps

    def face_logits(self, maps: Sequence[Tensor]) -> Tensor:
        """(B,): the log-odds of an upright human face."""
        return self.face(maps[-1]).flatten()

    def head_logits(self, maps: Sequence[Tensor]) -> Tensor:
        """(B, 32, 32): the log-odds that each place is head, with its hair, ears and beard."""
        x = maps[-1]
        for layer, finer in zip(self.up, maps[-2:0:-1], strict=True):
            x = F.interpolate(layer(x), scale_factor=2) + finer
        return self.head(x)[:, 0]


@cache
def bundled_verifier() -> Verifier:
    """On the CPU, where a face takes about a millisecond."""
    with torch.random.fork_rng([]):
        network = Verifier()
    with tensors_in(shipped("weights") / "faces" / WEIGHTS_FILE, "the face verifier") as tensors:
        network.load_state_dict(tensors)
    return network.eval()


def thumbnail(pixels: np.ndarray, face: Detection, side: int = SIDE) -> np.ndarray:
    """RGB uint8: the aligned crop, reduced to `side`."""
    to_small = chain(fit_alignment(face.landmarks), zoom(side / CROP_SIZE))
    return to_uint8(warp(pixels, to_small, (side, side)))


@torch.inference_mode()
def face_odds(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """(N,): the log-odds that each is a human face, the right way up."""
    network = bundled_verifier()
    return network.face_logits(network.encode(to_batch(thumbnails))).numpy()


@torch.inference_mode()
def head_odds(crop: np.ndarray) -> np.ndarray:
    """(32, 32) float32: where a 512×512 RGB uint8 crop shows the head, as log-odds."""
    network, small = bundled_verifier(), warp(crop, zoom(SIDE / CROP_SIZE), (SIDE, SIDE))
    return network.head_logits(network.encode(to_batch([small])))[0].numpy()
