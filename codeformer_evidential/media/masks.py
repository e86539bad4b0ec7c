"""The one way to read a mask, as people paint them."""

import hashlib
import os
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from ..core.errors import InputError
from .picture import Picture, to_uint8
from .reading import as_picture, stored_size

Size = tuple[int, int]

_HOW = "Paint on a new, clear layer and save that alone, or paint white on black."
_AROUND = np.ones((5, 5), np.uint8)
_DARK, _FAINTEST, _LIGHT = 16, 51, 239


class Mask(str):
    """A mask that has been read. As text it is its path, or else its digest, so settings can hold it."""

    digest: str
    """`sha256:` and the hash of its file, or of its pixels."""

    painted: np.ndarray
    """(H, W) bool, at its own size."""

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """What is allowed, but seldom meant."""
        if not self.painted.any():
            return (f"Nothing is painted in the mask {self}.",)
        return (f"{self._inverted} Its white parts were taken.",) if self._inverted else ()

    @property
    def _inverted(self) -> str:
        painted = self.painted
        share, rim = np.count_nonzero(painted) / painted.size, [painted[[0, -1]], painted[:, [0, -1]].T]
        if share > 0.5 and np.hstack(rim).mean() > 0.75:
            return f"The mask {self} covers {share:.0%} of the photo, so it looks inverted."
        return ""

    def check_fillable(self) -> None:
        if self._inverted:
            raise InputError(f"{self._inverted} That leaves too little to fill it from. {_HOW}")

    def at(self, size: Size, result_size: Size | None = None) -> np.ndarray:
        """(H, W) bool for a photo of (width, height). It may have been painted on a result at any scale."""
        (width, height), own = size, self.painted.shape[::-1]
        if own == size:
            return self.painted
        same_shape = abs(own[0] * height - own[1] * width) <= (width + height) / 2
        if own != result_size and not (same_shape and own[0] > width):
            raise InputError(
                f"The mask {self} is {own[0]}×{own[1]}, but the photo is {width}×{height}. "
                "Paint it on the whole photo or the whole result."
            )
        covered = cv2.resize(self.painted * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        # A stroke of one pixel survives the shrinking.
        return covered > 127 * min(1, width / own[0])


def read_mask(source: Any, max_megapixels: float = 400) -> Mask:
    """From a path or anything that `as_picture` takes. A `Mask` comes back as it is, with no second read."""
    if isinstance(source, Mask):
        return source
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    try:
        if name:
            stored_size(Path(name), max_megapixels)
            source = Path(name).read_bytes()
        picture = as_picture(source, max_megapixels)
        painted = _painted(picture)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot use the mask{name and ' '}{name}. {error}") from error
    content = source if name else str(picture.size).encode() + picture.channels().tobytes()
    # A file that is not plainly white on black once selected other pixels, and its results must not count.
    if name and not np.array_equal(painted, _white(picture)):
        content += b"painted"
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    mask = Mask(name or digest)
    mask.digest, mask.painted, painted.flags.writeable = digest, painted, False
    return mask


def _white(picture: Picture) -> np.ndarray:
    opaque = True if picture.alpha is None else to_uint8(picture.alpha) > 127
    return (to_uint8(picture.pixels).max(-1) > 127) & opaque


def _painted(picture: Picture) -> np.ndarray:
    pixels, alpha = _stretched(picture.pixels), picture.alpha
    red, green, blue = cv2.split(pixels)
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    black, white = brightest < _DARK, darkest > _LIGHT
    if alpha is not None and alpha.min() < alpha.max() / 2:
        layer = _strokes(_stretched(alpha))
        if layer.mean() > 0.5 and _shows_a_photo(brightest * layer):
            raise InputError(f"It is a copy of a photo with parts erased. {_HOW}")
        blacks, whites = black[layer].mean(), white[layer].mean()
        if not blacks or not whites or blacks + whites < 0.9:
            return layer
        if layer.mean() < 0.5:
            raise InputError("It has both black and white strokes on a clear layer. Paint in one colour.")
        return layer & _strokes(brightest)
    if _shows_a_photo(brightest):
        raise InputError(f"It seems to be painted on a copy of the photo, or is a photo itself. {_HOW}")
    if white.mean() > 0.5 and (brightest - darkest > 64).sum() > black.sum():
        return _strokes(_stretched(255 - darkest))
    if _FAINTEST < brightest.min() < _LIGHT and white.mean() < 0.5 and np.ptp(brightest):
        raise InputError(f"Its ground is neither black nor clear. {_HOW}")
    return _strokes(brightest)


def _stretched(levels: np.ndarray) -> np.ndarray:
    """uint8, with the strongest paint at 255: files hold it as 1, 128, 255 or 65535."""
    return cv2.convertScaleAbs(levels, alpha=255 / max(int(levels.max()), 1))


def _strokes(levels: np.ndarray) -> np.ndarray:
    """A stroke ends where it falls to half of its own strength, which also leaves out a JPEG's ringing."""
    return (levels > cv2.dilate(levels, _AROUND) // 2) & (levels > _FAINTEST)


def _shows_a_photo(levels: np.ndarray) -> bool:
    """Paint is flat or fades smoothly. A photo has wide stretches of changing, textured mid-tones."""
    middle = cv2.erode(cv2.inRange(levels, np.array(_DARK // 2), np.array(_LIGHT)), _AROUND) > 0
    changing = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, _AROUND) > 1
    textured = cv2.absdiff(levels, cv2.blur(levels, (5, 5))) > 3
    return bool((middle & changing).mean() > 0.4 or (middle & textured).mean() > 0.03)
