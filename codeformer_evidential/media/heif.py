"""HEIC and AVIF, whose 10 or 12 bits become 16."""

import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from ..core.errors import require_extra
from .checks import Admit, check_single
from .colour import HDR_TRANSFERS, unmultiplied, wide_gamut_profile, widened
from .exif import ORIENTATION, Exif
from .metadata import Metadata
from .picture import Stored
from .pillow import channels_of, check_image, metadata_of
from .positions import Move


def read_heic(file: BinaryIO, admit: Admit) -> Stored:
    require_extra("Reading HEIC", "heic", "pillow_heif")
    import pillow_heif

    heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    admit(*heif.size)
    check_single(len(heif), "pictures")
    exif, coded = Exif.parse(heif.info.get("exif") or b""), heif.info.get("nclx_profile") or {}
    metadata = Metadata(
        icc=heif.info.get("icc_profile") or b"",
        dpi=exif.dpi,
        exif=exif,
        xmp=heif.info.get("xmp") or b"",
    )
    metadata = with_colour(
        metadata, coded.get("color_primaries", 0), coded.get("transfer_characteristics", 0)
    )
    channels = np.array(heif)
    if heif.premultiplied_alpha:
        channels[..., :-1] = unmultiplied(channels[..., :-1], channels[..., -1:])
    # libheif has turned the pixels as the container says; the EXIF tag only repeats that.
    return Move(metadata.orientation).turned_back(channels), metadata


def read_avif(file: BinaryIO, admit: Admit) -> Stored:
    import imagecodecs

    image = AvifImageFile(file)
    check_image(image, admit)
    file.seek(0)
    data = file.read()
    # The codec's configuration box has a flag for more than 8 bits and one for 12. Pillow would give 8.
    flags = data[data.index(b"av1C") + 6]
    deep = flags & 0x40
    channels = (
        widened(imagecodecs.avif_decode(data), 12 if flags & 0x20 else 10) if deep else channels_of(image)
    )
    metadata = metadata_of(image)
    if coded := re.search(rb"colrnclx\0(.)\0(.)", data, re.DOTALL):
        metadata = with_colour(metadata, coded[1][0], coded[2][0])
    # Only the container's turn counts, which Pillow gives as EXIF's.
    upright = Move(int(metadata.exif.number(ORIENTATION) or 1)).turned(channels)
    return Move(metadata.orientation).turned_back(upright), metadata


def with_colour(metadata: Metadata, primaries: int, transfer: int) -> Metadata:
    """Colour that is given by number, in a form that the output can hold. Only PNG can say that it is HDR."""
    if transfer in HDR_TRANSFERS:
        return replace(metadata, png_colour=((b"cICP", bytes([primaries, transfer, 0, 1])),))
    return replace(metadata, icc=metadata.icc or wide_gamut_profile(primaries))
