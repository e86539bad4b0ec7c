"""Colours and legends for uncertainty maps. Each layer has one fixed scale, so any two maps compare."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

LEGEND_SIZE = 512, 84
_PAPER, _INK = (24, 24, 27), (244, 244, 245)


@dataclass(frozen=True, slots=True)
class Scale:
    top: float
    title: str
    low_end: str
    high_end: str


SCALES = {
    "risk": Scale(30, "Expected error, in levels of 255", "close to the photo", "a guess"),
    "invented": Scale(0.5, "Detail that the photo does not explain", "follows the photo", "invented"),
    "vacuity": Scale(1, "Vacuity (lack of evidence; not a measure of error)", "much evidence", "none"),
    "dissonance": Scale(1, "Dissonance (conflict between codes)", "one code", "many rivals"),
}


@cache
def _palette() -> np.ndarray:
    """Inferno: its lightness rises steadily, so it reads under any colour blindness and in grey."""
    ramp = np.linspace(16, 255, 256).astype(np.uint8)
    return cv2.applyColorMap(ramp[:, None], cv2.COLORMAP_INFERNO)[:, 0, ::-1]


def colourise(values: np.ndarray, scale: Scale) -> np.ndarray:
    """(H, W) to RGB uint8."""
    return _palette().take(np.rint(np.clip(values / scale.top, 0, 1) * 255).astype(np.uint8), axis=0)


def overlay(picture: np.ndarray, colours: np.ndarray, opacity: np.ndarray | float) -> np.ndarray:
    """`colours` over a grey copy of `picture`, whose own colours would falsify the scale."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].astype(np.float32)
    return np.rint(grey + np.asarray(opacity, np.float32)[..., None] * (colours - grey)).astype(np.uint8)


def with_legend(picture: np.ndarray, scale: Scale, title: str, opacity: float) -> np.ndarray:
    """`picture` with a legend below it, coloured as the overlay is on middle grey."""
    width = max(picture.shape[1], LEGEND_SIZE[0])
    unit = max(1.0, width / 900)
    page = Image.new("RGB", (width, len(picture) + round(LEGEND_SIZE[1] * unit)), _PAPER)
    page.paste(Image.fromarray(picture), ((width - picture.shape[1]) // 2, 0))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(15 * unit)
    length = round(480 * unit)
    left, top = (width - length) // 2, len(picture)
    draw.text((left, top + 7 * unit), title, _INK, font)
    ramp = np.tile(np.linspace(0, scale.top, length), (round(14 * unit), 1))
    bar = overlay(np.full((*ramp.shape, 3), 128, np.uint8), colourise(ramp, scale), opacity)
    page.paste(Image.fromarray(bar), (left, top + round(29 * unit)))
    for share, anchor in ((0, "la"), (0.5, "ma"), (1, "ra")):
        label = f"{share * scale.top:g}" + ("+" if share == 1 and scale.top != 1 else "")
        draw.text((left + share * length, top + 44 * unit), label, _INK, font, anchor)
    draw.text((left, top + 62 * unit), scale.low_end, _INK, font, "la")
    draw.text((left + length, top + 62 * unit), scale.high_end, _INK, font, "ra")
    return np.array(page)
