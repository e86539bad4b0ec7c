"""Heatmaps of one face, or of a whole photo with each face in place."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..core.errors import SettingsError
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import chain, corners, enclosing, invert, reduce_to, shift, transform, zoom
from ..faces.paste import Canvas, head_mask
from ..media import to_uint8
from ..risk.heatmap import SCALES, colourise, overlay, with_legend
from .results import Face, Layer, Result

OPACITY, _LONGEST_SIDE = 0.75, 2048
_SHOW_FILLS = "risk", "invented"
UNCALIBRATED_SCALE = replace(
    SCALES["risk"], title="UNCALIBRATED: spread of the believed codes", low_end="codes agree"
)


def face_heatmap(
    face: Face, layer: Layer = "risk", opacity: float = OPACITY, legend: bool = True
) -> np.ndarray:
    """RGB uint8: the layer over the restored face."""
    picture = _tinted(face, layer, opacity)
    return _labelled(picture, [face], layer, opacity) if legend else picture


def photo_heatmap(
    result: Result,
    layer: Layer = "risk",
    opacity: float = OPACITY,
    legend: bool = True,
    max_side: int = _LONGEST_SIDE,
) -> np.ndarray:
    """RGB uint8: the restored photo in grey, at most `max_side` long, with the layer over each face.

    Filled marks count as wholly a guess.
    """
    if result.settings.has_aligned:
        return face_heatmap(result.faces[0], layer, opacity, legend)
    small = to_uint8(reduce_to(result.image, max_side)[0])
    grey = cv2.cvtColor(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    canvas = Canvas(grey, result.source.size)
    everywhere = np.ones((CROP_SIZE, CROP_SIZE), np.float32)
    for face in result.faces:
        canvas.paste(_tinted(face, layer, opacity), everywhere, face.to_crop, shape=head_mask(face.restored))
    if layer in _SHOW_FILLS and result.invented is not None:
        guess = colourise(np.full((1, 1), SCALES[layer].top), SCALES[layer])
        filled = filled_at(result.invented, grey.shape[1::-1])
        canvas.pixels[filled] = overlay(small, guess, opacity)[filled]
    return _labelled(canvas.pixels, result.faces, layer, opacity) if legend else canvas.pixels


def overview(result: Result, max_side: int = _LONGEST_SIDE) -> Result:
    """With a picture at most `max_side` long, so that several views can share the cost of shrinking it."""
    pixels = reduce_to(result.image, max_side)[0]
    return replace(result, picture=replace(result.picture, pixels=pixels, alpha=None))


def photo_map(result: Result, layer: Layer = "risk") -> np.ndarray:
    """(H, W) float32, the size of the result: the layer's values over each face, fading to 0 round it."""
    size = result.picture.size
    if result.settings.has_aligned:
        return cv2.resize(_values(result.faces[0], layer), size)
    whole = np.zeros(size[::-1], np.float32)
    for face in result.faces:
        from_crop = chain(invert(face.to_crop), zoom(*np.divide(size, result.source.size)))
        left, top, right, bottom = enclosing(transform(from_crop, corners(0, 0, CROP_SIZE, CROP_SIZE)), size)
        if (region := whole[top:bottom, left:right]).size:
            to_region = chain(from_crop, shift(-left, -top))
            np.maximum(
                region,
                cv2.warpAffine(
                    _values(face, layer) * head_mask(face.restored), to_region, region.shape[::-1]
                ),
                out=region,
            )
    if layer in _SHOW_FILLS and result.invented is not None:
        np.maximum(whole, SCALES[layer].top, out=whole, where=filled_at(result.invented, size))
    return whole


def filled_at(invented: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """At (width, height). A mark thinner than a pixel still shows."""
    return cv2.resize(invented.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0


def _values(face: Face, layer: Layer) -> np.ndarray:
    if (values := getattr(face, layer)) is None:
        raise SettingsError(f"These weights give no {layer}.")
    if layer in _SHOW_FILLS and face.fills is not None:
        values = np.maximum(values, SCALES[layer].top * face.fills)
    return cv2.resize(values, (CROP_SIZE, CROP_SIZE))


def _tinted(face: Face, layer: Layer, opacity: float) -> np.ndarray:
    """A face that barely changed is as far from the truth as the photo is, but little of it is a guess."""
    guessed: float | np.ndarray = face.guessed if layer == "risk" else 1.0
    if face.fills is not None:
        guessed = np.maximum(guessed, cv2.resize(face.fills, (CROP_SIZE, CROP_SIZE)))
    return overlay(face.restored, colourise(_values(face, layer), SCALES[layer]), opacity * guessed)


def _labelled(picture: np.ndarray, faces: Sequence[Face], layer: Layer, opacity: float) -> np.ndarray:
    scale = SCALES[layer]
    if layer == "risk" and not all(face.calibrated for face in faces):
        scale = UNCALIBRATED_SCALE
    elif layer == "risk" and any(face.retoned for face in faces):
        scale = replace(scale, title=f"{scale.title}, leaving out the change of tone")
    if layer in ("vacuity", "dissonance") and not all(face.vacuity_trained for face in faces):
        scale = replace(scale, title=f"UNTRAINED {layer}: these are softmax weights")
    return with_legend(picture, scale, scale.title, opacity)
