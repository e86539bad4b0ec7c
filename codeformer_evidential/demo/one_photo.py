"""One photo: what is shown of it, and what each control does."""

from dataclasses import replace
from typing import Any

import cv2
import gradio as gr

from ..batch.report.previews import jpeg, reduced, rgb_profile
from ..batch.report.wording import legend
from ..core.errors import CodeFormerError
from ..media import Picture
from ..media.picture import resize
from ..restore.caching import OpenPhoto
from ..restore.heatmaps import OPACITY, photo_heatmap
from ..restore.results import Layer, Result
from ..restore.settings import face_numbers
from . import views
from .controls import Controls, Values
from .events import AT_ONCE, PRIVATE, RESTORING, telling_the_visitor
from .examples import add_examples
from .scratch import Upload
from .workspace import Workspace

SHOWN_SIDE = 1600
ALTERNATIVES = 4

_LAYERS = [
    ("Risk of error", "risk"),
    ("Lack of evidence (vacuity)", "vacuity"),
    ("Conflict (dissonance)", "dissonance"),
]

_FACE_EVENTS = """
element.addEventListener("change", ({ target }) => {
  trigger("input", { number: Number(target.value), ticked: target.checked });
});
element.addEventListener("click", ({ target }) => {
  if (target.matches("button")) trigger("submit", { number: Number(target.value) });
});
"""

_SAVE = """(file) => {
  Object.assign(document.createElement("a"), { href: file.url, download: file.orig_name }).click();
}"""


class OnePhoto:
    """Creating it lays out the tab. `finish` lays out the faces below, and connects everything."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.photo = gr.File(label="Your photo", elem_id="photo")
        add_examples(workspace.scratch, self.photo)
        self.message = gr.HTML(views.WELCOME, elem_id="message")
        with gr.Row(visible=False) as self.results:
            shown: dict[str, Any] = {"interactive": False, "buttons": ["fullscreen"]}
            with gr.Column(min_width=300):
                self.comparison = gr.ImageSlider(label="Before and after", elem_id="comparison", **shown)
                self.save_photo = gr.Button("Download the restored photo", variant="primary")
                self.save_heatmap = gr.Button("Download the heatmap")
                self.size = gr.HTML()
            with gr.Column(min_width=300):
                self.heatmap = gr.Image(label="Where it guessed", elem_id="heatmap", **shown)
                self.legend = gr.HTML(elem_id="legend")
                with gr.Row():
                    self.layer = gr.Dropdown(_LAYERS, label="Heatmap shows", filterable=False, min_width=220)
                    self.opacity = gr.Slider(0, 1, OPACITY, step=0.05, label="Opacity", min_width=180)

    def finish(self, controls: Controls) -> None:
        self.controls = controls
        self.faces = gr.HTML(js_on_load=_FACE_EVENTS, elem_id="faces")
        self.skipped = gr.Textbox("", visible=False)
        inputs: set[Any] = {self.photo, self.skipped, self.layer, self.opacity, *controls.by_name.values()}
        event: dict[str, Any] = RESTORING | PRIVATE | {"show_progress": "minimal"}
        # One listener for every control, so that an older picture never overtakes a newer one.
        gr.on(
            [part.change for part in inputs],
            self.show,
            inputs,
            [self.message, self.results, self.comparison, self.heatmap, self.legend, self.size, self.faces],
            trigger_mode="always_last",
            show_progress_on=self.message,
            **event,
        )
        renumbering = [self.photo.change, controls.by_name["min_score"].change]
        gr.on(renumbering, None, None, self.skipped, js="() => ''", **PRIVATE)
        self.faces.input(_toggled, self.skipped, self.skipped, trigger_mode="multiple", **AT_ONCE)
        self.faces.submit(self.show_alternatives, inputs, self.faces, **event)
        # A large PNG takes longer than the restoration, so it is made only when it is asked for.
        file = gr.File(visible=False)
        for button, save in ((self.save_photo, self.photo_file), (self.save_heatmap, self.heatmap_file)):
            saved = button.click(save, inputs, file, show_progress_on=self.size, **event)
            saved.success(None, file, js=_SAVE, **PRIVATE)

    def show(self, values: Values) -> dict[Any, Any]:
        if not values[self.photo]:
            return self._only(views.WELCOME)
        try:
            _, photo, result = self._restored(values)
            detections = photo.detections(result.settings)
            if not detections:
                return self._only(views.note(views.NO_FACE))
            return self._pictures(result, photo.calibrated, *self._look(values)) | {
                self.message: views.summary(result, len(detections)),
                self.results: gr.update(visible=True),
                self.faces: views.gallery(result, detections),
            }
        except CodeFormerError as error:
            return self._only(views.note(f"This photo could not be restored. {error}", "bad"))

    def show_alternatives(self, values: Values, event: gr.EventData) -> str:
        with telling_the_visitor():
            _, photo, result = self._restored(values)
            only: dict[str, Any] = {"only_faces": str(event.number), "skip_faces": "", "upscale": 1}
            drawn = photo.restore(replace(result.settings, alternatives=ALTERNATIVES, **only))
        return views.gallery(result, photo.detections(result.settings), *drawn.faces)

    def photo_file(self, values: Values) -> str:
        with telling_the_visitor():
            upload, _, result = self._restored(values)
            return self.workspace.keep_png(upload, "restored", result.picture)

    def heatmap_file(self, values: Values) -> str:
        with telling_the_visitor():
            upload, _, result = self._restored(values)
            return self.workspace.keep_png(
                upload, "heatmap", Picture(photo_heatmap(result, *self._look(values)))
            )

    def _restored(self, values: Values) -> tuple[Upload, OpenPhoto, Result]:
        upload = self.workspace.scratch.uploaded(values[self.photo])
        choices = self.controls.read(values, skip_faces=values[self.skipped])
        return upload, *self.workspace.restore(upload, choices)

    def _look(self, values: Values) -> tuple[Layer, float]:
        """The opacity's number box lets anything be typed."""
        return values[self.layer], min(max(values[self.opacity] or 0, 0), 1)

    def _pictures(self, result: Result, calibrated: bool, layer: Layer, opacity: float) -> dict[Any, Any]:
        after = reduced(result.picture, SHOWN_SIDE)
        before = resize(reduced(result.source, SHOWN_SIDE), after.shape[1::-1], cv2.INTER_CUBIC)
        heatmap = photo_heatmap(result, layer, opacity, legend=False, max_side=SHOWN_SIDE)
        keep, profile = self.workspace.scratch.keep, rgb_profile(result.source)
        return {
            self.comparison: (
                keep("before.jpg", jpeg(before, profile)),
                keep("after.jpg", jpeg(after, profile)),
            ),
            self.heatmap: keep("heatmap.jpg", jpeg(heatmap)),
            self.legend: legend(layer, calibrated, opacity) + views.layer_note(result, layer),
            self.size: '<p class="small">The photo is a lossless PNG of {} × {} pixels.</p>'.format(
                *result.picture.size
            ),
        }

    def _only(self, message: str) -> dict[Any, Any]:
        return {self.message: message, self.results: gr.update(visible=False), self.faces: ""}


def _toggled(skipped: str, event: gr.EventData) -> str:
    """The other boxes are not read: while a restoration runs, they may show an older choice."""
    others = face_numbers("skip_faces", skipped) - {event.number}
    return ",".join(map(str, sorted(others if event.ticked else others | {event.number})))
