"""`export`: a checkpoint as an ONNX file."""

import argparse

from ..core.console import say
from ..core.errors import SettingsError, require_extra
from ..core.files import check_writable
from ..restore.settings import ModelSettings
from .flags import add_flags, user_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        default="model.onnx",
        metavar="FILE",
        help="Ends in .onnx. Default: model.onnx.",
    )
    parser.add_argument(
        "--variant",
        choices=("standard", "codeformer"),
        default="standard",
        help="standard runs with `restore --weights FILE`; codeformer has the inputs x and w "
        "that existing CodeFormer scripts feed. Default: standard.",
    )
    add_flags(parser, ModelSettings, "model", only=["weights"])


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise SettingsError(f"output (-o) is {output}, but must be a file that ends in .onnx.")
    require_extra("Export", "onnx", "onnxscript")

    from ..models import load_checkpoint, resolve_weights
    from ..runtime.export import export_onnx
    from ..runtime.onnx import PURPOSE

    check_writable(output, PURPOSE, [weights := resolve_weights(arguments.weights)])
    checkpoint = load_checkpoint(weights)
    say("Exporting. This takes a minute or two.")
    export_onnx(checkpoint, output, arguments.variant)
    say(f"Saved {output} ({output.stat().st_size / 1e6:.0f} MB)")
    return 0
