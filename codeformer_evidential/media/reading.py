"""From a file, a PIL image or an array to a `Picture`."""

import logging
import math
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import jpeg_factory
from PIL.WebPImagePlugin import WebPImageFile

from ..core.errors import InputError, MissingExtraError, first_line
from .checks import CUT_SHORT, Admit, check_size
from .heif import read_avif, read_heic
from .metadata import Metadata
from .picture import Picture
from .pillow import from_image, read_with
from .png import read_png
from .tiff import read_tiff

PICTURE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".png"}
    | {".tif", ".tiff", ".webp"}
)

# By the first bytes, because a name often lies.
_READERS: dict[bytes, Callable[[BinaryIO, Admit], Picture]] = {
    rb"\xff\xd8\xff": partial(read_with, jpeg_factory),
    rb"\x89PNG": read_png,
    rb"II[*+]\0|MM\0[*+]": read_tiff,
    rb"RIFF....WEBP": partial(read_with, WebPImageFile),
    rb"GIF8": partial(read_with, GifImageFile),
    rb"BM": partial(read_with, BmpImageFile),
    rb"....ftyp(....){0,8}avi[fs]": read_avif,
    rb"....ftyp(he[iv].|m[is]f1)": read_heic,
}

# Without a handler, their remarks on harmless oddities would be printed in the middle of a run.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read_picture(path: str | os.PathLike[str], max_megapixels: float = 400) -> Picture:
    """Raises `InputError`, with the cause, for all that cannot be read whole."""
    return _read(Path(path), partial(check_size, max_megapixels=max_megapixels))


class _HeaderRead(Exception):
    """Leaves a decoder before it starts on the pixels."""


def count_pixels(path: Path, max_megapixels: float) -> int:
    """From the header alone. Refuses what `read_picture` would refuse by then."""

    def admit(width: int, height: int) -> None:
        check_size(width, height, max_megapixels)
        raise _HeaderRead(width * height)

    try:
        return math.prod(_read(path, admit).size)
    except _HeaderRead as header:
        return header.args[0]


def _read(path: Path, admit: Admit) -> Picture:
    with _refusing(path.name or str(path)):
        if not stat.S_ISREG(mode := path.stat().st_mode):
            raise InputError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
        with path.open("rb") as file:
            start = file.read(64)
            file.seek(0)
            for signature, read in _READERS.items():
                if re.match(signature, start, re.DOTALL):
                    return read(file, admit)
        raise InputError(
            "it is not a JPEG, PNG, TIFF, WebP, BMP, GIF, AVIF or HEIC picture" if start else "it is empty"
        )


def as_picture(
    source: str | os.PathLike[str] | Image.Image | np.ndarray | Picture, max_megapixels: float = 400
) -> Picture:
    """An array is uint8 or uint16: (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, str | os.PathLike):
        return read_picture(source, max_megapixels)
    if isinstance(source, Image.Image):
        with _refusing("the image"):
            return from_image(source, partial(check_size, max_megapixels=max_megapixels))
    if isinstance(source, np.ndarray):
        with _refusing("the array"):
            return _from_array(source, max_megapixels)
    raise InputError(
        f"The input is a {type(source).__name__}, but must be a path, a PIL image or a NumPy array."
    )


def _from_array(array: np.ndarray, max_megapixels: float) -> Picture:
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"its type is {array.dtype}, but must be uint8 (0 to 255) or uint16 (0 to 65535)")
    if array.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or array.ndim < 2:
        raise InputError(f"its shape is {array.shape}, but must be (height, width) and at most 4 channels")
    check_size(array.shape[1], array.shape[0], max_megapixels)
    return Picture.from_channels(array.astype(f"u{array.itemsize}", copy=False), Metadata())


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (MissingExtraError, _HeaderRead):
        raise
    # Decoders answer damaged files with every kind of exception.
    except Exception as error:
        raise InputError(f"Cannot read {name}: {_cause(error)}.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, MemoryError):
        return "there is too little memory for it"
    if "truncated" in str(error).lower():
        return CUT_SHORT
    return f"the file is damaged or truncated ({first_line(error).rstrip('.')})"
