"""One photo, restored or audited: what the page shows of a state, and the files that it gives."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from ..batch.recipes import ENDING, recipe_path
from ..batch.report.wording import UNCALIBRATED_NOTE, legend
from ..changes.edits import REPAIRED
from ..core.console import Monitor
from ..core.errors import InputError, SettingsError
from ..faces import Detection
from ..media import Metadata, Picture
from ..media.masks import read_mask
from ..media.writing import write_into
from ..restore import wording
from ..restore.audit import Audit
from ..restore.heatmaps import OPACITY, photo_heatmap
from ..restore.results import Face, Layer, Result
from . import corrections, pictures
from .brush import MASKS, Painting, painting_of
from .command import as_argument, command
from .controls import PRINT
from .errands import Answer
from .scratch import file_name
from .state import number_at
from .views import counted, slots
from .workspace import Choices, Visit

ALTERNATIVES = 4

_LAYERS: dict[Layer, str] = {
    "risk": "Risk of error",
    "invented": "Invented detail",
    "vacuity": "Lack of evidence (vacuity)",
    "dissonance": "Conflict (dissonance)",
}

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
            return {"slots": slots("welcome", tab=state.tab), "command": self._command(self.choices)[0]}
        made = self._made(monitor)
        result, (offered, layer) = made.result, self._layers(made.result)
        codes = self._codes(made, monitor) if state.view == "codes" and not auditing else None
        line, files = self._command(made.choices)
        faces = list(pictures.faces(result, made.found, layer, monitor))
        shown = slots(
            "photo",
            result=result,
            auditing=auditing,
            verdict=_verdict(result),
            notes=map(self.workspace.scratch.public, result.notes),
            advice=made.needs,
            prints=0 if auditing else self.workspace.prints(made.path, made.choices),
            recipe=made.path.name + ENDING if state.edits.beside and recipe_path(made.path).exists() else "",
            labels=PRINT,
            codes=codes,
            frames={} if codes else pictures.frames(result, state, layer, made.painting),
            faces=faces,
            others=self._alternatives(made, monitor),
            places=list(pictures.changes(result) if isinstance(result, Audit) else pictures.doubtful(result)),
            decided=not auditing and any(stroke.outlines for stroke in state.edits.strokes[-1:]),
            offered=offered,
            layer=layer,
            legend=legend(layer, self.workspace.restorers[self.choices.weights].calibrated, state.opacity),
            formats=made.choices.saving.formats,
            files=files,
            masks={name: word for name, word in MASKS.items() if getattr(made.choices.settings, name)},
        )
        return {"slots": shown, "command": line}

    def file(self, wanted: str, monitor: Monitor) -> Path:
        """`wanted` is `restored`, `copy`, `heatmap`, `recipe`, or a mask's setting."""
        made, file, advance = self._made(monitor), io.BytesIO(), partial(monitor.advance, "write")
        masks = {name: Path(mask) for name in MASKS if (mask := getattr(made.choices.settings, name))}
        match wanted:
            case _ if wanted in masks:
                return masks[wanted]
            case "recipe":
                resolved = self.workspace.restorers[made.choices.weights].resolve(made.choices.settings)
                return self.workspace.scratch.keep(
                    self.visit.visitor, *corrections.to_download(made.path, resolved, masks)
                )
            case "restored" | "copy":
                wanted, suffix = "restored", made.choices.saving.formats[0 if wanted == "restored" else -1]
                write_into(file, made.result.picture, suffix, advance)
            case "heatmap":
                picture = heatmap_picture(made.result, self._layers(made.result)[1], self.state.opacity)
                write_into(file, picture, suffix := "png", advance)
            case _:
                raise InputError("There is no such file.")
        return self._keep(made.path, f"{wanted}.{suffix}", file.getvalue())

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
        recipe, own = corrections.uploaded(path, workspace.limits.max_megapixels)
        loaded = [(name, mask) for name in MASKS if (mask := getattr(own, name))]
        painting, repairs = (
            painting_of(state.edits.strokes, photo.picture.size, *loaded),
            choices.settings.repairs,
        )
        files = painting.files(finding=bool(repairs & {"scratches", "auto"}))
        masks = {name: str(self._keep(path, *files[name])) if name in files else "" for name in MASKS}
        choices = corrections.under_the_panel(own, choices).but(**masks)
        if "scratch_mask" in files:
            _check_fillable(masks["scratch_mask"])
        found = photo.detections(workspace.settings(choices), monitor)
        recipe.check_faces(len(found))
        choices = choices.but(skip_faces=state.edits.skipped(found, own))
        result = workspace.restore(path, choices, monitor)
        needs = () if "auto" in repairs else [name for name in photo.needs if name not in repairs]
        return _Made(path=path, choices=choices, found=found, result=result, painting=painting, needs=needs)

    def _layers(self, result: Result) -> tuple[dict[Layer, str], Layer]:
        """Those that it has, and the one to show. Only the faces of some networks have all."""
        names = _LAYERS if result.faces else ("risk", "invented")
        layers = {n: _LAYERS[n] for n in names if all(getattr(face, n) is not None for face in result.faces)}
        return layers, self.state.layer if self.state.layer in layers else "risk"

    def _variant(self, made: _Made, number: int, purpose: str, monitor: Monitor, **changes: Any) -> Face:
        settings = replace(made.result.settings, **_CODES_ALONE, **changes, faces={})
        return self.workspace.photo(made.path, made.choices).variant(number, purpose, settings, monitor)

    def _alternatives(self, made: _Made, monitor: Monitor) -> tuple[int, bytes] | None:
        if (number := number_at(self.state.edits.alternatives_of, made.found)) is None:
            return None
        try:
            draws: dict[str, Any] = {"alternatives": ALTERNATIVES, "top_t": 1, "vacuity_threshold": 0.0}
            return number, pictures.alternatives(self._variant(made, number, "draws", monitor, **draws))
        except SettingsError:
            return number, b""

    def _codes(self, made: _Made, monitor: Monitor) -> pictures.Card | str:
        if not made.found or any(face.vacuity is None for face in made.result.faces):
            return "These weights have no codes." if made.found else "There is no face to show."
        number = number_at(self.state.edits.codes_of, made.found) or 0
        best = self._variant(made, number, "one code", monitor, top_t=1, vacuity_threshold=0.0)
        blend = self._variant(made, number, "blend", monitor)
        return pictures.codes(best, blend, made.result.settings)

    def _command(self, choices: Choices) -> tuple[str, list[str]]:
        """With the files that must lie where it is run, since a browser tells no upload's folder."""
        state, photo = self.state, self.state.photo
        if state.tab == "audit":
            before = state.before.name if state.before else "photo.jpg"
            after = state.after.name if state.after else "result.png"
            files = [f"before/{before}", f"after/{after}"] if before == after else [before, after]
            words = (
                "audit",
                "--before",
                as_argument(files[0]),
                "--after",
                as_argument(files[1]),
                "-o",
                "audit",
            )
            return command(self.visit, choices, *words), files
        source, files = (photo.name, [photo.name]) if photo else ("photo.jpg", [])
        if photo and photo.is_example:
            source, files = str(self.visit.path(photo)) if self.visit.local else f"examples/{source}", []
        masks = {name: Path(path).name for name in MASKS if (path := getattr(choices.settings, name))}
        named = choices.but(**{name: as_argument(file) for name, file in masks.items()})
        return command(self.visit, named, "restore", "-i", as_argument(source), "-o", "results"), [
            *files,
            *masks.values(),
        ]


def _verdict(result: Result) -> tuple[str, str]:
    """The sentences above the picture, and their tone."""
    record = result.record()
    changed = [face for face in record["faces"] if not face["untouched"]]
    worst, tone = (
        min(changed, key=wording.riskiest_first, default=None),
        wording.VERDICTS[wording.kind_of_photo(record)].tone,
    )
    text = f"{counted(result.found, 'face')} found, {len(changed)} {'audited' if isinstance(result, Audit) else 'restored'}."
    if isinstance(result, Audit):
        text += f" {result.sentence}"
        tone = "bad" if any(change.kind != REPAIRED for change in result.changes) else tone
    elif result.repairs or result.doubtful:
        text = result.summary
    elif worst and worst["calibrated"]:
        who = "It is" if len(changed) == 1 else f"The least certain, face {worst['number']}, is"
        text += f" {who} {worst['grade']}. {wording.VERDICTS[worst['grade']].advice}"
    if worst and not worst["calibrated"]:
        return f"{text} {UNCALIBRATED_NOTE}", tone
    if warned := sum(bool(face["warnings"]) for face in changed):
        # A warning says that the grade itself may be too kind.
        return f"{text} See the warning{'s' * (warned > 1)} below.", "fair" if tone == "good" else tone
    return text, tone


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
