"""A clip's sound tracks as packets for an MP4 file: copied where players accept that, otherwise as AAC."""

from collections.abc import Generator, Iterator
from fractions import Fraction

import av
from av.container import OutputContainer
from av.filter import Graph

from .fields import filtered
from .reading import Clip, Sound, decoded_sound, opened

_COPIED = {"aac", "ac3", "alac", "eac3", "flac", "mp3"}
_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_BITS_A_CHANNEL = 96_000


def sound_packets(clip: Clip, output: OutputContainer) -> Generator[av.Packet, None, None]:
    """Taking the first packet adds the tracks to `output`. The packets are on the clock of `clip.timing`."""
    with opened(clip.path) as container:
        sources = [stream for stream in container.streams.audio if stream.index in clip.sound]
        tracks = {stream.index: _Track(stream, clip.sound[stream.index], output) for stream in sources}
        for packet in container.demux(sources) if tracks else ():
            origin = round(clip.origin / Fraction(packet.time_base))
            packet.pts, packet.dts = (None if at is None else at - origin for at in (packet.pts, packet.dts))
            yield from tracks[packet.stream.index].packets(packet)


class _Track:
    def __init__(self, source: av.AudioStream, forms: set[Sound], output: OutputContainer) -> None:
        self._graph, self._tick, coded = None, source.time_base, source.codec_context
        self._form, self._converter = ("", "", 0), av.AudioResampler()
        # MP4 states a track's form once.
        if coded.codec.canonical_name in _COPIED and forms == {Sound(coded.channels, coded.rate)}:
            self._stream = output.add_stream_from_template(source)
        else:
            channels, rate = map(max, zip(*forms, strict=True))
            rate = rate if rate in (av.Codec("aac", "w").audio_rates or ()) else 48_000
            self._layout, self._rate = _LAYOUTS.get(channels, "stereo"), rate
            self._stream = output.add_stream("aac", rate, layout=self._layout)
            self._stream.codec_context.bit_rate = _BITS_A_CHANNEL * self._stream.codec_context.channels
            self._graph = graph = Graph()
            start = graph.add_abuffer(
                sample_rate=rate, format="fltp", layout=self._layout, time_base=Fraction(1, rate)
            )
            # Gaps become silence, so that what follows them stays in step with the picture.
            steady = graph.add("aresample", "async=1:min_hard_comp=0.02")
            graph.link_nodes(start, steady, graph.add("abuffersink")).configure()
        self._stream.disposition = source.disposition
        self._stream.metadata["language"] = source.language or "und"

    def packets(self, packet: av.Packet) -> Iterator[av.Packet]:
        """An empty packet ends the track."""
        if self._graph is None:
            if packet.size:
                packet.stream = self._stream
                yield packet
            return
        frames = [alike for frame in decoded_sound(packet) for alike in self._converted(frame)]
        for frame in frames if packet.size else [*frames, *self._converted(None), None]:
            for steady in filtered(self._graph, frame):
                yield from self._stream.encode(steady)
        if not packet.size:
            yield from self._stream.encode(None)

    def _converted(self, frame: av.AudioFrame | None) -> list[av.AudioFrame]:
        """In the track's one form, and on its clock."""
        frames = []
        if frame and (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
            frames = self._converter.resample(None)
            self._form, self._converter = (
                form,
                av.AudioResampler("fltp", self._layout, self._rate),
            )
        frames += self._converter.resample(frame)
        for one in frames:
            if one.pts is not None:
                one.pts = round(one.pts * Fraction(one.time_base or self._tick or 0) * self._rate)
            one.time_base = Fraction(1, self._rate)
        return frames
