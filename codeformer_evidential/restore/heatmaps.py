"""Heatmaps of one face, or of a whole photo with each face in place."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ..core.errors import SettingsError
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import reduce
from ..faces.paste import Canvas
from ..media import to_uint8
from ..risk.heatmap import SCALES, colourise, overlay, with_legend
from .results import Face, Layer, Result

OPACITY = 0.75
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
    result: Result, layer: Layer = "risk", opacity: float = OPACITY, legend: bool = True, max_side: int = 2048
) -> np.ndarray:
    """RGB uint8: the restored photo in grey, at most `max_side` long, with the layer over each face."""
    if result.settings.has_aligned:
        return face_heatmap(result.faces[0], layer, opacity, legend)
    small = to_uint8(reduce(result.image, min(1.0, max_side / max(result.picture.size)))[0])
    grey = cv2.cvtColor(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    canvas = Canvas(grey, result.source.size)
    everywhere = np.ones((CROP_SIZE, CROP_SIZE), np.float32)
    for face in result.faces:
        canvas.paste(_tinted(face, layer, opacity), everywhere, face.to_crop)
    return _labelled(canvas.pixels, result.faces, layer, opacity) if legend else canvas.pixels


def _tinted(face: Face, layer: Layer, opacity: float) -> np.ndarray:
    if (values := getattr(face, layer)) is None:
        raise SettingsError(f"These weights give no {layer}.")
    values = cv2.resize(values, (CROP_SIZE, CROP_SIZE))
    return overlay(face.restored, colourise(values, SCALES[layer]), opacity)


def _labelled(picture: np.ndarray, faces: Sequence[Face], layer: Layer, opacity: float) -> np.ndarray:
    scale = SCALES[layer]
    if layer == "risk" and not all(face.calibrated for face in faces):
        scale = UNCALIBRATED_SCALE
    if layer in ("vacuity", "dissonance") and not all(face.vacuity_trained for face in faces):
        scale = replace(scale, title=f"UNTRAINED {layer}: these are softmax weights")
    return with_legend(picture, scale, scale.title, opacity)
