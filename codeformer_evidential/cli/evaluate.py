"""`evaluate`: restoration and its risk map against clean faces."""

import argparse
import json
from dataclasses import asdict
from importlib.util import find_spec

from ..batch.console import say
from ..errors import MissingExtraError, SettingsError
from ..evaluation.settings import EvaluationSettings
from ..files import write_atomically
from ..progress import in_terminal
from ..restore.settings import ModelSettings, Settings
from .flags import DECODING, add_flags, read_flags, user_path
from .outputs import check_output

_FINISHING = "strength", "keep_colour", "keep_sharp", "monochrome", "max_risk", "cautious", "has_aligned"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clean", required=True, type=user_path, metavar="DIR", help="Clean, aligned faces.")
    parser.add_argument("--json", type=user_path, metavar="FILE", help="Write all figures to this file.")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="Draw the curves into this PNG file.")
    add_flags(parser, EvaluationSettings, "evaluation")
    add_flags(parser, ModelSettings, "model", only=["weights", "device", "precision", "batch_size"])
    add_flags(parser, Settings, "restoration", only=[*DECODING, *_FINISHING])


def run(arguments: argparse.Namespace) -> int:
    options, settings = read_flags(arguments, EvaluationSettings), read_flags(arguments, Settings)
    model = read_flags(arguments, ModelSettings)
    named = (
        model.weights,
        options.degraded,
        options.non_faces,
        options.teacher,
        options.lpips,
        options.identity,
    )
    for output in filter(None, (arguments.json, arguments.plot)):
        check_output(output, [arguments.clean, *map(user_path, filter(None, named))])
    if arguments.plot:
        if arguments.plot.suffix.lower() != ".png":
            raise SettingsError(f"--plot is {arguments.plot}, but must end in .png.")
        if not find_spec("matplotlib"):
            raise MissingExtraError("--plot", "plots")

    from ..evaluation.job import evaluate
    from ..evaluation.tables import as_text
    from ..restore.restorer import Restorer

    figures = evaluate(Restorer(**asdict(model)), arguments.clean, settings, options, in_terminal)
    try:
        print(as_text(figures))
        for failure in figures["failed"]:
            say(f"failed: {failure['error']}")
    finally:  # A closed pipe must not cost the results.
        if arguments.json:
            write_atomically(arguments.json, json.dumps(figures, indent=1, allow_nan=False).encode())
        if arguments.plot:
            from ..evaluation.plots import as_png

            write_atomically(arguments.plot, as_png(figures))
    return 1 if figures["failed"] else 0
