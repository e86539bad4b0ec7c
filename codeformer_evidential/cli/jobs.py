"""What `restore`, `audit`, `inpaint` and `colorize` share: their paths, and a folder job in the terminal."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..batch import OutputSettings, Summary
from ..batch.settings import VideoSettings
from ..core.console import say
from ..restore.settings import ModelSettings, Settings
from .flags import read_flags, user_path

if TYPE_CHECKING:
    from ..restore.restorer import Restorer


def add_paths(parser: argparse.ArgumentParser, inputs: str, default_input: str, default_output: str) -> None:
    parser.add_argument(
        "-i",
        "--input-path",
        type=user_path,
        default=default_input,
        metavar="PATH",
        help=f"{inputs}, or a folder with its subfolders. Default: {default_input}.",
    )
    parser.add_argument(
        "-o", "--output-path", type=user_path, metavar="DIR", help=f"Default: {default_output}."
    )
    parser.add_argument("--dry-run", action="store_true", help="Say what would be done, and write nothing.")


def run_folder(
    arguments: argparse.Namespace,
    settings: Settings,
    load: Callable[..., Restorer],
    folder_name: Callable[[Path, Settings], str],
    after: Path | None = None,
) -> int:
    """`load` takes the fields of `ModelSettings`. `folder_name` names the default output under results/.

    With `after`, the job is an audit of that against the input.
    """
    from ..batch.console import showing_progress, summary_lines
    from ..batch.discovery import check_input

    saving, video = read_flags(arguments, OutputSettings), read_flags(arguments, VideoSettings)
    model = read_flags(arguments, ModelSettings)
    check_input(source := arguments.input_path)

    # Only now, so that a wrong call does not wait for torch.
    from ..batch.audit import run_audit
    from ..batch.context import Context
    from ..batch.job import run_job
    from ..core.distributed import join_processes

    with join_processes(model.device, gradients=False) as processes:
        restorer = load(**asdict(replace(model, device=processes.device_name)))
        output = arguments.output_path or Path("results", folder_name(source, restorer.resolve(settings)))
        context = Context(restorer, output, settings, saving, video, "audit" if after else "")
        say(f"Using {restorer.description}.")
        with showing_progress(with_bar=processes.count == 1) as (progress, context.on_progress):
            how = processes, progress, arguments.dry_run
            summary = run_audit(context, source, after, *how) if after else run_job(context, source, *how)
    # torchrun ends every process as soon as one fails, so only the last to finish may.
    if not processes.leads:
        return 0
    for line in summary_lines(summary, output, arguments.dry_run, "audit" if after else "restore"):
        say(line)
    if not restorer.calibrated:
        say("These weights are uncalibrated: their heatmaps rank regions, but are not expected errors.")
    elif restorer.pipeline.reference:
        say(f"These weights are uncalibrated, so their maps rest on the {model.reference} weights.")
    if restorer.runtime.stages and not restorer.vacuity_trained:
        say("These are softmax weights: their vacuity is untrained.")
    return _exit_status(summary)


def _exit_status(summary: Summary) -> int:
    failed = len(summary.having("failed"))
    return 2 if failed == len(summary.outcomes) else min(failed, 1)
