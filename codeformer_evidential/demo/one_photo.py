"""One photo, restored or audited: what the page shows of a state, and the files that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from ..core.console import Monitor
from ..core.errors import InputError, SettingsError
from ..faces import Detection
from ..media import Metadata, Picture
from ..media.masks import read_mask
from ..restore.heatmaps import OPACITY, photo_heatmap
from ..restore.results import Face, Layer, Result
from . import marks, pictures, views
from .brush import MASKS, Painting, painting_of
from .command import as_argument, command
from .errands import Answer
from .scratch import file_name
from .state import number_at
from .workspace import Choices, Visit

ALTERNATIVES = 4

_CODES_ALONE: dict[str, Any] = {"fidelity_weight": 0, "strength": 1, "keep_sharp": False, "cautious": False}


@dataclass(frozen=True, kw_only=True, slots=True)
class _Made:
    path: Path
    choices: Choices
    """With the faces that are skipped, and the masks' files."""

    result: Result
    found: Sequence[Detection] = ()
    painting: Painting | None = None
    needs: Sequence[str] = ()


class OnePhoto:
    def __init__(self, visit: Visit, choices: Choices) -> None:
        self.visit, self.workspace, self.state, self.choices = visit, visit.workspace, visit.state, choices

    def view(self, monitor: Monitor) -> Answer:
        state, auditing = self.state, self.state.tab == "audit"
        if not (state.before and state.after if auditing else state.photo):
            return {"slots": {"message": views.WELCOME[state.tab]}} | self._command(self.choices)
        made = self._made(monitor)
        result, found, (layers, layer) = made.result, made.found, self._layers(made.result)
        calibrated = self.workspace.restorers[self.choices.weights].calibrated
        boxes = {face.number: face.box for face in result.faces} | {n: d.box for n, d in enumerate(found)}
        compared = None if auditing else self._alternatives(made, monitor)
        codes = self._codes(made, monitor) if state.view == "codes" and not auditing else None
        with monitor.stage("draw"):
            notes = "".join(views.note(self.workspace.scratch.public(text), "plain") for text in result.notes)
            places = "" if auditing else marks.doubtful(result, state.edits.strokes)
            slots = {
                "message": views.summary(result, len(boxes), auditing) + notes + views.suggestion(made.needs),
                "pictures": codes or pictures.frames(result, boxes, state, layer, made.painting),
                "layers": views.layer_choice(layers, layer),
                "legend": views.layer_legend(result, state, layer, calibrated),
                "downloads": views.downloads(result, made.choices.saving.format, auditing),
                "details": places + views.gallery(result, found, layer, compared, monitor),
            }
        return {"slots": slots} | self._command(made.choices)

    def file(self, wanted: str, monitor: Monitor) -> Path:
        """`wanted` is `restored`, `heatmap`, or a mask's setting."""
        made = self._made(monitor)
        if wanted in MASKS and (mask := getattr(made.choices.settings, wanted)):
            return Path(mask)
        with monitor.stage("write"):
            match wanted:
                case "restored":
                    data = pictures.encoded(
                        made.result.picture, suffix := made.choices.saving.format, monitor
                    )
                case "heatmap":
                    picture = heatmap_picture(made.result, self._layers(made.result)[1], self.state.opacity)
                    data = pictures.encoded(picture, suffix := "png", monitor)
                case _:
                    raise InputError("There is no such file.")
            return self._keep(made.path, f"{wanted}.{suffix}", data)

    def _keep(self, photo: Path, ending: str, data: bytes) -> Path:
        return self.workspace.scratch.keep(self.visit.visitor, download_name(photo.name, ending), data)

    def _made(self, monitor: Monitor) -> _Made:
        workspace, state, choices = self.workspace, self.state, self.choices
        if state.tab == "audit" and state.before and state.after:
            path, after = map(self.visit.path, (state.before, state.after))
            return _Made(path=path, choices=choices, result=workspace.audit(path, after, choices, monitor))
        if state.tab != "photo" or not state.photo:
            raise InputError("Add a photo first.")
        photo = workspace.photo(path := self.visit.path(state.photo, state.edits.beside), choices, monitor)
        painting, repairs = painting_of(state.edits.strokes, photo.picture.size), choices.settings.repairs
        files = painting.files(finding=bool(repairs & {"scratches", "auto"}))
        choices = choices.but(**{name: str(self._keep(path, *file)) for name, file in files.items()})
        if "scratch_mask" in files:
            _check_fillable(choices.settings.scratch_mask)
        found = photo.detections(workspace.settings(choices), monitor)
        choices = choices.but(skip_faces=state.edits.skipped(found))
        result = workspace.restore(path, choices, monitor)
        needs = () if "auto" in repairs else [name for name in photo.needs if name not in repairs]
        return _Made(path=path, choices=choices, found=found, result=result, painting=painting, needs=needs)

    def _layers(self, result: Result) -> tuple[list[Layer], Layer]:
        """Those that it has, and the one to show. Only the faces of some networks have all."""
        layers = [
            layer
            for layer in views.LAYERS
            if all(getattr(face, layer) is not None for face in result.faces)
            and (result.faces or layer in ("risk", "invented"))
        ]
        return layers, self.state.layer if self.state.layer in layers else "risk"

    def _variant(self, made: _Made, number: int, purpose: str, monitor: Monitor, **changes: Any) -> Face:
        settings = replace(made.result.settings, **_CODES_ALONE, **changes, faces={})
        return self.workspace.photo(made.path, made.choices).variant(number, purpose, settings, monitor)

    def _alternatives(self, made: _Made, monitor: Monitor) -> tuple[int, str] | None:
        if (number := number_at(self.state.edits.alternatives_of, made.found)) is None:
            return None
        try:
            draws: dict[str, Any] = {"alternatives": ALTERNATIVES, "top_t": 1, "vacuity_threshold": 0.0}
            return number, pictures.alternatives(self._variant(made, number, "draws", monitor, **draws))
        except SettingsError:
            return number, views.note("These weights cannot draw other faces.")

    def _codes(self, made: _Made, monitor: Monitor) -> str:
        if not made.found or any(face.vacuity is None for face in made.result.faces):
            return views.note("These weights have no codes." if made.found else "There is no face to show.")
        number = number_at(self.state.edits.codes_of, made.found) or 0
        best = self._variant(made, number, "one code", monitor, top_t=1, vacuity_threshold=0.0)
        blend = self._variant(made, number, "blend", monitor)
        return pictures.codes(best, blend, made.found, made.result.settings)

    def _command(self, choices: Choices) -> Answer:
        """A browser tells the name of an upload, but not its folder."""
        state, photo = self.state, self.state.photo
        masks = {name: Path(path).name for name in MASKS if (path := getattr(choices.settings, name))}
        if state.tab == "audit":
            before = state.before.name if state.before else "photo.jpg"
            after = state.after.name if state.after else "result.png"
            files = [f"before/{before}", f"after/{after}"] if before == after else [before, after]
            words = [
                "audit",
                "--before",
                as_argument(files[0]),
                "--after",
                as_argument(files[1]),
                "-o",
                "audit",
            ]
        elif photo and photo.is_example:
            source = str(self.visit.path(photo)) if self.visit.local else f"examples/{photo.name}"
            files, words = [], ["restore", "-i", source, "-o", "results"]
        else:
            files = [photo.name] if photo else []
            words = ["restore", "-i", as_argument(photo.name if photo else "photo.jpg"), "-o", "results"]
        named = choices.but(**{name: as_argument(file) for name, file in masks.items()})
        return {"command": command(self.visit, named, *words), "needs": views.command_needs(files, masks)}


def _check_fillable(mask: str) -> None:
    try:
        read_mask(mask).check_fillable()
    except InputError as error:
        raise InputError("So much is painted with Fill that too little is left to fill it from.") from error


def download_name(name: str, ending: str) -> str:
    return f"{PurePath(file_name(name)).stem.encode()[:150].decode(errors='ignore')}_{ending}"


def heatmap_picture(result: Result, layer: Layer = "risk", opacity: float = OPACITY) -> Picture:
    pixels, record = photo_heatmap(result, layer, opacity), result.picture.metadata.provenance
    metadata = Metadata().with_provenance(replace(record, faces=())) if record else Metadata()
    return Picture(pixels, metadata=metadata)
