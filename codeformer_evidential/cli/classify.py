"""`classify`: the papers' classification experiments."""

import argparse
from pathlib import Path

from ..errors import SettingsError
from ..files import shipped
from ..progress import in_terminal
from ..restore.settings import ModelSettings
from ..terminal import say_lines
from .figures import add_figure_flags, check_figure_files, save_figures
from .flags import add_flags, user_path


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
    add_figure_flags(parser)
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
    check_figure_files(arguments, [path, *arguments.data], "classify")

    from ..classify.config import Experiment
    from ..classify.job import Job
    from ..classify.table import as_text
    from ..restore.devices import choose_device
    from ..training.config_file import read_settings

    experiment = read_settings(path, Experiment, arguments.set)
    results = Job(experiment, arguments.data, choose_device(arguments.device)).run(in_terminal)
    try:
        say_lines(as_text(results))
    finally:  # A log on a full disk must not cost the results.
        save_figures(arguments, results, "..classify.plots")
    return 0
