"""Pictures into an MP4 file that ordinary players take, on a clip's clock and with its sound."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from ...core.errors import InputError, RestorationError
from ...core.files import PRIVATE, new_file
from .reading import CONVERSION, Clip
from .sound import sound_packets

# Without B-frames, frames are stored in the order shown, and uneven durations survive exactly.
_X264 = {"preset": "faster", "bf": "0", "rc-lookahead": "8"}
_X265 = "bframes=0:rc-lookahead=4:info=0:log-level=none"

_H264_SIDE, _H264_BLOCKS, _H264_BLOCKS_A_SECOND = 4096, 36_864, 983_040
"""Level 5.1, the most that Windows' decoder takes, in blocks of 16×16 pixels (ITU-T H.264, table A-1)."""

_LONGEST_SIDE, _MOST_PIXELS = 16_384, 8192 * 4352
"""The second is that of HEVC's highest level."""

_XMP_BOX = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
# MP4 has a box for each of these. Any other, such as a phone's place and date, needs QuickTime's keys.
_MP4_TAGS = {"title", "artist", "album", "date", "comment", "description", "copyright", "genre", "composer"}
_MP4_TAGS |= {"creation_time", "location", "location-eng", "keywords", "timecode"}


def check_fits(size: tuple[int, int]) -> None:
    if max(size) > _LONGEST_SIDE or math.prod(size) > _MOST_PIXELS:
        raise InputError(
            f"The result has {size[0]}×{size[1]} pixels, and a film in HEVC or H.264 holds at most "
            f"{_MOST_PIXELS // 10**6} megapixels and {_LONGEST_SIDE} pixels a side. Lower the scale (-s)."
        )


@contextmanager
def writing_video(path: Path, clip: Clip, *, crf: int, fps: float | None = None) -> Iterator["VideoWriter"]:
    """The block must add one picture for each frame of `clip`. `path` lies in a job's staging folder."""
    with new_file(path, PRIVATE) as partial, ExitStack() as stack:
        try:
            flags = "faststart" + ("+use_metadata_tags" if set(map(str.lower, clip.tags)) - _MP4_TAGS else "")
            output = av.open(str(partial.absolute()), "w", "mp4", container_options={"movflags": flags})
            stack.callback(_abandon, output)
            output.metadata.update(clip.tags)
            output.set_chapters(clip.chapters)
            writer = stack.enter_context(closing(VideoWriter(output, clip, crf, fps)))
            yield writer
            writer.finish()
            output.close()
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise RestorationError(f"It cannot be encoded as MP4: {error.strerror}.") from error
        # FFmpeg writes no XMP. Its box may stand last (XMP specification 3, 1.2.7.1).
        if writer.xmp:
            with partial.open("ab") as file:
                file.write((4 + len(_XMP_BOX) + len(writer.xmp)).to_bytes(4) + _XMP_BOX + writer.xmp)


def _abandon(output: OutputContainer) -> None:
    """An error from closing a broken file would hide the one that broke it."""
    with suppress(av.FFmpegError):
        output.close()


class VideoWriter:
    xmp = b""
    """May be set until the block ends: what was done to the film is known only then."""

    def __init__(self, output: OutputContainer, clip: Clip, crf: int, fps: float | None) -> None:
        self._output, self._clip, self._timing, self._crf = output, clip, clip.timing, str(crf)
        self._rate = fps and _exact_rate(fps)
        self._tick = 1 / self._rate if self._rate else clip.timing.tick
        self._converter, self._added, self._lengths = VideoReformatter(), 0, dict[int, int]()
        self._sound = sound_packets(clip, output)

    def _start(self, height: int, width: int) -> None:
        """H.264 in 8 bits plays everywhere. HDR, and what is past its limits, plays only as HEVC."""
        colours, seconds = self._clip.colours, int(np.ptp(self._timing.ticks)) * self._timing.tick
        rate = self._rate or (len(self._timing) / seconds).limit_denominator(1001)
        blocks = math.ceil(width / 16) * math.ceil(height / 16)
        large = max(width, height) > _H264_SIDE or blocks > min(_H264_BLOCKS, _H264_BLOCKS_A_SECOND // rate)
        if colours.hdr or large:
            options = {"preset": "veryfast", "crf": self._crf, "x265-params": f"{_X265}:{colours.mastering}"}
            self._film = self._output.add_stream("libx265", rate, options, time_base=self._tick)
            self._film.codec_context.codec_tag = "hvc1"  # Apple's players take no other.
        else:
            self._film = self._output.add_stream(
                "libx264", rate, _X264 | {"crf": self._crf}, time_base=self._tick
            )
        film = self._film.codec_context
        film.width, film.height, film.pix_fmt = width, height, "yuv420p10le" if colours.hdr else "yuv420p"
        film.colorspace, film.color_range = colours.matrix, ColorRange.MPEG
        film.color_primaries, film.color_trc = colours.primaries, colours.transfer
        film.sample_aspect_ratio = self._clip.pixel_shape
        self._waiting = next(self._sound, None)

    def add(self, rgb: np.ndarray) -> None:
        """An odd side gets its last row or column twice, because players need even sides."""
        even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        if not self._added:
            self._start(*even.shape[:2])
        frame = self._converter.reformat(
            av.VideoFrame.from_ndarray(even, "rgb24" if even.dtype == np.uint8 else "rgb48le"),
            format=self._film.codec_context.pix_fmt,
            dst_colorspace=self._clip.colours.matrix_name,  # type: ignore[arg-type]
            dst_color_range=ColorRange.MPEG,
            interpolation=CONVERSION,
        )
        for start, length in self._showings(self._added):
            frame.pts, frame.time_base, self._lengths[start] = start, self._tick, length
            self._encode(frame)
        self._added += 1

    def finish(self) -> None:
        self._encode(None)
        self._sound_until(math.inf)

    def close(self) -> None:
        self._sound.close()

    def _showings(self, frame: int) -> list[tuple[int, int]]:
        """When a frame is shown, and for how long, in ticks of the result."""
        start, end = self._timing.ticks[frame : frame + 2].tolist()
        if not self._rate:
            return [(start, end - start)]
        # Matroska rounds its times to milliseconds, which must not push a frame into the next slot.
        first, last = (math.ceil((at * self._timing.tick - 0.001) * self._rate) for at in (start, end))
        return [(slot, 1) for slot in range(first, last)]

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._film.encode(frame):
            packet.duration = self._lengths.pop(packet.pts or 0)
            self._sound_until(_seconds(packet))
            self._output.mux(packet)

    def _sound_until(self, seconds: float) -> None:
        while self._waiting is not None and _seconds(self._waiting) <= seconds:
            self._output.mux(self._waiting)
            self._waiting = next(self._sound, None)


def _seconds(packet: av.Packet) -> float:
    return (packet.dts or 0) * float(packet.time_base)


def _exact_rate(fps: float) -> Fraction:
    """A rate typed as 23.976 means 24000/1001."""
    ntsc = Fraction(1000 * round(fps * 1.001), 1001)
    return ntsc if abs(ntsc - fps) < 1e-4 * fps else Fraction(fps).limit_denominator(1000)
