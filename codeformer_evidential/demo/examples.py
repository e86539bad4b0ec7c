"""The example pictures. Gradio's own would be re-encoded, and their copies swept away."""

import gradio as gr

from ..batch.report.previews import jpeg, reduced
from ..core.files import shipped
from ..media import read_picture
from .events import AT_ONCE, telling_the_visitor
from .scratch import Scratch
from .views import image

_EXAMPLES = {
    "grace-hopper.jpg": "Grace Hopper (US Navy)",
    "eileen-collins-sepia.jpg": "Eileen Collins (NASA)",
}

_PICK = """element.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) trigger("submit", { number: Number(button.value) });
});"""


def add_examples(scratch: Scratch, photo: gr.File) -> None:
    files = [shipped("examples") / name for name in _EXAMPLES]
    thumbnails = [jpeg(reduced(read_picture(file), 160)) for file in files]
    buttons = (
        f'<button value="{number}" title="{title}">{image(thumbnails[number], title)}</button>'
        for number, title in enumerate(_EXAMPLES.values())
    )
    caption = '<p class="small">Or try an example: public-domain portraits, damaged on purpose.</p>'
    row = gr.HTML("".join(buttons) + caption, js_on_load=_PICK, elem_id="examples")

    def pick(event: gr.EventData) -> str:
        with telling_the_visitor():
            return scratch.keep(files[event.number].name, files[event.number].read_bytes())

    row.submit(pick, None, photo, **AT_ONCE)
