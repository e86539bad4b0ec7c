"""IPTC records and PNG texts, and their move into XMP for formats that have no place for them."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .xmp import as_text, as_xml, merged, packet

_IPTC_RESOURCE = b"8BIM\x04\x04"
_FROM_IPTC = {5: "title", 25: "subject", 55: "date", 80: "creator", 116: "rights", 120: "description"}
_FROM_TEXT = {
    "title": "title",
    "keywords": "subject",
    "author": "creator",
    "copyright": "rights",
    "description": "description",
}
_CONTAINERS = {"dc_subject": "Bag", "dc_creator": "Seq", "dc_date": "Seq"}


def as_photoshop_resource(iptc: bytes) -> bytes:
    """The wrapping that IPTC has inside JPEG and PNG."""
    return _IPTC_RESOURCE + struct.pack(">HL", 0, len(iptc)) + iptc + bytes(len(iptc) % 2)


def from_photoshop_resources(data: bytes) -> bytes:
    if data.startswith(b"\x1c"):
        return data
    rest = data.partition(_IPTC_RESOURCE)[2]
    size_at = (int.from_bytes(rest[:1]) + 2) // 2 * 2
    return rest[size_at + 4 :][: int.from_bytes(rest[size_at : size_at + 4])]


def xmp_with(xmp: bytes, text: Sequence[tuple[str, str]], iptc: bytes = b"") -> bytes:
    """`xmp` and the captions that it does not have yet. Texts that XMP has no name for become its comment."""
    found: dict[str, list[str]] = defaultdict(list)
    for number, value in _iptc_records(iptc):
        if number in _FROM_IPTC:
            value = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", value) if number == 55 else value
            found["dc_" + _FROM_IPTC[number]].append(value)
    for keyword, value in text:
        if keyword.lower() in _FROM_TEXT:
            found["dc_" + _FROM_TEXT[keyword.lower()]].append(value)
        else:
            found["exif_UserComment"].append(value if keyword == "Comment" else f"{keyword}: {value}")
    if not found:
        return xmp
    return merged(xmp, under=packet(**{name: _listed(name, values) for name, values in found.items()}))


def _listed(name: str, values: list[str]) -> str:
    container = _CONTAINERS.get(name, "Alt")
    items = "".join(f"<rdf:li>{as_xml(value)}</rdf:li>" for value in values)
    if container == "Alt":
        items = '<rdf:li xml:lang="x-default">{}</rdf:li>'.format(as_xml("\n".join(values)))
    return f"<rdf:{container}>{items}</rdf:{container}>"


def _iptc_records(iptc: bytes) -> Iterator[tuple[int, str]]:
    """Number and text of each data set in record 2, the one that describes the picture."""
    at = 0
    while at + 5 <= len(iptc) and iptc[at] == 0x1C:
        record, number, size = struct.unpack_from(">BBH", iptc, at + 1)
        if record == 2:
            yield number, as_text(iptc[at + 5 : at + 5 + size])
        at += 5 + size
