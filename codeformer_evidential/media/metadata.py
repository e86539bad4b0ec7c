"""What a file says about its picture, in a form that any output format can take."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from . import xmp
from .captions import Texts, corrected, is_caption, iso_date, mirrored
from .colour import adobe_rgb_profile
from .exif import CAPTURE, ORIENTATION, SHORT, Exif
from .positions import Move, moved_exif, moved_xmp, without_positions
from .provenance import Provenance, mark_in
from .sidecars import read_sidecars

# By the start of their full names.
_NO_LONGER_TRUE = (
    # How the input was stored.
    *(xmp.full_name(f"tiff:{name}") for name in ("ImageWidth", "ImageLength", "XResolution", "YResolution")),
    *(
        xmp.full_name(f"tiff:{name}")
        for name in ("Bits", "Compression", "Photo", "Planar", "Samples", "YCbCr")
    ),
    *map(xmp.full_name, ("exif:Pixel", "dc:format", "photoshop:SidecarForExtension")),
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

    text: Texts = ()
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
        return replace(self, xmp=self._marked, provenance=provenance)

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
        return type(self)(icc=self.icc, png_colour=self.png_colour, xmp=mark_in(self._marked))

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
            xmp=_as_derived(descriptions),
            icc=self.icc or (adobe_rgb_profile() if self.exif.is_adobe_rgb and not self.png_colour else b""),
        )

    def with_sidecars(self, path: Path) -> Self:
        """With what lies beside the file `path`. Where the two differ, the sidecar is the later word."""
        packet, notes = read_sidecars(path, iso_date(self.exif.inner(CAPTURE).text(36867)))
        if not packet:
            return replace(self, notes=(*self.notes, *notes))
        exif, iptc, text = corrected(packet, self.exif, self.iptc, self.text)
        exif = exif.with_numbers(ORIENTATION, SHORT, turn) if (turn := _orientation_in(packet)) else exif
        packet = xmp.merged(packet, under=self.xmp)
        return replace(self, exif=exif, iptc=iptc, text=text, xmp=packet, notes=(*self.notes, *notes))

    def exif_block(self, jpeg_size: tuple[int, int] | None = None) -> bytes:
        return self.exif_tags(jpeg_size).tobytes() if self.exif.tags else b""

    def exif_tags(self, jpeg_size: tuple[int, int] | None = None) -> Exif:
        return self.exif.with_dpi(self.dpi).completed(bool(self.icc), jpeg_size)

    def xmp_packet(self, texts_kept: bool = False) -> bytes:
        """With what only EXIF, IPTC and the texts say. Where texts are kept, only their captions."""
        texts = tuple(pair for pair in self.text if not texts_kept or is_caption(pair[0]))
        return xmp.merged(self._marked, under=mirrored(self.exif, self.iptc, texts))

    @property
    def _marked(self) -> bytes:
        return self.provenance.added_to(self.xmp) if self.provenance else self.xmp


def _as_derived(descriptions: list[xmp.Node]) -> bytes:
    """The input's identity becomes the result's source, so that no catalogue takes the two for one."""
    document, instance, original = (
        xmp.as_xml("".join(xmp.values(descriptions, f"xmpMM:{name}ID")))
        for name in ("Document", "Instance", "OriginalDocument")
    )
    own = xmp.full_name("xmpMM:DocumentID"), xmp.full_name("xmpMM:InstanceID")
    xmp.remove_where(descriptions, lambda node: xmp.name_of(node) in own)
    if not document:
        return xmp.serialise(descriptions)
    source = {"documentID": document, "instanceID": instance, "originalDocumentID": original or document}
    fields = "".join(f"<stRef:{name}>{text}</stRef:{name}>" for name, text in source.items() if text)
    derived = xmp.packet(
        xmpMM_DerivedFrom=f"<rdf:Description>{fields}</rdf:Description>",
        xmpMM_OriginalDocumentID=original or document,
    )
    return xmp.merged(derived, under=xmp.serialise(descriptions))


def _orientation_in(packet: bytes) -> int:
    text = xmp.value(packet, "tiff:Orientation")
    return int(text) if text in list("12345678") else 0
