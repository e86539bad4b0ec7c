"""The `/restore` route. Its parameters' names and order are public."""

from typing import Any

import gradio as gr

from ..media import Picture
from ..restore.heatmaps import photo_heatmap
from .events import RESTORING, telling_the_visitor
from .workspace import Workspace


def add_api(workspace: Workspace) -> None:
    def restore(
        photo: Any,
        fidelity_weight: float | None = None,
        upscale: float | None = None,
        strength: float | None = None,
        top_t: int | None = None,
        vacuity_threshold: float | None = None,
        skip_faces: str | None = None,
        weights: str | None = None,
    ) -> tuple[str, str, list[dict[str, Any]]]:
        """Restore a photo. Returns the result and its heatmap as PNG files, and a record of each face."""
        with telling_the_visitor():
            choices = workspace.choices(
                weights,
                fidelity_weight=fidelity_weight,
                upscale=upscale,
                strength=strength,
                top_t=top_t,
                vacuity_threshold=vacuity_threshold,
                skip_faces=skip_faces,
            )
            upload = workspace.scratch.uploaded(photo)
            result = workspace.restore(upload, choices)[1]
            return (
                workspace.keep_png(upload, "restored", result.picture),
                workspace.keep_png(upload, "heatmap", Picture(photo_heatmap(result))),
                [face.record() for face in result.faces],
            )

    with gr.Column(visible=False):
        numbers = "Fidelity", "Scale", "Strength", "Top-t", "Vacuity threshold"
        inputs = [
            gr.File(label="Photo"),
            *(gr.Number(None, label=label) for label in numbers),
            *(gr.Textbox(None, label=label) for label in ("Faces to skip", "Weights")),
        ]
        outputs = [gr.File(label="Result"), gr.File(label="Heatmap"), gr.JSON(label="Faces")]
        gr.Button().click(restore, inputs, outputs, api_name="restore", **RESTORING)
