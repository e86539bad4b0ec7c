"""Aligned training faces, cut out of whole photos."""

import hashlib
from pathlib import Path

from ..core.files import may_replace
from ..faces import Detector, crop_face, find_faces, fit_alignment
from ..media import Picture, read_picture, write_picture

_LONGEST_STEM = 50
_PURPOSE = "training face"


def prepare_photo(
    path: Path, output: Path, detector: Detector, min_score: float, min_face: int
) -> tuple[int, int]:
    """The number of faces saved, and of those that are too small.

    Files are named by their pixels, so many folders can fill one `output`, and none replaces another's.
    One that has been retouched since stays as it is.
    """
    pixels = read_picture(path).pixels
    found = find_faces(pixels, detector, min_score)
    large = [face for face in found if face.size >= min_face]
    for face in large:
        crop = crop_face(pixels, fit_alignment(face.landmarks))
        digest = hashlib.sha256(crop.tobytes()).hexdigest()[:12]
        if may_replace(target := output / f"{path.stem[:_LONGEST_STEM]}_{digest}.png", _PURPOSE):
            write_picture(Picture(crop), target, _PURPOSE)
    return len(large), len(found) - len(large)
