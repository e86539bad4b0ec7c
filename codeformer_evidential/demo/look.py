"""The page's style and script. Colours and fonts are those of the report, and none come from the web."""

from pathlib import Path

import gradio as gr

from ..batch.report.page import asset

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
