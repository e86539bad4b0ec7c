"""PNG at any depth: libpng decodes it. It is written a strip at a time, by ISA-L's deflate."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from mmap import mmap
from typing import BinaryIO

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ..core.errors import InputError
from .captions import as_photoshop_resource, from_photoshop_resources
from .checks import CUT_SHORT, Admit, check_single, mapped
from .exif import Exif
from .metadata import Metadata
from .picture import Advance, Picture, Stored
from .pillow import channels_of
from .xmp import as_text

_STRIP_BYTES = 2**19
_COLOUR_CHUNKS = (b"cICP", b"sRGB", b"gAMA", b"cHRM")
_XMP, _RAW = "XML:com.adobe.xmp", "Raw profile type "
_INCH = 0.0254


def read_png(file: BinaryIO, admit: Admit) -> Stored:
    width, height, bits = struct.unpack(">16xLLB", file.read(25))
    admit(width, height)
    with mapped(file) as data:
        chunks = list(_chunks(data))
    check_single(int.from_bytes(dict(chunks).get(b"acTL", b"")[:4]), "frames")
    file.seek(0)
    if bits <= 8 and not find_spec("imagecodecs"):
        return channels_of(PngImageFile(file)), _metadata(chunks)
    from imagecodecs import png_decode

    return png_decode(file.read()), _metadata(chunks)


def _chunks(data: bytes | mmap) -> Iterator[tuple[bytes, bytes]]:
    """All but the pixels."""
    at = 8
    while at + 12 <= len(data):
        size, name = struct.unpack_from(">L4s", data, at)
        if name == b"IEND":
            return
        if name not in (b"IDAT", b"fdAT"):
            yield name, data[at + 8 : at + 8 + size]
        at += 12 + size
    # One that lacks only its end marker is whole, and the decoder misses any pixels.
    if at > len(data):
        raise InputError(CUT_SHORT)


def _metadata(chunks: list[tuple[bytes, bytes]]) -> Metadata:
    named, text, raw = dict(chunks), [], {}
    for name, body in chunks:
        # A damaged caption must not cost the photo.
        with suppress(zlib.error, ValueError):
            if name in (b"tEXt", b"zTXt", b"iTXt"):
                keyword, value = _text(name, body)
                if keyword.startswith(_RAW):
                    raw[keyword.removeprefix(_RAW).lower()] = bytes.fromhex(value.split("\n", 3)[-1])
                elif keyword == _XMP:
                    raw["xmp"] = value.encode()
                else:
                    text.append((keyword, value))
            elif name == b"iCCP":
                raw["icc"] = _inflated(body.partition(b"\0")[2][1:])
    exif = Exif.parse(named.get(b"eXIf") or raw.get("exif") or raw.get("app1", b""))
    x, y, in_metres = struct.unpack(">LLB", named.get(b"pHYs", b"").ljust(9, b"\0")[:9])
    return Metadata(
        icc=raw.get("icc", b""),
        dpi=(_dpi(x), _dpi(y)) if in_metres else exif.dpi,
        exif=exif,
        xmp=raw.get("xmp", b""),
        iptc=from_photoshop_resources(raw.get("iptc") or raw.get("8bim", b"")),
        text=tuple(text),
        png_colour=tuple((name, named[name]) for name in _COLOUR_CHUNKS if name in named),
    )


def _dpi(per_metre: int) -> float:
    """300 dpi is stored as 11811 pixels a metre, which is 299.9994."""
    whole = round(per_metre * _INCH)
    return whole if round(whole / _INCH) == per_metre else per_metre * _INCH


def _text(name: bytes, body: bytes) -> tuple[str, str]:
    keyword, _, value = body.partition(b"\0")
    if name == b"zTXt":
        value = _inflated(value[1:])
    elif name == b"iTXt":
        _language, _translated_keyword, stored = value[2:].split(b"\0", 2)
        value = _inflated(stored) if value[0] else stored
    return keyword.decode("latin-1"), as_text(value)


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, max_length=2**24)


def write_png(picture: Picture, file: BinaryIO, advance: Advance) -> None:
    """libpng takes four times as long, and its binding holds the whole file in memory."""
    from isal import isal_zlib

    def put(name: bytes, body: bytes) -> None:
        file.write(struct.pack(">L4s", len(body), name))
        file.write(body)
        file.write(struct.pack(">L", isal_zlib.crc32(body, isal_zlib.crc32(name))))

    colour_type = (0 if picture.grey else 2) + (0 if picture.alpha is None else 4)
    file.write(b"\x89PNG\r\n\x1a\n")
    put(b"IHDR", struct.pack(">LLBB3x", *picture.size, 8 * picture.pixels.itemsize, colour_type))
    for chunk in _describing_chunks(picture):
        put(*chunk)
    packer = isal_zlib.compressobj(2)
    for number, rows in enumerate(_filtered(picture.strips(_STRIP_BYTES, advance))):
        # Given a long start, ISA-L hashes an address of its own, so that a few files would differ by run.
        start = b"" if number else packer.compress(rows[:16].data) + packer.flush(zlib.Z_SYNC_FLUSH)
        if packed := start + packer.compress(rows[0 if number else 16 :].data):
            put(b"IDAT", packed)
    put(b"IDAT", packer.flush())
    put(b"IEND", b"")


def _filtered(strips: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Each row is 2, the number of the Up filter, then each byte less the one above it. Photos gain little
    from the other filters, which take far longer."""
    above = np.zeros(1, np.uint8)
    for strip in strips:
        rows = strip.astype(f">u{strip.itemsize}", copy=False).reshape(len(strip), -1).view(np.uint8)
        filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        filtered[:, 0], filtered[0, 1:] = 2, rows[0] - above
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
        above = rows[-1]
        yield filtered.ravel()


def _describing_chunks(picture: Picture) -> Iterator[tuple[bytes, bytes]]:
    metadata = picture.metadata
    yield from metadata.png_colour
    if picture.profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile)
    if metadata.dpi:
        yield b"pHYs", struct.pack(">LLB", *(round(n / _INCH) for n in metadata.dpi), 1)
    if exif := metadata.exif_block():
        yield b"eXIf", exif
    if xmp := metadata.xmp_packet(texts_kept=True):
        yield b"iTXt", _XMP.encode() + bytes(5) + xmp
    if metadata.iptc:
        # PNG has no chunk for IPTC. ExifTool, Exiv2 and ImageMagick agree on this text.
        resource = as_photoshop_resource(metadata.iptc)
        yield b"tEXt", f"{_RAW}iptc\0\niptc\n{len(resource):8}\n{resource.hex()}\n".encode()
    for keyword, value in metadata.text:
        name, gap = (b"tEXt", 1) if value.isascii() else (b"iTXt", 5)
        yield name, keyword.encode("latin-1") + bytes(gap) + value.encode()
