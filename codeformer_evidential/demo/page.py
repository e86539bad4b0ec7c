"""The whole page: three tabs that share one viewer and one settings panel.

Gradio lays it out and holds the settings. `desk.js` owns the state, and fills each `data-slot` from `routes`.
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
from .pictures import image
from .state import EXAMPLES
from .views import small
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

_STATUS = """<div id="status"><p id="notice" class="note bad" role="alert" hidden></p>
<div id="waiting" hidden><span role="status"></span><progress aria-label="Progress"></progress></div></div>
<div data-slot="sign"></div><div id="message" data-slot="message" role="status"></div>"""

_COMMAND = """<div><label for="line">The same on the command line</label><button data-copy>Copy</button>
<textarea id="line" rows="4" readonly placeholder="It follows the picture."></textarea>
<div data-slot="needs"></div></div>"""


def build_page(workspace: Workspace) -> gr.Blocks:
    analytics = os.environ.get("GRADIO_ANALYTICS_ENABLED") == "True"
    choosers = {
        "photo": (
            "One photo",
            _chooser("photo", "Your photo", "a photo, with its recipe if it has one,") + _examples(),
        ),
        "album": ("Many photos", _chooser("photos", "Your photos", "files") + '<div data-slot="tray"></div>'),
        "audit": ("Audit", _chooser("before", "The original") + _chooser("after", "Another tool's result")),
    }
    with gr.Blocks(title=_TITLE, analytics_enabled=analytics, fill_width=True) as page:
        with gr.Column(elem_id="page"):
            _html(f'<h1>{_TITLE}</h1><p class="lead">Restore old faces, and see which parts are a guess.</p>')
            with gr.Column(elem_id="layout"):
                with gr.Tabs(elem_id="tabs") as tabs:
                    for name, (label, chooser) in choosers.items():
                        with gr.Tab(label, id=name, render_children=True) as tab:
                            _html(f'<div class="choosers">{chooser}</div>')
                        tab.select(None, js=f"() => desk.select('{name}')", **IN_THE_PAGE)
                _html(_STATUS)
                # On a phone, the stage stays in view for as long as the rest of this column does.
                with gr.Column(elem_id="bench"):
                    _html(_own("stage.html"), "stage")
                    _html(_own("tools.html"), "tools")
                    with gr.Column(elem_id="settings", min_width=0):
                        add_controls(workspace, page)
                        _html(_COMMAND, "command")
                        _html('<div data-slot="terms"></div>')
                _html('<div data-slot="details"></div>', "details")
        page.load(
            None, None, tabs, js="() => ({ __type__: 'update', selected: desk.state.tab })", **IN_THE_PAGE
        )
        add_api(workspace)
    return page


def _html(markup: str, name: str | None = None) -> None:
    gr.HTML(markup, js_on_load="desk.draw()", apply_default_css=False, elem_id=name)


def _chooser(name: str, label: str, several: str = "") -> str:
    return (
        f'<label class="chooser" id="{name}"><input type="file" name="{name}" {"multiple" * bool(several)}>'
        f'<span><b>{label}</b> <span class="name" data-name="{name}"></span></span>'
        f"<small>Drop {several or 'a file'} here, or click to choose</small></label>"
    )


def _examples() -> str:
    """Gradio's own would be re-encoded, and their copies swept away."""
    buttons = (
        f'<button data-example="{name}" title="{title}">'
        f"{image(jpeg(reduced(read_picture(shipped('examples') / name), 160)), title)}</button>"
        for name, title in EXAMPLES.items()
    )
    caption = small("Or try an example: public-domain portraits, damaged on purpose.")
    return f'<div id="examples">{"".join(buttons)}{caption}</div>'
