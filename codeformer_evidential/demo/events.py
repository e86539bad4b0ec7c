"""What all listeners share."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

import gradio as gr

from ..core.errors import CodeFormerError

# Without preprocessing, Gradio leaves the upload alone and `Settings` judges the values.
RESTORING: dict[str, Any] = {"preprocess": False, "concurrency_id": "photo", "concurrency_limit": 2}
PRIVATE: dict[str, Any] = {"api_visibility": "private"}
AT_ONCE: dict[str, Any] = PRIVATE | {"queue": False, "preprocess": False, "show_progress": "hidden"}


@contextmanager
def telling_the_visitor() -> Iterator[None]:
    try:
        yield
    except CodeFormerError as error:
        # Gradio shows this message as HTML.
        raise gr.Error(escape(str(error), quote=False), print_exception=False) from error
