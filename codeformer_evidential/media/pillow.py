"""Pillow's images, and the 8-bit formats: WebP, BMP and GIF."""

from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image

from ..core.errors import InputError
from .checks import Admit, check_single
from .colour import cmyk_to_rgb
from .exif import ORIENTATION, Exif
from .metadata import Metadata
from .picture import Advance, Picture, Stored, to_uint8
from .xmp import as_text


def read_with(plugin: Callable[[BinaryIO], Image.Image], file: BinaryIO, admit: Admit) -> Stored:
    """Not through `Image.open`, whose own pixel limit is a global that belongs to our caller."""
    check_image(image := plugin(file), admit)
    return channels_of(image), metadata_of(image)


def from_image(image: Image.Image, admit: Admit) -> Picture:
    check_image(image, admit)
    channels = channels_of(image)
    return Picture.from_channels(channels, metadata_of(image), image.getexif().get(ORIENTATION))


def check_image(image: Image.Image, admit: Admit) -> None:
    admit(*image.size)
    # Pillow opens most phones' JPEGs as MPO.
    if image.format != "MPO":
        check_single(getattr(image, "n_frames", 1), "frames")


def channels_of(image: Image.Image) -> np.ndarray:
    if image.mode == "CMYK":
        return cmyk_to_rgb(np.array(image), image.info.get("icc_profile") or b"")
    if image.mode.startswith("I;16"):
        return np.array(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        raise InputError(
            f"its mode, {image.mode}, does not say which value is white. Convert it to L or I;16"
        )
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return np.array(image if image.mode == mode else image.convert(mode))


def metadata_of(image: Image.Image) -> Metadata:
    info = image.info
    exif, xmp, comment = Exif.parse(info.get("exif") or b""), info.get("xmp") or b"", info.get("comment")
    # Pillow reports 72 dpi for a JPEG that states no resolution.
    from_exif = image.format in ("JPEG", "MPO") and not info.get("jfif_unit")
    return Metadata(
        icc=info.get("icc_profile") or b"",
        dpi=exif.dpi if from_exif or "dpi" not in info else (float(info["dpi"][0]), float(info["dpi"][1])),
        exif=exif,
        xmp=xmp.encode() if isinstance(xmp, str) else xmp,
        iptc=info.get("photoshop", {}).get(0x0404, b""),
        text=(("Comment", as_text(comment).rstrip("\0")),) if isinstance(comment, bytes) else (),
    )


def write_webp(picture: Picture, file: BinaryIO, advance: Advance) -> None:
    picture, metadata = replace(picture, grey=False), picture.metadata
    image_of(picture).save(
        file,
        "WEBP",
        lossless=True,
        exact=True,
        quality=0,
        method=1,
        icc_profile=picture.profile,
        exif=metadata.exif_tags().tobytes() if metadata.exif.tags or metadata.dpi else b"",
        xmp=metadata.xmp_packet(),
    )


def image_of(picture: Picture) -> Image.Image:
    channels = to_uint8(picture.channels())
    return Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels)
