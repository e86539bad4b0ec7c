"""From a `Picture` to a file."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ..core.errors import SettingsError
from ..core.files import atomic_path
from .picture import Picture
from .pillow import write_jpeg, write_webp
from .png import write_png
from .tiff import write_tiff

_WRITERS = {
    "png": write_png,
    "tiff": write_tiff,
    "tif": write_tiff,
    "webp": write_webp,
    "jpg": write_jpeg,
    "jpeg": write_jpeg,
}


def encode_picture(picture: Picture, format: str = "png") -> bytes:
    """The bytes of a png, tiff, webp or jpg file. Raises `InputError` if the format cannot hold it."""
    file = io.BytesIO()
    _writer(format)(picture, file)
    return file.getvalue()


def write_picture(picture: Picture, path: str | os.PathLike[str]) -> None:
    """Write a whole file or none, in the format that the name ends in."""
    path = Path(path)
    write = _writer(path.suffix)
    with atomic_path(path) as partial, partial.open("wb") as file:
        write(picture, file)


def _writer(format: str) -> Callable[[Picture, BinaryIO], None]:
    if write := _WRITERS.get(format.lower().removeprefix(".")):
        return write
    raise SettingsError(f"The format is {format!r}, but must be png, tiff, webp or jpg.")
