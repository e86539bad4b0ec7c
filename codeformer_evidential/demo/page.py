"""The whole page: three tabs that share one viewer and one settings panel.

Gradio lays it out and holds the settings. `desk.js` owns the state, and fills the slots from `routes`.
"""

import os
from pathlib import Path

import gradio as gr

from ..batch.report.page import asset
from ..batch.report.previews import jpeg, reduced
from ..core.files import shipped
from ..media import read_picture
from .api import add_api
from .controls import IN_THE_PAGE, add_controls
from .state import EXAMPLES
from .views import slots
from .workspace import Workspace


def _own(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


CSS = asset("common.css") + _own("demo.css")
HEAD = f"<script>{_own('desk.js')}{_own('viewer.js')}</script>"

_COLOURS = {
    "body_background_fill": "var(--paper)",
    "background_fill_primary": "var(--card)",
    "background_fill_secondary": "var(--paper)",
    "block_background_fill": "var(--card)",
    "border_color_primary": "var(--line)",
    "body_text_color": "var(--ink)",
    "body_text_color_subdued": "var(--quiet)",
    "block_title_text_color": "var(--ink)",
    "input_background_fill": "var(--paper)",
    "slider_color": "var(--accent)",
    "button_primary_background_fill": "var(--accent)",
    "button_primary_background_fill_hover": "color-mix(in srgb, var(--accent) 85%, var(--ink))",
    "button_secondary_background_fill": "var(--line)",
    "button_secondary_text_color": "var(--ink)",
    "button_primary_text_color": "var(--paper)",
}

THEME = gr.themes.Base(
    primary_hue="teal",
    secondary_hue="teal",
    neutral_hue="stone",
    radius_size="lg",
    font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],
    font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
).set(
    color_accent="var(--accent)",
    block_title_text_weight="600",
    **_COLOURS,
    **{f"{name}_dark": colour for name, colour in _COLOURS.items()},
)

_TITLE = "Evidential CodeFormer"
_TABS = {"photo": "One photo", "album": "Many photos", "audit": "Audit"}


def build_page(workspace: Workspace) -> gr.Blocks:
    analytics = os.environ.get("GRADIO_ANALYTICS_ENABLED") == "True"
    # Gradio's own examples would be re-encoded, and their copies swept away.
    examples = [
        (name, title, jpeg(reduced(read_picture(shipped("examples") / name), 160)))
        for name, title in EXAMPLES.items()
    ]
    parts = slots("page", examples=examples)
    with gr.Blocks(title=_TITLE, analytics_enabled=analytics, fill_width=True) as page:
        with gr.Column(elem_id="page"):
            _html(f'<h1>{_TITLE}</h1><p class="lead">Restore old faces, and see which parts are a guess.</p>')
            with gr.Column(elem_id="layout"):
                with gr.Tabs(elem_id="tabs") as tabs:
                    for name, label in _TABS.items():
                        with gr.Tab(label, id=name, render_children=True) as tab:
                            _html(f'<div class="choosers">{parts[name]}</div>')
                        tab.select(None, js=f"() => desk.select('{name}')", **IN_THE_PAGE)
                _html(parts["status"])
                # On a phone, the stage stays in view for as long as the rest of this column does.
                with gr.Column(elem_id="bench"):
                    _html(parts["stage"], "stage")
                    _html(parts["below"], "tools")
                    with gr.Column(elem_id="settings", min_width=0):
                        add_controls(workspace, page)
                        _html(parts["command"], "command")
                _html('<div data-slot="details"></div>', "details")
        reopen = "() => ({ __type__: 'update', selected: desk.state.tab })"
        page.load(None, None, tabs, js=reopen, **IN_THE_PAGE)
        add_api(workspace)
    return page


def _html(markup: str, name: str | None = None) -> None:
    gr.HTML(markup, js_on_load="desk.draw()", apply_default_css=False, elem_id=name)
