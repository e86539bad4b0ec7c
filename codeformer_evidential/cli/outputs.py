"""A command's output files, such as `--json` and `--plot`. They are checked before the work starts."""

import argparse
import json
import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..core.errors import OutputError, SettingsError, require_extra
from ..core.files import write_atomically
from .flags import user_path


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """`inputs` are files and folders. Nothing that is in them may be replaced."""
    if path.is_dir():
        raise SettingsError(f"{path} is a folder, but a file name is needed.")
    for source in filter(Path.exists, inputs) if path.exists() else ():
        inside = (
            source.is_dir() and path.suffix != ".json" and path.resolve().is_relative_to(source.resolve())
        )
        if inside or path.samefile(source):
            raise SettingsError(f"{path} is among the inputs, and would be overwritten. Choose another name.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise OutputError(f"Cannot write {path}: {parent} is not a writable folder.")


def add_figure_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=user_path, metavar="FILE", help="Write all figures to this file.")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="Draw the curves into this PNG file.")


def check_figure_files(arguments: argparse.Namespace, inputs: Sequence[Path], extra: str) -> None:
    """`extra` is the one that installs matplotlib for this command."""
    for output in filter(None, (arguments.json, arguments.plot)):
        check_output(output, inputs)
    if plot := arguments.plot:
        if plot.suffix.lower() != ".png" or (arguments.json and plot.resolve() == arguments.json.resolve()):
            raise SettingsError(f"--plot is {plot}, but must be a .png file of its own.")
        require_extra("--plot", extra, "matplotlib")


def save_figures(arguments: argparse.Namespace, figures: dict[str, Any], plots: str) -> None:
    """`plots` names the module that draws them. It needs matplotlib, so it is imported only for `--plot`."""
    if arguments.json:
        write_atomically(arguments.json, json.dumps(figures, indent=1, allow_nan=False).encode())
    if arguments.plot:
        write_atomically(arguments.plot, import_module(plots, __package__).as_png(figures))
