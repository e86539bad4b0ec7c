"""Refusals that all formats share. Each message finishes the sentence "Cannot read NAME: ..."."""

from collections.abc import Callable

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
