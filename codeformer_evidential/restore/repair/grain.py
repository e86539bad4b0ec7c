"""Removing grain, JPEG blocks, halftone dots and a paper's pattern, and enlarging what is left."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from ...core.console import UNHEARD, Monitor
from ...media.picture import Picture, resize
from ...models.repair import GrainNetworks
from ...prints import Outline, find_prints, picture_in
from ..settings import Settings
from ..step import Change, Step
from . import paper
from .tiles import Bundled, Tile, as_pixels, halved, is_grey, patches, tiles

_PATCH = 96
_CONTEXT = 32

_LARGE = 4_000_000
"""Pixels. A larger scan seldom has detail as fine as they, so the networks are spared its finest octave."""

_FAINT = (0.2, 0.15, 0.1)
"""Levels of grain, JPEG loss and halftone. A photo below all three is left as it is."""

_PLAIN = (0.42, 0.55, 0.25)
"""A photo above any of these looks as if it needs the repair."""

_PLAIN_WAVE = 1.5


class Denoise(Step):
    name, takes_video = "grain", False

    def __init__(self, network: Bundled[GrainNetworks]) -> None:
        self.network = network

    def recipe(self, settings: Settings) -> Any:
        if self.name not in settings.repairs:
            return None
        return {"weights": self.network.sha256, "strength": settings.grain_strength}

    def needed(self, picture: Picture, settings: Settings) -> bool:
        return any(
            (self._levels(_sampled(inner, _PATCH, 3)) > _PLAIN).any()
            or any(high > _PLAIN_WAVE for _, high in paper.find_waves(inner))
            for _, inner in _prints(picture.pixels)
        )

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        pixels, strength = picture.pixels, settings.grain_strength
        for outline, inner in _prints(pixels) if strength else ():
            waves = paper.find_waves(inner)
            levels = self._levels(_sampled(inner, _PATCH, 5, waves))
            if waves or (levels > _FAINT).any():
                pixels = pixels.copy() if pixels is picture.pixels else pixels
                inside = outline.mask(pixels.shape).view(np.uint8)
                left, top, width, height = cv2.boundingRect(inside)
                box = np.s_[top : top + height, left : left + width]
                clean, scan = self._cleaner(inner, levels, waves), picture.pixels[box]
                context = paper.CONTEXT if waves else 2 * _CONTEXT if _is_large(inner) else _CONTEXT
                for tile in tiles(scan.shape, context, partial(monitor.advance, self.name)):
                    new = clean(paper.without_waves(scan[tile.seen], waves))[tile.within()]
                    new = cv2.addWeighted(new, strength, scan[tile.kept], 1 - strength, 0)
                    cv2.copyTo(new, inside[box][tile.kept], pixels[box][tile.kept])
        return Change(replace(picture, pixels=pixels))

    def _levels(self, parts: np.ndarray) -> np.ndarray:
        """(3,): the median over some patches, so that neither a texture nor a blank margin decides."""
        with self.network.running() as network:
            return np.median(network.estimator(self.network.tensor(parts)).cpu().numpy(), 0).clip(min=0)

    def _cleaner(
        self, pixels: np.ndarray, levels: np.ndarray, waves: paper.Waves
    ) -> Callable[[np.ndarray], np.ndarray]:
        """For the tiles of a print. A large one goes through the network at half its size."""
        if not (levels > _FAINT).any():
            return lambda tile: tile
        if not _is_large(pixels):
            return partial(self._denoised, levels)
        parts = _sampled(pixels, 2 * _PATCH, 5, waves)
        halves, _, powers = zip(*map(_octaves, parts), strict=True)
        levels, noise = (
            self._levels(np.array(halves)),
            1.3 * float(np.quantile(np.median(powers, (1, 2)), 0.3)),
        )

        def clean(tile: np.ndarray) -> np.ndarray:
            half, fine, power = _octaves(tile)
            # Its finest octave stays where it is stronger than the grain (Wiener's filter).
            fine *= cv2.merge([(1 - noise / (power + 1e-6)).clip(0)] * 3)
            fine += _doubled(self._denoised(levels, half), tile.shape) + 0.5
            return fine.clip(0, np.iinfo(tile.dtype).max).astype(tile.dtype)

        return clean

    def _denoised(self, levels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        whole = np.s_[0 : pixels.shape[0], 0 : pixels.shape[1]]
        tile = Tile(whole, whole)
        with self.network.running() as network:
            scan = self.network.tensor(tile.read(pixels))
            output = network.denoise(scan, torch.from_numpy(levels[None]).to(scan))
            values = tile.crop(output.mean(1, True).expand_as(output) if is_grey(pixels) else output)
        return as_pixels(values, pixels)


def _is_large(pixels: np.ndarray) -> bool:
    return pixels[..., 0].size > _LARGE


def _sampled(pixels: np.ndarray, side: int, across: int, waves: paper.Waves = ()) -> np.ndarray:
    return np.array([paper.without_waves(part, waves) for part in patches(pixels, side, across)])


def _doubled(half: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    large = cv2.resize(half.astype(np.float32), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return large[: shape[0], : shape[1]]


def _octaves(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At half the size; what that lacks; and (H, W) its power around each pixel."""
    fine = pixels - _doubled(half := halved(pixels), pixels.shape)
    return half, fine, cv2.blur(cv2.transform(fine * fine, np.ones((1, 3))), (7, 7))


def _prints(pixels: np.ndarray) -> Iterator[tuple[Outline, np.ndarray]]:
    """Each print, and an upright part of its picture to measure."""
    for outline in find_prints(pixels):
        corners = picture_in(pixels, outline).corners
        (left, right), (top, bottom) = (
            np.sort(each)[1:3].clip(0).astype(int) for each in (corners.real, corners.imag)
        )
        yield outline, pixels[top : bottom + 1, left : right + 1]


def enlarge(
    networks: Bundled[GrainNetworks], pixels: np.ndarray, size: tuple[int, int], monitor: Monitor = UNHEARD
) -> np.ndarray:
    """To (width, height): the network doubles the size, and bicubic interpolation does any more."""
    height, width = pixels.shape[:2]
    if size[0] <= width and size[1] <= height:
        return pixels.copy() if size == (width, height) else resize(pixels, size)
    if _is_large(pixels):
        return resize(pixels, size, cv2.INTER_CUBIC)
    result = cv2.resize(pixels, (2 * width, 2 * height), interpolation=cv2.INTER_CUBIC)
    depth = cv2.CV_8U if pixels.dtype == np.uint8 else cv2.CV_16U
    for tile in tiles(pixels.shape, _CONTEXT, partial(monitor.advance, "enlarge")):
        with networks.running() as network:
            detail = network.detail(networks.tensor(tile.read(pixels)))
            steps = tile.crop(detail.mul_(np.iinfo(pixels.dtype).max / 2).round_(), 2).astype(np.int16)
        rows, columns = (slice(2 * span.start, 2 * span.stop) for span in tile.kept)
        result[rows, columns] = cv2.add(result[rows, columns], cv2.merge([steps] * 3), dtype=depth)
    return result if size == (2 * width, 2 * height) else resize(result, size, cv2.INTER_CUBIC)
