"""One photo of a job: restore it, and turn the result into files."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from ..core.console import Monitor
from ..media import Metadata, Picture, read_picture
from ..media.reading import stored_size
from ..media.writing import check_fits, write_into
from ..restore.heatmaps import face_heatmap, overview, photo_heatmap
from ..restore.provenance import provenance_of
from ..restore.results import Face, Result
from .entry import Work
from .layout import RESTORED, UNCERTAINTY
from .manifest import Record
from .ownership import Staging
from .report import preview_files, write_previews
from .schedule import Task

MAPS_FORMAT_VERSION = 1


class PhotoWork(Work):
    def result(self, task: Task) -> str | None:
        return self.context.layout.result(task.stem)

    def admit(self, task: Task) -> int:
        size = stored_size(task.path, self.context.settings.max_megapixels)
        check_fits(enlarged := self.context.result_size(size), self.context.saving.format)
        return math.prod(size) + math.prod(enlarged)

    def make(self, task: Task, staged: Staging, monitor: Monitor) -> Record:
        result, saving = self.run(task, monitor), self.context.saving
        with monitor.stage("write"):
            # First, because its format may refuse it.
            if name := self.result(task):
                staged.write(name, partial(self._write_final, result.picture, monitor))
            result = overview(result)
            for name, picture in self.pictures(result, task.stem, monitor):
                staged.write(name, partial(write_into, picture=picture, format="png"))
            for face in result.faces:
                name = self.context.layout.face(UNCERTAINTY, task.stem, face.number, ".npz")
                staged.write(name, partial(_write_maps, face))
            previews = write_previews(result, staged.folder, task.stem, strip_metadata=saving.strip_metadata)
            staged.adopt(preview_files(previews))
        faces, needs = [face.record() for face in result.faces], self.needs(result)
        return {"faces": faces, "previews": previews, "notes": list(result.source.notes), "needs": needs}

    def _write_final(self, picture: Picture, monitor: Monitor, file: BinaryIO) -> None:
        saving = self.context.saving
        if saving.strip_metadata:
            picture = replace(picture, metadata=picture.metadata.stripped())
        write_into(file, picture, saving.format, partial(monitor.advance, "write"))

    def needs(self, result: Result) -> list[str]:
        return list(self.context.pipeline.task.needs(result.source, result.settings))

    def run(self, task: Task, monitor: Monitor) -> Result:
        settings = self.context.settings
        with monitor.stage("read"):
            picture = read_picture(task.path, settings.max_megapixels, partial(monitor.advance, "read"))
        return replace(self.context.pipeline, monitor=monitor).restore(picture, settings)

    def pictures(self, result: Result, stem: str, monitor: Monitor) -> Iterator[tuple[str, Picture]]:
        """All but the final one, by name. Each is made as it is asked for."""
        layout, colours = self.context.layout, result.source.metadata.stripped()
        whole = result.picture.metadata.provenance
        record = whole or provenance_of(self.context.pipeline, result)

        def marked(pixels: np.ndarray, metadata: Metadata, altered: object, *faces: Record) -> Picture:
            if altered and not self.context.saving.strip_metadata:
                metadata = metadata.with_provenance(replace(record, faces=faces, size=pixels.shape[1::-1]))
            return Picture(pixels, metadata=metadata)

        if result.invented is not None:
            yield layout.repairs(stem), Picture.from_channels(result.invented * np.uint8(255), Metadata())
        if (result.faces or result.invented is not None) and not layout.aligned:
            yield layout.photo_heatmap(stem), marked(photo_heatmap(result), Metadata(), whole)
        for done, face in enumerate(result.faces, 1):
            number, in_crop, altered = face.number, _in_crop(face), record.repairs or not face.untouched
            if not layout.aligned:
                yield layout.crop(stem, number), marked(face.crop, colours, record.repairs)
                yield layout.face(RESTORED, stem, number), marked(face.restored, colours, altered, in_crop)
            yield (
                layout.face(UNCERTAINTY, stem, number),
                marked(face_heatmap(face), Metadata(), altered, in_crop),
            )
            for draw, pixels in enumerate(face.alternatives, 1):
                yield (
                    layout.alternative(stem, number, draw),
                    marked(pixels, colours, True, in_crop | {"untouched": None}),
                )
            monitor.advance("write faces", done, len(result.faces))


def _in_crop(face: Face) -> Record:
    """Its record, with the box where the crop has it."""
    left, top, right, bottom = face.box
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    moved = corners @ face.to_crop[:, :2].T + face.to_crop[:, 2]
    return face.record() | {"box": [*moved.min(0).tolist(), *moved.max(0).tolist()]}


def _write_maps(face: Face, file: BinaryIO) -> None:
    names = ["vacuity", "dissonance", "risk", "invented", "likeness", "calibrated", "vacuity_trained"]
    names += ["bound", "bound_level"] if face.calibrated else []
    maps = {name: value for name in names if (value := getattr(face, name)) is not None}
    np.savez(archive := io.BytesIO(), format_version=MAPS_FORMAT_VERSION, **maps)
    file.write(archive.getvalue())
