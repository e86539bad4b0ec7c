"""The `/restore` route. Its parameters' names and order are public."""

import inspect
import os
from collections.abc import Awaitable, Callable
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import HTTPException, Request
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from ..core.errors import CodeFormerError, InputError, SettingsError
from ..core.options import options_of
from ..media import encode_picture
from ..restore.settings import Settings
from .brush import MASKS
from .one_photo import download_name, heatmap_picture
from .scratch import SERVED, ExpiredError
from .workspace import Workspace

PARAMETERS = [
    *("photo", "fidelity_weight", "upscale", "strength", "top_t", "vacuity_threshold", "skip_faces"),
    *("weights", "has_aligned", "max_risk", "min_likeness", "repair", *MASKS, "only_faces", "min_score"),
    *("cautious", "scratch_sensitivity", "fading_strength", "grain_strength", "tone", "print_size", "dpi"),
]
"""New ones go last."""


def add_api(workspace: Workspace) -> None:
    def restore(request: gr.Request, *given: Any) -> tuple[str, str, list[dict[str, Any]]]:
        """Restore a photo. Returns the result and its heatmap as PNG files, and a record of each face."""
        try:
            return _restore(workspace, request.state.visitor, **dict(zip(PARAMETERS, given, strict=True)))
        except CodeFormerError as error:
            # Gradio shows this message as HTML.
            message = escape(workspace.scratch.public(error), quote=False)
            raise gr.Error(message, print_exception=False) from error

    # Gradio takes the parameters' names from the signature.
    signature, kind = inspect.signature(restore), inspect.Parameter.POSITIONAL_OR_KEYWORD
    named = (
        inspect.Parameter(n, kind, default=inspect.Parameter.empty if n == "photo" else None)
        for n in PARAMETERS
    )
    restore.__signature__ = signature.replace(parameters=[signature.parameters["request"], *named])  # type: ignore[attr-defined]
    with gr.Column(visible=False):
        inputs = [_input(name) for name in PARAMETERS]
        outputs = [gr.File(label="Result"), gr.File(label="Heatmap"), gr.JSON(label="Faces")]
        # Without preprocessing, Gradio leaves the upload alone and `Settings` judges the values.
        gr.Button().click(restore, inputs, outputs, api_name="restore", preprocess=False, concurrency_limit=2)


def checking_requests(workspace: Workspace) -> Callable[[Request], Awaitable[None]]:
    """What runs before each of Gradio's routes."""

    def refuse_web_address(file: dict[str, Any]) -> None:
        if is_http_url_like(file["path"]):
            raise HTTPException(400, "The demo fetches nothing from the web. Upload the photo instead.")

    async def check(request: Request) -> None:
        if path := request.path_params.get("path_or_url"):
            owner = _owner(workspace, path)
            if owner != request.state.visitor and (owner != "" or workspace.limits.password):
                raise HTTPException(403, "That is not a file of yours.")
        if request.method == "POST" and not request.url.path.endswith("/upload"):
            try:
                body = await request.json()
            except ValueError:
                return
            traverse(body, refuse_web_address, is_file_obj)
            # Values may be left out, but Gradio insists on all.
            if isinstance(body, dict) and isinstance(data := body.get("data"), list):
                data += [None] * (len(PARAMETERS) - len(data))

    return check


def _input(name: str) -> Any:
    if name == "photo" or name in MASKS:
        return gr.File(label=name)
    kind = options_of(Settings)[name].kind if name != "weights" else str
    return {int: gr.Number, float: gr.Number, bool: gr.Checkbox}.get(kind, gr.Textbox)(None, label=name)


def _restore(
    workspace: Workspace, visitor: str, photo: Any, **values: Any
) -> tuple[str, str, list[dict[str, Any]]]:
    if not photo:
        raise InputError("Add a photo first.")
    masks = {name: str(_uploaded(workspace, visitor, values[name])) for name in MASKS if values[name]}
    path, choices = _uploaded(workspace, visitor, photo), workspace.choices(**values | masks)
    result, settings, keep = workspace.restore(path, choices), choices.settings, workspace.scratch.keep
    for name, numbers in ("skip_faces", settings.skipped), ("only_faces", settings.chosen):
        if (highest := max(numbers, default=-1)) >= result.found:
            raise SettingsError(
                f"{name} names face {highest}, but the photo has {result.found}, counted from 0."
            )
    name = photo.get("orig_name") or path.name
    restored, heatmap = (
        str(keep(SERVED, download_name(name, f"{ending}.png"), encode_picture(picture), f"{visitor}-"))
        for ending, picture in (("restored", result.picture), ("heatmap", heatmap_picture(result)))
    )
    return restored, heatmap, [face.record() for face in result.faces]


def _uploaded(workspace: Workspace, visitor: str, sent: Any) -> Path:
    if not is_file_obj(sent) or _owner(workspace, sent["path"]) not in ("", visitor):
        raise InputError("Only an uploaded photo can be restored.")
    if not (path := Path(sent["path"])).is_file():
        raise ExpiredError(sent.get("orig_name") or path.name)
    os.utime(path.parent)
    return path


def _owner(workspace: Workspace, path: str) -> str | None:
    """Whose result it is. Empty for an upload, whose path only its sender is told; None for other files."""
    entry = Path(os.path.abspath(path)).parent  # noqa: PTH100 (resolving would touch it before the check)
    return entry.name.rpartition("-")[0] if entry.parent == workspace.scratch.served else None
