"""Small JPEGs of one result, so that the report never loads a full-size picture."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.files import write_atomically
from ...faces.geometry import reduce
from ...media import Picture, to_uint8
from ...media.picture import resize
from ...restore.heatmaps import face_heatmap, photo_heatmap
from ...restore.results import Face, Result

PHOTO_SIDE, FACE_SIDE = 720, 256


def write_previews(
    result: Result, folder: Path, stem: str, faces: Sequence[Face | None] | None = None
) -> dict[str, Any]:
    """Write the previews of the output `stem`, and return their paths relative to `folder`.

    `photo` has `before`, `after` and `heatmap`: only `before` without faces, and none for aligned input.
    `faces` has one picture for each of `result.faces`: before, after and heatmap side by side.
    A video gives its own `faces`, with None for a track that is not pictured.
    """
    # A digest fits every file system, however long or odd the stem is.
    digest = hashlib.sha256(os.fsencode(stem)).hexdigest()[:20]

    def save(name: str, pixels: np.ndarray, profile: bytes = b"") -> str:
        path = f"previews/{digest[:2]}/{digest[2:]}_{name}.jpg"
        write_atomically(folder / path, jpeg(pixels, profile))
        return path

    return {
        "photo": {name: save(name, *view) for name, view in _photo_views(result).items()},
        "faces": [
            face and save(f"{face.number:02d}", face_strip(face, FACE_SIDE))
            for face in (result.faces if faces is None else faces)
        ],
    }


def preview_files(previews: dict[str, Any]) -> list[str]:
    return [*previews["photo"].values(), *filter(None, previews["faces"])]


def jpeg(pixels: np.ndarray, profile: bytes = b"") -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88, icc_profile=profile)
    return file.getvalue()


def face_strip(face: Face, side: int) -> np.ndarray:
    views = face.crop, face.restored, face_heatmap(face, legend=False)
    return np.hstack([resize(view, (side, side)) for view in views])


def reduced(picture: Picture, max_side: int) -> np.ndarray:
    """RGB uint8, at most `max_side` long."""
    return to_uint8(reduce(picture.pixels, min(1.0, max_side / max(picture.size)))[0])


def rgb_profile(picture: Picture) -> bytes:
    """Without it, a browser would show a wide-gamut scan in duller colours than the result has."""
    return b"" if picture.grey else picture.profile


def _photo_views(result: Result) -> dict[str, tuple[np.ndarray, bytes]]:
    if result.settings.has_aligned:
        return {}
    views = {"before": (reduced(result.source, PHOTO_SIDE), rgb_profile(result.source))}
    if result.faces:
        views["after"] = reduced(result.picture, PHOTO_SIDE), rgb_profile(result.picture)
        views["heatmap"] = photo_heatmap(result, legend=False, max_side=PHOTO_SIDE), b""
    return views
