"""`train`: one stage of the face model, all three, or one of the small networks."""

import argparse
from pathlib import Path
from typing import Any

from ..core.console import say
from ..core.errors import SettingsError
from ..restore.settings import ModelSettings
from .flags import add_flags, user_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        help="A YAML file, or a shipped one such as tiny/stage1, adapt or repair/grain. "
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
    parser.add_argument(
        "--data",
        required=True,
        help="Aligned faces, or photos for a small network; in subfolders too.",
        **folder,
    )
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
    from ..core.config import top_level_keys
    from ..core.distributed import join_processes
    from ..models import resolve_weights
    from ..training.assembly import Sources
    from ..training.config import find_configs, read_config
    from ..training.trainer import train

    paths = find_configs(arguments.config)
    if small := top_level_keys(paths[0]) & {"repair", "verifier"}:
        return _train_small(paths[0], "repair" in small, arguments)
    configs = [read_config(path, arguments.set) for path in paths]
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


def _train_small(config: Path, repair: bool, arguments: argparse.Namespace) -> int:
    from ..training.repair import train_repair
    from ..training.verifier import train_verifier

    for flag in ("teacher", "backbones", "validation", *(() if repair else ["init"])):
        if getattr(arguments, flag) is not None:
            raise SettingsError(f"--{flag} is for the face model, and {config} trains another network.")
    job = config, arguments.set, arguments.data, arguments.output, arguments.device
    init = None if arguments.init is None else user_path(arguments.init)
    say(f"Saved {train_repair(*job, init) if repair else train_verifier(*job)}")
    return 0
