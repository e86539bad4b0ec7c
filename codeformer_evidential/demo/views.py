"""What the page says of a result, as HTML. Text from outside is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from ..batch.report.previews import face_strip, jpeg, provenance_xmp
from ..batch.report.wording import UNCALIBRATED_NOTE, figures_note, legend
from ..core.console import Monitor
from ..faces import Detection, crop_face, fit_alignment
from ..media.picture import resize
from ..restore.results import Layer, Result
from ..restore.settings import Box
from ..restore.wording import VERDICTS, explanation, kind_of, kind_of_photo, looks_worn, riskiest_first
from .brush import MASKS
from .controls import PRINT
from .pictures import FACE_SIDE, box_of, image
from .settings import DemoSettings
from .state import State

_STEPS = {
    "photo": """<h2>How it works</h2><ol>
<li><b>Add a photo</b>, or pick an example. The faces are found and restored.</li>
<li><b>Look at the heatmap.</b> Where a photo has lost detail, any restorer has to guess. The bright areas
show where this one did.</li>
<li><b>Keep what rings true.</b> Untick a face to leave it alone, then download the result. Keep your original
too.</li></ol>""",
    "album": """<h2>A whole album</h2><ol>
<li><b>Add the photos.</b> All get the same settings, so try those on one photo first.</li>
<li><b>Restore them.</b> You may close this page meanwhile, and come back in the same browser.</li>
<li><b>Unpack the zip and open report.html.</b> It puts the doubtful faces first, so you need not check every
one.</li></ol>""",
    "audit": """<h2>Check another tool's result</h2><ol>
<li><b>Add the original, and what another tool made of it.</b> That may be larger, or cropped a little.</li>
<li><b>Look at the heatmap.</b> It is bright where the result is likely to be far from the real face.</li>
<li><b>Choose "Invented detail"</b> to see what the original does not explain.</li></ol>""",
}
WELCOME = {tab: f'<div class="welcome">{steps}</div>' for tab, steps in _STEPS.items()}

LAYERS: dict[Layer, str] = {
    "risk": "Risk of error",
    "invented": "Invented detail",
    "vacuity": "Lack of evidence (vacuity)",
    "dissonance": "Conflict (dissonance)",
}

_NO_FACE = (
    "No face was found in this photo. If there is one, try a lower face detection threshold under Advanced, "
    "or a scan cropped closer to it."
)


def note(text: str, tone: str = "fair", button: str = "") -> str:
    return f'<p class="note {tone}">{escape(text)}{button}</p>'


def small(text: str) -> str:
    return f'<p class="small">{escape(text)}</p>'


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def terms(limits: DemoSettings, local: bool) -> str:
    place = "stay on this computer" if local else "go to the computer that runs this page"
    return small(
        f"Your photos {place}. The demo deletes its copies after {counted(limits.keep_minutes, 'minute')} "
        f"unused, and when it stops. A photo may have up to {counted(limits.max_megapixels, 'megapixel')}, "
        f"{limits.max_upload_mb} MB and {counted(limits.max_faces, 'face')}."
    )


def summary(result: Result, found: int, auditing: bool) -> str:
    verdict = _verdict(result, found, "audited" if auditing else "restored") if found else note(_NO_FACE)
    if auditing or not (result.repairs or result.doubtful):
        return verdict
    marks = '<button data-go="place-0">Decide</button>' * bool(result.doubtful)
    tone = VERDICTS[kind_of_photo(result.record() | {"faces": []})].tone
    return verdict + note(result.summary, tone, marks)


def suggestion(needs: Sequence[str]) -> str:
    buttons = "".join(f' <button data-switch="{name}">{PRINT[name][0]}</button>' for name in needs)
    return note(looks_worn(needs), "plain", buttons) if needs else ""


def layer_legend(result: Result, state: State, layer: Layer, calibrated: bool) -> str:
    remark = ""
    if layer in ("vacuity", "dissonance"):
        remark = small("This is the model's own doubt, not a measure of error.")
        if not all(face.vacuity_trained for face in result.faces):
            remark = note(f"These are softmax weights: their {layer} is untrained.")
    return legend(layer, calibrated, state.opacity) + remark


def layer_choice(layers: Sequence[Layer], chosen: Layer) -> str:
    options = (f'<option value="{n}"{" selected" * (n == chosen)}>{LAYERS[n]}</option>' for n in layers)
    return f'Heatmap shows <select id="layer" name="layer">{"".join(options)}</select>'


def downloads(result: Result, format: str, auditing: bool) -> str:
    heatmap = action("file", "heatmap", "Download the heatmap")
    if auditing:
        return heatmap
    kind = f"{'lossless ' * (format != 'jpg')}{format.upper()}"
    size = small("The photo is a {} of {} × {} pixels.".format(kind, *result.picture.size))
    return action("file", "restored", "Download the restored photo", "primary") + heatmap + size


def command_needs(files: Sequence[str], masks: Mapping[str, str]) -> str:
    names = [*files, *masks.values()]
    buttons = (action("file", setting, f"Download the {MASKS[setting]} mask") for setting in masks)
    return (
        small(f"Run it in the folder that holds {' and '.join(names)}.") + "".join(buttons) if names else ""
    )


def action(verb: str, of: str, label: str, kind: str = "") -> str:
    """A button that asks the server to do something."""
    return f'<button id="{verb}-{of}" class="{kind}" data-do="{verb}" value="{of}">{label}</button>'


def gallery(
    result: Result,
    found: Sequence[Detection],
    layer: Layer,
    compared: tuple[int, str] | None,
    monitor: Monitor,
) -> str:
    """A card for every face. An audit's faces are not among those `found`, and cannot be unticked."""
    cards, xmp = dict[int, str](), provenance_xmp(result)
    for face in result.faces:
        monitor.advance("draw", len(cards), len(result.faces))
        number, strip = face.number, jpeg(face_strip(face, FACE_SIDE, [layer]), xmp=xmp)
        title, buttons, below = f"<b>Face {number}</b>", _way_back(number), ""
        if found:
            shown = compared is not None and compared[0] == number
            value, label = (
                ("null", "Hide the others") if shown else (box_of(face.box), "How else might it look?")
            )
            buttons += (
                f'<button id="others-{number}" data-edit="alternatives_of" value="{value}">{label}</button>'
            )
            title, below = _tick(number, face.box, True), compared[1] if compared and shown else ""
        cards[number] = (
            card(strip, [layer], face.record(), title) + f'<div class="row">{buttons}</div>{below}'
        )
    for number in range(len(found)) - cards.keys():
        crop = resize(
            crop_face(result.source.pixels, fit_alignment(found[number].landmarks)), (FACE_SIDE,) * 2
        )
        cards[number] = (
            f'<figure class="face skipped">{image(jpeg(crop), f"Face {number}")}</figure>'
            f"{_tick(number, found[number].box, False)}<p>{result.of_skipped(found[number].box)}</p>"
            f'<div class="row">{_way_back(number)}</div>'
        )
    key, named = (
        figures([face.record() for face in result.faces]),
        {f"card-{n}": cards[n] for n in sorted(cards)},
    )
    return section("Face by face", key, named) if cards else ""


def figures(faces: Sequence[Mapping[str, Any]]) -> str:
    graded = [face for face in faces if face["calibrated"]]
    return figures_note(True, any(face["likeness"] is not None for face in graded)) if graded else ""


def section(title: str, head: str, cards: Mapping[str, str], name: str = "faces") -> str:
    """`cards` are by their elements' ids."""
    framed = (f'<div class="card" id="{card}" tabindex="-1">{html}</div>' for card, html in cards.items())
    return f'<h2>{title}</h2>{head}<div id="{name}" class="cards">{"".join(framed)}</div>'


def card(strip: bytes, layers: Sequence[str], face: Mapping[str, Any], title: str) -> str:
    verdict, panes = VERDICTS[kind_of(face)], ["Before", "After", *map(str.title, layers)]
    return (
        f'<figure class="face" style="--panes:{len(panes)}">{image(strip, ", ".join(panes))}'
        f'<div class="captions">{"".join(f"<span>{pane}</span>" for pane in panes)}</div></figure>'
        f'<div class="row">{title}<span class="badge {verdict.tone}">{verdict.label}</span></div>'
        f"<p>{escape(explanation(face))}</p>{''.join(map(note, face['warnings']))}"
    )


def _verdict(result: Result, found: int, verb: str) -> str:
    changed = [face for face in result.faces if not face.untouched]
    text = f"{counted(found, 'face')} found, {len(changed)} {verb}."
    worst = min(changed, key=lambda face: riskiest_first(face.record()), default=None)
    if worst is None or not worst.calibrated:
        return note(f"{text} {UNCALIBRATED_NOTE}" if worst else text, "plain")
    who = "It is" if len(changed) == 1 else f"The least certain, face {worst.number}, is"
    verdict = VERDICTS[worst.grade]
    text = f"{text} {who} {worst.grade}. {verdict.advice}"
    if warned := sum(bool(face.warnings) for face in changed):
        # A warning says that the grade itself may be too kind.
        tone = "fair" if verdict.tone == "good" else verdict.tone
        return note(f"{text} See the warning{'s' * (warned > 1)} below.", tone)
    return note(text, verdict.tone)


def _tick(number: int, box: Box, ticked: bool) -> str:
    field = (
        f'<input type="checkbox" id="tick-{number}" name="tick" value="{box_of(box)}"{" checked" * ticked}>'
    )
    return f"<label>{field}Restore face {number}</label>"


def _way_back(number: int) -> str:
    return f'<button data-go="number-{number}" aria-label="Find face {number} on the photo">Find</button>'
