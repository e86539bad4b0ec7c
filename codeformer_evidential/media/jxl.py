"""JPEG XL. libjxl's binding gives the pixels alone, so size, depth and colour are read from the header."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from ..core.errors import InputError
from .checks import CUT_SHORT, Admit
from .colour import unmultiplied, widened
from .exif import Exif
from .heif import with_colour
from .jpeg import read_jpeg
from .metadata import Metadata
from .picture import Stored
from .positions import Move

_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)
_ALPHA, _GREY, _SRGB_PRIMARIES, _SRGB_TRANSFER, _P3 = 0, 1, 1, 13, 11


def read_jxl(file: BinaryIO, admit: Admit) -> Stored:
    import imagecodecs

    data, boxes = file.read(), dict[bytes, bytes]()
    for name, body in _boxes(data):
        # A compressed box starts with its real name, and a part of the code stream with its number.
        if name == b"brob":
            name, body = body[:4], bytes(imagecodecs.brotli_decode(body[4:], out=2**24))
        boxes.setdefault(b"jxlc" if name == b"jxlp" else name, body[4:] if name == b"jxlp" else body)
    header = _Header(boxes.get(b"jxlc", data))
    admit(*header.size)
    if b"jbrd" in boxes:
        return read_jpeg(io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)), admit)
    header.read_the_rest()
    channels = widened(imagecodecs.jpegxl_decode(data), header.bits)
    if header.premultiplied:
        channels[..., :-1] = unmultiplied(channels[..., :-1], channels[..., -1:])
    block = boxes.get(b"Exif", b"")
    exif = Exif.parse(block[4 + int.from_bytes(block[:4]) :])
    metadata = Metadata(dpi=exif.dpi, exif=exif, xmp=boxes.get(b"xml ", b""))
    if header.colour is None:
        metadata = metadata.noting("Its colour profile cannot be read, so the result is marked with none.")
    else:
        metadata = with_colour(metadata, *header.colour)
    # libjxl has turned the pixels as the header says; the EXIF tag only repeats that.
    return Move(metadata.orientation).turned_back(channels), metadata


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Only the start of those with pixels. A bare code stream has none."""
    at = len(data) if data.startswith(b"\xff\x0a") else 0
    while at < len(data):
        size, name, start = int.from_bytes(data[at : at + 4]) or len(data) - at, data[at + 4 : at + 8], 8
        if size == 1:
            size, start = int.from_bytes(data[at + 8 : at + 16]), 16
        if size < start or at + size > len(data):
            raise InputError(CUT_SHORT)
        yield name, data[at + start : at + (min(size, 4096) if name.startswith(b"jxl") else size)]
        at += size


class _Header:
    """The fields of ISO/IEC 18181-1, annex D, in their order."""

    bits, premultiplied = 8, False
    colour: tuple[int, int] | None = _SRGB_PRIMARIES, _SRGB_TRANSFER
    """Primaries and transfer by their numbers in ITU-T H.273, if we can describe them."""

    def __init__(self, stream: bytes) -> None:
        self._rest = int.from_bytes(stream[2:4096], "little")
        self.size = self._size()

    def read_the_rest(self) -> None:
        if self._take(1):
            return
        if self._take(1):
            self._take(3)
            if self._take(1):
                self._size()
            if self._take(1):
                self._skip_preview()
            if self._take(1):
                raise InputError("it is an animation, and only one frame would be kept. Save that as a still")
        self.bits = self._depth()
        self._take(1)
        extra = self._choice((0, 0), (1, 0), (2, 4), (1, 12))
        if extra and not self._take(1):
            extra += self._enum() != _ALPHA
            self._depth()
            self._choice((0, 0), (3, 0), (4, 0), (1, 3))
            self._take(8 * self._choice((0, 0), (0, 4), (16, 5), (48, 10)))
            self.premultiplied = bool(self._take(1))
        if extra > 1:
            raise InputError("it has channels other than colour and alpha. Convert it with djxl first")
        lossy = self._take(1)
        if not self._take(1):
            self.colour = self._colour(lossy)

    def _colour(self, lossy: int) -> tuple[int, int] | None:
        if self._take(1):
            # libjxl would give linear light, in too few bits to undo that.
            if lossy:
                raise InputError("it is lossy and has an ICC profile. Convert it with djxl first")
            return None
        space, white = self._enum(), self._enum()
        primaries = _SRGB_PRIMARIES if space == _GREY else self._enum()
        if white != 1 or primaries not in (_SRGB_PRIMARIES, 9, _P3) or self._take(1):
            return None
        transfer = self._enum()
        return (
            ({_P3: 12}.get(primaries, primaries), transfer)
            if transfer in (1, _SRGB_TRANSFER, 16, 18)
            else None
        )

    def _size(self) -> tuple[int, int]:
        small = self._take(1)

        def side() -> int:
            return 8 * (1 + self._take(5)) if small else self._choice((1, 9), (1, 13), (1, 18), (1, 30))

        height, ratio = side(), self._take(3)
        return (height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side()), height

    def _skip_preview(self) -> None:
        side = (
            ((16, 0), (32, 0), (1, 5), (33, 9)) if self._take(1) else ((1, 6), (65, 8), (321, 10), (1345, 12))
        )
        self._choice(*side)
        if not self._take(3):
            self._choice(*side)

    def _depth(self) -> int:
        if self._take(1) or (bits := self._choice((8, 0), (10, 0), (12, 0), (1, 6))) > 16:
            raise InputError(
                "its samples are floating-point or too deep. Save it with 8 or 16 bits a channel"
            )
        return bits

    def _enum(self) -> int:
        return self._choice((0, 0), (1, 0), (2, 4), (18, 6))

    def _choice(self, *codings: tuple[int, int]) -> int:
        """Two bits choose an offset, and the number of bits to add to it."""
        offset, bits = codings[self._take(2)]
        return offset + self._take(bits)

    def _take(self, bits: int) -> int:
        self._rest, taken = divmod(self._rest, 2**bits)
        return taken
