"""A film from file to file, and the record of each face's track."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..media import Metadata
from ..media.picture import Advance
from ..media.video.reading import Clip, Colours, Timing
from ..media.video.writing import writing_video
from ..restore.heatmaps import OPACITY, UNCALIBRATED_SCALE, photo_heatmap
from ..restore.results import Face, Result
from ..restore.video import restore_film
from ..risk.grades import grade_of
from ..risk.heatmap import SCALES, with_legend
from .context import Context

_PICTURED_TRACKS = 12


@dataclass(slots=True)
class _Track:
    first: int
    last: int = 0
    frames: int = 0
    changed: int = 0
    risk: float = 0
    likeness: float = 0
    """Both summed over the frames."""

    peak: tuple[bool, float] = (False, -1)
    peak_frame: int = 0
    at_peak: dict[str, Any] | None = None


def _doubt(face: Face) -> tuple[bool, float]:
    return not face.untouched, face.risk_score


class Tracks:
    def __init__(self, timing: Timing) -> None:
        self._timing, self._tracks, self._pictured = timing, dict[int, _Track](), dict[int, Face]()
        self._highest = False, -2.0
        self.riskiest: Result | None = None
        """The frame with the most doubtful face, or the first if there is no face."""

    def add(self, frame: int, result: Result) -> None:
        for face in result.faces:
            track = self._tracks.setdefault(face.number, _Track(frame))
            track.last, track.frames, track.risk = frame, track.frames + 1, track.risk + face.risk_score
            track.likeness += face.likeness or 0
            track.changed += not face.untouched
            if _doubt(face) > track.peak:
                track.peak, track.peak_frame, track.at_peak = _doubt(face), frame, face.record()
                self._pictured[face.number] = face
        for face in sorted(self._pictured.values(), key=_doubt)[:-_PICTURED_TRACKS]:
            del self._pictured[face.number]
        if (doubt := max(map(_doubt, result.faces), default=(False, -1.0))) > self._highest:
            self._highest, self.riskiest = doubt, result

    def pictured(self) -> list[Face | None]:
        """For each record, the face in its riskiest frame. Only the riskiest tracks have one."""
        return [self._pictured.get(number) for number in sorted(self._tracks)]

    def records(self) -> list[dict[str, Any]]:
        """A face's fields from the track's riskiest frame, but with the risk and grade of all its frames."""
        return [self._record(self._tracks[number]) for number in sorted(self._tracks)]

    def _record(self, track: _Track) -> dict[str, Any]:
        face, risk, seconds = track.at_peak or {}, track.risk / track.frames, self._timing.seconds
        likeness = None if face["likeness"] is None else round(track.likeness / track.frames, 3)
        return face | {
            "risk": round(risk, 2),
            "likeness": likeness,
            "grade": grade_of(risk, likeness, face["guessed"]) if face["calibrated"] else face["grade"],
            "track": {
                "start": round(seconds(track.first), 3),
                "end": round(seconds(track.last + 1), 3),
                "frames": track.frames,
                "frames_changed": track.changed,
                "peak_risk": face["risk"],
                "peak_time": round(seconds(track.peak_frame), 3),
            },
        }


def restore_clip(
    context: Context, clip: Clip, result: Path, heatmap: Path | None, on_frame: Advance
) -> Tracks:
    video, pipeline = context.video, replace(context.pipeline, monitor=context)
    tracks, provenance, bare = Tracks(clip.timing), None, replace(clip, tags={}, chapters=[])
    stripping = context.saving.strip_metadata
    writing = partial(writing_video, crf=video.video_crf, fps=video.save_video_fps)
    with ExitStack() as files:
        film = files.enter_context(writing(result, bare if stripping else clip))
        heat = heatmap and files.enter_context(writing(heatmap, replace(bare, colours=Colours())))
        for number, frame in enumerate(
            restore_film(pipeline, clip.pictures(), context.settings, video.fuse_frames)
        ):
            film.add(frame.image)
            if heat:
                heat.add(_heatmap(frame, pipeline.calibration is not None))
            tracks.add(number, frame)
            provenance = provenance or frame.picture.metadata.provenance
            on_frame(number + 1, len(clip.timing))
        metadata, on_heat = clip.metadata.scaled(frame.picture.size[0] / frame.source.size[0]), Metadata()
        if provenance:
            provenance = replace(
                provenance, faces=(), summary="", settings={**provenance.settings, **asdict(video)}
            )
            metadata = metadata.with_provenance(replace(provenance, faces=tracks.records()))
            on_heat = on_heat.with_provenance(provenance)
        for writer, said in (film, metadata), (heat, on_heat):
            if writer:
                writer.xmp = (said.stripped() if stripping else said).xmp_packet()
    return tracks


def _heatmap(frame: Result, calibrated: bool) -> np.ndarray:
    scale = SCALES["risk"] if calibrated else UNCALIBRATED_SCALE
    title = "Expected error of 255, as calibrated on photos" if calibrated else scale.title
    return with_legend(photo_heatmap(frame, legend=False), scale, title, OPACITY)
