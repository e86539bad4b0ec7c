"""`classify`: the papers' classification experiments."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path

from ..errors import MissingExtraError, SettingsError
from ..files import shipped, write_atomically
from ..progress import in_terminal
from ..restore.settings import ModelSettings
from .flags import add_flags, user_path
from .outputs import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", type=user_path, metavar="CONFIG", help=f"A YAML file, or one of: {_shipped_names()}."
    )
    parser.add_argument(
        "--data",
        required=True,
        action="append",
        type=user_path,
        metavar="DIR",
        help="A data set, or a folder of them. May be repeated.",
    )
    parser.add_argument("--json", type=user_path, metavar="FILE", help="Write all figures to this file.")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="Draw the curves into this PNG file.")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Replace a config value, such as epochs=2 or 'seed=[0, 1, 2]'. May be repeated.",
    )
    add_flags(parser, ModelSettings, "hardware", only=["device"])


def _shipped_names() -> str:
    return ", ".join(sorted(path.stem for path in (shipped("configs") / "classify").glob("*.yaml")))


def _find_config(name: Path) -> Path:
    for path in (name, shipped("configs") / "classify" / f"{name}.yaml"):
        if path.is_file():
            return path
    raise SettingsError(f"{name} is not a config file. Shipped: {_shipped_names()}.")


def run(arguments: argparse.Namespace) -> int:
    path = _find_config(arguments.config)
    for output in filter(None, (arguments.json, arguments.plot)):
        check_output(output, [path, *arguments.data])
    if arguments.plot:
        if arguments.plot.suffix.lower() != ".png" or arguments.plot == arguments.json:
            raise SettingsError(f"--plot is {arguments.plot}, but must be a .png file of its own.")
        if not find_spec("matplotlib"):
            raise MissingExtraError("--plot", "classify")

    from ..classify.config import Experiment
    from ..classify.job import Job
    from ..classify.table import as_text
    from ..restore.devices import choose_device
    from ..training.config_file import read_settings

    experiment = read_settings(path, Experiment, arguments.set)
    results = Job(experiment, arguments.data, choose_device(arguments.device)).run(in_terminal)
    try:
        print(as_text(results))
    finally:  # A closed pipe must not cost the results.
        if arguments.json:
            write_atomically(arguments.json, json.dumps(results, indent=1, allow_nan=False).encode())
        if arguments.plot:
            from ..classify.plots import as_png

            write_atomically(arguments.plot, as_png(results))
    return 0
