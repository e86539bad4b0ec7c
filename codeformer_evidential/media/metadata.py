"""What a file says about its picture, in a form that any output format can take."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from . import xmp
from .exif import ORIENTATION, SHORT, Exif
from .positions import Move, moved_exif, moved_xmp, without_positions
from .provenance import Provenance, mark_in

_LARGEST_SIDECAR = 2**24

# By the start of their full names.
_NO_LONGER_TRUE = (
    # How the input was stored.
    *(xmp.full_name(f"tiff:{name}") for name in ("ImageWidth", "ImageLength", "XResolution", "YResolution")),
    *(
        xmp.full_name(f"tiff:{name}")
        for name in ("Bits", "Compression", "Photo", "Planar", "Samples", "YCbCr")
    ),
    *map(xmp.full_name, ("exif:Pixel", "dc:format", "xmpMM:InstanceID", "photoshop:SidecarForExtension")),
    *map(xmp.full_name, ("photoshop:ColorMode", "photoshop:ICCProfile")),
    *(f"http://ns.adobe.com/xmp/1.0/DynamicMedia/{name}" for name in ("video", "audio")),
    # Thumbnails, layers, further packets, and the link to a signature of the input's bytes.
    *map(xmp.full_name, ("xmp:Thumbnails", "photoshop:TextLayers", "xmpNote:HasExtendedXMP")),
    "http://purl.org/dc/terms/provenance",
    # A phone's clip, sound, second eye, depth map and gain map.
    *(f"http://ns.google.com/photos/1.0/{name}/" for name in ("camera", "container", "audio", "image")),
    *(f"http://ns.google.com/photos/{name}/" for name in ("1.0/depthmap", "1.0/focus", "dd")),
    *(
        f"http://ns.apple.com/{name}"
        for name in ("HDRGainMap", "pixeldatainfo", "depthData", "portraitEffects")
    ),
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.oplus.com/photos/1.0/camera/",
    "http://ns.xiaomi.com/photos/1.0/camera/",
    "http://ns.xdm.org/photos/",
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Metadata:
    icc: bytes = b""
    dpi: tuple[float, float] | None = None
    exif: Exif = field(default_factory=Exif)
    xmp: bytes = b""
    iptc: bytes = b""

    text: tuple[tuple[str, str], ...] = ()
    """PNG's keywords and texts. A JPEG comment has the keyword `Comment`."""

    png_colour: tuple[tuple[bytes, bytes], ...] = ()
    """The PNG chunks that describe colour without a profile."""

    provenance: Provenance | None = None
    """Set if a network has altered the picture. It is written into the XMP."""

    notes: tuple[str, ...] = ()
    """What the user should know about how the file was read. They are not written."""

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def with_provenance(self, provenance: Provenance) -> Self:
        return replace(self, xmp=self.xmp_packet(), provenance=provenance)

    def scaled(self, factor: float, down: float | None = None) -> Self:
        """For a picture `factor` times as wide, and `down` times as high, which prints at the same size."""
        scale = factor, down or factor
        dpi = self.dpi and (self.dpi[0] * scale[0], self.dpi[1] * scale[1])
        return replace(self.moved(Move(scale=scale)), dpi=dpi)

    def moved(self, move: Move) -> Self:
        """With its regions where the move takes the pixels."""
        return replace(self, exif=moved_exif(self.exif, move), xmp=moved_xmp(self.xmp, move))

    def stripped(self) -> Self:
        """Only what is needed to show the right colours, and the mark that a network had a hand in it."""
        return type(self)(icc=self.icc, png_colour=self.png_colour, xmp=mark_in(self.xmp_packet()))

    def with_dpi(self, dpi: float) -> Self:
        return replace(self, dpi=(dpi, dpi))

    def cut_out(self) -> Self:
        """For a part of the picture: without what names a place in the whole."""
        exif, packet = without_positions(self.exif, self.xmp)
        return replace(self, exif=exif, xmp=packet)

    @property
    def orientation(self) -> int:
        """As EXIF counts them: 1 is upright."""
        return int(self.exif.number(ORIENTATION) or _orientation_in(self.xmp) or 1)

    def upright(self, sides_swapped: bool) -> Self:
        """For the turned pixels, without the facts that a restoration makes false."""
        dpi = self.dpi if self.dpi and all(0 < n < 1e5 for n in self.dpi) else None
        descriptions = xmp.parse(self.xmp)
        xmp.remove_where(descriptions, lambda node: xmp.name_of(node).startswith(_NO_LONGER_TRUE))
        for node in xmp.properties(descriptions):
            if xmp.name_of(node) == xmp.full_name("tiff:Orientation"):
                xmp.set_text(node, "1")
        damaged = b"Description" in self.xmp and not descriptions
        return replace(
            self.noting("Its XMP is damaged, and was left out.") if damaged else self,
            dpi=dpi and ((dpi[1], dpi[0]) if sides_swapped else dpi),
            exif=self.exif.with_numbers(ORIENTATION, SHORT, 1) if self.exif.tags else self.exif,
            xmp=xmp.serialise(descriptions),
        )

    def with_sidecar(self, path: Path) -> Self:
        """With the XMP beside the file `path`. Where the two differ, the sidecar is the later word."""
        metadata = self
        for sidecar in reversed(sidecars_of(path)):
            packet = b""
            with suppress(OSError), sidecar.open("rb") as file:
                packet = xmp.serialise(xmp.parse(file.read(_LARGEST_SIDECAR)))
            # `a.xmp` beside `a.cr2` and `a.jpg` may say that it is the raw file's.
            owner = xmp.value(packet, "photoshop:SidecarForExtension").lower()
            if not packet:
                metadata = metadata.noting(f"{sidecar.name} is empty or unreadable, and was left out.")
            elif not owner or owner[:2] == path.suffix[1:3].lower():
                exif, turn = metadata.exif, _orientation_in(packet)
                exif = exif.with_numbers(ORIENTATION, SHORT, turn) if turn and exif.tags else exif
                metadata = replace(metadata, exif=exif, xmp=xmp.merged(packet, under=metadata.xmp))
        return metadata

    def exif_block(self) -> bytes:
        return self.exif.with_dpi(self.dpi).tobytes() if self.exif.tags else b""

    def xmp_packet(self) -> bytes:
        return self.provenance.added_to(self.xmp) if self.provenance else self.xmp


def sidecars_of(path: Path) -> list[Path]:
    """`a.jpg.xmp`, as digiKam and darktable name it, and `a.xmp`, as Adobe does."""
    # With strings: a repeated run asks this of every input.
    bases = dict.fromkeys((str(path), str(path).removesuffix(path.suffix)))
    found = (next(filter(os.path.isfile, (f"{base}.xmp", f"{base}.XMP")), None) for base in bases)
    return [Path(name) for name in found if name]


def _orientation_in(packet: bytes) -> int:
    text = xmp.value(packet, "tiff:Orientation")
    return int(text) if text in list("12345678") else 0
