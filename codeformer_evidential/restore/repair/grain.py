"""Removing grain, JPEG blocks and halftone dots, and enlarging what is left."""

import cv2
import numpy as np
from torch import Tensor

from ...media.picture import resize
from ...models.repair import GrainNetworks
from .tiles import Bundled, as_pixels, is_grey, patches, tiles

_PATCH = 96
_CONTEXT = 64
_DETAIL_CONTEXT = 32

_FAINT = (0.2, 0.15, 0.1)
"""Levels of grain, JPEG loss and halftone. A photo below all three is left as it is."""

_PLAIN = (0.42, 0.55, 0.25)
"""A photo above any of these looks as if it needs the repair."""


def noise_levels(networks: Bundled[GrainNetworks], pixels: np.ndarray, across: int) -> Tensor:
    """(3,): the median over some patches, so that neither a texture nor a blank margin decides."""
    with networks.running() as network:
        levels = network.estimator(networks.tensor(patches(pixels, _PATCH, across)))
    return levels.quantile(0.5, dim=0).clamp(min=0)


def _exceed(levels: Tensor, limits: tuple[float, ...]) -> bool:
    return not bool((levels <= levels.new_tensor(limits)).all())


def looks_grainy(networks: Bundled[GrainNetworks], pixels: np.ndarray) -> bool:
    return _exceed(noise_levels(networks, pixels, 3), _PLAIN)


def denoise(networks: Bundled[GrainNetworks], pixels: np.ndarray) -> np.ndarray:
    levels = noise_levels(networks, pixels, 5)
    if not _exceed(levels, _FAINT):
        return pixels
    result, grey = np.empty_like(pixels), is_grey(pixels)
    with networks.running() as network:
        for tile in tiles(pixels.shape, _CONTEXT):
            output = network.denoise(networks.tensor(tile.read(pixels)), levels[None])
            result[tile.kept] = as_pixels(tile.crop(output.mean(1, True) if grey else output), pixels)
    return result


def enlarge(networks: Bundled[GrainNetworks], pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To (width, height): the network doubles the size, and bicubic interpolation does any more."""
    height, width = pixels.shape[:2]
    if size[0] <= width and size[1] <= height:
        return pixels.copy() if size == (width, height) else resize(pixels, size)
    result = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_CUBIC)
    with networks.running() as network:
        for tile in tiles(pixels.shape, _DETAIL_CONTEXT):
            detail = network.detail(networks.tensor(tile.read(pixels))).mul_(np.iinfo(pixels.dtype).max / 2)
            rows, columns = (slice(2 * span.start, 2 * span.stop) for span in tile.kept)
            steps = cv2.merge([tile.crop(detail.round_(), 2).astype(np.int16)] * 3)
            depth = cv2.CV_8U if pixels.dtype == np.uint8 else cv2.CV_16U
            result[rows, columns] = cv2.add(result[rows, columns], steps, dtype=depth)
    return result if size == (2 * width, 2 * height) else resize(result, size, cv2.INTER_CUBIC)
