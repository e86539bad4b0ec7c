"""A video file as upright pictures. It is read through once beforehand, so damage shows before the work."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter

from ...core.errors import InputError
from .. import Metadata, Picture
from ..colour import HDR_TRANSFERS
from ..picture import Advance
from ..positions import Move
from .fields import Fields, through
from .lengths import MP4_BOXES, stated_length
from .tags import read_chapters, read_tags

# A playlist under a video's name would have FFmpeg open other files and addresses.
_ONLY_FILMS = {
    "protocol_whitelist": "file",
    "format_whitelist": "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mpegvideo",
}
# PyAV 19 dropped the argument, and always does this.
_ANY_BYTES_IN_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}
_SHORTFALL_SHARE, _SHORTFALL_SECONDS = 0.05, 0.8
"""A whole file's packets may end before its declared length by the lesser of these, and two frames."""

_CLOCK_RESET_SECONDS = 1
_USUAL_RATE = Fraction(25)
_DVD_SECTOR = 2048

# The signs of a display matrix's a, b, c and d, and the EXIF orientation that means the same.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_BT709, _BT601 = 1, 6
_MATRICES = {_BT709: "ITU709", 5: "ITU601", _BT601: "ITU601", 7: "SMPTE240M", 9: "BT2020"}

CONVERSION = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""Without the last two, a trip through RGB darkens the picture by a level or two."""


@dataclass(frozen=True, slots=True)
class Colours:
    """The numbers are those of ITU-T H.273."""

    matrix: int = _BT709
    primaries: int = _BT709
    transfer: int = 13
    deep: bool = False
    """More than 8 bits."""

    mastering: str = ""
    """HDR10's mastering display and light levels, as x265's parameters."""

    @property
    def hdr(self) -> bool:
        return self.transfer in HDR_TRANSFERS

    @property
    def matrix_name(self) -> str:
        return _MATRICES[self.matrix]


@dataclass(frozen=True, slots=True)
class Timing:
    ticks: np.ndarray
    """When each frame starts, and then when the last one ends. They rise strictly."""

    tick: Fraction
    """In seconds."""

    def __len__(self) -> int:
        return len(self.ticks) - 1

    def seconds(self, frame: int) -> float:
        return float(int(self.ticks[frame]) * self.tick)


class Sound(NamedTuple):
    """The form of a stretch of sound. A broadcast's changes along the way."""

    channels: int
    rate: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Clip:
    path: Path
    stored_size: tuple[int, int]
    orientation: int
    pixel_shape: Fraction
    """An upright pixel's width over its height."""

    colours: Colours
    timing: Timing
    origin: Fraction
    """The time on the file's own clock at which `timing` is 0."""

    tags: dict[str, str]
    chapters: list[Any]
    metadata: Metadata
    """Its XMP, and notes on how it was read."""

    deinterlacing: str
    """The options for FFmpeg's `bwdif`, if it is to run."""

    sound: dict[int, set[Sound]]
    """The tracks that can be decoded, by their streams' numbers."""

    def pictures(self) -> Iterator[Picture]:
        """RGB, 16-bit if the clip is deep. Frames of another size than the first are scaled to it."""
        converter, count = VideoReformatter(), 0
        with opened(self.path) as container:
            film = _film(container, self.path)
            frames = (frame for packet in container.demux(film) for frame in _decoded(packet, count))
            whole = through(frames, "bwdif", self.deinterlacing) if self.deinterlacing else frames
            for count, frame in enumerate(whole, 1):
                if count > len(self.timing):
                    break
                rgb = converter.reformat(
                    frame,
                    *self.stored_size,
                    "rgb48le" if self.colours.deep else "rgb24",
                    src_colorspace=self.colours.matrix_name,  # type: ignore[arg-type]
                    interpolation=CONVERSION,
                )
                yield Picture.from_channels(rgb.to_ndarray(), Metadata(), self.orientation)
        if count != len(self.timing):
            raise _refusal(self.path, "it changed while it was being read")


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    try:
        # PyAV warns of an option that the demuxer lacks.
        with path.open("rb") as start:
            options = _ONLY_FILMS | ({"export_xmp": "1"} if start.read(8)[4:] in MP4_BOXES else {})
        # An absolute path cannot be taken for a protocol, as `rtp:1.mp4` would be.
        with av.open(str(path.absolute()), container_options=options, **_ANY_BYTES_IN_TAGS) as file:
            if (size := path.stat().st_size) < (stated := stated_length(path, file.format.name)):
                raise _refusal(path, f"it is truncated: it has {size} of {stated} bytes")
            yield file
    except OSError as error:
        raise _refusal(path, (error.strerror or str(error)).lower()) from error
    except av.FFmpegError as error:
        raise _refusal(path, "it is truncated, damaged or not a video") from error


def frame_size(path: Path, max_megapixels: float) -> tuple[int, int]:
    """Width and height as stored, or the refusal that the header calls for."""
    with opened(path) as container:
        coded = _film(container, path).codec_context
        width, height = coded.width, coded.height
    if width * height > max_megapixels * 1e6:
        limit = f"the limit of {max_megapixels:g} (--max-megapixels)"
        raise _refusal(path, f"its frames have {width * height / 1e6:.3g} megapixels, above {limit}")
    return width, height


def read_clip(path: Path, advance: Advance | None = None, deinterlace: str = "auto") -> Clip:
    """`advance` hears how many of the file's bytes are read. It may raise, which stops the work."""
    with opened(path) as container:
        film, survey, fields = _film(container, path), _Survey(container, path, advance), Fields()
        if (first := next(frames := fields.watching(survey.frames()), None)) is None:
            raise _refusal(path, "it has no frames")
        tick = Fraction(film.time_base or 1 / _USUAL_RATE)
        usual = max(1, round(1 / Fraction(film.guessed_rate or _USUAL_RATE) / tick))
        ticks, length = array("q", [first.pts or 0]), first.duration or usual
        for frame in frames:
            ticks.append(ticks[-1] + length if frame.pts is None else frame.pts)
            length = frame.duration or usual
        origin = round(Fraction(max(0, container.start_time or 0), av.time_base) / tick)
        starts = _rising(np.array(ticks) - origin, tick, path)
        move, shape = Move(_orientation(first), (first.width, first.height)), film.sample_aspect_ratio
        (tags, metadata), (deinterlacing, notes) = read_tags(container, path), fields.treatment(deinterlace)
        metadata = replace(metadata, notes=(*notes, *survey.notes(), *metadata.notes))
        return Clip(
            path=path,
            stored_size=(first.width, first.height),
            orientation=move.orientation,
            pixel_shape=Fraction(shape or 1) ** (-1 if move.swaps else 1),
            colours=_colours(first),
            timing=Timing(np.append(starts, starts[-1] + length), tick),
            origin=origin * tick,
            tags=tags,
            chapters=read_chapters(container, origin * tick),
            metadata=metadata.upright(move.swaps).moved(move),
            deinterlacing=deinterlacing,
            sound=dict(survey.sound),
        )


def _film(container: InputContainer, path: Path) -> av.VideoStream:
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & Disposition.attached_pic:
            return stream
    raise _refusal(path, "it has no video that can be decoded")


def _decoded(packet: av.Packet, frames_so_far: int) -> list[Any]:
    """A broadcast, or a DVD's second file, starts with packets that rest on earlier ones."""
    with suppress(*() if frames_so_far else (av.InvalidDataError,)):
        return packet.decode()
    return []


class _Survey:
    """One pass through all of a file's packets."""

    def __init__(self, container: InputContainer, path: Path, advance: Advance | None) -> None:
        self._container, self._path, self._advance = container, path, advance
        self._film, self._torn = _film(container, path), False
        self.sound = defaultdict[int, set[Sound]](set)

    def frames(self) -> Iterator[av.VideoFrame]:
        """Refuses a file that ends early. Glitches before the end are concealed, as a player does."""
        end, count, size = 0.0, 0, self._path.stat().st_size
        for packet in self._container.demux():
            is_film, stamp = packet.stream is self._film, packet.dts if packet.pts is None else packet.pts
            if packet.size and stamp is not None:
                end = max(end, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.size:
                self._torn = packet.is_corrupt or (self._torn and not is_film)
            if self._advance and is_film and packet.pos:
                self._advance(packet.pos, size)
            for frame in _decoded(packet, count) if is_film else ():
                self._torn |= frame.is_corrupt
                count += 1
                yield frame
            if packet.stream.type == "audio" and packet.stream.codec_context:
                for heard in decoded_sound(packet):
                    self.sound[packet.stream.index].add(Sound(heard.layout.nb_channels, heard.sample_rate))
        declared, rate = (
            _declared_end(self._container, self._film),
            float(self._film.guessed_rate or _USUAL_RATE),
        )
        if end < declared - min(_SHORTFALL_SHARE * declared, _SHORTFALL_SECONDS) - 2 / rate:
            raise _refusal(self._path, f"it is truncated: it ends after {end:.1f} of {declared:.1f} seconds")
        # A DVD goes on in the next file after any sector.
        if self._torn and (self._path.suffix.lower() != ".vob" or size % _DVD_SECTOR):
            raise _refusal(self._path, "it is truncated: it ends in the middle of a frame")

    def notes(self) -> Iterator[str]:
        if self._torn:
            yield "It ends in the middle of a frame: it is cut short, unless the DVD's next file goes on."
        for number, track in enumerate(self._container.streams.audio, 1):
            if track.index not in self.sound:
                yield f"Sound track {number} is empty or of a kind that cannot be decoded, and was left out."
        if self._container.streams.subtitles:
            yield "Its subtitles were left out."


def decoded_sound(packet: av.Packet) -> list[Any]:
    """A damaged packet leaves a gap, as in a player."""
    with suppress(av.FFmpegError):
        return packet.decode()
    return []


def _declared_end(container: InputContainer, film: av.VideoStream) -> float:
    # FFmpeg fits an AVI's duration to what is left of the file, but keeps the header's frame count.
    if container.format.name == "avi":
        return film.frames * float(film.time_base or 0)
    return ((container.duration or 0) + min(0, container.start_time or 0)) / av.time_base


def _rising(ticks: np.ndarray, tick: Fraction, path: Path) -> np.ndarray:
    """AVI stamps frames in their stored order, and cameras now and then repeat a stamp."""
    if (np.diff(ticks) * float(tick) < -_CLOCK_RESET_SECONDS).any():
        raise _refusal(path, "its clock jumps back, as in files joined end to end. Restore each part")
    steps = np.arange(len(ticks))
    return np.maximum.accumulate(np.sort(ticks) - steps) + steps


def _orientation(frame: av.VideoFrame) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, c, d = np.sign(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]]).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


def _colours(frame: av.VideoFrame) -> Colours:
    # Players guess an untagged matrix from the size, which upscaling changes. So the result gets a tag.
    guess = _BT709 if frame.width >= 1280 or frame.height > 576 else _BT601
    matrix = frame.colorspace if frame.colorspace in _MATRICES else guess
    deep = frame.format.components[0].bits > 8
    return Colours(matrix, frame.color_primaries, frame.color_trc, deep, ":".join(_mastering(frame)))


def _mastering(frame: av.VideoFrame) -> Iterator[str]:
    """FFmpeg's structures hold fractions, red first. x265 counts in 0.00002 and in 0.0001 cd/m²."""
    if display := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        *parts, has_primaries, has_luminance = struct.unpack_from("22i", display)
        if has_primaries and has_luminance and all(parts[1::2]):
            scales = [50_000] * 8 + [10_000] * 2
            at = [round(Fraction(*parts[2 * n : 2 * n + 2]) * scale) for n, scale in enumerate(scales)]
            yield "master-display=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*at)
    if light := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        yield "max-cll={},{}".format(*struct.unpack_from("2I", light))


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot read {path.name}: {cause}.")
