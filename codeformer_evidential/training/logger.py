"""What a run shows: a progress bar, a line a validation, a log file, sample sheets and TensorBoard."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..core.console import rich_console, visible
from ..core.errors import MissingExtraError
from ..media import Picture, encode_picture
from .state import run_file

LOG_VERSION = 1
_CURVE_EVERY = 10


def _progress_bar() -> Progress:
    """On a terminal only. Print through its `console`, which takes no text for markup."""
    console = rich_console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, disable=not console.is_terminal
    )


class Logger(ExitStack):
    """For the leading process, as a context manager."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__()
        self.folder = folder
        self.bar = self.enter_context(_progress_bar())
        self.task = self.bar.add_task(f"step {step}", total=1)
        self.board = None
        self.terms: list[Mapping[str, float]] = []
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            self.say(f"Curves go to log.jsonl alone. {MissingExtraError('TensorBoard', 'train')}")
        else:
            # Purging hides what a killed run logged after its last save.
            self.board = self.enter_context(SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1))

    def say(self, text: str) -> None:
        self.bar.console.print(visible(text, self.bar.console.encoding))

    def stepped(self, step: int, progress: float, terms: Mapping[str, float]) -> None:
        self.bar.update(self.task, description=f"step {step}", completed=progress)
        self.terms.append(terms)
        if self.board and step % _CURVE_EVERY == 1:
            for name, value in terms.items():
                self.board.add_scalar(f"train/{name}", value, step)

    def take_means(self) -> dict[str, float]:
        terms, self.terms = self.terms, []
        return {name: float(np.mean([each[name] for each in terms])) for name in terms[0]}

    def validated(self, history: Sequence[Mapping[str, Any]], sheet: np.ndarray | None) -> None:
        step, figures = history[-1]["step"], history[-1]["validation"]
        if shown := figures or history[-1]["train"]:
            self.say(f"step {step}: " + ", ".join(f"{name} {value:.4g}" for name, value in shown.items()))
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
