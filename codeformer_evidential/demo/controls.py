"""The settings panel, made from the same definitions as the command line's flags."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import gradio as gr
from gradio.components import Component

from ..core.options import as_flags, options_of
from ..restore.settings import Settings
from .workspace import Choices, Workspace

Values = Mapping[Component, Any]
"""What a listener with a set of inputs is given."""

_UP_FRONT = {
    "fidelity_weight": ("Fidelity", "Higher stays closer to your photo. Lower is cleaner, but guesses more."),
    "strength": ("Strength", "Lower it for a gentler touch. At 0 the faces stay as they are."),
    "upscale": ("Scale", "How many times larger the saved photo is."),
}

_ADVANCED = {
    "cautious": "Cautious",
    "keep_colour": "Keep colours",
    "keep_sharp": "Keep sharp faces",
    "monochrome": "Black-and-white or sepia",
    "min_score": "Face detection threshold",
    "top_t": "Top-t",
    "vacuity_threshold": "Vacuity threshold",
}


class Controls:
    """Creating it lays the panel out."""

    def __init__(self, workspace: Workspace) -> None:
        self._studio = workspace
        usual = asdict(workspace.restorers[workspace.first_weights].resolve(Settings()))
        self.by_name: dict[str, Any] = {
            name: _control(name, usual[name], *words) for name, words in _UP_FRONT.items()
        }
        with gr.Accordion("Advanced", open=False):
            self.by_name |= {name: _control(name, usual[name], label) for name, label in _ADVANCED.items()}
            self.by_name["weights"] = weights = gr.Dropdown(
                list(workspace.restorers),
                label="Weights",
                info="To offer others, start the demo with --also-weights.",
                filterable=False,
            )
        following = [name for name in self.by_name if name != "weights" and getattr(Settings(), name) is None]
        weights.input(
            lambda name: [getattr(workspace.restorers[name].defaults, setting) for setting in following],
            weights,
            [self.by_name[name] for name in following],
            api_visibility="private",
        )

    def read(self, values: Values, **more: Any) -> Choices:
        return self._studio.choices(**{name: values[part] for name, part in self.by_name.items()}, **more)


def command(workspace: Workspace, choices: Choices, source: str) -> str:
    """What to type in a POSIX shell for the same result."""
    model = replace(workspace.restorers[choices.weights].model_settings, weights=choices.weights)
    files = shlex.join(["-i", f"./{source}" if source.startswith(("-", "~")) else source, "-o", "results"])
    words = "codeformer-evidential restore", files, as_flags(choices.settings), as_flags(model)
    return " ".join(filter(None, words))


def _control(name: str, value: Any, label: str, hint: str | None = None) -> Component:
    option = options_of(Settings)[name]
    shared = {"value": value, "label": label, "info": hint or option.help.partition(" Default:")[0]}
    if option.kind is bool:
        return gr.Checkbox(**shared)
    if option.choices:
        return gr.Radio(option.choices, **shared)
    if option.low is None or option.high is None:
        return gr.Number(minimum=option.low, precision=0, **shared)
    return gr.Slider(option.low, option.high, step=1 if option.kind is int else 0.01, **shared)
