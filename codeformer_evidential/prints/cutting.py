"""Cutting a scan into its prints."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from ..core.console import UNHEARD, Monitor
from ..faces.detection import Detector
from ..faces.search import find_faces
from ..media import Picture
from .finding import find_prints
from .outline import Outline

_OVERVIEW = 480
_ORIENTATIONS = 1, 8, 3, 6
"""EXIF's names for the quarter turns of `np.rot90`."""


def split_picture(scan: Picture, detector: Detector, monitor: Monitor = UNHEARD) -> Iterator[Picture]:
    """Each print, straight and upright, in reading order. A scan that is one photo gives that photo."""
    outlines = find_prints(scan.pixels)
    for number, outline in enumerate(outlines):
        monitor.advance("split", number, len(outlines))
        whole = outline == Outline.whole(scan.pixels)
        part = scan if whole else _cut(scan, outline)
        yield _upright(part, detector)


def _cut(scan: Picture, outline: Outline) -> Picture:
    # A print that is straight to within a pixel is not resampled at all.
    straight = abs(outline.across.imag) * max(outline.width, outline.height) < 1
    outline, method = (
        (replace(outline, angle=0), cv2.INTER_NEAREST) if straight else (outline, cv2.INTER_CUBIC)
    )
    alpha = None if scan.alpha is None else outline.cut(scan.alpha, method=method)
    return Picture(outline.cut(scan.pixels, method=method), alpha, scan.grey, scan.metadata.cut_out())


def _upright(picture: Picture, detector: Detector) -> Picture:
    """Turned as most of its faces ask. With none, it stays as it lay."""
    scale = min(1, _OVERVIEW / max(picture.size))
    width, height = (max(1, round(scale * side)) for side in picture.size)
    votes = np.zeros(4)
    for face in find_faces(
        cv2.resize(picture.pixels, (width, height), interpolation=cv2.INTER_AREA), detector
    ):
        votes[face.turns] += face.score * face.size
    if not (turns := int(votes.argmax())):
        return picture
    return Picture.from_channels(picture.channels(), picture.metadata, _ORIENTATIONS[turns])
