"""What a run shows: a progress bar, a line a validation, a log file, sample sheets and TensorBoard."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from ..core.console import rich_console, say
from ..core.errors import MissingExtraError
from ..media import Picture, encode_picture
from .state import run_file

LOG_VERSION = 1
_CURVE_EVERY = 10


class Logger(ExitStack):
    """For the leading process, as a context manager."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__()
        self.folder, console = folder, rich_console(stderr=True, soft_wrap=True)
        self.bar = self.enter_context(
            Progress(console=console, transient=True, disable=not console.is_terminal)
        )
        self.task = self.bar.add_task(f"step {step}", total=1)
        self.board = None
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            say(f"Curves go to log.jsonl alone. {MissingExtraError('TensorBoard', 'train')}", stderr=True)
        else:
            # Purging hides what a killed run logged after its last save.
            self.board = self.enter_context(SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1))

    def stepped(self, step: int, progress: float, terms: Mapping[str, float]) -> None:
        self.bar.update(self.task, description=f"step {step}", completed=progress)
        if self.board and step % _CURVE_EVERY == 1:
            for name, value in terms.items():
                self.board.add_scalar(f"train/{name}", value, step)

    def validated(self, history: Sequence[Mapping[str, Any]], sheet: np.ndarray | None) -> None:
        step, figures = history[-1]["step"], history[-1]["validation"]
        if shown := figures or history[-1]["train"]:
            say(f"step {step}: " + ", ".join(f"{name} {x:.4g}" for name, x in shown.items()), stderr=True)
        lines = (json.dumps({"format_version": LOG_VERSION, **record}) + "\n" for record in history)
        with run_file(self.folder / "log.jsonl") as partial:
            partial.write_bytes("".join(lines).encode())
        if sheet is None:
            return
        with run_file(self.folder / "samples" / f"{step:07d}.jpg") as partial:
            partial.write_bytes(encode_picture(Picture(sheet), ".jpg"))
        if self.board:
            for name, value in figures.items():
                self.board.add_scalar(f"validation/{name}", value, step)
            self.board.add_image("samples", sheet[::2, ::2], step, dataformats="HWC")
            self.board.flush()
