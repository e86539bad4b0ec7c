"""`train`: one stage, or all three."""

import argparse
from typing import Any

from ..core.console import say
from ..restore.settings import ModelSettings
from .flags import add_flags, user_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        help="A YAML file, or a shipped one such as tiny/stage1 or adapt. "
        "A folder of configs, or tiny, bundled or official, runs all three stages.",
    )
    parser.add_argument(
        "--init", metavar="CHECKPOINT", help="Start from this file, training folder, bundled or codeformer."
    )
    parser.add_argument(
        "--teacher",
        metavar="CHECKPOINT",
        help="The Stage I weights that label faces. Default: those that taught --init, or else its own.",
    )
    parser.add_argument(
        "--backbones", type=user_path, metavar="DIR", help="Local feature networks, to train with no network."
    )
    add_training_flags(parser)


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    folder: dict[str, Any] = {"type": user_path, "metavar": "DIR"}
    parser.add_argument("--data", required=True, help="Aligned faces, in subfolders too.", **folder)
    parser.add_argument("--validation", help="Faces to validate on. Default: the last of --data.", **folder)
    parser.add_argument("-o", "--output", required=True, help="The same command resumes here.", **folder)
    add_overrides(parser, "steps=100 or optimiser.rate=1e-4")
    add_flags(parser, ModelSettings, "hardware", only=["device"])


def add_overrides(parser: argparse.ArgumentParser, examples: str) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"Replace a config value, such as {examples}. May be repeated.",
    )


def run(arguments: argparse.Namespace) -> int:
    from ..core.distributed import join_processes
    from ..models import resolve_weights
    from ..training.assembly import Sources
    from ..training.config import find_configs, read_config
    from ..training.loop import train

    configs = [read_config(path, arguments.set) for path in find_configs(arguments.config)]
    sources = Sources(
        data=arguments.data,
        validation=arguments.validation,
        init=resolve_weights(arguments.init) if arguments.init is not None else None,
        teacher=resolve_weights(arguments.teacher) if arguments.teacher is not None else None,
        backbones=arguments.backbones,
    )
    with join_processes(arguments.device) as processes:
        result = train(configs, sources, arguments.output, processes)
        if processes.leads:
            say(f"Saved {result}")
    return 0
