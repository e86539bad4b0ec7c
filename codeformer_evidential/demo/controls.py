"""The settings panel, made from the same definitions as the command line's flags."""

import json
from dataclasses import asdict
from typing import Any

import gradio as gr
from gradio.components import Component

from ..batch import OutputSettings
from ..core.errors import SettingsError
from ..core.options import options_of
from ..core.print_size import PRINT_DPI
from ..restore.settings import REPAIRS, Settings
from .state import State
from .workspace import Choices, Workspace

_FACES = {
    "fidelity_weight": ("Fidelity", "Higher stays closer to your photo. Lower is cleaner, but guesses more."),
    "strength": ("Strength", "Lower it for a gentler touch. At 0 the faces stay as they are."),
    "upscale": ("Scale", "How many times larger the saved photo is."),
}

PRINT = {
    "auto": ("Repair what it needs", "Follow the advice for each photo. A sound one is left alone."),
    "fading": ("Repair fading", "Bring back contrast and colour."),
    "fading_strength": ("Fading strength", "Lower it to keep some of the print's age."),
    "tone": ("Tone", "Keep a sepia or tinted print's tone, make it neutral grey, or treat it as colour."),
    "scratches": ("Fill dust and scratches", "What is filled in is a guess. The brush corrects it."),
    "scratch_sensitivity": ("Sensitivity", "Higher fills fainter marks, and more that are none."),
    "grain": ("Remove grain", "Also JPEG blocks and printing dots."),
    "grain_strength": ("Grain strength", "Lower it to keep some grain."),
}

_DELIVERY = {
    "print_size": ("Print size", "Such as 15x10cm or 6x4in, in place of the scale. The photo fits inside."),
    "dpi": ("Pixels per inch", "Of that print."),
    "format": ("Format", "png and tiff keep 16 bits. Only jpg is lossy."),
    "proof": ("Proofs", "For many photos: a PDF page of each for the client, in the zip."),
}

_ADVANCED = {
    "cautious": ("Cautious", "Fade back to your photo where the risk is high."),
    "keep_colour": ("Keep colours", "Take the colour of eyes and lips from your photo."),
    "keep_sharp": ("Keep sharp faces", "Leave alone what is sharp already."),
    "monochrome": ("Black-and-white or sepia", "Keep the faces in the photo's own tone."),
}

_CODES = {
    "top_t": ("Top-t", "Where the model is unsure, it mixes this many of its best guesses. 1 never mixes."),
    "vacuity_threshold": ("Vacuity threshold", "How unsure it must be to mix. 0 mixes everywhere, 1 never."),
}

_SEARCH = {"min_score": ("Face detection threshold", "Lower it if a face is missed.")}
_CONTROLS = _FACES | PRINT | _DELIVERY | _ADVANCED | _CODES | _SEARCH
SWITCHES = "auto", *REPAIRS
SETTINGS = "repair", *(name for name in _CONTROLS if name in options_of(Settings))
"""The fields of `Settings` that the panel decides."""

IN_THE_PAGE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "multiple"}


class FieldError(SettingsError):
    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__(" ".join(faults.values()))
        self.faults = faults


def add_controls(workspace: Workspace, page: gr.Blocks) -> None:
    """Lay the panel out. Its listeners run in the browser, and only tell the page's state what it holds."""
    usual = {name: panel(workspace, workspace.choices(name)) for name in workspace.restorers}
    parts: dict[str, Any] = {}

    def add(group: dict[str, tuple[str, str]]) -> None:
        first = usual[workspace.first_weights]
        parts.update({name: _control(name, first[name], *words) for name, words in group.items()})

    with gr.Column(elem_classes="not-audit", min_width=0):
        add(_FACES)
        add(PRINT)
        with gr.Accordion("Delivery", open=False):
            add(_DELIVERY)
    with gr.Accordion("Advanced", open=False):
        with gr.Column(elem_classes="not-audit", min_width=0):
            add(_CODES | _ADVANCED)
        add(_SEARCH)
        info = "To offer others, start the demo with --also-weights."
        parts["weights"] = gr.Radio(list(usual), value=workspace.first_weights, label="Weights", info=info)
    names, every = json.dumps(list(parts)), list(parts.values())
    gr.on([part.change for part in every], None, every, js=f"(...v) => desk.set({names}, v)", **IN_THE_PAGE)
    refill = gr.Button(visible="hidden", elem_id="refill").click
    fill = f"(...v) => desk.open({names}, v, {json.dumps(list(usual))})"
    gr.on([page.load, refill], None, every, every, js=fill, **IN_THE_PAGE)
    # These two hardly show at a high fidelity, so they bring up the view in which they do.
    gr.on([parts[name].input for name in _CODES], None, js="() => desk.show('codes')", **IN_THE_PAGE)
    following = ["fidelity_weight", *_CODES]
    defaults = json.dumps({weights: [own[name] for name in following] for weights, own in usual.items()})
    outputs = [parts[name] for name in following]
    parts["weights"].input(None, parts["weights"], outputs, js=f"(w) => ({defaults})[w]", **IN_THE_PAGE)


def read_controls(workspace: Workspace, state: State) -> Choices:
    """A wrong value is refused by its label."""
    held, faults = state.controls, {}
    values = {name: held[name] for name in (_SEARCH if state.tab == "audit" else _CONTROLS) if name in held}
    repair = ",".join(name for name in SWITCHES if values.pop(name, False))
    for name, value in values.items():
        try:
            workspace.choices(**{name: "" if value is None else value})
        except SettingsError as error:
            faults[name] = f"{_CONTROLS[name][0]} must be {str(error).rpartition(' must be ')[2]}"
    if faults:
        raise FieldError(faults)
    values["dpi"] = values.get("dpi") if values.get("print_size") else None
    return workspace.choices(held.get("weights"), repair=repair, **values)


def in_words(workspace: Workspace, choices: Choices) -> str:
    """What differs from the usual settings, by the panel's labels."""
    usual, own = (panel(workspace, each) for each in (workspace.choices(choices.weights), choices))
    words = (
        f"“{_CONTROLS[name][0]}” {('off', 'on')[value] if isinstance(value, bool) else value}"
        for name, value in own.items()
        if value != usual[name]
    )
    return ", ".join(words) or "the usual settings"


def panel(workspace: Workspace, choices: Choices) -> dict[str, Any]:
    """What the controls hold for these choices."""
    settings = workspace.restorers[choices.weights].resolve(choices.settings)
    values = asdict(settings) | asdict(choices.saving) | {"dpi": settings.dpi or PRINT_DPI}
    return {name: values.get(name, name in settings.repairs) for name in _CONTROLS}


def _control(name: str, value: Any, label: str, hint: str) -> Component:
    shared = {"value": value, "label": label, "info": hint, "elem_id": name}
    if isinstance(value, bool):
        return gr.Checkbox(**shared)
    option = (options_of(Settings) | options_of(OutputSettings))[name]
    if choices := ("png", "tiff", "jpg", "webp", "tiff,jpg") if name == "format" else option.choices:
        return gr.Radio(choices, **shared)
    if isinstance(value, str):
        return gr.Textbox(max_lines=1, **shared)
    if option.kind is int or option.low is None or option.high is None:
        return gr.Number(minimum=option.low, **shared)
    return gr.Slider(option.low, option.high, step=0.01 if option.high == 1 else 0.25, buttons=[], **shared)
