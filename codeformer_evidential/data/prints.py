"""Synthetic old prints: their look, fading and grain. Pictures are (H, W, 3) float32 RGB from 0 to 1."""

import math
import string

import cv2
import numpy as np
from numpy.random import Generator

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def spread(rng: Generator, low: float, high: float) -> float:
    """Log-uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def cloud(rng: Generator, side: int, cell: float) -> np.ndarray:
    """(side, side) noise of about unit variance, in patches `cell` pixels wide."""
    coarse = rng.standard_normal((int(side / cell) + 2,) * 2, np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def rgb(values: object) -> np.ndarray:
    return np.asarray(values, np.float32)


def each_channel(plane: np.ndarray) -> np.ndarray:
    """NumPy broadcasts slowly along a last axis of three."""
    return cv2.merge([plane] * 3)


def painted(picture: np.ndarray, opacity: np.ndarray, colour: np.ndarray) -> np.ndarray:
    paint = cv2.merge([opacity * float(value) for value in colour])
    return picture * each_channel(1 - opacity) + paint


def _curved(picture: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """`curves` is (256, 3)."""
    return cv2.LUT(_bytes(picture), curves.astype(np.float32)[:, None])


def _bytes(picture: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.maximum(picture, 0), alpha=255)


def stored(picture: np.ndarray, quality: int | None = None, full_chroma: bool = False) -> np.ndarray:
    """As an 8-bit file holds it: a JPEG of this quality, if any."""
    pixels = _bytes(picture)
    if quality:
        sampling = (
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444 if full_chroma else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
        )
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
        file = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1]
        pixels = cv2.cvtColor(np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)
    return pixels.astype(np.float32) / 255


def grain_field(rng: Generator, side: int, coarseness: float, coloured: float) -> np.ndarray:
    """(side, side, 3) of unit variance, of which the share `coloured` is each channel's own."""
    planes = rng.standard_normal((side, side, 3 if coloured else 1), np.float32)
    planes = blur(planes, coarseness) if coarseness else planes
    mixture = np.ones((3, 1))
    if coloured:
        mixture = coloured**0.5 * np.eye(3) + ((3 - 2 * coloured) ** 0.5 - coloured**0.5) / 3
    return cv2.transform(planes, mixture / planes.std())


_RAMP = np.linspace(0, 1, 256)[:, None]


# The undamaged print


def window(photo: np.ndarray, side: int, zoom: float, rng: Generator) -> np.ndarray:
    """A random square of a uint8 photo, which is mirrored at its edges where it is too small."""
    reach = max(2, round(side / zoom))
    top, left = (rng.integers(max(1, length - reach + 1)) for length in photo.shape[:2])
    part = photo[top : top + reach, left : left + reach]
    part = cv2.copyMakeBorder(part, 0, reach - part.shape[0], 0, reach - part.shape[1], cv2.BORDER_REFLECT)
    smooth = zoom < 0.5 or (zoom < 1 and rng.random() < 0.3)
    part = cv2.resize(part, (side, side), interpolation=cv2.INTER_AREA if smooth else cv2.INTER_CUBIC)
    if rng.random() < 0.5:
        part = cv2.flip(part, 1)
    if rng.random() < 0.3:
        part = cv2.rotate(part, int(rng.integers(3)))
    return part.astype(np.float32) / 255


def toned(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """In grey, sepia or now and then another tone, such as a cyanotype's."""
    kind = rng.random()
    tint = rgb([0.16, 0.0, -0.2]) * rng.uniform(0.1, 1.2) + rng.normal(0, 0.015, 3)
    tint = 0 * tint if kind < 0.35 else rng.normal(0, 0.1, 3) if kind < 0.45 else tint
    shadows, middle, highlights = rng.uniform(0, 1, 3) * (0.7, 1, 0.8)
    strength = shadows * (1 - _RAMP) ** 2 + (0.5 + 2 * middle) * _RAMP * (1 - _RAMP) + highlights * _RAMP**2
    dark, light = shadows * min(tint.min(), 0), highlights * max(tint.max(), 0)
    curves = _RAMP * (1 + dark - light) - dark + strength * tint
    return _curved(each_channel(cv2.transform(picture, _LUMA[None])), curves.clip(0, 1))


def restyled(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """The same scene as another print might show it: exposed otherwise, toned or faded."""
    picture = _curved(
        picture, (rng.uniform(0.9, 1.2) * _RAMP ** rng.lognormal(0, 0.25)).repeat(3, 1).clip(0, 1)
    )
    if rng.random() < 0.1:
        picture = cv2.transform(picture, np.eye(3)[rng.permutation(3)])
    monochrome = rng.random() < 0.4
    if monochrome:
        picture = toned(picture, rng)
    return fade(picture, rng, monochrome) if rng.random() < 0.3 else picture


def _shapes(side: int, rng: Generator) -> np.ndarray:
    """(side, side) uint8: stars, dots, studs or petals, in rows or strewn about, on rippled cloth."""
    canvas, radius = np.zeros((side, side), np.uint8), spread(rng, 3, 34)
    angles, lobes = np.linspace(0, 2 * np.pi, 80, endpoint=False), rng.choice([0, 0, 4, 5, 5, 5, 6, 10])
    wave = np.abs((angles * lobes / np.pi) % 2 - 1) ** rng.uniform(0.5, 1.5)
    outline = radius * (1 - rng.uniform(0.45, 0.65) * (1 - wave)) * np.exp(1j * (angles + 7 * rng.random()))
    step, strewn = radius * rng.uniform(2.4, 7, 2), rng.random() < 0.25
    rows, columns = np.indices((side / step).astype(int) + 2).reshape(2, -1)
    centres = (columns + rows % 2 * rng.choice([0, 0.5])) * step[1] + 1j * rows * step[0]
    centres = centres + strewn * step[0] * (rng.normal(0, 0.4, (len(rows), 2)) @ [1, 1j])
    if rng.random() < 0.25:  # One row, as of buttons.
        centres = centres[columns == columns.max() // 2]
    points = centres[:, None] + outline
    cv2.fillPoly(canvas, list((16 * np.stack([points.real, points.imag], 2)).astype(np.int32)), (255,), 8, 4)
    grid = np.indices(canvas.shape, np.float32)
    y, x = (axis + rng.uniform(0, 22) * cloud(rng, side, spread(rng, 70, 200)) for axis in grid)
    return cv2.remap(canvas, x, y, cv2.INTER_LINEAR)


def with_details(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """With something small that belongs to a scene: lettering, buttons, lace, wires, stars or a border."""
    side = len(picture)
    canvas: np.ndarray = np.zeros((2 * side, 2 * side), np.uint8)
    kind = rng.integers(-3, 9)
    x, y = rng.integers(2 * side, size=2).tolist()
    colour = rgb([rng.uniform(0.7, 1) if rng.random() < 0.6 else rng.uniform(0, 0.25)] * 3)
    colour = rgb(rng.random(3)) if rng.random() < 0.15 else colour
    if kind < 0:
        cloth = (cloud(rng, side, side) > -0.3).astype(np.float32)
        folds = 1 - rng.uniform(0, 0.3) * np.abs(cloud(rng, side, 60)).clip(0, 2)
        picture = painted(picture, cloth * rng.uniform(0.5, 1), np.abs(1 - colour - rng.uniform(0, 0.3, 3)))
        canvas = (_shapes(2 * side, rng) * cv2.resize(cloth * folds, canvas.shape)).astype(np.uint8)
    elif kind < 3:
        size, font = spread(rng, 0.5, 3), int(rng.integers(8))
        letters = list((string.ascii_letters, string.ascii_uppercase, string.digits)[rng.integers(3)] + " .,")
        for line in range(rng.integers(1, 6)):
            text, at = (
                "".join(rng.choice(letters, rng.integers(3, 20))),
                (x - side // 2, y + int(36 * size * line)),
            )
            cv2.putText(canvas, text, at, font, size, (255,), max(1, round(size * rng.uniform(0.7, 2.5))))
    elif kind == 3:
        radius, step = round(spread(rng, 4, 20)), rng.normal((0, 5), (0.7, 1.2))
        for number in range(-2, rng.integers(1, 5)):
            centre = np.add((x, y), number * radius * step).astype(int)
            cv2.circle(canvas, centre.tolist(), radius, (210,), -1)
            cv2.circle(canvas, centre.tolist(), radius * 2 // 3, (130,), 1 + radius // 8)
            cv2.circle(canvas, (centre - radius // 3).tolist(), radius // 4, (255,), -1)
    elif kind == 4:
        cell = int(spread(rng, 10, 60))
        motif = np.zeros((cell, cell), np.uint8)
        for _ in range(rng.integers(1, 4)):
            radius, line = int(rng.uniform(0.1, 0.6) * cell), int(rng.choice([-1, 1, 2, 3]))
            cv2.circle(motif, rng.integers(cell, size=2).tolist(), radius, (255,), line)
        canvas = cv2.copyMakeBorder(motif, 0, 2 * side - cell, 0, 2 * side - cell, cv2.BORDER_REFLECT)
        canvas = canvas * (cloud(rng, 2 * side, 2 * side) > 0)
    elif kind == 5:
        along, colour = np.linspace(0, 1, 24), colour * rng.uniform(0, 0.8)
        sag, rise, gap = rng.uniform(0, side), rng.normal(0, side), spread(rng, 6, 60)
        for number in range(rng.integers(1, 6)):
            heights = y + gap * number + (rise + rng.normal(0, 8)) * (along - 0.5) + sag * along * (1 - along)
            points = np.stack([2 * side * along, heights], 1)
            cv2.polylines(
                canvas, [(16 * points).astype(np.int32)], False, (255,), int(rng.integers(1, 4)), 16, 4
            )
    elif kind == 6:
        picture, colour = blur(picture, 5) * rng.uniform(0, 0.2), rgb(rng.uniform(0.85, 1, 3))
        stars = np.zeros(canvas.shape, np.float32)
        rows, columns = rng.integers(2 * side, size=(2, int(spread(rng, 40, 600))))
        stars[rows, columns] = rng.pareto(1.0, len(rows)).clip(0, 300) * 3
        canvas = _bytes(blur(stars, rng.uniform(1, 2.5)))
    else:
        canvas[: y // 2], canvas[:, : x // 2 * rng.integers(2)] = 255, 255
        if rng.random() < 0.4:
            cv2.rectangle(
                canvas, (x // 2 + 12, y // 2 + 12), (9 * side,) * 2, (255,), int(rng.integers(1, 6))
            )
        canvas = np.ascontiguousarray(np.rot90(canvas, int(rng.integers(4))))
    turn = cv2.getRotationMatrix2D((side, side), rng.normal(0, 1 if kind > 5 or kind < 0 else 10), 1)
    canvas = cv2.warpAffine(canvas, turn, canvas.shape, borderMode=cv2.BORDER_REFLECT)
    opacity = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    return painted(picture, opacity * (1 if kind > 5 else rng.uniform(0.5, 1)), colour)


# Fading


def _dyes_lost(picture: np.ndarray, rng: Generator) -> np.ndarray:
    """In density, where each dye also absorbs a little of its neighbours' light."""
    bands = np.eye(3) + (1 - np.eye(3)) * rng.uniform(0, 0.15, (3, 3))
    left = (
        1
        - rng.uniform(0.35, 1)
        * np.sort(rng.uniform(0, 0.8, 3))[[2, 0, 1] if rng.random() < 0.5 else [2, 1, 0]]
    )
    left = rng.permutation(left) if rng.random() < 0.3 else left
    stain = rng.random(3) * rng.uniform(0.3, 1) * rgb([0.2, 0.4, 0.9])
    density = -np.log(picture.clip(0, 1) ** 2.2 + spread(rng, 0.002, 0.02))
    density = cv2.transform(density, np.column_stack([bands * left @ np.linalg.inv(bands), stain]))
    flare = rng.uniform(0, 0.09)
    return (flare + (1 - flare) * np.exp(-density)).clip(0, 1) ** (1 / 2.2)


def fade(picture: np.ndarray, rng: Generator, monochrome: bool = False) -> np.ndarray:
    """Each dye loses its own share of density, the paper stains, and the blacks lift."""

    def by_dye(low: float, high: float) -> np.ndarray:
        shares = rng.random(3)
        if monochrome:
            shares = np.full(3, shares[0])
        elif usual:  # Cyan goes first, which leaves a print red.
            first = int(shares.argmax())
            shares[[0, first]] = shares[[first, 0]]
        return low + (high - low) * shares

    if not monochrome and rng.random() < 0.45:
        return _dyes_lost(picture, rng)
    usual, kind, curves = rng.random() < 0.5, rng.random(), _RAMP.repeat(3, 1)
    if kind < 0.7:
        black = spread(rng, 0.01, 0.1)
        curves = (black + (1 - black) * curves) ** by_dye(rng.uniform(0.7, 1), rng.uniform(0.25, 0.6))
        yellowing = rng.uniform(0, 0.3) * rgb([0.15, 0.4, 1]) * (not monochrome)
        curves *= 1 - yellowing - rng.uniform(0, 0.12) * by_dye(0, 1)
        veil = rng.uniform(0, 0.25) * (rng.random() < 0.3)
        curves += veil * (curves[-1] - curves)
    else:
        low, high = by_dye(0, rng.uniform(0.1, 0.5)), by_dye(rng.uniform(0.55, 0.9), 1)
        curves = curves ** (rng.lognormal(0, 0.12) * np.exp(rng.uniform(0, 0.5) * by_dye(1, -1)))
        curves += rng.normal(0, 0.3) * curves * (1 - curves) * (2 * curves - 1)
        curves = low + np.maximum(high - low, 0.25) * curves
    if not monochrome and rng.random() < 0.3:
        grey = np.tile(_LUMA, (3, 1))
        picture = cv2.transform(picture, np.eye(3) + rng.uniform(0, 0.3) * (grey - np.eye(3)))
    return _curved(picture, (_RAMP + min(1, rng.uniform(0.35, 2.5)) * (curves - _RAMP)).clip(0, 1))


def _grid(photo: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """(side, side, 3) pixels, picked evenly from most of a uint8 photo."""
    shares = rng.uniform(0.5, 1.3, 2).clip(max=1)
    height, width = np.maximum(1, shares * photo.shape[:2]).astype(int)
    top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
    method = cv2.INTER_NEAREST if rng.random() < 0.5 else cv2.INTER_LINEAR
    grid = cv2.resize(photo[top : top + height, left : left + width], (side, side), interpolation=method)
    return cv2.flip(grid, 1) if rng.random() < 0.5 else grid


def _aged(picture: np.ndarray, colours: np.ndarray, rng: Generator) -> np.ndarray:
    """A toned print with stains, and perhaps some of its scene's `colours` painted on."""
    side = len(picture)
    for _ in range(rng.integers(4)):
        stain = cloud(rng, side, spread(rng, 5, 90))
        stain = np.maximum(stain - rng.uniform(0, 1.2), 0) * 3 if rng.random() < 0.5 else stain
        hue = rng.normal(0, 0.007, 3) + rng.normal(0, 0.012) * rgb([1, 0, -1.3])
        picture = picture + cv2.transform(stain, hue[:, None])
    if rng.random() < 0.25:
        tinted = (cloud(rng, side, 20) - rng.uniform(-0.3, 1)).clip(0, 0.5) * rng.uniform(0.3, 1.2)
        picture = picture + each_channel(tinted) * blur(colours - colours.mean(2, keepdims=True), 1)
    return picture.clip(0, 1)


def faded_pair(
    photo: np.ndarray, other: np.ndarray, side: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of a print's pixels, the same before it faded, and whether it is faded and is monochrome."""
    clean = _grid(photo, side, rng)
    # A part of another photo and a turn of the hues keep a network from learning the scenes by heart.
    if rng.random() < 0.3:
        height, width = rng.integers(side // 3, side + 1, 2)
        clean[-height:, :width] = _grid(other, side, rng)[-height:, :width]
    clean = cv2.transform(clean, cv2.Rodrigues(np.full(3, rng.normal(0, 0.04)))[0])
    clean = _curved(clean / np.float32(255), _RAMP ** (rng.lognormal(0, 0.05) * rng.lognormal(0, 0.008, 3)))
    faded, monochrome = rng.random() < 0.8, rng.random() < 0.22
    if monochrome:
        clean = _aged(toned(clean, rng), clean, rng)
    else:
        grey = np.tile(_LUMA, (3, 1))
        clean = cv2.transform(clean, grey + rng.lognormal(0, 0.1) * (np.eye(3) - grey)).clip(0, 1)
    if rng.random() < 0.04:  # A border of bare paper.
        rim = int(rng.integers(1, 6))
        clean[:rim] = clean[-rim:] = clean[:, :rim] = clean[:, -rim:] = rng.uniform(0.88, 1)
    scan = fade(clean, rng, monochrome) if faded else clean.copy()
    if rng.random() < 0.2:  # Marks, or the scanner's lid, are no part of the print.
        foreign = rng.random((side, side)) < spread(rng, 0.001, 0.04)
        foreign[: rng.integers(5) * rng.integers(2)] = True
        scan[foreign] = clean[foreign] = rng.choice([0, 1, 1]) + rng.normal(0, 0.03)
    noise = (
        spread(rng, 0.001, 0.02) * grain_field(rng, side, 0, rng.random() ** 2) if rng.random() < 0.4 else 0
    )
    return stored(scan + noise), (clean + noise).clip(0, 1), rgb([faded, monochrome])


# Grain


def _screened(picture: np.ndarray, period: float, rng: Generator) -> np.ndarray:
    """Printed in dots `period` pixels apart: with one screen, or one for each ink."""
    y, x = np.indices(picture.shape[:2], np.float32) * (2 * math.pi / period)
    first = math.pi / 4 if rng.random() < 0.5 else rng.uniform(0, math.pi)
    colour = np.ptp(picture[::8, ::8], axis=2).std() > 0.03 and rng.random() < 0.8
    screens = []
    for angle in (first, first + math.pi / 6, first - math.pi / 6) if colour else (first,):
        cos, sin = math.cos(angle), math.sin(angle)
        height = (np.cos(x * cos + y * sin + rng.uniform(0, 7)) + np.cos(y * cos - x * sin)) / 2
        # Close to its own distribution function, so that dots cover the share that the tone asks for.
        screens.append(0.5 + height * (0.92 - 0.42 * np.abs(height) ** 0.6))
    return (picture > cv2.merge(screens if colour else screens * 3)).astype(np.float32)


def add_grain(large: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A scan at half the size of `large`, the same without its noise, and the noise's three levels.

    Each level is 0 for none and about 1 for the worst: grain, as log(1 + σ / 2) / 3 with σ in 8-bit levels;
    JPEG loss, as 1 − quality / 100; and the contrast of halftone dots or of a paper's texture.
    """
    side = len(large) // 2
    if rng.random() < 0.45:
        large = blur(large, rng.uniform(0.4, 1.4))
    method = cv2.INTER_AREA if rng.random() < 0.75 else cv2.INTER_CUBIC
    scan = clean = cv2.resize(large, (side, side), interpolation=method).clip(0, 1)
    kind, sigma, quality, dots = rng.random(), 0.0, None, 0.0
    if kind < 0.11:
        period, dots = spread(rng, 2.5, 13), min(1, rng.uniform(0.25, 1.5))
        printed = blur(_screened(large, 2 * period, rng), rng.uniform(0.6, 1.2 + period / 5))
        scan = scan + dots * (cv2.resize(printed, (side, side), interpolation=cv2.INTER_AREA) - scan)
    elif kind < 0.15:
        dots = rng.uniform(0.15, 0.3)
        weave = _screened(np.full_like(large, 0.5), spread(rng, 6, 20), rng) - 0.5
        scan = scan + dots**2 * 1.5 * cv2.resize(blur(weave, 1.2), (side, side), interpolation=cv2.INTER_AREA)
    if kind < 0.8 and rng.random() < (0.4 if dots else 1):
        sigma = rng.uniform(3, 18) if rng.random() < 0.6 and not dots else spread(rng, 1.5, 32)
        coarseness = (0, rng.uniform(0.3, 0.9), spread(rng, 0.4, 2.5))[rng.integers(3)]
        noise = grain_field(rng, side, coarseness, (0, 1, rng.random())[rng.integers(3)])
        if rng.random() < 0.4:  # Film is grainiest in the middle tones, a sensor in the light ones.
            noise *= np.sqrt(0.1 + (4 * clean * (1 - clean) if rng.random() < 0.6 else 1.8 * clean))
        scan = scan + sigma / 255 * noise
    if kind < 0.91 and rng.random() < (0.75 if kind < 0.8 else 1):
        quality = int(rng.uniform(30, 95) if rng.random() < 0.75 else rng.uniform(8, 40))
    # A cropped JPEG's blocks start anywhere.
    top, left = rng.integers(16, size=2).tolist() if rng.random() < 0.3 else (0, 0)
    scan = cv2.copyMakeBorder(scan, top, 0, left, 0, cv2.BORDER_REFLECT)
    scan = stored(scan, quality, full_chroma=rng.random() < 0.2)[top:, left:]
    return scan, clean, rgb([math.log1p(sigma / 2) / 3, 1 - (quality or 100) / 100, dots])
