"""Pictures in and out, with their depth, transparency, colour profile and captions.

`imagecodecs` is imported where it is used, so that a cluster's image without it can still train on faces.
"""

from .metadata import Metadata
from .picture import Picture, to_uint8
from .reading import PICTURE_SUFFIXES, as_picture, count_pixels, read_picture
from .writing import encode_picture, write_picture

__all__ = [
    "PICTURE_SUFFIXES",
    "Metadata",
    "Picture",
    "as_picture",
    "count_pixels",
    "encode_picture",
    "read_picture",
    "to_uint8",
    "write_picture",
]
