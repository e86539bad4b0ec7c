"""One video of a job. The `video` extra is imported only when a job meets one."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.console import UNHEARD, Monitor
from ..core.errors import InputError, require_extra
from ..core.folders import real_path
from ..faces.alignment import CROP_SIZE
from ..restore.plan import result_size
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
        require_extra("Video", "video", "av", "pymediainfo")
        from ..media.video.reading import frame_size
        from ..media.video.writing import check_fits

        if entry.path.exists() and not entry.path.is_file():
            raise InputError(f"Cannot read {entry.path.name}: it is not a regular file.")
        size = frame_size(entry.path, context.settings.max_megapixels)
        # A film has no print size.
        settings = replace(context.settings, print_size="", dpi=None)
        check_fits(
            enlarged := (CROP_SIZE, CROP_SIZE) if settings.has_aligned else result_size(size, settings)
        )
        if real_path(context.output / self.result(entry)) == real_path(entry.path):
            raise InputError(
                f"{entry.path} would be overwritten by its result. Choose another -o or a --suffix."
            )
        return (math.prod(size) + math.prod(enlarged)) * _FRAMES_UNDER_WAY

    def rehearse(self, entry: Entry) -> None:
        """Only the decoded film shows which way up a mask must be."""
        self.admit(entry)
        if self.context.masks:
            self._read(entry, UNHEARD)

    def _read(self, entry: Entry, monitor: Monitor) -> Any:
        from ..media.video.reading import read_clip

        with monitor.stage("read"):
            clip = read_clip(entry.path, partial(monitor.advance, "read"), self.context.video.deinterlace)
        width, height = clip.stored_size
        self.context.check_masks((height, width) if clip.orientation > 4 else (width, height))
        return clip

    def make(self, entry: Entry, staged: Staging, monitor: Monitor) -> Record:
        from .video import restore_clip

        context, clip, result = self.context, self._read(entry, monitor), staged.path(self.result(entry))
        heatmap = (
            staged.path(context.layout.heatmap_video(entry.stem)) if context.video.heatmap_video else None
        )
        with monitor.stage("video"):
            tracks = restore_clip(context, clip, result, heatmap, partial(monitor.advance, "video"))
        assert tracks.riskiest is not None
        previews = write_previews(
            tracks.riskiest, staged.folder, entry.stem, tracks.pictured(), context.saving.strip_metadata
        )
        staged.adopt(preview_files(previews))
        notes = list(clip.metadata.notes)
        return {"faces": tracks.records(), "frames": len(clip.timing), "previews": previews, "notes": notes}
