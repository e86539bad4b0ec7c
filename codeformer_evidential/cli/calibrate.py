"""`calibrate`: a checkpoint's risk map, bound and vacuity threshold."""

import argparse
from dataclasses import asdict, replace
from typing import Any

from ..core.console import in_terminal, say
from ..core.errors import SettingsError
from ..core.files import check_writable
from ..restore.settings import ModelSettings, Settings
from ..training.calibration.settings import CalibrationSettings
from .flags import DECODING, add_flags, read_flags, user_path

_PURPOSE = "calibrated weights"


def configure(parser: argparse.ArgumentParser) -> None:
    folder: dict[str, Any] = {"type": user_path, "metavar": "DIR"}
    parser.add_argument(
        "--clean", "--data", required=True, help="Clean, aligned faces that the weights never saw.", **folder
    )
    parser.add_argument(
        "-o", "--output", required=True, type=user_path, metavar="FILE", help="The new .safetensors file."
    )
    parser.add_argument("--fit", help="Other faces to fit the map on. Default: half of --clean.", **folder)
    add_flags(parser, CalibrationSettings, "calibration")
    add_flags(parser, ModelSettings, "model", only=["weights", "device", "precision", "batch_size"])
    add_flags(parser, Settings, "the new checkpoint's defaults", only=DECODING)


def run(arguments: argparse.Namespace) -> int:
    options, settings = read_flags(arguments, CalibrationSettings), read_flags(arguments, Settings)
    model = read_flags(arguments, ModelSettings)
    if arguments.output.suffix.lower() != ".safetensors":
        raise SettingsError(f"-o is {arguments.output}, but must end in .safetensors.")

    from ..models import resolve_weights, save_checkpoint
    from ..restore.restorer import Restorer
    from ..training.calibration.job import calibrate
    from ..training.calibration.split import split_faces

    check_writable(arguments.output, _PURPOSE, [resolve_weights(model.weights), resolve_weights("bundled")])
    faces = split_faces(arguments.clean, arguments.fit, options.level, options.seed, in_terminal)
    for reason in faces.skipped:
        say(f"Skipped {reason}")
    checkpoint = calibrate(
        Restorer(**asdict(replace(model, reference="none"))), faces, settings, options, in_terminal
    )
    save_checkpoint(checkpoint, arguments.output, _PURPOSE)
    say(
        f"Saved {arguments.output}. Its map was fitted on {len(faces.fitting)} faces, and its "
        f"{100 * options.level:g}% bound set on {len(faces.bounding)} others. "
        f"Vacuity threshold: {checkpoint.defaults.vacuity_threshold:.3g}."
    )
    return 1 if faces.skipped else 0
