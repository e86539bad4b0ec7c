"""TIFF at any depth. Written by hand, because tifffile cannot write the capture date's directory."""

from itertools import accumulate
from mmap import mmap
from typing import BinaryIO

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from ..core.errors import InputError
from .captions import unpadded
from .checks import CUT_SHORT, Admit, check_single, mapped
from .colour import cmyk_to_rgb, unmultiplied, widened
from .exif import BYTE, LONG, SHORT, UNDEFINED, Exif
from .metadata import Metadata
from .picture import Advance, Picture, Stored
from .pillow import channels_of
from .positions import Move

_XMP, _IPTC, _ICC = 700, 33723, 34675
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_STRIP_BYTES = 2**18


def read_tiff(file: BinaryIO, admit: Admit) -> Stored:
    with tifffile.TiffFile(file) as tiff, mapped(file) as data:
        page = _only_page(tiff)
        admit(page.imagewidth, page.imagelength)
        if max(np.add(page.dataoffsets, page.databytecounts), default=np.inf) > len(data):
            raise InputError(CUT_SHORT)
        if page.dtype not in (np.bool_, np.uint8, np.uint16):
            raise InputError(f"its samples are {page.dtype}. Save it with 8 or 16 bits a channel")
        exif = Exif.parse(data)
        icc, xmp, iptc = (_raw(page, data, tag) for tag in (_ICC, _XMP, _IPTC))
        metadata = Metadata(icc=icc, dpi=exif.dpi, exif=exif, xmp=xmp.rstrip(b"\0"), iptc=unpadded(iptc))
        is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if page.bitspersample != 1 and (is_jpeg or page.photometric in _COLOURS):
            return _stored(page, metadata)
    # Fax, palette, Lab and raw YCbCr. Pillow turns a TIFF upright as it loads it.
    file.seek(0)
    return Move(metadata.orientation).turned_back(channels_of(TiffImageFile(file))), metadata


def _only_page(tiff: tifffile.TiffFile) -> TiffPage:
    every = [page.aspage() for page in tiff.pages]
    if not every:
        raise InputError(CUT_SHORT)
    pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every[:1]
    check_single(len(pages) * pages[0].imagedepth, "pages")
    if pages[0].is_reduced and pages[0].subifds:
        raise InputError("it is a camera's raw file. Develop it first")
    return pages[0]


def _raw(page: TiffPage, data: bytes | mmap, code: int) -> bytes:
    tag = page.tags.get(code)
    return b"" if tag is None else data[tag.valueoffset : tag.valueoffset + tag.valuebytecount]


def _stored(page: TiffPage, metadata: Metadata) -> Stored:
    planes = page.asarray(squeeze=False, maxworkers=1, buffersize=2**24)[:, 0]
    samples = widened(planes[0] if len(planes) == 1 else np.dstack(list(planes)), page.bitspersample)
    count = _COLOURS.get(PHOTOMETRIC(page.photometric), 3)
    colour, alpha = samples[..., :count], samples[..., count : count + 1]
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    if alpha.size and not page.extrasamples:
        # Nearly every cut-out is fully opaque somewhere, and film is nowhere fully clear to infrared.
        is_alpha = np.mean(alpha == np.iinfo(alpha.dtype).max) > 0.01
        meaning = EXTRASAMPLE.UNASSALPHA if is_alpha else meaning
        metadata = metadata.noting(
            "It does not say whether its extra channel is transparency or, say, a scanner's infrared "
            f"(no ExtraSamples tag). It was {'taken as transparency' if is_alpha else 'left out'}."
        )
    elif samples.shape[2] > count + (meaning != EXTRASAMPLE.UNSPECIFIED):
        metadata = metadata.noting("A channel that is neither colour nor transparency was left out.")
    if meaning == EXTRASAMPLE.ASSOCALPHA:
        colour = unmultiplied(colour, alpha)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = ~colour
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        colour = cmyk_to_rgb(colour, metadata.icc)
    return np.dstack(
        [colour, alpha]
    ) if alpha.size and meaning != EXTRASAMPLE.UNSPECIFIED else colour, metadata


def write_tiff(picture: Picture, file: BinaryIO, advance: Advance) -> None:
    """As TIFF 6.0 has it, which archives validate against. It has no Deflate, and LZW inflates 16 bits."""
    from imagecodecs import lzw_encode

    tags, sizes, rows = _describing_tags(picture), [], 0
    file.write(bytes(8))
    for strip in picture.strips(_STRIP_BYTES, advance):
        rows = rows or len(strip)
        if strip.dtype == np.uint8:
            sizes.append(file.write(lzw_encode(np.diff(strip, axis=1, prepend=np.uint8(0)).tobytes())))
        else:
            sizes.append(file.write(strip.astype(f"{tags.order}u2").tobytes()))
    *starts, end = accumulate(sizes, initial=8)
    if end > 2**32 - 2**26:
        raise InputError("The result is too large for a TIFF file, which holds 4 GB. Use --format png.")
    for tag, numbers in {273: starts, 278: [rows], 279: sizes}.items():
        tags = tags.with_numbers(tag, LONG, *numbers)
    file.write(bytes(end % 2) + tags.directory(end + end % 2))
    file.seek(0)
    file.write(tags.header(end + end % 2))


def _describing_tags(picture: Picture) -> Exif:
    metadata, has_alpha = picture.metadata, picture.alpha is not None
    count, packed = (1 if picture.grey else 3) + has_alpha, picture.pixels.dtype == np.uint8
    tags = metadata.exif_tags()
    tags = tags.with_numbers(256, LONG, picture.size[0]).with_numbers(257, LONG, picture.size[1])
    layout: dict[str, list[int]] = {
        "BitsPerSample": [8 * picture.pixels.itemsize] * count,
        "Compression": [COMPRESSION.LZW if packed else COMPRESSION.NONE],
        "PhotometricInterpretation": [PHOTOMETRIC.MINISBLACK if picture.grey else PHOTOMETRIC.RGB],
        "SamplesPerPixel": [count],
        "PlanarConfiguration": [tifffile.PLANARCONFIG.CONTIG],
        "Predictor": [tifffile.PREDICTOR.HORIZONTAL] * packed,
        "ExtraSamples": [EXTRASAMPLE.UNASSALPHA] * has_alpha,
    }
    for name, numbers in layout.items():
        tags = tags.with_numbers(tifffile.TIFF.TAGS[name], SHORT, *numbers)
    tags = tags.with_bytes(_ICC, UNDEFINED, picture.profile).with_bytes(_XMP, BYTE, metadata.xmp_packet())
    return tags.with_bytes(_IPTC, LONG, metadata.iptc + bytes(-len(metadata.iptc) % 4))
