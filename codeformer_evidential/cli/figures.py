"""`--json` and `--plot`: where `evaluate` and `classify` keep their figures."""

import argparse
import json
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import MissingExtraError, SettingsError
from ..files import write_atomically
from .flags import user_path
from .outputs import check_output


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
        if not find_spec("matplotlib"):
            raise MissingExtraError("--plot", extra)


def save_figures(arguments: argparse.Namespace, figures: dict[str, Any], plots: str) -> None:
    """`plots` names the module that draws them. It needs matplotlib, so it is imported only for `--plot`."""
    if arguments.json:
        write_atomically(arguments.json, json.dumps(figures, indent=1, allow_nan=False).encode())
    if arguments.plot:
        write_atomically(arguments.plot, import_module(plots, __package__).as_png(figures))
