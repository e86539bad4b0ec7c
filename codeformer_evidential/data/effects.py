"""The faults of real photos. Each takes (B, 3, H, W) RGB from 0 to 255, and its faces' random draws."""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .codecs import flat_quantised, wavelet_coded
from .draws import Draws, upload
from .marks import crack_mask, dust_mask
from .toning import luma

Fault = Callable[[Tensor, Draws], Tensor]

# 512 + 2 × 32 has only small prime factors, which suits the FFT.
_MARGIN = 32
_TAPS = np.arange(1 - _MARGIN, _MARGIN)
_BAYER = (np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) + 0.5) / 16 - 0.5


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """`kernels` are (B, 1, K, K), with an odd K of at most 65."""
    padded = F.pad(images, (_MARGIN,) * 4, "reflect")
    size, start = padded.shape[2:], _MARGIN + kernels.shape[2] // 2
    blurred = torch.fft.irfft2(torch.fft.rfft2(padded).mul_(torch.fft.rfft2(kernels, size)), size)
    return blurred[..., start : start + images.shape[2], start : start + images.shape[3]]


def _blurred(images: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian of up to 3 pixels."""
    taps = (torch.arange(-7, 8, device=images.device) / sigma).square().div(-2).clamp(min=-30).softmax(-1)
    taps = taps.expand(-1, images.shape[1], -1, -1).reshape(-1, 1, 1, 15)
    planes = F.pad(images, (7,) * 4, "replicate").flatten(0, 1)[None].contiguous()
    for weight in (taps, taps.reshape(-1, 1, 15, 1)):
        planes = F.conv2d(planes, weight, groups=len(taps))
    return planes.reshape(images.shape)


def _smoothed(images: Tensor, sigma: Tensor, contrast: Tensor) -> Tensor:
    """A guided filter (He et al. 2010): detail below this `contrast` goes, and edges stay."""
    mean = _blurred(images, sigma)
    variance = _blurred(luma(images - mean).square(), sigma)
    kept = variance / (variance + contrast.square())
    return _blurred(kept, sigma) * images + _blurred((1 - kept) * mean, sigma)


def _grain(images: Tensor, draws: Draws, sigma: Tensor, channels: int = 1) -> Tensor:
    """Noise of unit variance, in clumps of about `sigma`."""
    field = _blurred(draws.noise(channels, *images.shape[2:]), sigma)
    return field / field.std((1, 2, 3), keepdim=True)


def _axes(images: Tensor) -> tuple[Tensor, Tensor]:
    down, across = (torch.arange(side, device=images.device, dtype=images.dtype) for side in images.shape[2:])
    return down[:, None], across


def _waves(images: Tensor, period: Tensor, angle: Tensor) -> Tensor:
    down, across = _axes(images)
    return ((across * angle.cos() + down * angle.sin()) * (math.tau / period)).cos()


def _moved(images: Tensor, right: Tensor) -> Tensor:
    """Each face, or each of its rows, by its own number of pixels."""
    place = (_axes(images)[1] - right).round().clamp(0, images.shape[3] - 1)
    return images.gather(3, place.long().expand_as(images))


def _shake_kernel(rng: np.random.Generator, severity: float) -> np.ndarray:
    """A hand's path, from straight to hooked, at uneven speed. Its centroid stays where the target is."""
    turns = rng.normal(0, rng.uniform(0, 0.3), 128).cumsum() + rng.uniform(0, math.tau)
    path = np.exp(1j * turns + rng.normal(0, 0.06, 128).cumsum()).cumsum()
    path -= path.mean()
    path *= min(5 * 10**severity / abs(path[:, None] - path).max(), (_MARGIN - 2) / abs(path).max())
    down, across = (np.maximum(0, 1 - abs(_TAPS - x[:, None])) for x in (path.imag, path.real))
    return cv2.GaussianBlur(down.T @ across, (0, 0), rng.uniform(0.3, 1.2))


def _defocus_kernel(rng: np.random.Generator, severity: float) -> np.ndarray:
    """The aperture's disc, slightly oval, with a bright or a dim rim."""
    radius, squeeze = 2.5 * 8**severity, rng.uniform(0.85, 1.15)
    distance = np.hypot(_TAPS[:, None] * squeeze, _TAPS / squeeze)
    return (radius + 0.5 - distance).clip(0, 1) * (
        1 + rng.uniform(-0.5, 1) * (distance / radius).clip(0, 1) ** 4
    )


def _ghost_kernel(rng: np.random.Generator, severity: float) -> np.ndarray:
    """The picture, and a fainter copy of it."""
    kernel, centre = np.zeros((len(_TAPS),) * 2), len(_TAPS) // 2
    offset = 4 * 7**severity * np.exp(1j * rng.uniform(0, math.tau))
    kernel[centre, centre] = 1
    kernel[centre + round(offset.imag), centre + round(offset.real)] = rng.uniform(0.3, 0.9)
    return cv2.GaussianBlur(kernel, (0, 0), rng.uniform(0.3, 1.5))


def _optical(
    kernel: Callable[[np.random.Generator, float], np.ndarray], images: Tensor, draws: Draws
) -> Tensor:
    kernels = draws.each(lambda rng, severity: kernel(rng, severity)[None])
    return convolve(images, kernels / kernels.sum((2, 3), keepdim=True))


def _halftone(images: Tensor, draws: Draws) -> Tensor:
    """Printer's dots, with the inks' screens at the usual angles or all at 45°, as a scanner blurs them."""
    period = draws.level(3.2, 13)
    angle = draws.choice([0.26, 1.31, 0.0], [0.26, 1.31, 0.79], [0.79] * 3) + draws.uniform(-0.3, 0.3)
    spots = (_waves(images, period, angle) + _waves(images, period, angle + math.pi / 2)) / 2
    # This power spreads the thresholds evenly, so that the dots keep the picture's tone.
    threshold = 127.5 * (1 + spots.sign() * spots.abs() ** 0.7)
    dots = 255 * ((images - threshold) * period / 255 + 0.5).clamp(0, 1)
    return images.lerp(_blurred(dots, period * draws.uniform(0.05, 0.22)), draws.uniform(0.3, 1))


def _paper(images: Tensor, draws: Draws) -> Tensor:
    """Fibres and film grain, and the honeycomb or linen relief of embossed paper."""
    period, angle = draws.uniform(4, 14), draws.uniform(0, math.pi)
    relief = _waves(images, period, angle + draws.choice([0, 1.047, 2.094], [0, 1.571, 1.571])).sum(1, True)
    texture = _grain(images, draws, draws.uniform(0.5, 2.5)).lerp(relief, draws.choice(0.0, 0.4, 0.7))
    return images + draws.level(4, 24) * texture * (0.5 + images / 400)


def _marked(
    mask: Callable[[np.random.Generator, float, int], np.ndarray], images: Tensor, draws: Draws
) -> Tensor:
    masks = upload(np.stack([mask(*face, images.shape[2]) for face in draws.faces]), images.device)
    light, dark = _blurred(masks / 255, draws.uniform(0.4, 1.4)).chunk(2, 1)
    cream = draws.choice([1.0, 1.0, 1.0], [1.0, 0.96, 0.86]) * draws.uniform(205, 255)
    return images.lerp(draws.uniform(0, 60), dark).lerp(cream, light)


def _fading(images: Tensor, draws: Draws) -> Tensor:
    """Each dye loses its own share of density, and the paper yellows."""
    loss = draws.level(0.1, 0.5)
    grey = luma(images)
    dyes = (images.lerp(grey, loss * draws.uniform(0, 1.6)).clamp(min=0) / 255).lerp(
        torch.ones_like(grey), loss / 6
    )
    paper = 1 - loss * draws.choice([0.05, 0.15, 0.45], [0.0, 0.3, 0.3], [0.3, 0.3, 0.3])
    return 255 * paper * dyes ** (1 - loss * draws.uniform(0.4, 1.1, 3))


def _exposure(images: Tensor, draws: Draws) -> Tensor:
    """Too dark, burnt out, or as hard as a photocopy."""
    amount = draws.level(0.2, 1)
    gain, contrast = (amount * draws.choice([-1.0, 0.0], [0.55, 0.0], [0.0, 0.8])).exp().chunk(2, 1)
    return (images * gain - 110) * contrast + 110


def _noise(images: Tensor, draws: Draws) -> Tensor:
    """A sensor in poor light: shot noise that grows with brightness, and blotches of colour."""
    fine, blotches = (
        _grain(images, draws, draws.uniform(0.2, 0.8), 3),
        _grain(images, draws, draws.uniform(1, 3), 3),
    )
    noise = fine * (0.3 + images.clamp(min=0) / 180).sqrt() + (blotches - luma(blotches)) * draws.uniform(
        0, 0.4
    )
    return images + draws.level(4, 36) * noise


def _smear(images: Tensor, draws: Draws) -> Tensor:
    """A phone's noise reduction, or a beauty filter."""
    sigma, contrast = draws.level(1.2, 2.6), draws.level(3.5, 13)
    return _smoothed(_smoothed(images, sigma, contrast), sigma, contrast)


def _sharpened(images: Tensor, draws: Draws) -> Tensor:
    """The halos of an unsharp mask, on a picture that was soft."""
    sigma = draws.uniform(1, 3)
    soft = _blurred(images, sigma * draws.uniform(0.1, 0.5))
    return soft + draws.level(0.8, 6) * (soft - _blurred(soft, sigma))


def _bleed(images: Tensor, draws: Draws) -> Tensor:
    """Colour out of register, as on tape, in cheap printing and through a poor lens."""
    shift = draws.level(1.5, 9) * draws.choice([1.0, 0.0, -1.0], [-1.0, 0.0, 0.5], [0.5, -0.5, 0.0])
    fringed = _moved(images, shift)
    colour = _blurred(fringed - luma(fringed), draws.level(0.8, 3))
    return luma(images).lerp(luma(fringed), draws.uniform(0, 1)) + colour


def _scanlines(images: Tensor, draws: Draws) -> Tensor:
    """A frame of television: two fields that do not meet, rows that jitter, and dark lines."""
    rows = _axes(images)[0]
    comb = (rows % 2 - 0.5) * draws.level(2, 12) * draws.uniform(0, 1)
    moved = _moved(images, comb + draws.noise(1, len(rows), 1) * draws.level(0.2, 1))
    return moved * (
        1 + draws.level(0.05, 0.4) * draws.uniform(0.2, 1) * (rows * math.tau / draws.uniform(2, 6)).cos()
    )


def _dither(images: Tensor, draws: Draws) -> Tensor:
    """Few levels, as in a GIF: in bands, in an ordered pattern, or scattered."""
    step, (height, width) = 255 / draws.level(20, 3).round(), images.shape[2:]
    ordered = upload(_BAYER, images.device, images.dtype).repeat(height // 4, width // 4)
    scattered = (draws.noise(1, height, width) / math.sqrt(2)).erf() / 2
    of_ordered, of_scattered = draws.choice([0.0, 0.0], [1.0, 0.0], [0.0, 1.0]).chunk(2, 1)
    return (images / step + of_ordered * ordered + of_scattered * scattered).round() * step


def _video(images: Tensor, draws: Draws) -> Tensor:
    """H.264, HEVC, WebP or AVIF: texture goes block by block, and a filter hides the seams."""
    step = draws.level(20, 170)
    return _smoothed(flat_quantised(images, step), draws.uniform(0.6, 1.6), step * draws.uniform(0.03, 0.12))


OF_TONE: dict[str, Fault] = {"exposure": _exposure, "fading": _fading}
"""A restorer keeps its input's tone, so these change the target too."""

OF_THE_PRINT: dict[str, Fault] = {
    "shake": partial(_optical, _shake_kernel),
    "defocus": partial(_optical, _defocus_kernel),
    "ghosting": partial(_optical, _ghost_kernel),
    "halftone": _halftone,
    "paper": _paper,
    "dust": partial(_marked, dust_mask),
    "cracks": partial(_marked, crack_mask),
}
"""Before the picture is shrunk, in this order."""

OF_THE_FILE: dict[str, Fault] = {
    "noise": _noise,
    "smear": _smear,
    "sharpened": _sharpened,
    "bleed": _bleed,
    "scanlines": _scanlines,
    "dither": _dither,
    "wavelet": lambda images, draws: wavelet_coded(images, draws.level(20, 220)),
    "video": _video,
}
"""After it, and before any JPEG."""
