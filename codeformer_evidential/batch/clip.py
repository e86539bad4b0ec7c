"""One video of a job. The `video` extra is imported only when a job meets one."""

import math
from dataclasses import replace
from functools import partial

from ..core.console import Monitor
from ..core.errors import InputError, require_extra
from ..core.folders import real_path
from .entry import Entry, Work
from .manifest import Record
from .ownership import Staging
from .report import preview_files, write_previews

_FRAMES_UNDER_WAY = 8
"""With as many results, about the pixels that tracking, fusion and the encoder hold."""


class VideoWork(Work):
    """Each of the manifest's faces is a track."""

    def result(self, entry: Entry) -> str:
        return self.context.layout.video(entry.stem)

    def admit(self, entry: Entry) -> int:
        context = self.context
        if not context.pipeline.task.takes_video:
            raise InputError(f"{entry.path.name} is a video, and only `restore` takes those.")
        require_extra("Video", "video", "av")
        from ..media.video.reading import frame_size
        from ..media.video.writing import check_fits

        if entry.path.exists() and not entry.path.is_file():
            raise InputError(f"Cannot read {entry.path.name}: it is not a regular file.")
        size = frame_size(entry.path, context.settings.max_megapixels)
        check_fits(enlarged := context.result_size(size))
        if real_path(context.output / self.result(entry)) == real_path(entry.path):
            raise InputError(
                f"{entry.path} would be overwritten by its result. Choose another -o or a --suffix."
            )
        return (math.prod(size) + math.prod(enlarged)) * _FRAMES_UNDER_WAY

    def make(self, entry: Entry, staged: Staging, monitor: Monitor) -> Record:
        from ..media.video.reading import read_clip
        from .video import restore_clip

        context = self.context
        with monitor.stage("read"):
            clip = read_clip(entry.path, partial(monitor.advance, "read"))
        with monitor.stage("video"):
            tracks = restore_clip(
                replace(context.pipeline, monitor=context),
                clip,
                context.settings,
                context.video,
                result=staged.path(self.result(entry)),
                heatmap=staged.path(context.layout.heatmap_video(entry.stem))
                if context.video.heatmap_video
                else None,
                strip_metadata=context.saving.strip_metadata,
                on_frame=partial(monitor.advance, "video"),
            )
        assert tracks.riskiest is not None
        previews = write_previews(
            tracks.riskiest, staged.folder, entry.stem, tracks.pictured(), context.saving.strip_metadata
        )
        staged.adopt(preview_files(previews))
        notes = list(clip.metadata.notes)
        return {"faces": tracks.records(), "frames": len(clip.timing), "previews": previews, "notes": notes}
