"""A result's pictures. The HTML carries them: an answer is whole, and nothing in it can expire."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ..batch.report.previews import close_pair, face_strip, jpeg, provenance_xmp, reduced, rgb_profile
from ..core.console import Monitor
from ..core.errors import SettingsError
from ..faces import crop_face, fit_alignment
from ..media import to_uint8
from ..media.picture import resize
from ..restore.audit import Audit
from ..restore.heatmaps import photo_heatmap
from ..restore.results import Result
from ..restore.settings import Box
from .one_photo import OnePhoto
from .state import State

_FACE_SIDE, _PLACE_SIDE, _SHOWN_SIDE, _ZOOMED_SIDE, _HEATMAP_SIDE = 320, 192, 1600, 4800, 1200
_MOST_MARKS, _MOST_CHANGES, _LEAST_ROUND_A_MARK, _AMBER = 12, 60, 48, (255, 176, 0)

Card = dict[str, Any]
"""What `photo.html` shows of one face or place."""


def frames(photo: OnePhoto, state: State) -> dict[str, bytes]:
    """The photo and its heatmap, as far as the view shows them."""
    result = photo.result
    side, xmp, shown = _ZOOMED_SIDE if state.zoomed else _SHOWN_SIDE, provenance_xmp(result), {}
    if state.view != "heatmap":
        pixels = reduced(result.picture, side)
        size, profile = (pixels.shape[1], pixels.shape[0]), rgb_profile(result.source)
        shown["after"] = jpeg(pixels, profile, xmp)
        if photo.painting and state.view == "brush":
            return shown | {"marks": photo.painting.overlay(result.invented, size)}
        shown["before"] = jpeg(resize(reduced(result.source, side), size, cv2.INTER_CUBIC), profile)
    heatmap = photo_heatmap(
        result, photo.layer, state.opacity, False, _HEATMAP_SIDE if shown else _SHOWN_SIDE
    )
    return shown | {"heatmap": jpeg(heatmap, xmp=xmp)}


def faces(photo: OnePhoto, monitor: Monitor) -> Iterator[Card]:
    """Every face by number. One that was not chosen has no `record`. A button names a face by its `box`."""
    result, found = photo.result, photo.found
    chosen, (width, height) = {face.number: face for face in result.faces}, result.source.size
    for number in sorted({*chosen, *range(len(found))}):
        monitor.advance("draw", 0, None)
        if face := chosen.get(number):
            strip = jpeg(face_strip(face, _FACE_SIDE, [photo.layer]), xmp=provenance_xmp(result))
        else:
            crop = crop_face(result.source.pixels, fit_alignment(found[number].landmarks))
            strip = jpeg(resize(crop, (_FACE_SIDE, _FACE_SIDE)))
        left, top, right, _ = box = [float(side) for side in (face or found[number]).box]
        forehead = f"--left:{(left + right) / 2 / width:.2%};--top:{top / height:.2%}"
        card = {"number": number, "box": box, "forehead": forehead, "strip": strip}
        yield card | {"record": face.record()} if face else card


def doubtful(result: Result) -> Iterator[Card]:
    """The largest marks, each plain and outlined in the user's own pixels. A click paints its `outlines`."""
    for box in result.doubtful[:_MOST_MARKS]:
        assert result.doubted is not None
        left, top, right, bottom = map(int, box)
        _, patches, sizes, _ = cv2.connectedComponentsWithStats(
            result.doubted[top:bottom, left:right].view(np.uint8)
        )
        own = patches == 1 + sizes[1:, 2:4].prod(1).argmax()  # Other marks may reach into its box.
        found = cv2.findContours(own.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        outlines = [each[:, 0] + (left, top) for each in found]
        side = max(_LEAST_ROUND_A_MARK, 3 * max(own.shape) // 2)
        corner = np.array([left + right - side, top + bottom - side]) // 2
        x, y = np.minimum(corner, np.subtract(result.source.size, side)).clip(0)
        part, zoom = to_uint8(result.source.pixels[y : y + side, x : x + side]), _PLACE_SIDE / side
        plain = resize(part, (max(1, round(part.shape[1] * zoom)), max(1, round(part.shape[0] * zoom))))
        lines = [((each - (x, y) + 0.5) * zoom).astype(np.int32) for each in outlines]
        pair = jpeg(
            np.hstack([plain, cv2.polylines(plain.copy(), lines, True, _AMBER, 2)]),
            rgb_profile(result.source),
        )
        yield {"inset": _inset(box, result), "pair": pair, "outlines": [each.tolist() for each in outlines]}


def changes(audit: Audit) -> Iterator[Card]:
    """The gravest, each before and after."""
    for change in audit.changes[:_MOST_CHANGES]:
        pair = jpeg(
            close_pair(audit, change.box, _PLACE_SIDE), rgb_profile(audit.source), provenance_xmp(audit)
        )
        yield {"inset": _inset(change.box, audit), "pair": pair, "label": change.label}


def alternatives(photo: OnePhoto, number: int | None) -> dict[int, bytes]:
    """By face: four in a row. The picture is empty if the weights cannot draw them."""
    if number is None:
        return {}
    try:
        face = photo.variant(number, "draws", alternatives=4, top_t=1, vacuity_threshold=0)
    except SettingsError:
        return {number: b""}
    return {number: jpeg(np.hstack([resize(other, (_FACE_SIDE, _FACE_SIDE)) for other in face.alternatives]))}


def codes(photo: OnePhoto, number: int | None) -> Card | str:
    """A face from each cell's best code and from the blend of GRED's Eq. 27, or why there is none."""
    if not photo.found or any(face.vacuity is None for face in photo.result.faces):
        return "These weights have no codes." if photo.found else "There is no face to show."
    best = photo.variant(number or 0, "one code", top_t=1, vacuity_threshold=0)
    blend, settings = photo.variant(number or 0, "blend"), photo.result.settings
    top_t, threshold = settings.top_t or 1, settings.vacuity_threshold or 0
    assert blend.vacuity is not None
    chosen = (blend.vacuity > threshold) | (threshold == 0)
    cells = np.kron(chosen, np.pad(np.ones((28, 28), bool), 2))[..., None]
    tiles = {
        "Your photo": best.crop,
        "One code a cell": best.restored,
        f"The top {top_t} mixed": blend.restored,
        "Unsure cells": np.where(cells, best.crop // 2 + np.array(_AMBER, np.uint8) // 2, best.crop),
    }
    text = f"{chosen.sum()} of {chosen.size} cells are above the vacuity threshold of {threshold:g}. "
    difference = np.abs(best.restored.astype(int) - blend.restored).mean()
    text += f"The two faces differ by {difference:.1f} levels of 255."
    text += "" if best.vacuity_trained else " These are softmax weights: their vacuity is untrained."
    return {"tiles": {name: jpeg(tile) for name, tile in tiles.items()}, "text": text, "number": best.number}


def _inset(box: Box, result: Result) -> str:
    left, top, right, bottom = np.divide(box, result.source.size * 2)
    return f"{top:.2%} {1 - right:.2%} {1 - bottom:.2%} {left:.2%}"
