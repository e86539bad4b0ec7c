"""Pillow's images, and the 8-bit formats: JPEG, WebP, BMP and GIF."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageSequence
from PIL.JpegImagePlugin import JpegImageFile

from ..core.errors import InputError
from .captions import as_photoshop_resource, as_text, xmp_with
from .checks import Admit, check_single
from .colour import cmyk_to_rgb
from .exif import ORIENTATION, Exif
from .metadata import Metadata
from .picture import Picture, to_uint8

_JPEG_SEGMENT, _JPEG_SIDE, _WEBP_SIDE = 65_490, 65_500, 16_383


def read_with(plugin: Callable[[BinaryIO], Image.Image], file: BinaryIO, admit: Admit) -> Picture:
    """Not through `Image.open`, whose own pixel limit is a global that belongs to our caller."""
    image = plugin(file)
    if image.format == "MPO":
        check_single(_views(image), "views")
        file.seek(0)
        image = JpegImageFile(file)
    check_image(image, admit)
    return Picture.from_channels(channels_of(image), metadata_of(image))


def _views(image: Image.Image) -> int:
    """A stereo pair has two. A phone's preview, depth map or gain map is smaller or grey, and is no view."""
    kinds = []
    # Editors often drop the further frames and keep their index.
    with suppress(ValueError, SyntaxError, OSError, IndexError, struct.error, Image.DecompressionBombError):
        for frame in ImageSequence.Iterator(image):
            kinds.append((frame.size, frame.mode))
    return kinds.count(kinds[0])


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


def write_jpeg(picture: Picture, file: BinaryIO) -> None:
    if picture.alpha is not None and to_uint8(picture.alpha).min() < 255:
        raise InputError("JPEG cannot hold its transparency. Use --format png.")
    metadata = picture.metadata
    exif, xmp = metadata.exif_block(), xmp_with(metadata.xmp, metadata.text)
    comment = dict(metadata.text).get("Comment", "").encode()
    if max(map(len, (exif, xmp, metadata.iptc, comment))) > _JPEG_SEGMENT:
        raise InputError("JPEG cannot hold all its metadata. Use --format png, or --strip-metadata.")
    iptc = b"Photoshop 3.0\0" + as_photoshop_resource(metadata.iptc)
    _image(replace(picture, alpha=None), "JPEG", _JPEG_SIDE).save(
        file,
        "JPEG",
        quality=95,
        subsampling=0,
        dpi=metadata.dpi or (0, 0),
        icc_profile=picture.profile,
        exif=exif and b"Exif\0\0" + exif,
        xmp=xmp,
        comment=comment,
        extra=metadata.iptc and b"\xff\xed" + struct.pack(">H", len(iptc) + 2) + iptc,
    )


def write_webp(picture: Picture, file: BinaryIO) -> None:
    picture, metadata = replace(picture, grey=False), picture.metadata
    exif = metadata.exif.with_dpi(metadata.dpi)
    _image(picture, "WebP", _WEBP_SIDE).save(
        file,
        "WEBP",
        lossless=True,
        exact=True,
        quality=0,
        method=1,
        icc_profile=picture.profile,
        exif=exif.tobytes() if exif.tags else b"",
        xmp=xmp_with(metadata.xmp, metadata.text, metadata.iptc),
    )


def _image(picture: Picture, format_name: str, longest_side: int) -> Image.Image:
    if max(picture.size) > longest_side:
        raise InputError(f"{format_name} holds at most {longest_side} pixels a side. Use --format png.")
    channels = to_uint8(picture.channels())
    return Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels)
