"""What a network did to a picture or film, as XMP that the file itself carries."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import xmp

SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
_MARK = [
    xmp.full_name(f"Iptc4xmpExt:{name}")
    for name in ("DigitalSourceType", "AISystemUsed", "AISystemVersionUsed")
]


@dataclass(frozen=True, kw_only=True, slots=True)
class Provenance:
    software: str = "codeformer-evidential"
    version: str
    weights_sha256: str

    settings: Mapping[str, Any]
    """JSON values. None may be a path: they are published with the picture."""

    faces: Sequence[Mapping[str, Any]] = ()
    """As in the manifest. `box`, `number`, `grade`, `risk`, `likeness`, `untouched` and `track` are used."""

    size: tuple[int, int] = (1, 1)
    """The width and height of the picture in which the faces' boxes count."""

    repairs: Sequence[str] = ()

    def added_to(self, packet: bytes) -> bytes:
        """A picture that was restored before keeps that record, ahead of this one."""
        descriptions = xmp.parse(packet)
        earlier = xmp.find(descriptions, "codeformer:Restorations")
        records = (
            [item.toxml() for listed in xmp.children(earlier) for item in xmp.children(listed)]
            if earlier
            else []
        )
        record = _structure(
            Software=xmp.as_xml(self.software),
            Version=xmp.as_xml(self.version),
            WeightsSHA256=xmp.as_xml(self.weights_sha256),
            Settings=xmp.as_xml(
                json.dumps(self.settings, sort_keys=True, default=lambda value: value.tolist())
            ),
            InputSourceType=xmp.as_xml(xmp.value(packet, "Iptc4xmpExt:DigitalSourceType")),
            Repairs=_listed([f"<rdf:li>{xmp.as_xml(name)}</rdf:li>" for name in self.repairs]),
            Faces=_listed([self._face(face) for face in self.faces]),
        )
        ours = xmp.packet(
            Iptc4xmpExt_DigitalSourceType=SOURCE_TYPE,
            Iptc4xmpExt_AISystemUsed=xmp.as_xml(self.software),
            Iptc4xmpExt_AISystemVersionUsed=xmp.as_xml(self.version),
            codeformer_Restorations=_listed([*records, record]),
        )
        return xmp.merged(ours, under=packet)

    def _face(self, face: Mapping[str, Any]) -> str:
        """Its area is given as MWG gives a region's: by its centre, in shares of the picture's sides."""
        left, top, right, bottom = (
            min(max(at / side, 0), 1) for at, side in zip(face["box"], 2 * self.size, strict=True)
        )
        area = {"x": (left + right) / 2, "y": (top + bottom) / 2, "w": right - left, "h": bottom - top}
        attributes = " ".join(f'stArea:{name}="{number:.5f}"' for name, number in area.items())
        values = {**face, **face.get("track", {})}
        names = "number", "grade", "risk", "likeness", "untouched", "start", "end"
        return _structure(
            **{name.title(): xmp.as_xml(values[name]) for name in names if values.get(name) is not None},
            Area=f'<rdf:Description {attributes} stArea:unit="normalized"/>',
        )


def mark_in(packet: bytes) -> bytes:
    """Only the properties which say that a network made or altered the picture, and which one."""
    if "AlgorithmicMedia" not in xmp.value(packet, "Iptc4xmpExt:DigitalSourceType"):
        return b""
    descriptions = xmp.parse(packet)
    xmp.remove_where(descriptions, lambda node: xmp.name_of(node) not in _MARK)
    return xmp.serialise(descriptions)


def _structure(**fields: str) -> str:
    body = "".join(f"<codeformer:{name}>{xml}</codeformer:{name}>" for name, xml in fields.items() if xml)
    return f'<rdf:li rdf:parseType="Resource">{body}</rdf:li>'


def _listed(items: list[str]) -> str:
    return f"<rdf:Seq>{''.join(items)}</rdf:Seq>" if items else ""
