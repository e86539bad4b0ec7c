"""`restore`, and what `audit`, `inpaint` and `colorize` share with it: a folder job in the terminal."""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..batch.settings import OutputSettings, VideoSettings, is_video
from ..core.console import say
from ..core.folders import check_input
from ..core.options import options_of
from ..restore.settings import ModelSettings, Settings
from .flags import FINDING, add_flag, read_flags, user_path

if TYPE_CHECKING:
    from ..restore.restorer import Restorer

_INTRODUCTION = """Restore a photo, a video or a folder, and show where the result is a guess.

  %(prog)s -i scans -o restored --repair auto
  %(prog)s -i scans -o restored --repair auto \\
      --print-size 15x10cm --format tiff,jpg --proof

Review restored/report.html. To correct one photo, save its own settings as
photo.jpg.restore.yaml beside it (strength: 0.5), and give the command again."""

_GROUPS = {
    "most often needed": ("repair", "upscale", "strength", "print_size", "dpi", "format", "proof"),
    "correcting repairs": (
        *("scratch_sensitivity", "fading_strength", "grain_strength", "tone"),
        *("scratch_mask", "keep_mask", "protect_mask"),
    ),
    "finding faces": FINDING,
    "restoring faces": (),
    "further networks": ("bg_upsampler", "face_upsample", "bg_tile", "face_parsing"),
    "output files": tuple(options_of(OutputSettings)),
    "video": tuple(options_of(VideoSettings)),
    "model": tuple(options_of(ModelSettings)),
}
"""The empty one takes all that no other names."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.description = "%(prog)s -i PATH -o DIR [options]", _INTRODUCTION
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    default_output = "results/<folder or video>_<w>, or results/test_img_<w> for one photo"
    add_paths(parser, "A photo, a video", "inputs/whole_imgs", default_output)
    kinds = Settings, OutputSettings, VideoSettings, ModelSettings
    left = {name: option for kind in kinds for name, option in options_of(kind).items()}
    rest = [name for name in left if not any(name in names for names in _GROUPS.values())]
    for title, names in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name in filter(left.get, names or rest):
            add_flag(group, left.pop(name))


def run(arguments: argparse.Namespace) -> int:
    return run_folder(arguments, read_flags(arguments, Settings), load, _folder_name)


def load(**model: Any) -> Any:
    from ..restore.restorer import Restorer

    return Restorer(**model)


def _folder_name(source: Path, settings: Settings) -> str:
    name = source.resolve().name if source.is_dir() else source.stem if is_video(source) else "test_img"
    return f"{name}_{settings.fidelity_weight}"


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
    saving, video = read_flags(arguments, OutputSettings), read_flags(arguments, VideoSettings)
    model = read_flags(arguments, ModelSettings)
    check_input(source := arguments.input_path)

    # Only now, so that a wrong call does not wait for torch.
    with _loading():
        from ..batch.console import showing_progress, summary_lines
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
            if after:
                from ..batch.audit import run_audit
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
    failed = len(summary.having("failed"))
    return 2 if failed == len(summary.outcomes) else min(failed, 1)


@contextmanager
def _loading() -> Iterator[None]:
    """Imports make a million objects that all stay, and that the collector need never search."""
    first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
        gc.enable()
