"""One photo, restored or audited: what the page shows of a state, and the files that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from ..core.console import Monitor
from ..core.errors import InputError, SettingsError
from ..faces import Detection
from ..media import Metadata, Picture
from ..restore.heatmaps import OPACITY, photo_heatmap
from ..restore.results import Face, Layer, Result
from . import pictures, views
from .brush import MASKS, mask_files
from .command import as_argument, command, source
from .errands import Answer
from .scratch import file_name
from .state import State, number_at
from .workspace import Choices, Workspace

ALTERNATIVES = 4

_CODES_ALONE: dict[str, Any] = {
    "fidelity_weight": 0.0,
    "strength": 1.0,
    "keep_sharp": False,
    "cautious": False,
}


@dataclass(frozen=True, kw_only=True, slots=True)
class _Made:
    path: Path
    choices: Choices
    """With the faces that are skipped, and the masks' files."""

    found: Sequence[Detection]
    result: Result
    needs: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class OnePhoto:
    workspace: Workspace
    visitor: str
    state: State
    choices: Choices

    def view(self, monitor: Monitor) -> Answer:
        state, auditing = self.state, self.state.tab == "audit"
        if not (state.before and state.after if auditing else state.photo):
            return {"slots": {"message": views.WELCOME[state.tab]}} | self._command(self.choices)
        made = self._made(monitor)
        result, found, layer = made.result, made.found, self._layer(made.result)
        calibrated = self.workspace.restorers[self.choices.weights].calibrated
        boxes = {face.number: face.box for face in result.faces} | {n: d.box for n, d in enumerate(found)}
        compared = None if auditing else self._alternatives(made, monitor)
        codes = self._codes(made, monitor) if state.view == "codes" and not auditing else None
        with monitor.stage("draw"):
            slots = {
                "message": views.summary(result, len(boxes), auditing) + views.suggestion(made.needs),
                "pictures": codes or pictures.frames(result, boxes, state, layer),
                "legend": views.layer_legend(result, state, layer, calibrated),
                "downloads": views.downloads(result, auditing),
                "details": views.gallery(result, found, layer, compared, monitor),
            }
        return {"slots": slots} | self._command(made.choices)

    def file(self, wanted: str, monitor: Monitor) -> Path:
        """`wanted` is `restored`, `heatmap`, or a mask's setting."""
        made = self._made(monitor)
        if wanted in MASKS and (mask := getattr(made.choices.settings, wanted)):
            return Path(mask)
        if wanted not in ("restored", "heatmap"):
            raise InputError("There is no such file.")
        result, name = made.result, download_name(made.path.name, wanted)
        with monitor.stage("write"):
            look = self._layer(result), self.state.opacity
            data = pictures.png(
                result.picture if wanted == "restored" else heatmap_picture(result, *look), monitor
            )
            return self.workspace.scratch.keep(self.visitor, name, data)

    def _made(self, monitor: Monitor) -> _Made:
        workspace, state, choices = self.workspace, self.state, self.choices
        if state.tab == "audit" and state.before and state.after:
            path, after = (workspace.path(self.visitor, each) for each in (state.before, state.after))
            return _Made(
                path=path, choices=choices, found=(), result=workspace.audit(path, after, choices, monitor)
            )
        if state.tab != "photo" or not state.photo:
            raise InputError("Add a photo first.")
        photo = workspace.photo(path := workspace.path(self.visitor, state.photo), choices, monitor)
        for setting, (ending, data) in mask_files(state.edits.strokes, photo.picture.size).items():
            mask = workspace.scratch.keep(self.visitor, download_name(path.name, ending), data)
            choices = choices.but(**{setting: str(mask)})
        found = photo.detections(workspace.settings(choices), monitor)
        choices = choices.but(skip_faces=state.edits.skipped(found))
        result = workspace.restore(path, choices, monitor)
        needs = [name for name in photo.needs if name not in choices.settings.repairs]
        return _Made(path=path, choices=choices, found=found, result=result, needs=needs)

    def _layer(self, result: Result) -> Layer:
        """Not every network has every layer."""
        return (
            self.state.layer
            if all(getattr(f, self.state.layer) is not None for f in result.faces)
            else "risk"
        )

    def _variant(self, made: _Made, number: int, purpose: str, monitor: Monitor, **changes: Any) -> Face:
        settings = replace(made.result.settings, **_CODES_ALONE, **changes)
        return self.workspace.photo(made.path, made.choices).variant(number, purpose, settings, monitor)

    def _alternatives(self, made: _Made, monitor: Monitor) -> tuple[int, str] | None:
        if (number := number_at(self.state.edits.alternatives_of, made.found)) is None:
            return None
        try:
            return number, pictures.alternatives(
                self._variant(
                    made, number, "draws", monitor, alternatives=ALTERNATIVES, top_t=1, vacuity_threshold=0.0
                )
            )
        except SettingsError:
            return number, views.note("These weights cannot draw other faces.")

    def _codes(self, made: _Made, monitor: Monitor) -> str:
        if not made.found or any(face.vacuity is None for face in made.result.faces):
            return views.note("These weights have no codes." if made.found else "There is no face to show.")
        number = number_at(self.state.edits.codes_of, made.found) or 0
        best = self._variant(made, number, "one code", monitor, top_t=1, vacuity_threshold=0.0)
        return pictures.codes(
            best, self._variant(made, number, "blend", monitor), made.found, made.result.settings
        )

    def _command(self, choices: Choices) -> Answer:
        state = self.state
        masks = {name: Path(path).name for name in MASKS if (path := getattr(choices.settings, name))}
        if state.tab == "audit":
            files = [
                each.name if each else usual
                for each, usual in ((state.before, "photo.jpg"), (state.after, "result.png"))
            ]
            files = [f"before/{files[0]}", f"after/{files[1]}"] if files[0] == files[1] else files
            words = [
                "audit",
                "--before",
                as_argument(files[0]),
                "--after",
                as_argument(files[1]),
                "-o",
                "audit",
            ]
        else:
            files = [state.photo.name] if state.photo and not state.photo.is_example else []
            words = [
                "restore",
                "-i",
                source(self.workspace, state.photo) if state.photo else "photo.jpg",
                "-o",
                "results",
            ]
        named = choices.but(**{name: as_argument(file) for name, file in masks.items()})
        return {"command": command(self.workspace, named, *words), "needs": views.command_needs(files, masks)}


def download_name(name: str, ending: str) -> str:
    return f"{PurePath(file_name(name)).stem.encode()[:150].decode(errors='ignore')}_{ending}.png"


def heatmap_picture(result: Result, layer: Layer = "risk", opacity: float = OPACITY) -> Picture:
    pixels, record = photo_heatmap(result, layer, opacity), result.picture.metadata.provenance
    return Picture(
        pixels, metadata=Metadata().with_provenance(replace(record, faces=())) if record else Metadata()
    )
