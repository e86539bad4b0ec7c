"""What a network did to a picture or film, as XMP that the file itself carries."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from . import xmp

SOURCE_TYPE = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
_GENERATED = re.compile("trainedAlgorithmicMedia$|compositeSynthetic$")
_MARK = [f"Iptc4xmpExt:{name}" for name in ("DigitalSourceType", "AISystemUsed", "AISystemVersionUsed")]


@dataclass(frozen=True, kw_only=True, slots=True)
class Provenance:
    software: str = "codeformer-evidential"
    version: str
    weights_sha256: str

    settings: Mapping[str, Any]
    """JSON values. None may be a path: they are published with the picture."""

    faces: Sequence[Mapping[str, Any]] = ()
    """As in the manifest. Only `box` is required."""

    size: tuple[int, int] = (1, 1)
    """The width and height of the picture in which the faces' boxes count."""

    repairs: Sequence[str] = ()
    filled: float = 0
    """The share of the picture."""

    summary: str = ""

    def added_to(self, packet: bytes) -> bytes:
        """An earlier restoration keeps its record, and what a network made from nothing stays called so."""
        descriptions = xmp.parse(packet)
        earlier = xmp.find(descriptions, "codeformer:Restorations")
        records = (
            [item.toxml() for listed in xmp.children(earlier) for item in xmp.children(listed)]
            if earlier
            else []
        )
        source, names, versions = (xmp.value(packet, name) for name in _MARK)
        tools = zip_longest(names.split("; "), versions.split("; "), fillvalue="")
        used = {name: version or "unknown" for name, version in tools if name} | {self.software: self.version}
        record = _structure(
            Software=xmp.as_xml(self.software),
            Version=xmp.as_xml(self.version),
            WeightsSHA256=xmp.as_xml(self.weights_sha256),
            Settings=xmp.as_xml(
                json.dumps(self.settings, sort_keys=True, default=lambda value: value.tolist())
            ),
            InputSourceType=xmp.as_xml(source),
            Repairs=_listed([f"<rdf:li>{xmp.as_xml(name)}</rdf:li>" for name in self.repairs]),
            Filled=f"{self.filled:.5f}" if self.filled else "",
            Summary=xmp.as_xml(self.summary),
            Faces=_listed([self._face(face) for face in self.faces]),
        )
        ours = xmp.packet(
            Iptc4xmpExt_DigitalSourceType=xmp.as_xml(source) if _GENERATED.search(source) else SOURCE_TYPE,
            Iptc4xmpExt_AISystemUsed=xmp.as_xml("; ".join(used)),
            Iptc4xmpExt_AISystemVersionUsed=xmp.as_xml("; ".join(used.values())),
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
        names = "number", "grade", "risk", "likeness", "filled", "untouched", "start", "end"
        return _structure(
            **{name.title(): xmp.as_xml(values[name]) for name in names if values.get(name) is not None},
            Area=f'<rdf:Description {attributes} stArea:unit="normalized"/>',
        )


def mark_in(packet: bytes) -> bytes:
    """Only the properties which say that a network made or altered the picture, and which one."""
    source, tools, _ = mark = [xmp.value(packet, name) for name in _MARK]
    by_network = tools or "TrainedAlgorithmicMedia" in source or _GENERATED.search(source)
    return xmp.listing({name: [text] for name, text in zip(_MARK, mark, strict=True) if by_network})


def _structure(**fields: str) -> str:
    body = "".join(f"<codeformer:{name}>{xml}</codeformer:{name}>" for name, xml in fields.items() if xml)
    return f'<rdf:li rdf:parseType="Resource">{body}</rdf:li>'


def _listed(items: list[str]) -> str:
    return f"<rdf:Seq>{''.join(items)}</rdf:Seq>" if items else ""
