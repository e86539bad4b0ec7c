"""From a `Picture` to a file."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..core.errors import InputError, SettingsError
from ..core.files import new_file
from .jpeg import write_jpeg
from .picture import Advance, Picture
from .pillow import write_webp
from .png import write_png
from .tiff import write_tiff


class _Format(NamedTuple):
    name: str
    write: Callable[[Picture, BinaryIO, Advance], None]
    longest_side: int = 2**31 - 1


_FORMATS = {
    "png": _Format("PNG", write_png),
    "webp": _Format("WebP", write_webp, 16_383),
    **dict.fromkeys(("tiff", "tif"), _Format("TIFF", write_tiff)),
    **dict.fromkeys(("jpg", "jpeg"), _Format("JPEG", write_jpeg, 65_500)),
}


def encode_picture(picture: Picture, format: str = "png") -> bytes:
    """The bytes of a png, tiff, webp or jpg file. Raises `InputError` if the format cannot hold it."""
    write_into(file := io.BytesIO(), picture, format)
    return file.getvalue()


def write_picture(
    picture: Picture, path: str | os.PathLike[str], purpose: str | None = None, *, aside: bool = False
) -> None:
    """In the format that the name ends in. With no `purpose`, a file that is in the way is renamed."""
    path = Path(path)
    check_fits(picture.size, path.suffix)
    purpose, aside = ("picture", True) if purpose is None else (purpose, aside)
    with new_file(path, purpose, aside=aside) as partial, partial.open("wb") as file:
        write_into(file, picture, path.suffix)


def write_into(file: BinaryIO, picture: Picture, format: str, advance: Advance | None = None) -> None:
    check_fits(picture.size, format)
    _format(format).write(picture, file, advance or (lambda done, total: None))


def check_fits(size: tuple[int, int], format: str) -> None:
    name, _, longest_side = _format(format)
    if max(size) > longest_side:
        raise InputError(
            f"The result has a side of {max(size)}, and {name} holds at most {longest_side} pixels a side. "
            "Use --format png."
        )


def _format(name: str) -> _Format:
    if format := _FORMATS.get(name.lower().removeprefix(".")):
        return format
    raise SettingsError(f"The format is {name!r}, but must be png, tiff, webp or jpg.")
