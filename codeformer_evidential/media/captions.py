"""What describes a picture, between XMP and its older twins: IPTC, EXIF and PNG's texts.

The pairs are those of the Metadata Working Group's guidelines 2.0 and of the IPTC Photo Metadata Standard.
"""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from . import xmp
from .exif import CAPTURE, GPS, USER_COMMENT, Exif

Texts = tuple[tuple[str, str], ...]

DATE, EXIF_DATE, PLACE = (
    "photoshop:DateCreated",
    "exif:DateTimeOriginal",
    ("exif:GPSLatitude", "exif:GPSLongitude"),
)


class _Twins(NamedTuple):
    data_set: int = 0
    """In IPTC's record 2, where it holds at most `room` bytes."""

    room: int = 32
    exif: tuple[int, ...] = ()
    keyword: str = ""


_TWINS = {
    "dc:title": _Twins(5, 64, (40091,), "title"),
    "dc:description": _Twins(120, 2000, (270, 40095), "description"),
    "dc:subject": _Twins(25, 64, (40094,), "keywords"),
    "dc:creator": _Twins(80, 32, (315, 40093), "author"),
    "dc:rights": _Twins(116, 128, (33432,), "copyright"),
    "photoshop:Urgency": _Twins(10),
    "photoshop:Category": _Twins(15),
    "photoshop:SupplementalCategories": _Twins(20),
    "photoshop:Instructions": _Twins(40),
    "photoshop:AuthorsPosition": _Twins(85),
    "photoshop:City": _Twins(90),
    "Iptc4xmpCore:Location": _Twins(92),
    "photoshop:State": _Twins(95),
    "Iptc4xmpCore:CountryCode": _Twins(100, 3),
    "photoshop:Country": _Twins(101, 64),
    "photoshop:TransmissionReference": _Twins(103),
    "photoshop:Headline": _Twins(105, 256),
    "photoshop:Credit": _Twins(110),
    "photoshop:Source": _Twins(115),
    "photoshop:CaptionWriter": _Twins(122),
    "tiff:Make": _Twins(exif=(271,)),
    "tiff:Model": _Twins(exif=(272,)),
    "exif:UserComment": _Twins(exif=(USER_COMMENT, 40092), keyword="comment"),
}
# IPTC's day and time, and EXIF's time, its zone and its fraction of a second.
_DATES = {DATE: (55, 60, 36867, 36881, 37521), "xmp:CreateDate": (62, 63, 36868, 36882, 37522)}
_DATE = re.compile(
    r"((?!0000)\d{4})(?:[-:]?(0[1-9]|1[0-2])(?:[-:]?(0[1-9]|[12]\d|3[01])"
    r"(?:[T ](\d\d):?(\d\d):?(\d\d)?(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?)?)?)?"
)
_IPTC_RESOURCE, _IN_UTF8 = b"8BIM\x04\x04", b"\x1c\x01\0\0\x02\0\x04\x1c\x01\x5a\0\x03\x1b%G"


def iso_date(text: str) -> str:
    """From XMP's, EXIF's or IPTC's spelling, as far as it is known: 19310600 is 1931-06."""
    if not (found := _DATE.match(text)):
        return ""
    *day, hour, minute, second, zone = found.groups("")
    zone = zone and ("+00:00" if zone == "Z" else f"{zone[:3]}:{zone[-2:]}")
    return "-".join(filter(None, day)) + (hour and f"T{hour}:{minute}:{second or '00'}{zone}")


def mirrored(exif: Exif, iptc: bytes = b"", texts: Texts = ()) -> bytes:
    """As XMP, which is all that Adobe's programs read of a PNG. Other texts join its comment."""
    records, by_keyword, found = _records(iptc), defaultdict[str, list[str]](list), {}
    for keyword, text in texts:
        by_keyword[keyword.lower() if is_caption(keyword) else "comment"].append(
            text if is_caption(keyword) else f"{keyword}: {text}"
        )
    capture = exif.inner(CAPTURE)
    for name, twins in _TWINS.items():
        tagged = next(filter(None, (exif.text(tag) or capture.text(tag) for tag in twins.exif)), "")
        listed = tagged.split(";") if xmp.is_list(name) else [tagged]
        found[name] = _texts(records[twins.data_set]) or (listed if tagged else by_keyword[twins.keyword])
    found["exif:UserComment"] = list(dict.fromkeys(found["exif:UserComment"] + by_keyword["comment"]))
    for name, (day, time, tag, zone, _) in _DATES.items():
        taken = iso_date(capture.text(tag) + capture.text(zone))
        given = iso_date("T".join(_texts(records[day][:1] + records[time][:1])))
        found[name] = [taken if taken.startswith(given) else given]
        found.setdefault(EXIF_DATE, [taken])
    return xmp.listing(found | (placed(*exif.place) if exif.place else dict[str, list[str]]()))


def is_caption(keyword: str) -> bool:
    return bool(keyword) and any(keyword.lower() == twins.keyword for twins in _TWINS.values())


def placed(latitude: float, longitude: float) -> dict[str, list[str]]:
    return {
        name: [f"{int(abs(angle))},{abs(angle) % 1 * 60:.7f}{sides[angle < 0]}"]
        for name, angle, sides in zip(PLACE, (latitude, longitude), ("NS", "EW"), strict=True)
    }


def place_in(packet: bytes) -> tuple[float, float] | None:
    """Degrees north and east. XMP writes degrees, minutes and perhaps seconds, and then a letter."""
    angles = []
    for name, most in zip(PLACE, (90, 180), strict=True):
        if found := re.fullmatch(r"(-?)(\d+\.?\d*(?:,\d+\.?\d*){0,2})([NSEW]?)", xmp.value(packet, name)):
            size = sum(float(part) / 60**at for at, part in enumerate(found[2].split(",")))
            angles += [-size if found[1] or found[3] in ("S", "W") else size] * (size <= most)
    return (angles[0], angles[1]) if len(angles) == 2 else None


def corrected(packet: bytes, exif: Exif, iptc: bytes, texts: Texts) -> tuple[Exif, bytes, Texts]:
    """With the values of `packet` in place of their twins, which many readers prefer."""
    records, descriptions = _records(iptc), xmp.parse(packet)
    for name, twins in _TWINS.items():
        if values := xmp.values(descriptions, name):
            joined = "; ".join(values)
            for tag in twins.exif:
                exif = exif.with_text(tag, joined) if tag in exif.tags else exif
            if twins.data_set:
                cut = (value.encode()[: twins.room].decode(errors="ignore") for value in values)
                records[twins.data_set] = [value.encode() for value in cut]
            texts = tuple((key, joined if key.lower() == twins.keyword else text) for key, text in texts)
    for name, (day, time, tag, zone, fraction) in _DATES.items():
        if date := iso_date(xmp.value(packet, name)):
            records[day] = [date[:10].replace("-", "").ljust(8, "0").encode()]
            records[time] = [date[11:].replace(":", "").encode()]
            # EXIF cannot say that only the year is known.
            clock = f"{date[:10].replace('-', ':')} {date[11:19] or '00:00:00'}" if len(date) >= 10 else ""
            capture = exif.inner(CAPTURE)
            if capture.text(tag) != clock or date[19:]:
                capture = capture.with_text(tag, clock).with_text(zone, date[19:]).without(fraction)
            exif = exif.with_inner(CAPTURE, capture)
    if (rating := xmp.value(packet, "xmp:Rating")) and rating != f"{exif.number(18246):g}":
        exif = exif.without(18246, 18249)
    if (place := place_in(packet)) and not (exif.place and math.dist(place, exif.place) < 1e-5):
        exif = exif.without(GPS).with_place(*place)
    return exif, iptc and _iptc(records), texts


def _texts(values: Sequence[bytes]) -> list[str]:
    return [text for value in values if (text := xmp.as_text(value).strip("\0 "))]


def _records(iptc: bytes) -> dict[int, list[bytes]]:
    """The data sets of record 2, the one that describes the picture, but for its version and its preview."""
    at, found = 0, defaultdict[int, list[bytes]](list)
    while at + 5 <= len(iptc) and iptc[at] == 0x1C:
        record, number, size = struct.unpack_from(">BBH", iptc, at + 1)
        if record == 2 and 0 < number < 200 and size < 2**15:
            found[number].append(iptc[at + 5 : at + 5 + size])
        at += 5 + size
    return found


def unpadded(iptc: bytes) -> bytes:
    """Without the zeros that fill a TIFF's last number. A value may end in zeros of its own."""
    at = 0
    while iptc[at : at + 1] == b"\x1c":
        at += 5 + int.from_bytes(iptc[at + 3 : at + 5])
    return iptc[:at]


def _iptc(records: dict[int, list[bytes]]) -> bytes:
    sets = [(number, text.encode()) for number in sorted(records) for text in _texts(records[number])]
    return _IN_UTF8 + b"".join(
        struct.pack(">BBBH", 0x1C, 2, number, len(value)) + value for number, value in [(0, b"\0\x04"), *sets]
    )


def as_photoshop_resource(iptc: bytes) -> bytes:
    """The wrapping that IPTC has inside JPEG and PNG."""
    return _IPTC_RESOURCE + struct.pack(">HL", 0, len(iptc)) + iptc + bytes(len(iptc) % 2)


def from_photoshop_resources(data: bytes) -> bytes:
    if data.startswith(b"\x1c"):
        return data
    rest = data.partition(_IPTC_RESOURCE)[2]
    size_at = (int.from_bytes(rest[:1]) + 2) // 2 * 2
    return rest[size_at + 4 :][: int.from_bytes(rest[size_at : size_at + 4])]
