"""One video of a job. The `video` extra is imported only when a job meets one."""

from collections.abc import Callable
from os.path import lexists

from ..core.errors import InputError, require_extra
from .context import Context
from .manifest import Record
from .report import preview_files, write_previews
from .schedule import Task

_FRAMES_UNDER_WAY = 8
"""With as many results, about the pixels that tracking, fusion and the encoder hold."""


def admit_video(context: Context, task: Task) -> int:
    """The pixels that it needs room for, or the refusal that its header and its result's name call for."""
    if not context.pipeline.task.takes_video:
        raise InputError(f"{task.path.name} is a video, and only `restore` takes those.")
    require_extra("Video", "video", "av")
    from ..media.video.reading import frame_size

    if task.path.exists() and not task.path.is_file():
        raise InputError(f"Cannot read {task.path.name}: it is not a regular file.")
    width, height = frame_size(task.path, context.settings.max_megapixels)
    # Unlike pictures, videos lie outside our own subfolders, where the user's files may be.
    own, _ = task.inherited(context.saving.suffix)
    for name in _files(context, task):
        if lexists(context.output / name) and name not in own:
            raise InputError(
                f"{context.output / name} is not its earlier result, and would be overwritten. "
                "Choose another -o or a --suffix."
            )
    return width * height * _FRAMES_UNDER_WAY


def restore_video(context: Context, task: Task, announce: Callable[[list[str]], None]) -> Record:
    """As `restore_photo`. Each of the manifest's faces is a track."""
    from ..media.video.reading import read_clip
    from .video import restore_clip

    with context.stage("read"):
        clip = read_clip(task.path)
    announce(files := _files(context, task))
    with context.stage("video"):
        tracks = restore_clip(
            context.pipeline,
            clip,
            context.settings,
            context.video,
            result=context.output / files[0],
            heatmap=context.output / files[1] if context.video.heatmap_video else None,
            tags={} if context.saving.strip_metadata else clip.tags,
            on_frame=lambda done, total: context.frame_done(task.name, done, total),
        )
    assert tracks.riskiest is not None
    faces, previews = (
        tracks.records(),
        write_previews(tracks.riskiest, context.output, task.stem, tracks.pictured()),
    )
    return {
        "status": "restored" if faces else "no_faces",
        "faces": faces,
        "frames": len(clip.timing),
        "result": files[0],
        "previews": previews,
        "files": [*files, *preview_files(previews)],
    }


def _files(context: Context, task: Task) -> list[str]:
    heatmap = [context.layout.heatmap_video(task.stem)] if context.video.heatmap_video else []
    return [context.layout.video(task.stem), *heatmap]
