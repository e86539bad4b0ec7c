"""The whole page: two tabs that share one settings panel."""

import os
from pathlib import Path
from typing import Any

import gradio as gr

from ..batch.report.page import asset
from ..core.errors import SettingsError
from .api import add_api
from .controls import Controls, Values, command
from .events import AT_ONCE
from .many_photos import ManyPhotos
from .one_photo import OnePhoto
from .workspace import Workspace

CSS = asset("common.css") + Path(__file__).with_name("demo.css").read_text(encoding="utf-8")
HEAD = f"<script>{Path(__file__).with_name('demo.js').read_text(encoding='utf-8')}</script>"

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


def build_page(workspace: Workspace) -> gr.Blocks:
    analytics = os.environ.get("GRADIO_ANALYTICS_ENABLED") == "True"
    with gr.Blocks(title=_TITLE, analytics_enabled=analytics, fill_width=True) as page:
        with gr.Column(elem_id="page"):
            gr.HTML(
                f'<h1>{_TITLE}</h1><p class="lead">Restore old faces, and see which parts are a guess.</p>'
            )
            # On a phone the settings come right below the picture, and the long lists after them.
            with gr.Column(elem_id="layout"):
                with gr.Tabs(elem_id="tabs"):
                    with gr.Tab("One photo") as one_tab:
                        one = OnePhoto(workspace)
                    with gr.Tab("Many photos") as many_tab:
                        many = ManyPhotos(workspace)
                with gr.Column(elem_id="settings", min_width=0):
                    controls = Controls(workspace)
                    line = gr.Textbox(
                        command(workspace, workspace.choices(), "photo.jpg"),
                        label="The same on the command line",
                        buttons=["copy"],
                        interactive=False,
                        lines=2,
                        elem_id="command",
                    )
                    gr.HTML(f'<p class="small">{_terms(workspace)}</p>')
                with gr.Column(elem_id="details"):
                    with gr.Column() as one_details:
                        one.finish(controls)
                    with gr.Column(visible=False) as many_details:
                        many.finish(controls, page)
        add_api(workspace)
        in_many = gr.Checkbox(visible=False)
        for tab in one_tab, many_tab:
            tab.select(
                lambda on=tab is many_tab: (on, gr.update(visible=not on), gr.update(visible=on)),
                None,
                [in_many, one_details, many_details],
                **AT_ONCE,
            )

        def write_command(values: Values) -> str:
            photo, skipped = values[one.photo], "" if values[in_many] else values[one.skipped]
            source = "photos" if values[in_many] else photo["orig_name"] if photo else "photo.jpg"
            try:
                return command(workspace, controls.read(values, skip_faces=skipped), source)
            except SettingsError as error:
                return f"# {error}"

        parts: set[Any] = {in_many, one.photo, one.skipped, *controls.by_name.values()}
        gr.on(
            [part.change for part in parts], write_command, parts, line, trigger_mode="always_last", **AT_ONCE
        )
    return page


def _terms(workspace: Workspace) -> str:
    limits = workspace.limits
    place = "go to the computer that runs this page" if limits.share else "stay on this computer"
    return (
        f"Your photos {place}. The demo deletes its copies after {limits.keep_minutes:g} minutes unused, "
        f"and when it stops. A photo may have up to {limits.max_megapixels:g} megapixels, "
        f"{limits.max_upload_mb} MB and {limits.max_faces} faces."
    )
