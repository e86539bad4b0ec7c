"""The settings panel, made from the same definitions as the command line's flags."""

import json
from dataclasses import asdict, replace
from typing import Any

import gradio as gr
from gradio.components import Component

from ..core.errors import SettingsError
from ..core.options import options_of
from ..restore.settings import REPAIRS, Settings
from .state import State
from .workspace import Choices, Workspace

_FACES = {
    "fidelity_weight": ("Fidelity", "Higher stays closer to your photo. Lower is cleaner, but guesses more."),
    "strength": ("Strength", "Lower it for a gentler touch. At 0 the faces stay as they are."),
    "upscale": ("Scale", "How many times larger the saved photo is."),
}

PRINT = {
    "fading": ("Repair fading", "Bring back contrast and colour."),
    "scratches": ("Fill dust and scratches", "What is filled in is a guess. The brush corrects it."),
    "grain": ("Remove grain", "Also JPEG blocks and printing dots."),
}

_ADVANCED = {
    "cautious": ("Cautious", "Fade back to your photo where the risk is high."),
    "keep_colour": ("Keep colours", "Take the colour of eyes and lips from your photo."),
    "keep_sharp": ("Keep sharp faces", "Leave alone what is sharp already."),
    "monochrome": ("Black-and-white or sepia", "Keep the faces in the photo's own tone."),
}

_CODES = {
    "top_t": ("Top-t", "Where the model is unsure, it mixes this many of its best guesses. 1 never mixes."),
    "vacuity_threshold": (
        "Vacuity threshold",
        "How unsure it must be to mix. 0 mixes everywhere, 1 nowhere.",
    ),
}

_SEARCH = {"min_score": ("Face detection threshold", "Lower it if a face is missed.")}
_SETTINGS = _FACES | _ADVANCED | _CODES | _SEARCH
IN_THE_PAGE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "multiple"}


class FieldError(SettingsError):
    def __init__(self, faults: dict[str, str]) -> None:
        super().__init__(" ".join(faults.values()))
        self.faults = faults


def add_controls(workspace: Workspace, page: gr.Blocks) -> None:
    """Lay the panel out. Its listeners run in the browser, and only tell the page's state what it holds."""
    usual = {name: asdict(restorer.resolve(Settings())) for name, restorer in workspace.restorers.items()}
    parts: dict[str, Any] = {}

    def add(group: dict[str, tuple[str, str]]) -> None:
        first = usual[workspace.first_weights]
        parts.update({name: _control(name, first.get(name, False), *words) for name, words in group.items()})

    with gr.Column(elem_classes="not-audit", min_width=0):
        add(_FACES)
        add(PRINT)
    with gr.Accordion("Advanced", open=False):
        with gr.Column(elem_classes="not-audit", min_width=0):
            add(_CODES | _ADVANCED)
        add(_SEARCH)
        info = "To offer others, start the demo with --also-weights."
        parts["weights"] = gr.Radio(list(usual), value=workspace.first_weights, label="Weights", info=info)
    names, every = json.dumps(list(parts)), list(parts.values())
    gr.on([part.change for part in every], None, every, js=f"(...v) => desk.set({names}, v)", **IN_THE_PAGE)
    offered = json.dumps(list(usual))
    page.load(None, every, every, js=f"(...v) => desk.open({names}, v, {offered})", **IN_THE_PAGE)
    # These two hardly show at a high fidelity, so they bring up the view in which they do.
    gr.on([parts[name].input for name in _CODES], None, js="() => desk.show('codes')", **IN_THE_PAGE)
    following = [name for name in _SETTINGS if getattr(Settings(), name) is None]
    defaults = json.dumps({weights: [own[name] for name in following] for weights, own in usual.items()})
    outputs = [parts[name] for name in following]
    parts["weights"].input(None, parts["weights"], outputs, js=f"(w) => ({defaults})[w]", **IN_THE_PAGE)


def read_controls(workspace: Workspace, state: State) -> Choices:
    """A wrong value is refused by its label."""
    held, faults = state.controls, {}
    values = {name: held[name] for name in (_SEARCH if state.tab == "audit" else _SETTINGS) if name in held}
    for name, value in values.items():
        try:
            replace(options_of(Settings)[name], optional=False).check(value)
        except SettingsError as error:
            faults[name] = f"{_SETTINGS[name][0]} must be {str(error).rpartition(' must be ')[2]}"
    if faults:
        raise FieldError(faults)
    repair = ",".join(name for name in REPAIRS if held.get(name) and state.tab != "audit")
    return workspace.choices(held.get("weights"), repair=repair, **values)


def _control(name: str, value: Any, label: str, hint: str) -> Component:
    shared = {"value": value, "label": label, "info": hint, "elem_id": name}
    if isinstance(value, bool):
        return gr.Checkbox(**shared)
    option = options_of(Settings)[name]
    if option.choices:
        return gr.Radio(option.choices, **shared)
    if option.low is None or option.high is None:
        return gr.Number(minimum=option.low, **shared)
    return gr.Slider(option.low, option.high, step=0.01 if option.high == 1 else 0.25, buttons=[], **shared)
