"""Removing grain, JPEG blocks, halftone dots and a paper's pattern, and enlarging what is left."""

from collections.abc import Iterator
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
from .tiles import Bundled, as_pixels, is_grey, patches, tiles

_PATCH = 96
_CONTEXT = 32

_LARGE = 4_000_000
"""Pixels. A larger scan seldom has detail as fine as its pixels, which is all that the network adds."""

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
            (self._levels(inner, 3) > _PLAIN).any()
            or any(high > _PLAIN_WAVE for _, high in paper.find_waves(inner))
            for _, inner in _prints(picture.pixels)
        )

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        pixels, strength = picture.pixels, settings.grain_strength
        for outline, inner in _prints(pixels) if strength else ():
            waves = paper.find_waves(inner)
            levels = self._levels(inner, 5, waves)
            if waves or (levels > _FAINT).any():
                pixels = pixels.copy() if pixels is picture.pixels else pixels
                inside = outline.mask(pixels.shape).view(np.uint8)
                left, top, width, height = cv2.boundingRect(inside)
                box = np.s_[top : top + height, left : left + width]
                for kept, clean in self._cleaned(picture.pixels[box], levels, waves, monitor):
                    clean = cv2.addWeighted(clean, strength, picture.pixels[box][kept], 1 - strength, 0)
                    cv2.copyTo(clean, inside[box][kept], pixels[box][kept])
        return Change(replace(picture, pixels=pixels))

    def _levels(self, pixels: np.ndarray, across: int, waves: paper.Waves = ()) -> np.ndarray:
        """(3,): the median over some patches, so that neither a texture nor a blank margin decides."""
        parts = patches(pixels, _PATCH, across)
        parts = np.stack([paper.without_waves(part, waves) for part in parts]) if waves else parts
        with self.network.running() as network:
            return np.median(network.estimator(self.network.tensor(parts)).cpu().numpy(), 0).clip(min=0)

    def _cleaned(
        self, pixels: np.ndarray, levels: np.ndarray, waves: paper.Waves, monitor: Monitor
    ) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        grey = is_grey(pixels)
        for tile in tiles(
            pixels.shape, paper.CONTEXT if waves else _CONTEXT, partial(monitor.advance, self.name)
        ):
            seen = paper.without_waves(pixels[tile.seen], waves) if waves else pixels[tile.seen]
            if not (levels > _FAINT).any():
                yield tile.kept, seen[tile.within()]
                continue
            with self.network.running() as network:
                scan = self.network.tensor(replace(tile, seen=np.s_[:, :]).read(seen))
                output = network.denoise(scan, torch.from_numpy(levels[None]).to(scan))
                values = tile.crop(output.mean(1, True).expand_as(output) if grey else output)
            yield tile.kept, as_pixels(values, pixels)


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
    if height * width > _LARGE:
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
