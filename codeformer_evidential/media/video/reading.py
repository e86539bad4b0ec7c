"""A video file as upright pictures. It is read through once beforehand, so damage shows before the work."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter

from ...core.errors import InputError
from .. import Metadata, Picture

# A playlist under a video's name would have FFmpeg open other files and addresses.
_ONLY_FILMS = {
    "protocol_whitelist": "file",
    "format_whitelist": "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mpegvideo",
}
_SHORTFALL_SHARE, _SHORTFALL_SECONDS = 0.05, 1
"""A whole file's packets may end before its declared length by the lesser of these, and two frames."""

_CLOCK_RESET_SECONDS = 1
_USUAL_RATE = Fraction(25)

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

    def pictures(self) -> Iterator[Picture]:
        """RGB, 16-bit if the clip is deep. Frames of another size than the first are scaled to it."""
        converter, count = VideoReformatter(), 0
        with opened(self.path) as container:
            for count, frame in enumerate(container.decode(_film(container, self.path)), 1):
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
        # An absolute path cannot be taken for a protocol, as `rtp:1.mp4` would be.
        with av.open(str(path.absolute()), container_options=_ONLY_FILMS, metadata_errors="replace") as file:
            yield file
    except OSError as error:
        raise _refusal(path, (error.strerror or str(error)).lower()) from error
    except av.FFmpegError as error:
        raise _refusal(path, "it is truncated, damaged or not a video") from error


def frame_pixels(path: Path, max_megapixels: float) -> int:
    """From the header alone."""
    with opened(path) as container:
        film = _film(container, path)
        pixels = film.width * film.height
    if pixels > max_megapixels * 1e6:
        limit = f"the limit of {max_megapixels:g} (--max-megapixels)"
        raise _refusal(path, f"its frames have {pixels / 1e6:.3g} megapixels, above {limit}")
    return pixels


def read_clip(path: Path) -> Clip:
    with opened(path) as container:
        film, frames = _film(container, path), _checked_frames(container, path)
        if (first := next(frames, None)) is None:
            raise _refusal(path, "it has no frames")
        tick = film.time_base or 1 / _USUAL_RATE
        usual = max(1, round(1 / (film.guessed_rate or _USUAL_RATE) / tick))
        ticks, length = array("q", [first.pts or 0]), first.duration or usual
        for frame in frames:
            ticks.append(ticks[-1] + length if frame.pts is None else frame.pts)
            length = frame.duration or usual
        origin = round(Fraction(max(0, container.start_time or 0), av.time_base) / tick)
        starts = _rising(np.array(ticks) - origin, tick, path)
        orientation, shape = _orientation(first), film.sample_aspect_ratio or Fraction(1)
        return Clip(
            path=path,
            stored_size=(first.width, first.height),
            orientation=orientation,
            pixel_shape=1 / shape if orientation > 4 else shape,
            colours=_colours(first),
            timing=Timing(np.append(starts, starts[-1] + length), tick),
            origin=origin * tick,
            tags=dict(container.metadata),
        )


def _film(container: InputContainer, path: Path) -> av.VideoStream:
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & Disposition.attached_pic:
            return stream
    raise _refusal(path, "it has no video that can be decoded")


def _checked_frames(container: InputContainer, path: Path) -> Iterator[av.VideoFrame]:
    """Refuses a file that ends early. Glitches before the end are concealed, as a player does."""
    film, end, torn = _film(container, path), 0.0, False
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if packet.size and stamp is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.size:
            torn = packet.is_corrupt or (torn and packet.stream is not film)
        for frame in film.decode(packet) if packet.stream is film else ():
            torn |= frame.is_corrupt
            yield frame
    declared = _declared_end(container, film)
    allowed = min(_SHORTFALL_SHARE * declared, _SHORTFALL_SECONDS) + 2 / (film.guessed_rate or _USUAL_RATE)
    if end < declared - allowed:
        raise _refusal(path, f"it is truncated: it ends after {end:.1f} of {declared:.1f} seconds")
    if torn:
        raise _refusal(path, "it is truncated: it ends in the middle of a frame")


def _declared_end(container: InputContainer, film: av.VideoStream) -> float:
    # FFmpeg fits an AVI's duration to what is left of the file, but keeps the header's frame count.
    if container.format.name == "avi":
        return float(film.frames * (film.time_base or 0))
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
    return Colours(matrix, frame.color_primaries, frame.color_trc, frame.format.components[0].bits > 8)


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"Cannot read {path.name}: {cause}.")
