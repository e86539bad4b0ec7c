"""A result's pictures, as HTML that carries them: an answer is whole, and nothing in it can expire."""

import io
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial

import cv2
import numpy as np

from ..batch.report.previews import jpeg, provenance_xmp, reduced, rgb_profile
from ..core.console import Monitor
from ..faces import Detection
from ..media import Picture
from ..media.picture import resize
from ..media.writing import write_into
from ..restore.heatmaps import photo_heatmap
from ..restore.results import Face, Layer, Result
from ..restore.settings import Box, Settings
from .brush import Painting
from .state import State

FACE_SIDE, MOST_PLACES = 320, 24
_SHOWN_SIDE, _ZOOMED_SIDE, _HEATMAP_SIDE = 1600, 4800, 1200
_MIXED = np.array([255, 176, 0], np.uint8)


def image(data: bytes, description: str, kind: str = "jpeg") -> str:
    return (
        f'<img alt="{description}" decoding="sync" src="data:image/{kind};base64,{b64encode(data).decode()}">'
    )


def encoded(picture: Picture, format: str, monitor: Monitor) -> bytes:
    write_into(file := io.BytesIO(), picture, format, partial(monitor.advance, "write"))
    return file.getvalue()


def box_of(box: Box) -> str:
    """What a button sends back to name a face."""
    return json.dumps([float(side) for side in box])


def frames(
    result: Result, boxes: Mapping[int, Box], state: State, layer: Layer, painting: Painting | None
) -> str:
    """The photo and its heatmap, as far as the view shows them. `viewer.js` moves their sheets."""
    side, xmp = _ZOOMED_SIDE if state.zoomed else _SHOWN_SIDE, provenance_xmp(result)
    numbers, parts = _numbers(result, boxes), []
    brushing = painting if state.view == "brush" else None
    if state.view != "heatmap":
        pixels = reduced(result.picture, side)
        size, profile = (pixels.shape[1], pixels.shape[0]), rgb_profile(result.source)
        after = image(jpeg(pixels, profile, xmp), "After")
        if brushing:
            marks = image(brushing.overlay(result.invented, size), "The marked areas", "png")
            sheets = _sheet(after) + _sheet(marks, "marks") + _sheet(_places(result))
            parts.append(f'<div id="canvas" class="frame">{sheets}</div>')
        else:
            before = image(
                jpeg(resize(reduced(result.source, side), size, cv2.INTER_CUBIC), profile), "Before"
            )
            halves = f'<div class="before">{_sheet(before)}</div>{_sheet(after)}<div class="handle"></div>'
            parts.append(f'<div id="comparison" class="frame">{halves}{numbers}</div>')
    if not brushing:
        heatmap = photo_heatmap(result, layer, state.opacity, False, _HEATMAP_SIDE if parts else _SHOWN_SIDE)
        sheet = _sheet(image(jpeg(heatmap, xmp=xmp), "Where it guessed"))
        parts.append(f'<div id="heatmap" class="frame">{sheet}{"" if parts else numbers}</div>')
    width, height = result.source.size
    return f'<div class="frames" style="--ratio:{width / height:.5f}">{"".join(parts)}</div>'


def alternatives(face: Face) -> str:
    row = np.hstack([resize(other, (FACE_SIDE, FACE_SIDE)) for other in face.alternatives])
    return (
        f'<figure class="face others">{image(jpeg(row), f"Other plausible versions of face {face.number}")}'
        "<figcaption>Other faces that the model finds plausible, drawn at fidelity 0. "
        "Whatever differs between them is a guess.</figcaption></figure>"
    )


def codes(best: Face, blend: Face, found: Sequence[Detection], settings: Settings) -> str:
    """A face at fidelity 0, from each cell's best code and from the blend of GRED's Eq. 27."""
    top_t, threshold = settings.top_t or 1, settings.vacuity_threshold or 0
    assert blend.vacuity is not None
    chosen = (blend.vacuity > threshold) | (threshold == 0)
    cells = np.kron(chosen, np.pad(np.ones((28, 28), bool), 2))[..., None]
    tiles = {
        "Your photo": best.crop,
        "One code a cell": best.restored,
        f"The top {top_t} mixed": blend.restored,
        "Unsure cells": np.where(cells, (best.crop // 2 + _MIXED // 2), best.crop),
    }
    figures = (
        f'<figure class="face">{image(jpeg(v), "")}<figcaption>{n}</figcaption></figure>'
        for n, v in tiles.items()
    )
    difference = np.abs(best.restored.astype(int) - blend.restored).mean()
    buttons = (
        f'<button id="codes-{n}" data-edit="codes_of" value="{box_of(face.box)}" '
        f'aria-pressed="{json.dumps(n == best.number)}">Face {n}</button>'
        for n, face in enumerate(found if len(found) > 1 else ())
    )
    untrained = "" if best.vacuity_trained else " These are softmax weights: their vacuity is untrained."
    return (
        f'<div id="codes"><div class="tiles">{"".join(figures)}</div>'
        f"<p>{chosen.sum()} of {chosen.size} cells are above the vacuity threshold of {threshold:g}. "
        f"The two faces differ by {difference:.1f} levels of 255.{untrained}</p>"
        f'<div class="row">{"".join(buttons)}</div></div>'
    )


def _sheet(content: str, kind: str = "") -> str:
    return f'<div class="sheet {kind}">{content}</div>'


def _numbers(result: Result, boxes: Mapping[int, Box]) -> str:
    """Above each forehead, where it hides nothing that is judged."""
    (width, height), restored = result.source.size, {face.number for face in result.faces}
    buttons = (
        f'<button id="number-{n}" data-go="card-{n}" class="{"" if n in restored else "skipped"}" '
        f'aria-label="Face {n}: go to its card" '
        f'style="--left:{(left + right) / 2 / width:.2%};--top:{top / height:.2%}">{n}</button>'
        for n, (left, top, right, _) in boxes.items()
    )
    return _sheet(_places(result) + "".join(buttons), "numbers")


def _places(result: Result) -> str:
    """An outline round each place that has a card."""
    shares = np.reshape(result.doubtful[:MOST_PLACES], (-1, 4)) / (result.source.size * 2)
    return "".join(
        f'<i id="outline-{place}" style="inset:{top:.2%} {1 - right:.2%} {1 - bottom:.2%} {left:.2%}"></i>'
        for place, (left, top, right, bottom) in enumerate(shares)
    )
