"""How many bytes a film's container says it has. FFmpeg reads past a shortfall without a word."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MP4_BOXES = {
    b"ftyp",
    b"moov",
    b"mdat",
    b"moof",
    b"free",
    b"skip",
    b"wide",
    b"uuid",
    b"meta",
    b"sidx",
    b"styp",
}


def stated_length(path: Path, demuxer: str) -> int:
    """0 where it does not say."""
    with path.open("rb") as file, suppress(ValueError, IndexError, OverflowError, struct.error):
        start = file.read(2**16)
        match demuxer.partition(",")[0]:
            case "mov":
                return _end_of_boxes(file)
            case "avi":
                return _end_of_chunks(file)
            case "asf":
                size, flags = struct.unpack_from("<Q40xL", start, start.index(_ASF_FILE_PROPERTIES) + 40)
                # A broadcast's size is not known when its header is written.
                return 0 if flags & 1 else size
            case "matroska":
                at = start.index(_MATROSKA_SEGMENT) + 4
                width = 9 - start[at].bit_length()
                unknown = 2 ** (7 * width) - 1
                size = int.from_bytes(start[at : at + width]) & unknown
                return 0 if size == unknown else at + width + size
            case "dv":
                # It states no length, but all its frames have one size: PAL's or NTSC's.
                frame = 144_000 if start[3] & 0x80 else 120_000
                return -(-path.stat().st_size // frame) * frame
            case "flv" if found := re.search(rb"\0\x08filesize\0(.{8})", start, re.DOTALL):
                return int(struct.unpack(">d", found[1])[0])
    return 0


def has_boxes(path: Path) -> bool:
    """Whether it is MP4 or QuickTime."""
    with path.open("rb") as file:
        return file.read(8)[4:] in _MP4_BOXES


def _end_of_boxes(file: BinaryIO) -> int:
    """Up to the first unknown one: phones append trailers of their own."""
    at = 0
    while file.seek(at) == at and (header := file.read(16))[4:8] in _MP4_BOXES:
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        if size < 8:
            break
        at += size
    return at


def _end_of_chunks(file: BinaryIO) -> int:
    """A long AVI has several. One that was written to a pipe has no size."""
    at = 0
    while file.seek(at) == at and (header := file.read(8)).startswith(b"RIFF"):
        if (size := int.from_bytes(header[4:], "little")) in (0, 2**32 - 1):
            break
        at += 8 + size
    return at
