"""Many photos: the tab, its progress and its Stop button."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import gradio as gr

from ..core.errors import CodeFormerError
from . import views
from .album import Album, StoppedError, restore_album
from .controls import Controls, Values
from .events import AT_ONCE, PRIVATE
from .workspace import Workspace


@dataclass(slots=True)
class _Job:
    total: int
    done: int = 0
    stop: threading.Event = field(default_factory=threading.Event)


class ManyPhotos:
    """Creating it lays out the tab. `finish` lays out the faces below, and connects everything."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._jobs: dict[str | None, _Job] = {}
        self.photos = gr.File(label="Your photos", file_count="multiple", elem_id="photos", height=240)
        with gr.Row():
            self.start = gr.Button("Restore them all", variant="primary")
            self.stop = gr.Button("Stop, and keep what is done", visible=False)
        self.message = gr.HTML(views.WELCOME_MANY, elem_id="outcome")
        self.download = gr.DownloadButton("Download everything as a zip", variant="primary", visible=False)

    def finish(self, controls: Controls, page: gr.Blocks) -> None:
        self.controls = controls
        self.faces = gr.HTML(elem_id="doubtful")
        self.start.click(
            self.run,
            {self.photos, *controls.by_name.values()},
            [self.start, self.stop, self.message, self.download, self.faces],
            preprocess=False,
            show_progress="hidden",
            concurrency_limit=8,
            **PRIVATE,
        )
        self.stop.click(self.ask_to_stop, **AT_ONCE)
        page.unload(self.ask_to_stop)

    def run(self, values: Values, request: gr.Request) -> Iterator[dict[Any, Any]]:
        job = self._jobs[request.session_hash] = _Job(len(values[self.photos] or ()))
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(self._restore, values, job)
            try:
                while not wait([working], timeout=0.25).done:
                    yield self._state(views.progress(job.done, job.total, job.stop.is_set()), running=True)
            finally:
                job.stop.set()
                self._jobs.pop(request.session_hash, None)
        try:
            album = working.result()
        except CodeFormerError as error:
            yield self._state(views.note(str(error), "bad"))
        else:
            yield self._state(views.album_summary(album, self.workspace.limits.keep_minutes)) | {
                self.download: gr.update(value=album.archive, visible=True),
                self.faces: views.album_gallery(album),
            }

    def ask_to_stop(self, request: gr.Request) -> None:
        if job := self._jobs.get(request.session_hash):
            job.stop.set()

    def _restore(self, values: Values, job: _Job) -> Album:
        def progress(done: int, total: int) -> None:
            job.done, job.total = done, total
            if job.stop.is_set() or self.workspace.scratch.closing.is_set():
                raise StoppedError

        uploads = [self.workspace.scratch.uploaded(sent) for sent in values[self.photos] or [None]]
        return restore_album(self.workspace, uploads, self.controls.read(values), progress)

    def _state(self, message: str, running: bool = False) -> dict[Any, Any]:
        return {
            self.start: gr.update(visible=not running),
            self.stop: gr.update(visible=running),
            self.message: message,
            self.download: gr.update(visible=False),
            self.faces: "",
        }
