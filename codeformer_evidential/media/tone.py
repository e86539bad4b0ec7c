"""Keeping the input's colours. Pictures are 512×512 RGB on the 0–255 scale."""

import cv2
import numpy as np

TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
TO_RGB = np.linalg.inv(TO_YCC)

# Chroma that a tone curve leaves unexplained, at the 99th percentile: up to 4 in old prints, and over 8 in
# each of 700 FFHQ faces.
MONOCHROME_RESIDUE = 6.0


def luma(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _coarse_ycc(rgb: np.ndarray, side: int) -> np.ndarray:
    small = cv2.resize(rgb.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    return cv2.transform(small, TO_YCC)


def _enlarged_rgb(ycc: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(cv2.transform(ycc.astype(np.float32), TO_RGB), (side, side))


def _tone_curve(ycc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chroma as a cubic in luma: its table (256, 2), and the chroma that it leaves over."""
    level = ycc[..., 0].ravel() / 255
    powers = np.vander(level, 4)
    weights = np.linalg.lstsq(powers, ycc[..., 1:].reshape(-1, 2), rcond=1e-4)[0]
    table = np.vander(np.clip(np.linspace(0, 1, 256), level.min(), level.max()), 4) @ weights
    return table, ycc[..., 1:] - (powers @ weights).reshape(*ycc.shape[:2], 2)


def is_monochrome(crop: np.ndarray) -> bool:
    """Grey or toned, such as sepia: brightness alone decides the colour."""
    residue = _tone_curve(_coarse_ycc(crop, 32))[1]
    return bool(np.percentile(np.linalg.norm(residue, axis=-1), 99) < MONOCHROME_RESIDUE)


def to_grey(crop: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def retone(restored: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """The restored brightness in the crop's toning, stains included. Grey gives R = G = B exactly."""
    brightness = np.clip(luma(restored), 0, 255)
    if not np.ptp(crop, axis=-1).any():
        return np.repeat(brightness[..., None], 3, -1)
    table, residue = _tone_curve(_coarse_ycc(crop, 64))
    tint = (table @ TO_RGB[:, 1:].T).astype(np.float32)[np.rint(brightness).astype(np.uint8)]
    stains = np.dstack([np.zeros(residue.shape[:2]), cv2.GaussianBlur(residue, (0, 0), 2)])
    return brightness[..., None] + tint + _enlarged_rgb(stains, len(crop))


def match_tone(restored: np.ndarray, crop: np.ndarray, sigma: float = 40) -> np.ndarray:
    """Remove broad shifts of brightness and colour, which would show as a patch in the photo."""
    drift = cv2.GaussianBlur(_coarse_ycc(crop - restored, 32), (0, 0), sigma / 16)
    return restored + _enlarged_rgb(drift, len(crop))


def limit_colour_drift(
    restored: np.ndarray, crop: np.ndarray, least: float = 2, noise: float = 4
) -> np.ndarray:
    """Pull back colour, down to the size of an iris, that strays further than the crop's noise explains."""
    drift = cv2.GaussianBlur(_coarse_ycc(crop - restored, 128), (0, 0), 0.8)
    drift[..., 0] = 0
    length = np.linalg.norm(drift, axis=-1, keepdims=True)
    tolerance = max(least, noise * float(np.median(length)))
    excess = drift * (1 - tolerance / np.maximum(length, tolerance))
    return restored + _enlarged_rgb(excess, len(crop))
