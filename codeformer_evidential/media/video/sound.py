"""A clip's sound tracks as packets for an MP4 file: copied where players accept that, otherwise as AAC."""

from collections.abc import Generator, Iterator
from contextlib import suppress

import av
from av.container import OutputContainer
from av.filter import Graph

from ...core.errors import InputError
from .reading import Clip, opened

_COPIED = {"aac", "ac3", "alac", "eac3", "flac", "mp3", "opus"}
_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_BITS_A_CHANNEL = 96_000


def sound_packets(clip: Clip, output: OutputContainer) -> Generator[av.Packet, None, None]:
    """Taking the first packet adds the tracks to `output`. The packets are on the clock of `clip.timing`."""
    with opened(clip.path) as container:
        if not all(stream.codec_context for stream in container.streams.audio):
            raise InputError(f"Cannot read {clip.path.name}: it has a sound track of an unknown kind.")
        tracks = {stream.index: _Track(stream, output) for stream in container.streams.audio}
        for packet in container.demux(container.streams.audio) if tracks else ():
            origin = round(clip.origin / packet.time_base)
            packet.pts, packet.dts = (None if at is None else at - origin for at in (packet.pts, packet.dts))
            yield from tracks[packet.stream.index].packets(packet)


class _Track:
    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        self._source, self._graph = source, None
        if source.codec_context.codec.canonical_name in _COPIED:
            self._stream = output.add_stream_from_template(source)
        else:
            rate = source.rate if source.rate in (av.Codec("aac", "w").audio_rates or ()) else 48_000
            self._stream = output.add_stream("aac", rate, layout=_LAYOUTS.get(source.channels, "stereo"))
            self._stream.bit_rate = _BITS_A_CHANNEL * self._stream.channels
            self._graph = graph = Graph()
            # Gaps become silence, so that what follows them stays in step with the picture.
            steady = graph.add("aresample", "async=1:min_hard_comp=0.02")
            graph.link_nodes(graph.add_abuffer(template=source), steady, graph.add("abuffersink")).configure()
        self._stream.disposition = source.disposition
        self._stream.metadata["language"] = source.language or "und"

    def packets(self, packet: av.Packet) -> Iterator[av.Packet]:
        """An empty packet ends the track."""
        if self._graph is None:
            if packet.size:
                packet.stream = self._stream
                yield packet
            return
        frames: list[av.AudioFrame] = []
        # A damaged packet leaves a gap, as in a player.
        with suppress(av.InvalidDataError):
            frames = self._source.decode(packet)
        for frame in [*frames, *([] if packet.size else [None])]:
            self._graph.push(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while isinstance(steady := self._graph.pull(), av.AudioFrame):
                    yield from self._stream.encode(steady)
        if not packet.size:
            yield from self._stream.encode(None)
