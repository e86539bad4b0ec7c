"""Interlacing: whether a film's picture shows it, and its removal."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph

_ORDERS = "tff", "bff"
_LEAST_SHARE = 0.04
"""Of the frames must show fields in one order. Noise and cuts give some in either."""


class Fields:
    """FFmpeg's `idet` tells by the motion between a frame's odd and even rows. A still scene cannot tell."""

    def __init__(self) -> None:
        self._marked, self._seen, self._combed = False, Counter[str](), Counter[str]()

    def watching(self, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        def noted(frame: av.VideoFrame) -> av.VideoFrame:
            self._marked |= frame.interlaced_frame
            return frame

        for frame in through(map(noted, frames), "idet"):
            self._seen[kind := frame.metadata["lavfi.idet.single.current_frame"]] += 1
            self._combed[kind] += kind in _ORDERS and _is_combed(frame)
            yield frame

    def treatment(self, choice: str) -> tuple[str, tuple[str, ...]]:
        """The options for `bwdif`, empty if it is not to run, and a note. `choice` is auto, yes or no."""
        seen, combed = self._seen, self._combed
        other, order = sorted(_ORDERS, key=combed.__getitem__)
        shown = combed[order] >= max(2, _LEAST_SHARE * seen.total(), 4 * combed[other])
        # Cine film on a tape or DVD is marked as interlaced, and would only lose half its rows.
        whole = seen["progressive"] > max(seen.total() / 2, 50 * (seen[order] + seen[other]))
        if choice == "no" or not (choice == "yes" or shown or (self._marked and not whole)):
            return "", ("Its picture is interlaced, and was left so.",) if shown else ()
        which = "interlaced" if self._marked and not shown and choice == "auto" else "all"
        note = "It is interlaced, and was deinterlaced." if shown or self._marked else "It was deinterlaced."
        return f"mode=send_frame:deint={which}:parity={order if shown else 'auto'}", (note,)


def _is_combed(frame: av.VideoFrame) -> bool:
    """Whether somewhere a row differs more from the next rows than from those of its own field.

    `idet` alone takes a slow tilt for fields.
    """
    grey, blocks = frame.to_ndarray(format="gray"), (1 + frame.width // 16, 1 + frame.height // 16)
    near, far = (
        cv2.resize(
            np.abs(cv2.filter2D(grey, cv2.CV_16S, np.array([taps]).T)), blocks, interpolation=cv2.INTER_AREA
        )
        for taps in ([-1.0, 2, -1], [-1.0, 0, 2, 0, -1])
    )
    return bool((near > 1.25 * far + 4).any())


def through(
    frames: Iterator[av.VideoFrame], name: str, options: str | None = None
) -> Iterator[av.VideoFrame]:
    """One of FFmpeg's filters, begun anew wherever the frames' form changes."""
    for (width, height, format), alike in groupby(
        frames, lambda one: (one.width, one.height, one.format.name)
    ):
        graph = Graph()
        source = graph.add_buffer(width=width, height=height, format=format, time_base=Fraction(1, 25))
        graph.link_nodes(source, graph.add(name, options), graph.add("buffersink")).configure()
        for frame in chain(alike, [None]):
            yield from filtered(graph, frame)


def filtered(graph: Graph, frame: av.VideoFrame | av.AudioFrame | None) -> Iterator[Any]:
    """What comes out once `frame` is put in. None ends the stream."""
    graph.push(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.pull()
