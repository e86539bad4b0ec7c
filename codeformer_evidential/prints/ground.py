"""The ground that prints lie on: a scanner's lid, or an album's page."""

from dataclasses import dataclass

import cv2
import numpy as np

_SIDE = 300


@dataclass(frozen=True, slots=True)
class Ground:
    colour: np.ndarray
    """(H, W, 3) float32: what the scan would show with nothing on it."""

    tolerance: float
    """How many levels the bare ground strays from that."""


def shrunk(pixels: np.ndarray, side: int) -> tuple[np.ndarray, int]:
    """As float32 from 0 to 255, at most `side` long; and the whole number that it was shrunk by."""
    factor = min(-(-max(pixels.shape[:2]) // side), *pixels.shape[:2])
    height, width = (length // factor for length in pixels.shape[:2])
    small = cv2.resize(
        pixels[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
    )
    return small.astype(np.float32) / (257 if pixels.dtype == np.uint16 else 1), factor


def largest(differences: np.ndarray) -> np.ndarray:
    """Of the last axis's three. NumPy reduces so short an axis slowly."""
    sizes = np.abs(differences)
    return np.maximum(np.maximum(sizes[..., 0], sizes[..., 1]), sizes[..., 2])


def find_ground(scan: np.ndarray) -> Ground | None:
    """A smooth field of the colour that most of the rim has. None if the rim is not plain."""
    small = shrunk(scan, _SIDE)[0]
    rough = largest(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    rim = np.ones(rough.shape, bool)
    rim[6:-6, 6:-6] = False
    flat = rough <= min(14, 1.5 + 2 * np.quantile(rough[rim], 0.25))
    if flat[rim].mean() < 0.2:
        return None
    colours = small[rim & flat][::7]
    usual = colours[(largest(colours[:, None] - colours[::5]) < 8).sum(1).argmax()]
    # What is as plain, but lies inside a print, is not joined to the rim.
    labels = cv2.connectedComponents(flat.view(np.uint8), connectivity=4)[1]
    bare = flat & np.isin(labels, labels[rim & flat & (largest(small - usual) < 12)])
    y, x = (np.indices(rough.shape, np.float32).T / rough.shape - 0.5).T
    terms = np.stack([x**across * y**down for across in range(5) for down in range(5 - across)], -1)
    known, seen = terms[bare][::3], small[bare][::3] - usual
    near = largest(seen) < 25
    if near.sum() < 100:
        return None
    for _ in range(4):
        fit = np.linalg.solve(known[near].T @ known[near] + 0.002 * np.eye(15), known[near].T @ seen[near])
        error = largest(known @ fit - seen)
        near = error <= 0.5 + 2.5 * np.median(error[near])
    field = (terms @ fit + usual).astype(np.float32)
    # Then it follows the bare ground outwards, where that curves more than a polynomial does.
    for _ in range(3):
        weight = cv2.merge(
            [(bare & (largest(small - field) <= 2 + error[near].max())).astype(np.float32)] * 3
        )
        field += cv2.blur((small - field) * weight, (31, 31)) / (cv2.blur(weight, (31, 31)) + 0.05)
    bare &= weight[..., 0] > 0
    if bare[rim].mean() < 0.2:
        return None
    size = scan.shape[1::-1]
    colour = cv2.resize(field, size)
    where = cv2.resize(bare.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)[::3, ::3] > 0
    strays = largest((cv2.blur(scan, (3, 3)) - colour)[::3, ::3][where])
    return Ground(colour, 1.5 + 1.6 * float(np.quantile(strays, 0.85)))
