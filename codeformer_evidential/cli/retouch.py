"""`inpaint` and `colorize`: fill the masked parts of faces, or colour grey ones."""

import argparse
from dataclasses import replace
from typing import Any

from ..batch import OutputSettings
from ..restore.settings import ModelSettings, Settings
from .flags import DECODING, FINDING, add_flags, read_flags, user_path
from .restore import add_paths, run_folder

_CODEFORMERS = {"inpaint": ("inpainting", "masked_faces"), "colorize": ("colorization", "gray_faces")}
"""The noun that its file and folder names have, and its default input."""


def configure(parser: argparse.ArgumentParser) -> None:
    noun, folder = _CODEFORMERS[command := parser.get_default("command")]
    add_paths(
        parser, "A photo", f"inputs/{folder}", f"results/<folder>, or results/test_{noun}_img for one photo"
    )
    parser.add_argument(
        "--weights",
        dest="own_weights",
        metavar="FILE",
        help=f"CodeFormer's codeformer_{noun}.pth, or your own. Default: that file in the cache folder.",
    )
    if command == "inpaint":
        parser.add_argument(
            "--mask",
            type=user_path,
            metavar="FILE",
            help="What is painted in it is filled. Default, for aligned faces only: their pure white pixels.",
        )
    add_flags(parser, Settings, "faces", only=[*DECODING, *FINDING])
    add_flags(parser, OutputSettings, "output files")
    add_flags(parser, ModelSettings, "model", only=["device", "precision", "batch_size", "detection_model"])


def run(arguments: argparse.Namespace) -> int:
    def load(**model: Any) -> Any:
        from ..retouch import Colorizer, Inpainter

        model["weights"] = arguments.own_weights
        return Inpainter(mask=arguments.mask or "", **model) if "mask" in arguments else Colorizer(**model)

    one_photo = f"test_{_CODEFORMERS[arguments.command][0]}_img"
    return run_folder(
        arguments,
        replace(read_flags(arguments, Settings), upscale=1),
        load,
        lambda source, _: source.resolve().name if source.is_dir() else one_photo,
    )
