"""A command's output files, such as `--json` and `--plot`. They are checked before the work starts."""

import argparse
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..core.errors import SettingsError, require_extra
from ..core.files import check_writable, write_file
from .flags import user_path


def add_figure_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=user_path, metavar="FILE", help="Write all figures to this file.")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="Draw the curves into this PNG file.")


def check_figure_files(arguments: argparse.Namespace, inputs: Sequence[Path], extra: str) -> None:
    """`extra` is the one that installs matplotlib for this command."""
    for output, purpose in (arguments.json, "figures"), (arguments.plot, "plot"):
        if output:
            check_writable(output, f"{arguments.command} {purpose}", inputs)
    if plot := arguments.plot:
        if plot.suffix.lower() != ".png" or (arguments.json and plot.resolve() == arguments.json.resolve()):
            raise SettingsError(f"--plot is {plot}, but must be a .png file of its own.")
        if any(plot.resolve().is_relative_to(folder.resolve()) for folder in inputs):
            raise SettingsError(f"--plot is {plot}, among the inputs, where it would be read as one.")
        require_extra("--plot", extra, "matplotlib")


def save_figures(arguments: argparse.Namespace, figures: dict[str, Any], plots: str) -> None:
    """`plots` names the module that draws them. It needs matplotlib, so it is imported only for `--plot`."""
    if arguments.json:
        text = json.dumps(figures, indent=1, allow_nan=False)
        write_file(arguments.json, text.encode(), f"{arguments.command} figures", aside=True)
    if arguments.plot:
        png = import_module(plots, __package__).as_png(figures)
        write_file(arguments.plot, png, f"{arguments.command} plot", aside=True)
