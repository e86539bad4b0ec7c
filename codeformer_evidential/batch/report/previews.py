"""Small JPEGs of one result, so that the report never loads a full-size picture."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ...changes.alignment import covered
from ...changes.edits import REPAIRED
from ...core.files import PRIVATE, write_file
from ...faces.geometry import chain, reduce, reduce_to, shift, transform, warp, zoom
from ...media import Metadata, Picture, to_uint8
from ...media.picture import resize
from ...restore.audit import Audit
from ...restore.heatmaps import face_heatmap, photo_heatmap
from ...restore.results import Face, Layer, Result

PHOTO_SIDE, FACE_SIDE, _PLACE_SIDE = 720, 256, 240
_MOST_CHANGES, _MOST_REPAIRS, _MOST_MARKS = 40, 4, 8
_AMBER = 255, 176, 0


def write_previews(
    result: Result,
    folder: Path,
    stem: str,
    faces: Sequence[Face | None] | None = None,
    strip_metadata: bool = False,
) -> dict[str, Any]:
    """Write the previews of the output `stem`, and return their paths relative to `folder`.

    `photo` has `before`, and what there is of `after`, `heatmap`, `invented` and `places`.
    `changes` has a `close_pair` for the first of an audit's changes, or of a repair's doubtful marks.
    `faces` has one picture for each of `result.faces`: before, after, risk and invented side by side.
    A video gives its own `faces`, with None for a track that is not pictured.
    """
    # A digest fits every file system, however long or odd the stem is.
    digest = hashlib.sha256(os.fsencode(stem)).hexdigest()[:20]
    xmp, places = provenance_xmp(result, strip_metadata), _places(result)

    def save(name: str, pixels: np.ndarray, profile: bytes = b"") -> str:
        path = f"previews/{digest[:2]}/{digest[2:]}_{name}.jpg"
        write_file(folder / path, jpeg(pixels, profile, b"" if name == "before" else xmp), PRIVATE)
        return path

    return {
        "photo": {name: save(name, *view) for name, view in _photo_views(result, places).items()},
        "changes": [
            save(f"place{number}", close_pair(result, box, _PLACE_SIDE), rgb_profile(result.source))
            for number, box in enumerate(places, 1)
        ],
        "faces": [
            face and save(f"{face.number:02d}", face_strip(face, FACE_SIDE))
            for face in (result.faces if faces is None else faces)
        ],
    }


def preview_files(previews: dict[str, Any]) -> list[str]:
    return [*previews["photo"].values(), *filter(None, previews["faces"]), *previews.get("changes", ())]


def provenance_xmp(result: Result, stripped: bool = False) -> bytes:
    """For a preview of an altered picture. The faces' regions would not hold for a strip."""
    record = result.picture.metadata.provenance
    if not record:
        return b""
    metadata = Metadata().with_provenance(replace(record, faces=()))
    return (metadata.stripped() if stripped else metadata).xmp_packet()


def jpeg(pixels: np.ndarray, profile: bytes = b"", xmp: bytes = b"") -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88, icc_profile=profile, xmp=xmp)
    return file.getvalue()


def face_strip(face: Face, side: int, layers: Sequence[Layer] = ("risk", "invented")) -> np.ndarray:
    views = face.crop, face.restored, *(face_heatmap(face, layer, legend=False) for layer in layers)
    return np.hstack([resize(view, (side, side)) for view in views])


def close_pair(result: Result, box: Sequence[float], side: int) -> np.ndarray:
    """The user's own pixels round `box`, and the result's beside them. Each is `side` square."""
    size, (low, high) = np.array(result.source.size), np.reshape(box, (2, 2))
    span = max(min(max(48, size.max() / 20), size.min()), 1.4 * (high - low).max())
    corner = np.clip(
        (low + high - span) / 2, np.minimum(0, (size - span) / 2), np.maximum(size - span, (size - span) / 2)
    )
    to_pane, panes = chain(shift(*-corner), zoom(side / span)), []
    for picture in result.source, result.picture:
        matrix = chain(zoom(*size / picture.size), to_pane)
        pane = to_uint8(warp(picture.pixels, matrix, (side, side), cv2.INTER_CUBIC))
        pane *= covered(picture.size, matrix, (side, side))[..., None] if span > size.min() else np.uint8(1)
        panes.append(_boxed(pane, transform(to_pane, np.array([low, high]))))
    panes[0][:, -2:] = 255
    return np.hstack(panes)


def reduced(picture: Picture, max_side: int) -> np.ndarray:
    """RGB uint8, at most `max_side` long. What is transparent shows a chequerboard."""
    small = to_uint8(reduce_to(picture.pixels, max_side)[0])
    if picture.alpha is None:
        return small
    alpha = to_uint8(resize(picture.alpha, small.shape[1::-1])) / np.float32(255)
    board = np.uint8(255) - np.uint8(50) * ((np.indices(alpha.shape) // 10).sum(0) % 2).astype(np.uint8)
    return cv2.blendLinear(small, cv2.merge([board] * 3), alpha, 1 - alpha)


def rgb_profile(picture: Picture) -> bytes:
    """Without it, a browser would show a wide-gamut scan in duller colours than the result has."""
    return b"" if picture.grey else picture.profile


def _places(result: Result) -> Sequence[Sequence[float]]:
    """Every change of content comes before any repair."""
    if not isinstance(result, Audit):
        return result.doubtful[:_MOST_MARKS]
    content = sum(change.kind != REPAIRED for change in result.changes)
    return [change.box for change in result.changes[: min(content + _MOST_REPAIRS, _MOST_CHANGES)]]


def _boxed(pixels: np.ndarray, corners: np.ndarray, number: int = 0) -> np.ndarray:
    """Draws in place, a little outside the corners."""
    (left, top), (right, bottom) = np.add(corners, [[-4], [4]]).astype(int).tolist()
    cv2.rectangle(pixels, (left, top), (right, bottom), _AMBER, 2)
    if number:
        x, y = max(0, min(left, pixels.shape[1] - 30)), max(top, 22)
        cv2.rectangle(pixels, (x, y - 22), (x + 4 + 13 * len(str(number)), y), _AMBER, -1)
        cv2.putText(
            pixels, str(number), (x + 2, y - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.65, (0, 0, 0), 2, cv2.LINE_AA
        )
    return pixels


def _photo_views(result: Result, places: Sequence[Sequence[float]]) -> dict[str, tuple[np.ndarray, bytes]]:
    if result.settings.has_aligned:
        return {}
    views = {"before": (reduced(result.source, PHOTO_SIDE), rgb_profile(result.source))}
    after, profile = reduced(result.picture, PHOTO_SIDE), rgb_profile(result.picture)
    result = replace(result, picture=Picture(after, metadata=result.picture.metadata))
    if result.faces or result.repairs or result.picture.metadata.provenance or isinstance(result, Audit):
        views["after"] = after, profile
    if places:
        views["places"] = (marked := reduce(after, PHOTO_SIDE / max(after.shape))[0].copy()), profile
        for number, box in reversed(list(enumerate(places, 1))):
            _boxed(marked, np.reshape(box, (2, 2)) * marked.shape[1::-1] / result.source.size, number)
    if result.faces or result.invented is not None:
        views["heatmap"] = photo_heatmap(result, legend=False, max_side=PHOTO_SIDE), b""
        views["invented"] = photo_heatmap(result, "invented", legend=False, max_side=PHOTO_SIDE), b""
    return views
