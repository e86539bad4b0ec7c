"""Small JPEGs of one result, so that the report never loads a full-size picture."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...core.files import write_atomically
from ...faces.geometry import reduce_to
from ...media import Picture, to_uint8
from ...media.picture import resize
from ...restore.heatmaps import face_heatmap, overview, photo_heatmap
from ...restore.results import Face, Layer, Result

PHOTO_SIDE, FACE_SIDE = 720, 256


def write_previews(
    result: Result,
    folder: Path,
    stem: str,
    faces: Sequence[Face | None] | None = None,
    strip_metadata: bool = False,
) -> dict[str, Any]:
    """Write the previews of the output `stem`, and return their paths relative to `folder`.

    `photo` has `before`, and what there is of `after`, `heatmap` and `invented`; nothing for aligned input.
    `faces` has one picture for each of `result.faces`: before, after, risk and invented side by side.
    A video gives its own `faces`, with None for a track that is not pictured.
    """
    # A digest fits every file system, however long or odd the stem is.
    digest = hashlib.sha256(os.fsencode(stem)).hexdigest()[:20]
    xmp = b"" if strip_metadata else provenance_xmp(result)

    def save(name: str, pixels: np.ndarray, profile: bytes = b"") -> str:
        path = f"previews/{digest[:2]}/{digest[2:]}_{name}.jpg"
        write_atomically(folder / path, jpeg(pixels, profile, b"" if name == "before" else xmp))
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


def provenance_xmp(result: Result) -> bytes:
    """For a preview of an altered picture. The faces' regions would not hold for a strip."""
    record = result.picture.metadata.provenance
    return replace(record, faces=()).added_to(b"") if record else b""


def jpeg(pixels: np.ndarray, profile: bytes = b"", xmp: bytes = b"") -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88, icc_profile=profile, xmp=xmp)
    return file.getvalue()


def face_strip(face: Face, side: int, layers: Sequence[Layer] = ("risk", "invented")) -> np.ndarray:
    views = face.crop, face.restored, *(face_heatmap(face, layer, legend=False) for layer in layers)
    return np.hstack([resize(view, (side, side)) for view in views])


def reduced(picture: Picture, max_side: int) -> np.ndarray:
    """RGB uint8, at most `max_side` long."""
    return to_uint8(reduce_to(picture.pixels, max_side)[0])


def rgb_profile(picture: Picture) -> bytes:
    """Without it, a browser would show a wide-gamut scan in duller colours than the result has."""
    return b"" if picture.grey else picture.profile


def _photo_views(result: Result) -> dict[str, tuple[np.ndarray, bytes]]:
    if result.settings.has_aligned:
        return {}
    result = overview(result, PHOTO_SIDE)
    views = {"before": (reduced(result.source, PHOTO_SIDE), rgb_profile(result.source))}
    if result.faces or result.picture.metadata.provenance:
        views["after"] = reduced(result.picture, PHOTO_SIDE), rgb_profile(result.picture)
    if result.faces or result.invented is not None:
        views["heatmap"] = photo_heatmap(result, legend=False, max_side=PHOTO_SIDE), b""
        views["invented"] = photo_heatmap(result, "invented", legend=False, max_side=PHOTO_SIDE), b""
    return views
