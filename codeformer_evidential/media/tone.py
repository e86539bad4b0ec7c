"""Brightness, and whether a picture has any colour of its own. Pictures are RGB on the 0–255 scale."""

import cv2
import numpy as np

_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])

# Chroma that a tone curve leaves unexplained, at the 99th percentile: up to 4 in old prints, and over 8 in
# each of 700 FFHQ faces.
MONOCHROME_RESIDUE = 6.0


def luma(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def to_grey(crop: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def is_monochrome(crop: np.ndarray) -> bool:
    """Grey or toned, such as sepia: a cubic in brightness gives the colour."""
    small = cv2.resize(crop.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    ycc = cv2.transform(small, _TO_YCC).reshape(-1, 3)
    powers = np.vander(ycc[:, 0] / 255, 4)
    residue = ycc[:, 1:] - powers @ np.linalg.lstsq(powers, ycc[:, 1:], rcond=1e-4)[0]
    return bool(np.percentile(np.linalg.norm(residue, axis=-1), 99) < MONOCHROME_RESIDUE)
