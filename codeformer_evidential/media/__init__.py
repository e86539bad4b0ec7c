"""Pictures in and out, with their depth, transparency, colour profile and captions.

`imagecodecs` and `isal` are imported where they are used, so that a cluster that lacks them can still train.
"""

from .metadata import Metadata
from .picture import Picture, to_uint8
from .provenance import Provenance
from .reading import PICTURE_SUFFIXES, as_picture, count_pixels, read_picture
from .writing import encode_picture, write_picture

__all__ = [
    "PICTURE_SUFFIXES",
    "Metadata",
    "Picture",
    "Provenance",
    "as_picture",
    "count_pixels",
    "encode_picture",
    "read_picture",
    "to_uint8",
    "write_picture",
]
