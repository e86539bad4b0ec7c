"""The prints of a scan."""

import cv2
import numpy as np

from .edges import Bed, fit_edges
from .ground import find_ground, shrunk
from .outline import Outline
from .pieces import directions, find_pieces, points_of

_SIDE = 1800


def find_prints(pixels: np.ndarray) -> list[Outline]:
    """In reading order. A scan that is one photo gives `[Outline.whole(pixels)]`.

    Args:
        pixels: (H, W, 3) RGB, uint8 or uint16.
    """
    found = [each for sheet in _lying_on(pixels, 1) for each in _mounted_on(sheet, pixels)]
    if not found or (len(found) == 1 and _fills(found[0], pixels)):
        return [Outline.whole(pixels)]
    ordered: list[Outline] = []
    while found:
        bottom = min(each.corners.imag.max() for each in found)
        row = [each for each in found if each.centre.imag < bottom]
        ordered += sorted(row, key=lambda each: each.centre.real)
        found = [each for each in found if each not in row]
    return ordered


def _fills(outline: Outline, pixels: np.ndarray) -> bool:
    """What is left around it is the photo's own border."""
    height, width = pixels.shape[:2]
    return abs(outline.angle) < 2.5 and outline.width > 0.8 * width and outline.height > 0.8 * height


def _mounted_on(sheet: Outline, pixels: np.ndarray) -> list[Outline]:
    """The prints of an album's page that lies on the lid; else the sheet itself."""
    if sheet.area < 0.3 * Outline.whole(pixels).area:
        return [sheet]
    page = sheet.grown(*[-0.01 * sheet.width] * 4)
    view = page.cut(pixels)
    middle = Outline.whole(view).centre
    mounted = [
        Outline(
            page.centre + (each.centre - middle) * page.across,
            each.width,
            each.height,
            each.angle + page.angle,
        )
        for each in _lying_on(view, 2)
    ]
    return mounted if len(mounted) > 1 else [sheet]


def _lying_on(pixels: np.ndarray, fewest: int) -> list[Outline]:
    """None unless most of what lies on a plain ground is rectangular."""
    scan, factor = shrunk(pixels, _SIDE)
    if min(scan.shape[:2]) < 64 or not (ground := find_ground(scan)):
        return []
    pieces = find_pieces(scan, ground)
    if len(pieces) < fewest:
        return []
    rough = [Outline.around(points, directions(points)[0]) for points in map(points_of, pieces)]
    if len(rough) == 1 and _fills(rough[0], scan):
        return [rough[0].scaled(factor)]
    distances = [
        cv2.distanceTransform((~each.mask(scan.shape)).view(np.uint8), cv2.DIST_L2, 3) for each in rough
    ]
    nearest, bed = np.minimum.reduce(distances) + 1.5, Bed(pixels, ground, factor)
    fitted = [
        fit_edges(bed, each.scaled(factor), (nearest < distance).view(np.uint8))
        for each, distance in zip(rough, distances, strict=True)
    ]
    sure = [
        each.area
        for (each, straight), rim, box in zip(fitted, pieces, rough, strict=True)
        if cv2.contourArea(cv2.convexHull(rim)) > 0.9 * box.area and _is_print(each, straight, pixels)
    ]
    enough = sum(sure) > (0.5 if len(sure) < 2 else 0.2) * sum(each.area for each, _ in fitted)
    return [each for each, _ in fitted] if enough else []


def _is_print(outline: Outline, straight: np.ndarray, pixels: np.ndarray) -> bool:
    """A print may lie against the scanner's frame, where its edge cannot be seen. But it shows a corner."""
    height, width = pixels.shape[:2]
    middles = (outline.corners + np.roll(outline.corners, -1)) / 2
    room = np.min([middles.real, middles.imag, width - middles.real, height - middles.imag], 0)
    seen = room > 0.012 * max(height, width)
    edges = seen & (straight > 0.6)
    return bool((edges & np.roll(edges, 1)).any() and edges.sum() >= seen.sum() - 1)
