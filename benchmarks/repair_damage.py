"""Damage to measure the repairs on. It shares no code and no method with what they were trained on.

Each function takes and returns (H, W, 3) uint8.
"""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage


def _bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def resized(photo: np.ndarray, scale: float) -> np.ndarray:
    size = round(photo.shape[1] * scale), round(photo.shape[0] * scale)
    method = Image.Resampling.BOX if scale < 1 else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(photo).resize(size, method))


def faded(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """In linear light: dyes with overlapping bands lose density, under a stain and some flare."""
    absorption = np.array([[1, 0.06, 0.02], [0.1, 1, 0.05], [0.04, 0.12, 1]])
    dyes = -np.log10((photo / 255) ** 2.2 + 0.004) @ np.linalg.inv(absorption).T
    left = rng.uniform((0.35, 0.5, 0.45), (0.75, 0.95, 0.9))
    left = rng.permutation(left) if rng.random() < 0.3 else left
    density = (dyes * left) @ absorption.T + rng.uniform(0, (0.06, 0.12, 0.28))
    flare = rng.uniform(0.01, 0.07)
    return _bytes(255 * (flare + (1 - flare) * 10**-density) ** (1 / 2.2))


def _fractal(rng: Generator, side: int, power: float) -> np.ndarray:
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side))) + 1 / side
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(side, side))) / frequency**power).real
    return (field - field.mean()) / field.std()


def _blot(rng: Generator, side: int) -> np.ndarray:
    """The part of a rough hill that stands above the water, thicker towards its top."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    hill = 1 - 2.2 * np.hypot(x, y) + rng.uniform(0.1, 0.4) * _fractal(rng, side, rng.uniform(1.3, 2.2))
    return (hill * rng.choice([2, 5, 20])).clip(0, 1) * (np.hypot(x, y) < 1)


def _hair(rng: Generator, side: int, scale: int) -> np.ndarray:
    """A Bézier curve that thins towards its ends."""
    along = np.linspace(0, 1, 60)[:, None, None]
    points = rng.uniform(0, side, (1, rng.integers(3, 7), 2))
    while points.shape[1] > 1:
        points = points[:, :-1] * (1 - along) + points[:, 1:] * along
    sheet, width = Image.new("L", (side, side)), rng.uniform(2, 7) * scale
    for step in range(59):
        line = points[step : step + 2].ravel().tolist()
        ImageDraw.Draw(sheet).line(line, 255, round(width * (0.5 + 0.5 * np.sin(step / 19))))
    return np.array(sheet) / 255


def _crack(rng: Generator, side: int, scale: int) -> np.ndarray:
    """A line whose midpoints are displaced, again and again."""
    points = np.array([[0, rng.uniform(0, side)], [side, rng.uniform(0, side)]])
    for level in range(7):
        middles = (points[1:] + points[:-1]) / 2 + rng.normal(0, side / 14 / 1.8**level, (len(points) - 1, 2))
        points = np.insert(points, np.arange(1, len(points)), middles, 0)
    sheet, width = Image.new("L", (side, side)), rng.uniform(2, 8) * scale
    for step in range(len(points) - 1):
        line = points[step : step + 2].ravel().tolist()
        ImageDraw.Draw(sheet).line(line, int(rng.uniform(130, 255)), round(width * rng.uniform(0.5, 1.4)))
    return np.rot90(np.array(sheet) / 255, int(rng.integers(2)))


def dusty(photo: np.ndarray, rng: Generator, scale: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """With specks, hairs, cracks and blots up to 100 pixels wide, times `scale`; and their mask."""
    height, width = photo.shape[:2]
    amount, light = height * width / scale**2 / 4e5 * rng.uniform(0.15, 0.7), rng.choice([0, 0.5, 1, 1])
    kinds = [("blot", 4, 14, 70), ("blot", 14, 45, 10), ("blot", 50, 160, 2), ("hair", 20, 160, 9)]
    marks = [
        (kind, int(rng.uniform(smallest, largest)), rng.random(2), rng.integers(2**32))
        for kind, smallest, largest, count in [*kinds, ("crack", 80, 320, 1.2)]
        for _ in range(rng.poisson(count * amount))
    ]
    result = photo.astype(np.float32)
    for kind, side, place, seed in marks:
        own, size = np.random.default_rng(seed), side * scale
        colour = own.uniform(225, 255) if own.random() < light or kind == "crack" else own.uniform(0, 30)
        strength, softness = min(1, own.uniform(0.2, 1.3)), own.uniform(0.2, 0.9) * scale
        draw = _hair if kind == "hair" else _crack
        shape = _blot(own, 3 * side) if kind == "blot" else draw(own, 3 * size, scale)
        sprite = Image.fromarray(shape.astype(np.float32)).resize((size, size), Image.Resampling.BILINEAR)
        top, left = (place * (height, width)).astype(int) - size // 2
        part = result[max(top, 0) : top + size, max(left, 0) : left + size]
        opacity = ndimage.gaussian_filter(np.array(sprite), softness)[max(-top, 0) :, max(-left, 0) :]
        part += strength * opacity[: part.shape[0], : part.shape[1], None] * (colour - part)
    return _bytes(result), np.abs(result - photo).max(2) > 4


def _jpeg(photo: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


def grainy(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """At half the size, with clumped grain that is mostly the same in each channel, as a JPEG."""
    small = resized(photo, 0.5)
    clumps = ndimage.uniform_filter(rng.laplace(size=(*photo.shape[:2], 4)), (*[rng.integers(1, 5)] * 2, 1))
    grain = (clumps[..., :1] + rng.uniform(0, 0.8) * clumps[..., 1:])[::2, ::2]
    return _jpeg(_bytes(small + rng.uniform(6, 16) * grain / grain.std()), int(rng.integers(45, 86)))


def halftoned(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """Round dots of black ink on a slanted grid, 4 to 9 pixels apart."""
    period, grey = 4 * rng.uniform(4, 9), resized(photo, 4).mean(2)
    y, x = np.indices(grey.shape) / period / 2**0.5
    distance = np.hypot((x + y) % 1 - 0.5, (x - y) % 1 - 0.5)
    covered = np.searchsorted(np.sort(distance[::7, ::7], None), distance) / distance[::7, ::7].size
    paper = ndimage.gaussian_filter(255.0 * (covered > 1 - grey / 255), 2.5)
    return resized(_bytes(paper), 0.25)[..., None].repeat(3, 2)
