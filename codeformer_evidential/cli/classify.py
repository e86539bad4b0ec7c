"""`classify`: the papers' classification experiments."""

import argparse
from pathlib import Path

from ..core.console import in_terminal, say_lines
from ..core.errors import SettingsError
from ..core.files import shipped
from ..restore.settings import ModelSettings
from .flags import add_flags, user_path
from .outputs import add_figure_flags, check_figure_files, save_figures
from .train import add_overrides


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
    add_overrides(parser, "epochs=2 or 'seed=[0, 1, 2]'")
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

    from ..core.config import read_settings
    from ..core.devices import choose_device
    from ..experiments.classify.config import Experiment
    from ..experiments.classify.job import Job
    from ..experiments.classify.table import as_text

    experiment = read_settings(path, Experiment, arguments.set)
    results = Job(experiment, arguments.data, choose_device(arguments.device)).run(in_terminal)
    try:
        say_lines(as_text(results))
    finally:  # A log on a full disk must not cost the results.
        save_figures(arguments, results, "..experiments.classify.plots")
    return 0
