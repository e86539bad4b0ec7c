"""How many bytes a film's container says it has. FFmpeg reads past a shortfall without a word."""

import re
import struct
from contextlib import suppress
from mmap import mmap
from pathlib import Path
from uuid import UUID

from ..checks import mapped

MP4_BOXES = b"ftyp moov mdat moof free skip wide uuid meta sidx styp".split()
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_ASF_INDEX = UUID("33000890-e5b1-11cf-89f4-00a0c90349cb").bytes_le


def stated_length(path: Path, demuxer: str) -> int:
    """0 where it does not say. What follows the last known part does not count: phones append trailers."""
    at = 0
    with (
        path.open("rb") as file,
        mapped(file) as data,
        suppress(ValueError, IndexError, OverflowError, struct.error),
    ):
        match demuxer.partition(",")[0]:
            case "mov":
                while data[at + 4 : at + 8] in MP4_BOXES:
                    size = int.from_bytes(data[at : at + 4])
                    if (size := int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size) < 8:
                        break
                    at += size
            case "avi":
                # A long one has several parts. One that was written to a pipe has no size.
                while data[at : at + 4] == b"RIFF" and data[at + 4 : at + 8] not in (bytes(4), b"\xff" * 4):
                    at += 8 + int.from_bytes(data[at + 4 : at + 8], "little")
            case "asf":
                return _asf_length(data)
            case "matroska":
                start = data[: 2**16].index(_MATROSKA_SEGMENT) + 4
                width = 9 - data[start].bit_length()
                unknown = 2 ** (7 * width) - 1
                size = int.from_bytes(data[start : start + width]) & unknown
                return 0 if size == unknown else start + width + size
            case "dv":
                # It states no length, but all its frames have one size: PAL's or NTSC's.
                return len(data) + -len(data) % (144_000 if data[3] & 0x80 else 120_000)
            case "flv" if found := re.search(rb"\0\x08filesize\0(.{8})", data[: 2**16], re.DOTALL):
                return int(struct.unpack(">d", found[1])[0])
    return at


def _asf_length(data: bytes | mmap) -> int:
    (header,) = struct.unpack_from("<Q", data, 16)
    size, flags, packet = struct.unpack_from("<40xQ40xLL", data, data.find(_ASF_FILE_PROPERTIES, 0, header))
    if size and not flags & 1:
        return size
    # A broadcast's size is not known when its header is written, but all its packets have one size.
    # An index or an end marker of 12 bytes may follow them.
    over = (len(data) - header - 50) % (packet or 1)
    ended = data.find(_ASF_INDEX, max(header, len(data) - 2**22)) >= 0 or (
        over == 12 and data[-12:-10] == b"$E"
    )
    return 0 if ended or not over else len(data) - over + packet
