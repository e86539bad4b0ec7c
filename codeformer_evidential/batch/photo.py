"""One photo of a job: restore it, and turn the result into files."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.files import write_atomically
from ..media import Picture, write_picture
from ..restore.heatmaps import face_heatmap, photo_heatmap
from ..restore.results import Face, Result
from .context import Context
from .layout import RESTORED, UNCERTAINTY, Layout
from .manifest import Record
from .report import preview_files, write_previews
from .schedule import Task

MAPS_FORMAT_VERSION = 1

_File = tuple[str, Callable[[Path], None]]
"""A name in the output folder, and what writes that file."""


def restore_photo(context: Context, task: Task, announce: Callable[[list[str]], None]) -> Record:
    """Write the photo's files, having announced their names, and return its own fields of the manifest."""
    result = replace(context.pipeline, monitor=context).restore(task.path, context.settings)
    with context.stage("write"):
        files = dict(_files(result, context.layout, task.stem, context.saving.strip_metadata))
        announce(list(files))
        for name, write in files.items():
            write(context.output / name)
        previews = write_previews(result, context.output, task.stem)
    return {
        "status": "restored" if result.faces else "no_faces",
        "faces": [face.record() for face in result.faces],
        "result": context.layout.result(task.stem),
        "previews": previews,
        "files": [*files, *preview_files(previews)],
    }


def _files(result: Result, layout: Layout, stem: str, strip_metadata: bool) -> Iterator[_File]:
    colours = result.source.metadata.stripped()

    def plain(pixels: np.ndarray) -> Callable[[Path], None]:
        return partial(write_picture, Picture(pixels, metadata=colours))

    # First, because its format may refuse it.
    final = replace(result.picture, metadata=colours) if strip_metadata else result.picture
    yield layout.result(stem), partial(write_picture, final)
    if result.faces and not layout.aligned:
        yield layout.photo_heatmap(stem), lambda path: write_picture(Picture(photo_heatmap(result)), path)
    for face in result.faces:
        if not layout.aligned:
            yield layout.crop(stem, face.number), plain(face.crop)
            yield layout.face(RESTORED, stem, face.number), plain(face.restored)
        yield layout.face(UNCERTAINTY, stem, face.number), partial(_write_heatmap, face)
        yield layout.face(UNCERTAINTY, stem, face.number, ".npz"), partial(_write_maps, face)
        for draw, pixels in enumerate(face.alternatives, 1):
            yield layout.alternative(stem, face.number, draw), plain(pixels)


def _write_heatmap(face: Face, path: Path) -> None:
    write_picture(Picture(face_heatmap(face)), path)


def _write_maps(face: Face, path: Path) -> None:
    names = ["vacuity", "dissonance", "risk", "calibrated", "vacuity_trained"]
    names += ["bound", "bound_level"] if face.calibrated else []
    file = io.BytesIO()
    np.savez(
        file,
        format_version=MAPS_FORMAT_VERSION,
        **{name: value for name in names if (value := getattr(face, name)) is not None},
    )
    write_atomically(path, file.getvalue())
