"""From a file, a PIL image or an array to a `Picture`."""

import io
import logging
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.WebPImagePlugin import WebPImageFile

from ..core.errors import InputError, MissingExtraError, first_line
from .checks import CUT_SHORT, Admit, check_size
from .heif import read_avif, read_heic
from .jpeg import read_jpeg
from .jxl import read_jxl
from .metadata import Metadata
from .picture import Advance, Picture, Stored
from .pillow import from_image, read_with
from .png import read_png
from .tiff import read_tiff

PICTURE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".jxl", ".mpo"}
    | {".png", ".tif", ".tiff", ".webp"}
)

# By the first bytes, because a name often lies.
_READERS: dict[bytes, Callable[[BinaryIO, Admit], Stored]] = {
    rb"\xff\xd8\xff": read_jpeg,
    rb"\xff\x0a|\0\0\0\x0cJXL ": read_jxl,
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


def read_picture(
    path: str | os.PathLike[str], max_megapixels: float = 400, advance: Advance | None = None
) -> Picture:
    """With its XMP sidecar. Raises `InputError`, with the cause, for all that cannot be read whole."""
    return _read(Path(path), partial(check_size, max_megapixels=max_megapixels), advance)


class _Leaving(BaseException):
    """Takes an exception of ours or of our caller's through a decoder, which may catch any other."""


class _HeaderRead(Exception):
    """Leaves a decoder before it starts on the pixels."""


def stored_size(path: Path, max_megapixels: float) -> tuple[int, int]:
    """Width and height before any turn, from the header. Refuses what `read_picture` would refuse by then."""

    def admit(width: int, height: int) -> None:
        check_size(width, height, max_megapixels)
        raise _Leaving(_HeaderRead(width, height))

    try:
        return _read(path, admit).size
    except _HeaderRead as header:
        return header.args[0], header.args[1]


class _Watched(io.BufferedReader):
    """Reports its place before each large read."""

    def __init__(self, path: Path, advance: Advance | None) -> None:
        super().__init__(io.FileIO(path))
        self._advance, self._size = advance, os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            if self._advance and not 0 <= (size or 0) < 4096:
                self._advance(self.tell(), self._size)
        except Exception as error:
            raise _Leaving(error) from error
        return super().read(size)


def count_pixels(path: Path, max_megapixels: float) -> int:
    """From the header alone."""
    width, height = stored_size(path, max_megapixels)
    return width * height


def _read(path: Path, admit: Admit, advance: Advance | None = None) -> Picture:
    with _refusing(path.name or str(path)):
        if not stat.S_ISREG(mode := path.stat().st_mode):
            raise InputError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
        with _Watched(path, advance) as file:
            channels, metadata = _decoded(file, admit)
            return Picture.from_channels(channels, metadata.with_sidecars(path))


def _decoded(file: BinaryIO, admit: Admit) -> Stored:
    start = file.read(64)
    file.seek(0)
    for signature, read in _READERS.items():
        if re.match(signature, start, re.DOTALL):
            return read(file, admit)
    kinds = "JPEG, PNG, TIFF, WebP, BMP, GIF, AVIF, HEIC or JPEG XL"
    raise InputError(f"it is not a {kinds} picture" if start else "it is empty")


def as_picture(source: Any, max_megapixels: float = 400) -> Picture:
    """From a path, a file's bytes, a binary file, a PIL image, an array or a tensor.

    An array is (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA. A tensor is (H, W) or (C, H, W).
    Floats run from 0 to 1, and become 16 bits unless 8 hold them.
    """
    admit = partial(check_size, max_megapixels=max_megapixels)
    if isinstance(source, Picture):
        return source
    if isinstance(source, str | os.PathLike):
        return read_picture(source, max_megapixels)
    if isinstance(source, Image.Image):
        with _refusing("the image"):
            return from_image(source, admit)
    if isinstance(source, np.ndarray):
        with _refusing("the array"):
            return _from_array(source, admit)
    if hasattr(source, "movedim"):  # A tensor, told so that this package need not import torch.
        with _refusing("the tensor"):
            return _from_array(_channels_last(source), admit)
    if isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        with _refusing("the bytes"):
            if isinstance(source, io.TextIOBase):
                raise InputError("their file is open as text. Open it with 'rb'")
            content = source.read() if hasattr(source, "read") else source
            return Picture.from_channels(*_decoded(io.BytesIO(content), admit))
    raise InputError(
        f"The input is a {type(source).__name__}, but must be a path, bytes, a binary file, a PIL image, "
        "an array or a tensor."
    )


def _channels_last(tensor: Any) -> np.ndarray:
    one = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
    if one.ndim != 2 and not (one.ndim == 3 and len(one) <= 4):
        raise InputError(f"its shape is {tuple(tensor.shape)}, but must be (3, height, width)")
    one = one.detach().cpu()
    return np.moveaxis(
        (one.float() if one.is_floating_point() else one).numpy(), 0, -1 if one.ndim == 3 else 0
    )


def _from_array(array: np.ndarray, admit: Admit) -> Picture:
    if array.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or array.ndim < 2:
        raise InputError(f"its shape is {array.shape}, but must be (height, width) and at most 4 channels")
    admit(array.shape[1], array.shape[0])
    if array.dtype.kind in "bf":
        if not -0.001 <= array.min() <= array.max() <= 1.001:
            raise InputError(
                f"its values run from {array.min():g} to {array.max():g}, but floats must lie in [0, 1]"
            )
        array = np.rint(np.clip(array.astype(np.float32), 0, 1) * 65535).astype(np.uint16)
        array = array if (array % 257).any() else (array // 257).astype(np.uint8)
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(
            f"its type is {array.dtype}, but must be uint8 (0 to 255), uint16 (0 to 65535) or float (0 to 1)"
        )
    return Picture.from_channels(array.astype(f"u{array.itemsize}", copy=False), Metadata())


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except MissingExtraError:
        raise
    except _Leaving as leaving:
        raise leaving.args[0] from None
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
