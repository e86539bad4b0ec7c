"""TIFF directories, which EXIF also uses, copied byte for byte.

Pillow's writer guesses the type of each tag and turns the non-ASCII letters of a caption into question marks.
"""

import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from mmap import mmap
from typing import Self

from .xmp import as_text

Tags = Mapping[int, "tuple[int, bytes] | Tags"]
"""By tag: the value's type and bytes, or a nested directory."""

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 1, 2, 3, 4, 5, 7
CAPTURE, GPS, _INTEROPERABILITY = 34665, 34853, 40965
ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _UNIT = 274, 282, 283, 296

_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 129: 1}
_NESTED = {CAPTURE, GPS, _INTEROPERABILITY}
_IN_UTF16, _COLOUR_SPACE, USER_COMMENT = range(40091, 40096), 40961, 37510
# Names, dates, authors, ratings and Windows' captions. The other tags describe the stored pixels.
_DESCRIPTIVE = {269, 270, 271, 272, 285, 305, 306, 315, 316, 18246, 18249, 33432, 36867, *_IN_UTF16}
_KEPT = {*_DESCRIPTIVE, *_NESTED, ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _UNIT}
# The maker's note points into the old file; the other two give the old size.
_DROPPED = {37500, 40962, 40963}


@dataclass(frozen=True, slots=True)
class Exif:
    order: str = "<"
    tags: Tags = field(default_factory=dict)

    @classmethod
    def parse(cls, data: bytes | mmap) -> Self:
        """From an EXIF block or a TIFF file. What is damaged is left out: it must not cost the photo."""
        while data[:6] == b"Exif\0\0":
            data = data[6:]
        if data[:2] not in (b"II", b"MM") or len(data) < 16:
            return cls()
        order = "<" if data[:2] == b"II" else ">"
        word = "Q" if 43 in data[2:4] else "L"
        (start,) = struct.unpack_from(order + word, data, 8 if word == "Q" else 4)
        return cls(order, _read(data, order, word, start, depth=0))

    def number(self, tag: int) -> float:
        return next(iter(self.numbers(tag)), 0)

    def with_numbers(self, tag: int, kind: int, *numbers: int) -> Self:
        value = struct.pack(f"{self.order}{len(numbers)}{'H' if kind == SHORT else 'L'}", *numbers)
        return self.with_bytes(tag, kind, value)

    def with_bytes(self, tag: int, kind: int, value: bytes) -> Self:
        return replace(self, tags={**self.tags, tag: (kind, value)}) if value else self

    def numbers(self, tag: int) -> list[float]:
        """Empty unless it has whole numbers or fractions. Cameras write 0/0 for one that they do not know."""
        match self.tags.get(tag):
            case (3 | 4 as kind, bytes(value)):
                return [one for (one,) in struct.iter_unpack(self.order + "HL"[kind - SHORT], value)]
            case (5, bytes(value)):
                return [
                    bottom and top / bottom for top, bottom in struct.iter_unpack(self.order + "LL", value)
                ]
        return []

    def text(self, tag: int) -> str:
        match self.tags.get(tag):
            case (_, bytes(value)):
                wide = "utf-16-le" if tag in _IN_UTF16 else ""
                if (
                    tag == USER_COMMENT
                ):  # It starts with the name of its code. Cameras put their own data there.
                    wide = f"utf-16-{'le' if self.order == '<' else 'be'}" * value.startswith(b"UNICODE")
                    value = value[8:] if wide or value.startswith(b"ASCII") else b""
                text = value.decode(wide, "replace") if wide else as_text(value)
                return text.partition("\0")[0].strip()
        return ""

    def with_text(self, tag: int, text: str) -> Self:
        kind, encoding = (BYTE, "utf-16-le") if tag in _IN_UTF16 else (ASCII, "utf-8")
        return self.with_bytes(tag, kind, f"{text}\0".encode(encoding)) if text else self.without(tag)

    def without(self, *unwanted: int) -> Self:
        return replace(self, tags={tag: entry for tag, entry in self.tags.items() if tag not in unwanted})

    def inner(self, tag: int) -> "Exif":
        return Exif(self.order, tags if isinstance(tags := self.tags.get(tag), dict) else {})

    def with_inner(self, tag: int, inner: "Exif") -> Self:
        return replace(self, tags={**self.tags, tag: inner.tags}) if inner.tags else self.without(tag)

    @property
    def is_adobe_rgb(self) -> bool:
        """As cameras say it, in place of a profile (DCF 2.0's option file). Some write a 2 instead."""
        capture = self.inner(CAPTURE)
        space = capture.number(_COLOUR_SPACE)
        return space == 2 or (space != 1 and capture.inner(_INTEROPERABILITY).text(1) == "R03")

    @property
    def place(self) -> tuple[float, float] | None:
        """Degrees north and east."""
        gps = self.inner(GPS)
        north, east = (sum(part / 60**at for at, part in enumerate(gps.numbers(tag)[:3])) for tag in (2, 4))
        place = -north if gps.text(1) == "S" else north, -east if gps.text(3) == "W" else east
        return place if any(place) else None

    def with_place(self, north: float, east: float) -> Self:
        gps = Exif(self.order).with_bytes(27, UNDEFINED, b"ASCII\0\0\0MANUAL")
        for tag, angle, sides in (1, north, "NS"), (3, east, "EW"):
            minutes, rest = divmod(round(abs(angle) * 36_000_000), 600_000)
            parts = minutes // 60, 1, minutes % 60, 1, rest, 10_000
            gps = gps.with_text(tag, sides[angle < 0]).with_numbers(tag + 1, RATIONAL, *parts)
        return self.with_inner(GPS, gps)

    def completed(self, has_profile: bool, jpeg_size: tuple[int, int] | None = None) -> Self:
        """With the tags that Exif 2.32 requires, and without those that are only for a JPEG's pixels."""
        capture, gps = self.inner(CAPTURE).without(37121, 37122), self.inner(GPS)
        exif = self if self.dpi else self.with_dpi((72, 72)).with_numbers(_UNIT, SHORT, 1)
        if jpeg_size:
            exif, capture = (
                exif.with_numbers(531, SHORT, 1),
                capture.with_bytes(37121, UNDEFINED, b"\1\2\3\0"),
            )
            capture = capture.with_numbers(40962, LONG, jpeg_size[0]).with_numbers(40963, LONG, jpeg_size[1])
        else:
            capture = capture.without(_INTEROPERABILITY)
        if capture.tags:
            srgb = (capture.number(_COLOUR_SPACE) or 1 + has_profile) == 1
            capture = capture.with_bytes(36864, UNDEFINED, max(capture.text(36864), "0232").encode())
            capture = capture.with_bytes(40960, UNDEFINED, b"0100")
            capture = capture.with_numbers(_COLOUR_SPACE, SHORT, 1 if srgb else 0xFFFF)
        gps = Exif(self.order, gps.tags and {0: (BYTE, b"\2\3\0\0"), **gps.tags})
        return exif.with_inner(CAPTURE, capture).with_inner(GPS, gps)

    @property
    def dpi(self) -> tuple[float, float] | None:
        x, y, unit = (self.number(tag) for tag in (_X_RESOLUTION, _Y_RESOLUTION, _UNIT))
        per_inch = 2.54 if unit == 3 else 1
        return (x * per_inch, y * per_inch) if x and y and unit != 1 else None

    def with_dpi(self, dpi: tuple[float, float] | None) -> Self:
        if dpi is None:
            return self
        exif = self.with_numbers(_UNIT, SHORT, 2)
        for tag, value in zip((_X_RESOLUTION, _Y_RESOLUTION), dpi, strict=True):
            exif = exif.with_numbers(
                tag, RATIONAL, *Fraction(value).limit_denominator(100).as_integer_ratio()
            )
        return exif

    def header(self, directory_at: int) -> bytes:
        return (b"II" if self.order == "<" else b"MM") + struct.pack(self.order + "HL", 42, directory_at)

    def directory(self, at: int) -> bytes:
        """The tags, to be placed `at` bytes after the start of the header."""
        entries, values = [struct.pack(self.order + "H", len(self.tags))], b""
        values_at = at + 6 + 12 * len(self.tags)
        for tag, entry in sorted(self.tags.items()):
            pointer = struct.pack(self.order + "L", values_at + len(values))
            if isinstance(entry, tuple):
                kind, value = entry
                count, inline = len(value) // _SIZES[kind], len(value) <= 4
            else:
                value = Exif(self.order, entry).directory(values_at + len(values))
                kind, count, inline = LONG, 1, False
            entries.append(struct.pack(self.order + "HHL4s", tag, kind, count, value if inline else pointer))
            values += b"" if inline else value + bytes(len(value) % 2)
        return b"".join(entries) + bytes(4) + values

    def tobytes(self) -> bytes:
        return self.header(8) + self.directory(8)


def _read(data: bytes | mmap, order: str, word: str, start: int, depth: int) -> Tags:
    """`word` is the struct code of an offset: BigTIFF's are longer."""
    counter, entry = struct.Struct(order + ("Q" if word == "Q" else "H")), struct.Struct(f"{order}HH2{word}")
    room = struct.calcsize(order + word)
    tags: dict[int, tuple[int, bytes] | Tags] = {}
    with suppress(struct.error, OverflowError):
        first = start + counter.size
        for at in range(first, first + counter.unpack_from(data, start)[0] * entry.size, entry.size):
            tag, kind, count, pointer = entry.unpack_from(data, at)
            if tag in _DROPPED or tag in tags or (depth == 0 and tag not in _KEPT):
                continue
            size = _SIZES.get(kind, 0) * count
            value_at = at + entry.size - room if size <= room else pointer
            if tag in _NESTED:
                if depth < 2 and (nested := _read(data, order, word, pointer, depth + 1)):
                    tags[tag] = nested
            elif 0 < size <= min(len(data) - value_at, 2**20):
                tags[tag] = kind, data[value_at : value_at + size]
    return tags
