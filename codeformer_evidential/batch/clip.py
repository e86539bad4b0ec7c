"""One video of a job. The `video` extra is imported only when a job meets one."""

import math
from dataclasses import replace
from functools import partial

from ..core.console import Monitor
from ..core.errors import InputError, require_extra
from ..core.folders import real_path
from .entry import Work
from .manifest import Record
from .ownership import Staging
from .report import preview_files, write_previews
from .schedule import Task

_FRAMES_UNDER_WAY = 8
"""With as many results, about the pixels that tracking, fusion and the encoder hold."""


class VideoWork(Work):
    """Each of the manifest's faces is a track."""

    def result(self, task: Task) -> str:
        return self.context.layout.video(task.stem)

    def admit(self, task: Task) -> int:
        context = self.context
        if not context.pipeline.task.takes_video:
            raise InputError(f"{task.path.name} is a video, and only `restore` takes those.")
        require_extra("Video", "video", "av")
        from ..media.video.reading import frame_size
        from ..media.video.writing import check_fits

        if task.path.exists() and not task.path.is_file():
            raise InputError(f"Cannot read {task.path.name}: it is not a regular file.")
        size = frame_size(task.path, context.settings.max_megapixels)
        check_fits(enlarged := context.result_size(size))
        if real_path(context.output / self.result(task)) == real_path(task.path):
            raise InputError(
                f"{task.path} would be overwritten by its result. Choose another -o or a --suffix."
            )
        return (math.prod(size) + math.prod(enlarged)) * _FRAMES_UNDER_WAY

    def make(self, task: Task, staged: Staging, monitor: Monitor) -> Record:
        from ..media.video.reading import read_clip
        from .video import restore_clip

        context = self.context
        with monitor.stage("read"):
            clip = read_clip(task.path, partial(monitor.advance, "read"))
        with monitor.stage("video"):
            tracks = restore_clip(
                replace(context.pipeline, monitor=context),
                clip,
                context.settings,
                context.video,
                result=staged.path(self.result(task)),
                heatmap=staged.path(context.layout.heatmap_video(task.stem))
                if context.video.heatmap_video
                else None,
                strip_metadata=context.saving.strip_metadata,
                on_frame=partial(monitor.advance, "video"),
            )
        assert tracks.riskiest is not None
        previews = write_previews(
            tracks.riskiest, staged.folder, task.stem, tracks.pictured(), context.saving.strip_metadata
        )
        staged.adopt(preview_files(previews))
        notes = list(clip.metadata.notes)
        return {"faces": tracks.records(), "frames": len(clip.timing), "previews": previews, "notes": notes}
