"""`evaluate`: restoration and its risk map against clean faces."""

import argparse
from dataclasses import asdict

from ..core.console import in_terminal, say, say_lines
from ..evaluation.settings import EvaluationSettings
from ..restore.settings import ModelSettings, Settings
from .flags import DECODING, add_flags, read_flags, user_path
from .outputs import add_figure_flags, check_figure_files, save_figures

_FINISHING = (
    "prepare",
    "min_likeness",
    "strength",
    "keep_colour",
    "keep_sharp",
    "monochrome",
    "max_risk",
    "cautious",
    "has_aligned",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clean", required=True, type=user_path, metavar="DIR", help="Clean, aligned faces.")
    add_figure_flags(parser)
    add_flags(parser, EvaluationSettings, "evaluation")
    add_flags(
        parser, ModelSettings, "model", only=["weights", "device", "precision", "batch_size", "reference"]
    )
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
    check_figure_files(arguments, [arguments.clean, *map(user_path, filter(None, named))], "plots")

    from ..evaluation.evaluator import evaluate
    from ..evaluation.tables import as_text
    from ..restore.restorer import Restorer

    figures = evaluate(Restorer(**asdict(model)), arguments.clean, settings, options, in_terminal)
    try:
        say_lines(as_text(figures))
        for failure in figures["failed"]:
            say(f"failed: {failure['error']}")
    finally:  # A log on a full disk must not cost the results.
        save_figures(arguments, figures, "..evaluation.plots")
    return 1 if figures["failed"] else 0
