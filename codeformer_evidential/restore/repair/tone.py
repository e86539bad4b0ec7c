"""A print's tone: telling a toned print from a colour one, and giving the first its contrast back.

Samples are (H, W, 3) uint8, evenly taken from a print's picture.
"""

from dataclasses import dataclass

import cv2
import numpy as np

LEVELS = np.arange(256, dtype=np.float32)
LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)

_BLACK, _WHITE = 14, 238
_MOST_GAIN, _MOST_LIFT = 2.4, 50

TONED_HUES = 45, 110
"""In CIELAB, from red chalk to yellowed paper."""


def ramp(value: float, start: float, end: float) -> float:
    return min(1.0, max(0.0, float(value - start) / (end - start)))


def lab_of(sample: np.ndarray) -> np.ndarray:
    """(64², 3) CIELAB, smoothed, so that a scanner's noise is no colour."""
    small = cv2.resize(sample.clip(0, 255) / np.float32(255), (64, 64), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_RGB2Lab).reshape(-1, 3)


def cast_of(lab: np.ndarray) -> tuple[float, float]:
    """The chroma and the hue, in degrees, of its usual colour."""
    cast = complex(*np.median(lab[:, 1:], 0))
    return abs(cast), float(np.angle(cast, deg=True))


def colour_odds(lab: np.ndarray) -> float:
    """From its hue, and from the red and green that neither brightness nor uneven light explains.

    A toned print has one colour for each brightness, and its stains are mostly yellow. Skin is not.
    """
    low, high = np.quantile(lab[:, 0], (0.02, 0.98))
    light = ((lab[:, 0] - low) / (high - low + 1)).clip(0, 1) - 0.5
    y, x = np.indices((64, 64)).reshape(2, -1) / 64 - 0.5
    terms = np.stack([light**0, light, light**2, light**3, x, y, x * x, y * y, x * y], 1)
    rest = lab[:, 1] - terms @ np.linalg.lstsq(terms, lab[:, 1], rcond=None)[0]
    middle = np.maximum(np.abs(x), np.abs(y)) < 0.36
    spread = 100 * np.quantile(np.abs(rest[middle]), 0.6) / (high - low + 5)
    chroma, hue = cast_of(lab)
    unusual = ramp(chroma, 4, 10) * ramp(abs((hue + 100) % 360 - 180), 30, 45)
    browned = ramp(chroma, 24, 30) * (60 < hue < 120)
    return float(3.2 * np.log(spread + 0.3) - 4.7 + 3 * unusual - 2 * browned)


def _yellowing(lab: np.ndarray) -> float:
    """From 0 to 1. Sepia and albumen are paler or redder."""
    chroma, hue = cast_of(lab)
    return ramp(chroma, 22, 30) * ramp(hue, 80, 90) * (hue < 120)


def magenta_in(lab: np.ndarray) -> float:
    """From 0 to 1: how surely a cast that is bluer than any skin covers the whole picture."""
    hue = cast_of(lab)[1]
    return ramp(np.quantile(lab[:, 1], 0.25), 7, 13) * ramp(hue, 36, 26) * (hue > -50)


def without_magenta(curves: np.ndarray, lab: np.ndarray, share: float) -> np.ndarray:
    """Bends `curves`, which gave `lab`, until its usual colour is the mild warmth of most photos."""
    usual = np.median(lab, 0)
    now, wanted = cv2.cvtColor(np.array([[usual, (usual[0], 8, 10)]], np.float32), cv2.COLOR_Lab2RGB)[0]
    powers = np.log(wanted.clip(0.02, 0.98)) / np.log(now.clip(0.02, 0.98))
    return 255 * (curves.clip(0) / 255) ** (powers[:, None] ** (share * magenta_in(lab)))


def has_cast(lab: np.ndarray, faded: bool) -> bool:
    """One colour lies over nearly all of it. In a photo that is not faded, skin's may well do so."""
    hue = cast_of(lab)[1]
    along = lab[:, 1] * np.cos(np.radians(hue)) + lab[:, 2] * np.sin(np.radians(hue))
    return bool(np.quantile(along, 0.1) > 8 and (faded or -50 < hue < 30 or 85 < hue < 110))


def is_blank(sample: np.ndarray) -> bool:
    """Bare paper, perhaps with some writing or uneven light."""
    grey = cv2.transform(sample.astype(np.float32), LUMA)
    return bool(np.quantile(np.abs(cv2.blur(grey, (3, 3)) - np.median(grey)), 0.75) < 6)


@dataclass(frozen=True, slots=True)
class Levels:
    """For each of 256 brightnesses, its new one and the share of its colour that stays."""

    brightness: np.ndarray
    colour: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(H, W, 3) float32, from 0 to 255."""
        grey = cv2.transform(values, LUMA)
        new, share = (looked_up(table, grey) for table in (self.brightness, self.colour))
        return values * cv2.merge([share] * 3) + cv2.merge([new - share * grey] * 3)


def looked_up(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Between the entries too, so that 16 bits stay smooth."""
    below = values.astype(np.uint8)
    return cv2.LUT(below, table) + (values - below) * cv2.LUT(below, np.diff(table, append=table[-1]))


def anchored(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A smooth table through the points, and on to black and white, which a border or a lid may have."""
    inner = (inputs > 0) & (inputs < 255)
    table = np.interp(LEVELS, [0, *inputs[inner], 255], [0, *outputs[inner].clip(0, 255), 255])
    padded = np.pad(table, 4, "reflect", reflect_type="odd")
    return np.convolve(padded, np.full(9, 1 / 9), "valid").astype(np.float32)


def levels_for(sample: np.ndarray, share: float, wanted: str) -> Levels:
    """Fading lifts the blacks, so a print whose blacks are deep keeps its brightness."""
    grey = cv2.transform(sample.astype(np.float32), LUMA)
    low, middle, high = points = np.quantile(grey, (0.003, 0.5, 0.997))
    white = max(high, min(_WHITE, high + _MOST_LIFT))
    black = min(low, max(_BLACK, white - _MOST_GAIN * (high - low)))
    # A dark print, whose only whites may be cracks, must not sink with its blacks.
    usual = max(np.interp(middle, (low, high), (black, white)), min(middle, 100, black + 2 * (middle - low)))
    brightness = LEVELS + share * ramp(low, 28, 56) * (
        anchored(points, np.array([black, usual, white])) - LEVELS
    )
    # Near black and white there is no room for as much colour, and clipping would turn its hue.
    rooms = [np.minimum(np.minimum(each, 255 - each), 45) + 1 for each in (brightness, LEVELS)]
    kept = {"neutral": 0, "auto": 1 - 0.55 * share * _yellowing(lab_of(sample))}.get(wanted, 1)
    colour = kept * np.minimum(rooms[0] / rooms[1], 1)
    return Levels(brightness, colour.astype(np.float32))
