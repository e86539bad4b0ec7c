"""Turning and scaling a picture, and the positions in its metadata, which follow the pixels."""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from . import xmp
from .exif import CAPTURE, SHORT, Exif

_SUBJECT_TAGS = 37396, 41492
# Develop settings with their crops and masks, a panorama's place on the sphere, and a face's angles.
_LOST_IN_A_TURN = (
    "http://ns.adobe.com/camera-raw-",
    "http://darktable.sf.net/",
    "http://ns.google.com/photos/1.0/panorama/",
    "http://ns.apple.com/faceinfo/1.0/Angle",
    "http://www.metadataworkinggroup.com/schemas/regions/Rotation",
)
_PLACING = "Regions", "RegionInfo", "ImageRegion", "SubjectArea", "SubjectLocation"
_PANORAMA_SIZES = {
    ("FullPanoWidthPixels", "FullPanoHeightPixels"),
    ("CroppedAreaImageWidthPixels", "CroppedAreaImageHeightPixels"),
    ("CroppedAreaLeftPixels", "CroppedAreaTopPixels"),
}


@dataclass(frozen=True, slots=True)
class Move:
    orientation: int = 1
    """As EXIF counts them. The move turns such a picture upright, and then scales it."""

    size: tuple[float, float] = (1, 1)
    """Width and height before the move. Only a turn needs them."""

    scale: tuple[float, float] = (1, 1)

    @property
    def swaps(self) -> bool:
        return self.orientation in (5, 6, 7, 8)

    @property
    def _mirrors(self) -> tuple[bool, bool]:
        return self.orientation in (2, 3, 7, 8), self.orientation in (3, 4, 6, 7)

    def turned(self, pixels: np.ndarray) -> np.ndarray:
        """A view."""
        pixels = pixels[:: -1 if self._mirrors[1] else 1, :: -1 if self._mirrors[0] else 1]
        return pixels.swapaxes(0, 1) if self.swaps else pixels

    def turned_back(self, pixels: np.ndarray) -> np.ndarray:
        return Move({6: 8, 8: 6}.get(self.orientation, self.orientation)).turned(pixels)

    def extent(self, width: float, height: float) -> tuple[float, float]:
        width, height = (height, width) if self.swaps else (width, height)
        return width * self.scale[0], height * self.scale[1]

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self.corner(x, y, 0, 0)[:2]

    def corner(self, x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
        """A rectangle that is given by its top left corner."""
        x = self.size[0] - x - width if self._mirrors[0] else x
        y = self.size[1] - y - height if self._mirrors[1] else y
        return *self.extent(x, y), *self.extent(width, height)

    def subject(self, *numbers: float) -> list[int]:
        """EXIF's subject: a point, and then a diameter, two sides or nothing."""
        point, size = numbers[:2], numbers[2:]
        size = self.extent(*size) if len(size) == 2 else tuple(one * self.scale[0] for one in size)
        return [round(number) for number in (*self.point(*point), *size)]


def moved_exif(exif: Exif, move: Move) -> Exif:
    inner = exif.inner(CAPTURE).without(*_SUBJECT_TAGS)
    for tag in _SUBJECT_TAGS:
        # What is malformed, or no longer fits its 16 bits, is left out.
        with suppress(TypeError, struct.error):
            inner = inner.with_numbers(tag, SHORT, *move.subject(*exif.inner(CAPTURE).numbers(tag)))
    return exif.with_inner(CAPTURE, inner)


def without_positions(exif: Exif, packet: bytes) -> tuple[Exif, bytes]:
    descriptions = xmp.parse(packet)
    xmp.remove_where(
        descriptions,
        lambda node: node.localName in _PLACING or xmp.name_of(node).startswith(_LOST_IN_A_TURN),
    )
    return exif.with_inner(CAPTURE, exif.inner(CAPTURE).without(*_SUBJECT_TAGS)), xmp.serialise(descriptions)


def moved_xmp(packet: bytes, move: Move) -> bytes:
    """The regions of MWG, IPTC, Microsoft and ACDSee all count in the stored pixels (MWG 2.0, 5.9)."""
    if not packet or (move.orientation, move.scale) == (1, (1, 1)):
        return packet
    descriptions = xmp.parse(packet)
    for element in [one for top in descriptions for one in (top, *xmp.descendants(top))]:
        # An inner description's fields count as its parent's.
        if element in descriptions or element.localName != "Description":
            _move_structure(element, move)
    return xmp.serialise(descriptions)


def _move_structure(element: xmp.Node, move: Move) -> None:
    fields = {node.localName: node for node in xmp.fields(element)}
    unit = fields.get("unit", fields.get("rbUnit"))
    relative = Move(move.orientation)
    in_unit = move if unit is not None and xmp.text_of(unit) == "pixel" else relative

    def change(names: Sequence[str], function: Callable[..., Sequence[float]]) -> bool:
        return set(names) <= fields.keys() and _change([fields[name] for name in names], function)

    if element.localName == "AppliedToDimensions":
        change(
            "wh", lambda *size: list(map(round, move.extent(*(size if move.size == (1, 1) else move.size))))
        )
    elif element.localName in ("Area", "DLYArea", "ALGArea"):
        change("xy", in_unit.point)
        change("wh", in_unit.extent)
    elif element.localName == "RegionBoundary":
        if not change(("rbX", "rbY", "rbW", "rbH"), in_unit.corner):
            change(("rbX", "rbY"), in_unit.point)
        # A circle's radius is measured along the width.
        across = move.size[0] / move.size[1] if move.swaps and in_unit is relative else in_unit.scale[0]
        change(("rbRx",), lambda radius: [radius * across])
        for vertex in xmp.descendants(element):
            corner = {node.localName: node for node in xmp.fields(vertex)} if vertex.localName == "li" else {}
            _change([corner[name] for name in ("rbX", "rbY") if name in corner], in_unit.point)
    for names in _PANORAMA_SIZES:
        change(names, lambda *size: list(map(round, move.extent(*size))))
    for name, node in fields.items():
        if move.orientation != 1 and xmp.name_of(node).startswith(_LOST_IN_A_TURN):
            xmp.remove(node)
        elif xmp.name_of(node) == "http://ns.microsoft.com/photo/1.2/t/Region#Rectangle":
            with suppress(ValueError, TypeError):
                moved = relative.corner(*map(float, xmp.text_of(node).split(",")))
                xmp.set_text(node, ", ".join(map(_written, moved)))
        elif name in ("SubjectArea", "SubjectLocation"):
            _change([item for item in xmp.descendants(node) if item.localName == "li"], move.subject)


def _change(nodes: list[xmp.Node], function: Callable[..., Sequence[float]]) -> bool:
    """False if they are not the numbers that `function` takes."""
    with suppress(ValueError, TypeError, OverflowError):
        numbers = function(*(float(xmp.text_of(node)) for node in nodes))
        if all(map(math.isfinite, numbers)):
            for node, number in zip(nodes, numbers, strict=True):
                xmp.set_text(node, _written(number))
            return True
    return False


def _written(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")
