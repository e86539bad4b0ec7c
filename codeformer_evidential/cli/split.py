"""`split`: one file for each print on a scanner's bed or an album's page."""

import argparse
from pathlib import Path

from ..core.console import say
from ..restore.settings import Settings
from .flags import add_flags, read_flags, user_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--input-path",
        type=user_path,
        required=True,
        metavar="PATH",
        help="A scan, or a folder of them.",
    )
    default = Path("results", "prints")
    parser.add_argument(
        "-o", "--output-path", type=user_path, default=default, metavar="DIR", help=f"Default: {default}."
    )
    add_flags(parser, Settings, "limits", only=["max_megapixels"])


def run(arguments: argparse.Namespace) -> int:
    from ..batch.split import split_folder
    from ..faces import load_detector

    output, limit = arguments.output_path, read_flags(arguments, Settings).max_megapixels
    counts = []
    for name, files in split_folder(arguments.input_path, output, load_detector(), limit):
        if isinstance(files, Exception):
            counts.append(0)
            say(f"{name}: failed: {files}", stderr=True)
        else:
            counts.append(len(files))
            say(f"{name}: {len(files)} prints" if len(files) > 1 else f"{name}: one photo")
    say(f"Prints saved in {output}: {sum(counts)}. Scans that failed: {counts.count(0)}.")
    return 2 if not any(counts) else int(not all(counts))
