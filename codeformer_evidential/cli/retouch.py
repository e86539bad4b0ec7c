"""What `inpaint` and `colorize` share."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..batch import OutputSettings
from ..restore.settings import ModelSettings, Settings
from .flags import DECODING, FINDING, add_flags, read_flags
from .jobs import add_paths, run_folder


def configure_job(parser: argparse.ArgumentParser, job: str, default_input: str) -> None:
    """`job` is CodeFormer's noun for it, which its file and folder names have."""
    add_paths(parser, "A photo", default_input, f"results/<folder>, or results/test_{job}_img for one photo")
    parser.add_argument(
        "--weights",
        dest="own_weights",
        metavar="FILE",
        help=f"CodeFormer's codeformer_{job}.pth, or your own. Default: that file in the cache folder.",
    )
    add_flags(parser, Settings, "faces", only=[*DECODING, *FINDING])
    add_flags(parser, OutputSettings, "output files")
    add_flags(parser, ModelSettings, "model", only=["device", "precision", "batch_size", "detection_model"])


def run_job(arguments: argparse.Namespace, job: str, load: Callable[..., Any]) -> int:
    return run_folder(
        arguments,
        replace(read_flags(arguments, Settings), upscale=1),
        lambda **model: load(**model | {"weights": arguments.own_weights}),
        lambda source, _: source.resolve().name if source.is_dir() else f"test_{job}_img",
    )
