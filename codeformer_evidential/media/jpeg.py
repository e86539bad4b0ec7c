"""JPEG. Pillow codes it, and is never left to fill in pixels that the file lacks."""

import hashlib
import re
import struct
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageSequence
from PIL.JpegImagePlugin import JpegImageFile, jpeg_factory

from ..core.errors import InputError
from . import xmp
from .captions import as_photoshop_resource, mirrored
from .checks import CUT_SHORT, Admit
from .exif import Exif
from .picture import Advance, Picture, Stored, to_uint8
from .pillow import channels_of, image_of, metadata_of

_SEGMENT, _XMP_PART = 65_490, 65_000
_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_MARKER = re.compile(rb"\xff(?![\0\xd0-\xd7\xff])")
"""Ends a scan's data. Restart markers do not."""

_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_LOOKAHEAD, _IPTC_DIGEST = 16, 0x0425


class _Jpeg(JpegImageFile):
    """Decodes the file's first `end` bytes, and then `tail`."""

    end, tail = 0, b""

    def load_read(self, read_bytes: int) -> bytes:
        assert self.fp
        data = self.fp.read(max(0, min(read_bytes, self.end - self.fp.tell())))
        if len(data) < read_bytes:
            data, self.tail = data + self.tail, b""
        return data


def read_jpeg(file: BinaryIO, admit: Admit) -> Stored:
    """libjpeg makes up what is missing once it meets a marker, so it gets none unless it has to."""
    image = _Jpeg(file)
    admit(*image.size)
    end, marked, many_scans, arithmetic = _layout(file, image)

    def decoded(padding: bytes) -> np.ndarray:
        file.seek(0)
        coded = _Jpeg(file)
        coded.end, coded.tail = end, padding * _LOOKAHEAD + _END * (many_scans or arithmetic)
        # The arithmetic decoder cannot wait for more data.
        coded.decodermaxblock = end + 1 if arithmetic else coded.decodermaxblock
        return channels_of(coded)

    channels, metadata = decoded(b"\0"), metadata_of(image)
    # Some phones leave out the end marker. The pixels of a whole file do not depend on what follows it.
    if (not marked or (many_scans and not arithmetic)) and not np.array_equal(channels, decoded(b"\xa5")):
        raise InputError(CUT_SHORT)
    if (count := _full_size_pictures(file) if "mp" in image.info else 1) > 1:
        metadata = metadata.noting(
            f"It holds {count} pictures of one size, such as a stereo pair's views or a photo and its HDR "
            "gain map. The first was used."
        )
    packet = xmp.merged(metadata.xmp, under=_extended_xmp(image, metadata.xmp))
    digest = image.info.get("photoshop", {}).get(_IPTC_DIGEST, b"")
    # A program that knows no XMP has changed the IPTC since, which is then the later word (MWG 2.0, 4.2.3.2).
    if digest.strip(b"\0") and digest != hashlib.md5(metadata.iptc, usedforsecurity=False).digest():
        packet = xmp.merged(mirrored(Exif(), metadata.iptc), under=packet)
    return channels, replace(metadata, xmp=packet)


def _layout(file: BinaryIO, image: _Jpeg) -> tuple[int, bool, bool, bool]:
    """Where the last scan ends; whether an end marker follows, scans are many, and coding is arithmetic."""
    first = file.tell()
    file.seek(0)
    data = file.read()
    at, end, scans, complete = data.rindex(_SCAN, 0, first), first, 0, 0
    while data[at : at + 2] != _END and complete < 64 * len(image.layer):
        header_end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if header_end >= len(data):
            break
        following = _MARKER.search(data, header_end)
        if data[at : at + 2] == _SCAN:
            # A progressive file is whole once each coefficient has got its lowest bit (ITU-T T.81, G.1.1).
            lowest, highest, bits = (
                data[header_end - 3 : header_end] if "progressive" in image.info else (0, 63, 0)
            )
            complete += 0 if bits & 15 else data[at + 4] * (highest - lowest + 1)
            scans, end = scans + 1, following.start() if following else len(data)
        at = following.start() if following else len(data)
    marked = _END in data[end : end + 2] or (scans > 1 and data.find(_END, end) >= 0)
    if complete < 64 * len(image.layer) and not marked:
        raise InputError(CUT_SHORT)
    frame = rb"\xff[\xc9\xca]\0.\x08" + re.escape(struct.pack(">HH", image.height, image.width))
    arithmetic = re.search(frame, data[:first], re.DOTALL) is not None
    return end, marked, scans > 1 or "progressive" in image.info, arithmetic


def _full_size_pictures(file: BinaryIO) -> int:
    """A preview or depth map is smaller or grey, and needs no word."""
    kinds = []
    file.seek(0)
    # Editors often drop the further frames and keep their index.
    with suppress(ValueError, SyntaxError, OSError, IndexError, struct.error, Image.DecompressionBombError):
        for frame in ImageSequence.Iterator(jpeg_factory(file)):
            kinds.append((frame.size, frame.mode))
    return kinds.count(kinds[0]) if kinds else 1


def _extended_xmp(image: _Jpeg, standard: bytes) -> bytes:
    """Each part has the packet's digest, its length and the part's offset (XMP specification 3, 1.1.3.1)."""
    start = _EXTENDED_XMP + xmp.value(standard, "xmpNote:HasExtendedXMP").encode().ljust(32)
    parts = sorted(body[len(start) + 4 :] for _, body in image.applist if body.startswith(start))
    return b"".join(part[4:] for part in parts)


def write_jpeg(picture: Picture, file: BinaryIO, advance: Advance) -> None:
    if picture.alpha is not None and to_uint8(picture.alpha).min() < 255:
        raise InputError("JPEG cannot hold its transparency. Use --format png.")
    metadata = picture.metadata
    exif, comment = metadata.exif_block(picture.size), dict(metadata.text).get("Comment", "").encode()
    if max(map(len, (exif, metadata.iptc, comment))) > _SEGMENT:
        raise InputError("JPEG cannot hold all its metadata. Use --format png, or --strip-metadata.")
    packet, extended = _xmp_in_parts(metadata.xmp_packet())
    iptc = metadata.iptc and _segment(13, b"Photoshop 3.0\0" + as_photoshop_resource(metadata.iptc))
    image_of(replace(picture, alpha=None)).save(
        file,
        "JPEG",
        quality=95,
        subsampling=0,
        dpi=metadata.dpi or (0, 0),
        icc_profile=picture.profile,
        exif=exif and b"Exif\0\0" + exif,
        xmp=packet,
        comment=comment,
        extra=extended + iptc,
    )


def _xmp_in_parts(packet: bytes) -> tuple[bytes, bytes]:
    """The standard packet, and the segments of what it has no room for."""
    if len(packet) <= _XMP_PART:
        return packet, b""
    standard, rest = xmp.split(packet, _XMP_PART)
    digest = hashlib.md5(rest, usedforsecurity=False).hexdigest().upper()
    start = _EXTENDED_XMP + digest.encode() + len(rest).to_bytes(4)
    parts = (start + at.to_bytes(4) + rest[at : at + _XMP_PART] for at in range(0, len(rest), _XMP_PART))
    return xmp.merged(xmp.packet(xmpNote_HasExtendedXMP=digest), standard), b"".join(
        _segment(1, part) for part in parts
    )


def _segment(application: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, 0xE0 + application, len(body) + 2) + body
