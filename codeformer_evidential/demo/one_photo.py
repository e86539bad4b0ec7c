"""One photo, restored or audited as a state asks, and the files that it gives."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from ..batch.proof import proof
from ..core.console import Monitor
from ..core.errors import InputError
from ..faces import Detection
from ..media import Metadata, Picture
from ..media.masks import read_mask
from ..media.writing import write_into
from ..restore.heatmaps import OPACITY, photo_heatmap
from ..restore.results import Face, Layer, Result
from . import corrections
from .brush import MASKS, Painting, painting_of
from .scratch import file_name
from .workspace import Choices, Visit

_CODES_ALONE: dict[str, Any] = {"fidelity_weight": 0, "strength": 1, "keep_sharp": False, "cautious": False}


class OnePhoto:
    painting: Painting | None = None
    found: tuple[Detection, ...] = ()
    """Every face, ticked or not. An audit has none to tick."""

    def __init__(self, visit: Visit, choices: Choices, monitor: Monitor) -> None:
        self._visit, self._monitor, self.choices = visit, monitor, choices
        workspace, state, self.masks = visit.workspace, visit.state, dict[str, Path]()
        if state.tab == "audit" and state.before and state.after:
            self.path, after = map(visit.path, (state.before, state.after))
            self.result = workspace.audit(self.path, after, choices, monitor)
        elif state.tab == "photo" and state.photo:
            self.path = visit.path(state.photo, state.edits.beside)
            self._correct()
            self.result = workspace.restore(self.path, self.choices, monitor)
        else:
            raise InputError("Add a photo first.")
        # Only the faces of some networks have every layer.
        layers: tuple[Layer, ...] = "risk", "invented", *("vacuity", "dissonance") * bool(self.result.faces)
        self.layers = [n for n in layers if all(getattr(face, n) is not None for face in self.result.faces)]
        self.layer = state.layer if state.layer in self.layers else "risk"

    def variant(self, number: int, purpose: str, **changes: Any) -> Face:
        """A face from its codes alone."""
        settings = replace(self.result.settings, **_CODES_ALONE, **changes, faces={})
        return self.open.variant(number, purpose, settings, self._monitor)

    def corrections(self) -> dict[str, bytes]:
        resolved = self._visit.workspace.restorers[self.choices.weights].resolve(self.choices.settings)
        return corrections.files_of(self.path, resolved, self.masks)

    def file(self, wanted: str) -> Path:
        """`wanted` is `restored`, `copy`, `heatmap`, `proof`, `recipe`, or a mask's setting."""
        file, scratch = io.BytesIO(), self._visit.workspace.scratch
        write = partial(write_into, file, advance=partial(self._monitor.advance, "write"))
        match wanted:
            case _ if wanted in self.masks:
                return self.masks[wanted]
            case "recipe":
                return scratch.keep(self._visit.visitor, *corrections.as_one(self.path, self.corrections()))
            case "proof":
                return self._keep("proof.pdf", proof(self.result, self.path.name))
            case "heatmap":
                write(heatmap_picture(self.result, self.layer, self._visit.state.opacity), "png")
                return self._keep("heatmap.png", file.getvalue())
            case "restored" | "copy":
                format = self.choices.saving.formats[0 if wanted == "restored" else -1]
                write(self.result.picture, format)
                return self._keep(f"restored.{format}", file.getvalue())
        raise InputError("There is no such file.")

    def _correct(self) -> None:
        """Add to the panel's choices what is this photo's own: its recipe, its masks and its ticks."""
        workspace, edits = self._visit.workspace, self._visit.state.edits
        self.open = workspace.photo(self.path, self.choices, self._monitor)
        self.recipe, own = corrections.uploaded(self.path, workspace.limits.max_megapixels)
        loaded = [(name, mask) for name in MASKS if (mask := getattr(own, name))]
        self.painting = painting_of(edits.strokes, self.open.picture.size, *loaded)
        files = self.painting.files(finding=bool(self.choices.settings.repairs & {"scratches", "auto"}))
        self.masks = {name: self._keep(*file) for name, file in files.items()}
        if fill := self.masks.get("scratch_mask"):
            try:
                read_mask(fill).check_fillable()
            except InputError as error:
                raise InputError(
                    "So much is painted with Fill that little is left to fill it from."
                ) from error
        choices = corrections.under_the_panel(own, self.choices).but(**{n: self.masks.get(n) for n in MASKS})
        self.found = self.open.detections(workspace.settings(choices), self._monitor)
        self.recipe.check_faces(len(self.found))
        self.choices = choices.but(skip_faces=edits.skipped(self.found, own))

    def _keep(self, ending: str, data: bytes) -> Path:
        scratch = self._visit.workspace.scratch
        return scratch.keep(self._visit.visitor, download_name(self.path.name, ending), data)


def download_name(name: str, ending: str) -> str:
    return f"{PurePath(file_name(name)).stem.encode()[:150].decode(errors='ignore')}_{ending}"


def heatmap_picture(result: Result, layer: Layer = "risk", opacity: float = OPACITY) -> Picture:
    pixels, record = photo_heatmap(result, layer, opacity), result.picture.metadata.provenance
    metadata = Metadata().with_provenance(replace(record, faces=())) if record else Metadata()
    return Picture(pixels, metadata=metadata)
