"""`kit`: train on a rented machine that has no network."""

import argparse
import math
from pathlib import Path
from typing import Any

from ..core.console import in_terminal, say
from ..core.errors import SettingsError
from ..restore.settings import ModelSettings
from ..training.kit.parts import KIT_INDEX, MEBIBYTE, positive
from .flags import add_flags, user_path
from .train import add_overrides

_FOLDER: dict[str, Any] = {"type": user_path, "metavar": "DIR"}
_FILE: dict[str, Any] = {"type": user_path, "metavar": "FILE"}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    summary = "Pack the code, weights, backbones and faces into parts, with a run.py that trains from them."
    pack = actions.add_parser("pack", help=summary, description=summary)
    pack.add_argument(
        "config", nargs="?", default="bundled/continue", metavar="CONFIG", help="Default: bundled/continue."
    )
    pack.add_argument(
        "-o", "--output", required=True, help="Copy this folder to the other machine.", **_FOLDER
    )
    pack.add_argument(
        "--init", default="bundled", metavar="CHECKPOINT", help="Start from it. Default: bundled."
    )
    pack.add_argument("--part-size", type=positive, default=60, metavar="MIB", help="Default: 60.")
    pack.add_argument(
        "--quality",
        type=int,
        choices=range(50, 101),
        default=95,
        metavar="N",
        help="Of the faces, as WebP; 100 is lossless. Default: 95.",
    )
    add_overrides(pack, "batch=16")
    pack.add_argument("--backbones", help="Local feature networks. Default: download them.", **_FOLDER)
    _add_sources(pack, required=True)
    pack.set_defaults(action=_pack)

    summary = "Join a run's result, and make it the bundled model if it is better."
    more = "With --data and --validation, it is calibrated and compared here, with no time limit."
    install = actions.add_parser("install", help=summary, description=f"{summary} {more}")
    install.add_argument("result", help="The run's output folder.", **_FOLDER)
    install.add_argument("-o", "--output", required=True, help="Gets the model, better or not.", **_FILE)
    _add_sources(install, required=False)
    add_flags(install, ModelSettings, "hardware", only=["device"])
    install.set_defaults(action=_install)


def _add_sources(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument("--data", required=required, help="Aligned training faces.", **_FOLDER)
    parser.add_argument(
        "--validation", required=required, help="Faces that neither model was trained on.", **_FOLDER
    )
    parser.add_argument(
        "--lpips",
        help="torchvision's VGG-16 weights, for LPIPS. Default: those in torch's cache, or else SSIM judges.",
        **_FILE,
    )


def run(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def _vgg(given: Path | None, warn: bool = True) -> Path | None:
    from ..evaluation.perceptual import cached_vgg

    if not (path := given or cached_vgg()) and warn:
        say("Without --lpips the result is judged by SSIM, which can favour a smoother face.")
    return path


def _pack(arguments: argparse.Namespace) -> int:
    from ..models import resolve_weights
    from ..training.assembly import Sources
    from ..training.config import read_stage
    from ..training.kit.pack import pack
    from ..training.losses import VGG_FILE

    config, size = read_stage(arguments.config, arguments.set), math.ceil(arguments.part_size * MEBIBYTE)
    sources = Sources(
        data=arguments.data,
        validation=arguments.validation,
        init=resolve_weights(arguments.init),
        backbones=arguments.backbones,
    )
    if learns_lpips := config.picture.lpips or config.picture.vgg:
        say("This config trains on LPIPS, which also judges the result. So look at its faces too.")
    local = arguments.backbones and next(arguments.backbones.glob(VGG_FILE), None)
    lpips = _vgg(arguments.lpips or local, warn=not learns_lpips)
    names = pack(config, sources, lpips, arguments.output, size, arguments.quality, in_terminal)
    say(f"Saved run.py, {KIT_INDEX} and {len(names)} parts in {arguments.output}. On the other machine:")
    say("python run.py --minutes 25 -o result")
    return 0


def _install(arguments: argparse.Namespace) -> int:
    if arguments.output.suffix.lower() != ".safetensors":
        raise SettingsError(f"-o is {arguments.output}, but must end in .safetensors.")
    if (arguments.data is None) != (arguments.validation is None):
        raise SettingsError("--data and --validation go together.")

    from ..training.kit.install import install
    from ..training.kit.jobs import Finisher

    given = {name: getattr(arguments, name) for name in ("data", "validation", "device")}
    finisher = Finisher(lpips=_vgg(arguments.lpips), **given) if arguments.data else None
    return 0 if install(arguments.result, arguments.output, finisher, in_terminal) else 1
