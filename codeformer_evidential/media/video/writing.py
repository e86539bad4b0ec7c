"""Pictures into an H.264 MP4 file, on a clip's clock and with its sound. The file is whole or absent."""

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
from .reading import CONVERSION, Clip, Colours
from .sound import sound_packets

# Without B-frames, frames are stored in the order shown, and uneven durations survive exactly.
_X264 = {"preset": "faster", "bf": "0", "rc-lookahead": "8"}
_LONGEST_SIDE = 16_384
_XMP_BOX = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
# MP4 has a box for each of these. Any other, such as a phone's place and date, needs QuickTime's keys.
_MP4_TAGS = {"title", "artist", "album", "date", "comment", "description", "copyright", "genre", "composer"}
_MP4_TAGS |= {"creation_time", "location", "location-eng", "keywords"}


def check_fits(size: tuple[int, int]) -> None:
    if max(size) > _LONGEST_SIDE:
        raise InputError(
            f"The result has a side of {max(size)}, and H.264 holds at most {_LONGEST_SIDE} pixels a side. "
            "Lower the scale (-s)."
        )


@contextmanager
def writing_video(
    path: Path, clip: Clip, colours: Colours, tags: dict[str, str], *, crf: int, fps: float | None = None
) -> Iterator["VideoWriter"]:
    """The block must add one picture for each frame of `clip`. `path` lies in a job's staging folder."""
    with new_file(path, PRIVATE) as partial, ExitStack() as stack:
        try:
            flags = "faststart" if set(map(str.lower, tags)) <= _MP4_TAGS else "faststart+use_metadata_tags"
            output = av.open(str(partial.absolute()), "w", "mp4", container_options={"movflags": flags})
            stack.callback(_abandon, output)
            output.metadata.update(tags)
            writer = stack.enter_context(closing(VideoWriter(output, clip, colours, crf, fps)))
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

    def __init__(
        self, output: OutputContainer, clip: Clip, colours: Colours, crf: int, fps: float | None
    ) -> None:
        self._output, self._timing, self._colours = output, clip.timing, colours
        self._rate = fps and _exact_rate(fps)
        self._tick = 1 / self._rate if self._rate else clip.timing.tick
        mean_rate = len(clip.timing) / (int(np.ptp(clip.timing.ticks)) * clip.timing.tick)
        options = (
            _X264 | {"crf": str(crf)} | ({"x264-params": colours.mastering} if colours.mastering else {})
        )
        rate = self._rate or mean_rate.limit_denominator(1001)
        self._film = output.add_stream("libx264", rate, options, time_base=self._tick)
        self._coder = film = self._film.codec_context
        film.pix_fmt = "yuv420p10le" if colours.deep else "yuv420p"
        film.colorspace, film.color_range = colours.matrix, ColorRange.MPEG
        film.color_primaries, film.color_trc = colours.primaries, colours.transfer
        film.sample_aspect_ratio = clip.pixel_shape
        self._converter, self._added, self._lengths = VideoReformatter(), 0, dict[int, int]()
        self._sound = sound_packets(clip, output)
        self._waiting = next(self._sound, None)

    def add(self, rgb: np.ndarray) -> None:
        """An odd side gets its last row or column twice, because players need even sides."""
        even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        if not self._added:
            self._coder.height, self._coder.width = even.shape[:2]
        frame = self._converter.reformat(
            av.VideoFrame.from_ndarray(even, "rgb24" if even.dtype == np.uint8 else "rgb48le"),
            format=self._coder.pix_fmt,
            dst_colorspace=self._colours.matrix_name,  # type: ignore[arg-type]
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
