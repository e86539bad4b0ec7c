"""What all formats share. Each refusal finishes the sentence "Cannot read NAME: ..."."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from mmap import ACCESS_READ, mmap
from typing import BinaryIO

from ..core.errors import InputError

Admit = Callable[[int, int], None]
"""Called with the width and height from the header, before any pixel is decoded."""

CUT_SHORT = "the file is truncated"


def check_size(width: int, height: int, max_megapixels: float) -> None:
    if width * height == 0:
        raise InputError("it has no pixels")
    if width * height > max_megapixels * 1e6:
        raise InputError(
            f"it has {width}×{height} pixels, above the limit of {max_megapixels:g} megapixels "
            "(--max-megapixels)"
        )


def check_single(count: int, parts: str) -> None:
    if count > 1:
        raise InputError(
            f"it has {count} {parts}, and only one would be kept. Save each as a file of its own"
        )


def mapped(file: BinaryIO) -> AbstractContextManager[bytes | mmap]:
    """All of a file, without reading it into memory if it is not there already."""
    if isinstance(file, io.BytesIO):
        return nullcontext(file.getvalue())
    return mmap(file.fileno(), 0, access=ACCESS_READ)
