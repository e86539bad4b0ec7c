"""Simulated tools and forgeries for the audit's benchmark. They share no code with the audit."""

from collections.abc import Callable

import cv2
import numpy as np

Rng = np.random.Generator
Edit = Callable[[np.ndarray, Rng], np.ndarray]
Box = tuple[int, int, int, int]


def byte(x: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(x), 0, 255).astype(np.uint8)


def blur(x: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(x.astype(np.float32), (0, 0), sigma)


def grey(x: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def field(x: np.ndarray, rng: Rng, cells: int) -> np.ndarray:
    noise = rng.normal(size=(cells, cells)).astype(np.float32)
    return cv2.resize(noise, x.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def levels(x: np.ndarray, rng: Rng) -> np.ndarray:
    low, high = np.percentile(x, [rng.uniform(0, 4), rng.uniform(96, 100)], axis=(0, 1))
    return 255 * np.clip((x - low) / (high - low + 1), 0, 1) ** rng.uniform(0.7, 1.4)


def s_curve(x: np.ndarray, rng: Rng) -> np.ndarray:
    return x - rng.uniform(10, 30) * np.sin(x / 255 * 2 * np.pi) + rng.uniform(-12, 12, 3)


def local_contrast(x: np.ndarray, rng: Rng) -> np.ndarray:
    lab = cv2.cvtColor(x, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(rng.uniform(1.5, 3), (8, 8)).apply(lab[..., 0].copy())
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def colourise(x: np.ndarray, rng: Rng) -> np.ndarray:
    lab = cv2.cvtColor(grey(x), cv2.COLOR_RGB2LAB)
    for channel in 1, 2:
        lab[..., channel] = byte(
            132 + 10 * field(x, rng, 7) + 8 * np.sin(blur(lab[..., 0], 3) / 30 + channel)
        )
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def jpeg(x: np.ndarray, quality: int) -> np.ndarray:
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1))


TONES: dict[str, Edit] = {
    "levels": levels,
    "curves": lambda x, rng: 255 * (x / 255) ** rng.uniform(0.6, 1.6, 3) * rng.uniform(0.85, 1.15, 3),
    "S-curve": s_curve,
    "local contrast": local_contrast,
    "dodge and burn": lambda x, rng: x * np.exp(0.15 * field(x, rng, 5))[..., None],
    "colourised": colourise,
    "sepia": lambda x, rng: (x @ rng.dirichlet([4, 6, 2]))[..., None] * [1, 0.88, 0.7] + 15,
    "saturation": lambda x, rng: grey(x) + rng.uniform(1.3, 1.9) * (x - grey(x).astype(float)),
}
DENOISERS: dict[str, Edit] = {
    "none": lambda x, rng: x,
    "non-local means": lambda x, rng: cv2.fastNlMeansDenoising(x, None, rng.uniform(4, 10), 5, 11),
    "bilateral": lambda x, rng: cv2.bilateralFilter(x, 7, rng.uniform(20, 50), 3),
    "median": lambda x, rng: cv2.medianBlur(x, 3),
    "Gaussian": lambda x, rng: blur(x, rng.uniform(0.6, 1.3)),
}


def aged(photo: np.ndarray, rng: Rng) -> np.ndarray:
    """Half of the photos become soft, faded, grainy prints."""
    if rng.random() < 0.5:
        return photo
    soft = blur(grey(photo) if rng.random() < 0.6 else photo, rng.uniform(0.5, 1.3))
    grain = rng.normal(0, rng.uniform(1, 5), (*photo.shape[:2], 1))
    return byte(soft * rng.uniform(0.55, 0.85) + [38, 30, 18] + grain)


def tool(x: np.ndarray, rng: Rng, tone: str, denoiser: str) -> np.ndarray:
    """Denoises, re-tones, enlarges, sharpens and adds grain; it may crop, turn, and save as JPEG."""
    x = byte(TONES[tone](byte(DENOISERS[denoiser](x, rng)), rng))
    scale = rng.choice([1, 1.5, 2])
    x = cv2.resize(
        x, None, fx=scale, fy=scale, interpolation=rng.choice([cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
    )
    sharp = x + rng.uniform(0.3, 1.5) * (x - blur(x, rng.uniform(1, 2.5) * scale**0.5))
    grain = blur(rng.normal(size=x.shape[:2]), rng.uniform(0.3, 0.9))
    x = byte(sharp + (rng.uniform(2, 8) * grain / grain.std())[..., None])
    height, width = x.shape[:2]
    if rng.random() < 0.3:
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-3, 3), 1)
        x = cv2.warpAffine(x, turn, (width, height), flags=cv2.INTER_CUBIC)
        x = np.ascontiguousarray(x[height // 20 : -height // 22, width // 25 : -width // 18])
    return jpeg(x, int(rng.integers(60, 96))) if rng.random() < 0.5 else x


PATCHES = "inpainted", "cloned", "pasted", "blurred"
VISIBLE = 6
"""The mean change, in levels, that a patch must make. Sky cloned on to sky changes nothing."""


def forge(photo: np.ndarray, donor: np.ndarray, rng: Rng) -> tuple[np.ndarray, list[tuple[str, Box]]]:
    """With up to one patch of each kind, 18 to 40 pixels wide, square or round, hard or feathered."""
    forged, made, (height, width) = photo.copy(), list[tuple[str, Box]](), photo.shape[:2]

    def place(picture: np.ndarray, side: int) -> tuple[slice, slice]:
        top, left = (int(rng.integers(n // 10, n - n // 10 - side)) for n in picture.shape[:2])
        return slice(top, top + side), slice(left, left + side)

    for kind in PATCHES:
        for _ in range(20):
            side = int(rng.choice([18, 18, 22, 28, 40]))
            at, mask = place(photo, side), np.zeros((height, width), np.uint8)
            y, x = np.mgrid[:side, :side] - (side - 1) / 2
            mask[at] = np.hypot(x, y) <= side / 2 if rng.random() < 0.5 else 1
            other = photo.copy()
            if kind == "inpainted":
                other = cv2.inpaint(photo, mask, 3, cv2.INPAINT_TELEA)
            elif kind == "blurred":
                other[at] = byte(blur(photo, side / 5))[at]
            else:
                source = photo if kind == "cloned" else donor
                other[at] = source[place(source, side)]
            share = (blur(mask, 1.2) if rng.random() < 0.5 else mask)[..., None]
            trial = byte(share * other + (1 - share) * forged.astype(np.float32))
            box = at[1].start, at[0].start, at[1].stop, at[0].stop
            apart = all(max(abs(box[0] - b[0]), abs(box[1] - b[1])) > 60 for _, b in made)
            if apart and cv2.absdiff(grey(trial[at]), grey(photo[at]))[mask[at] > 0].mean() >= VISIBLE:
                forged = trial
                made.append((kind, box))
                break
    return forged, made
