"""One photo of a job: restore it, and turn the result into files."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from ..core.console import UNHEARD, Monitor
from ..media import Metadata, Picture, read_picture
from ..media.reading import stored_size
from ..media.writing import check_fits, write_into
from ..restore.heatmaps import face_heatmap, overview, photo_heatmap
from ..restore.results import Face, Result
from .entry import Entry, Work
from .layout import RESTORED, UNCERTAINTY
from .manifest import Record
from .ownership import Staging
from .report import preview_files, write_previews

MAPS_FORMAT_VERSION = 1


class PhotoWork(Work):
    def result(self, entry: Entry) -> str | None:
        return self.context.layout.result(entry.stem)

    def admit(self, entry: Entry) -> int:
        size = stored_size(entry.path, self.context.settings.max_megapixels)
        enlarged = self.context.result_size(size)
        for format in self.context.saving.formats:
            check_fits(enlarged, format)
        return math.prod(size) + math.prod(enlarged)

    def rehearse(self, entry: Entry) -> None:
        """Only the decoded photo shows which way up a mask must be."""
        self.admit(entry)
        if self.context.masks:
            self.read(entry, UNHEARD)

    def make(self, entry: Entry, staged: Staging, monitor: Monitor) -> Record:
        result, saving, layout = self.run(entry, monitor), self.context.saving, self.context.layout
        stem, stripping = entry.stem, saving.strip_metadata

        def save(name: str, picture: Picture, format: str = "png", dpi: Any = None) -> None:
            if stripping:
                picture = replace(picture, metadata=replace(picture.metadata.stripped(), dpi=dpi))
            staged.write(name, lambda x: write_into(x, picture, format, partial(monitor.advance, "write")))

        with monitor.stage("write"):
            # First, because a format may refuse it.
            asked = result.picture.metadata.dpi if result.settings.dpi or result.settings.print_size else None
            for format in saving.formats if self.result(entry) else ():
                save(layout.result(stem, format), result.picture, format, asked)
            for name, picture in self.pictures(overview(result), stem, monitor):
                save(name, picture)
            for face in result.faces:
                staged.write(layout.face(UNCERTAINTY, stem, face.number, ".npz"), partial(_write_maps, face))
            if saving.proof:
                from .proof import proof

                page = proof(result, entry.path.name, caption=not stripping)
                staged.write(layout.proof(stem), lambda file: file.write(page))
            previews = write_previews(result, staged.folder, stem, strip_metadata=stripping)
            staged.adopt(preview_files(previews))
        return result.record() | {"previews": previews, "needs": self.needs(result)}

    def needs(self, result: Result) -> list[str]:
        return list(self.context.pipeline.needs(result.source, self.context.settings))

    def read(self, entry: Entry, monitor: Monitor) -> Picture:
        limit = self.context.settings.max_megapixels
        with monitor.stage("read"):
            picture = read_picture(entry.path, limit, partial(monitor.advance, "read"))
        self.context.check_masks(picture.size)
        return picture

    def run(self, entry: Entry, monitor: Monitor) -> Result:
        context = self.context
        pipeline = replace(context.pipeline, monitor=monitor)
        result = pipeline.restore(self.read(entry, monitor), context.settings)
        if context.recipe:
            context.recipe.check_faces(result.found)
        return result

    def pictures(self, result: Result, stem: str, monitor: Monitor) -> Iterator[tuple[str, Picture]]:
        """All but the final one, by name. Each is made as it is asked for."""
        layout, colours = self.context.layout, result.source.metadata.stripped()
        whole, record = result.picture.metadata.provenance, result.provenance
        assert record is not None

        def marked(pixels: np.ndarray, metadata: Metadata, altered: object, *faces: Record) -> Picture:
            if altered:
                metadata = metadata.with_provenance(replace(record, faces=faces, size=pixels.shape[1::-1]))
            return Picture(pixels, metadata=metadata)

        if result.invented is not None:
            yield layout.repairs(stem), Picture.from_channels(result.invented * np.uint8(255), Metadata())
        if (result.faces or result.invented is not None) and not layout.aligned:
            yield layout.photo_heatmap(stem), marked(photo_heatmap(result), Metadata(), whole)
        for done, face in enumerate(result.faces, 1):
            number, in_crop, altered = face.number, _in_crop(face), face.repaired or not face.untouched
            if not layout.aligned:
                yield layout.crop(stem, number), Picture(face.crop, metadata=colours)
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
