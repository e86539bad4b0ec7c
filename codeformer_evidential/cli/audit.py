"""`audit`: what another tool added to a photo, removed from it or altered in it."""

import argparse
from typing import Any

from ..restore.settings import ModelSettings, Settings
from .flags import FINDING, add_flags, read_flags, user_path
from .restore import load, run_folder


def configure(parser: argparse.ArgumentParser) -> None:
    path: dict[str, Any] = {"required": True, "type": user_path, "metavar": "PATH"}
    parser.add_argument("--before", dest="input_path", help="A photo, or a folder of them.", **path)
    parser.add_argument("--after", help="What any tool made of it, under the same names.", **path)
    parser.add_argument("-o", "--output-path", type=user_path, metavar="DIR", help="Default: results/audit.")
    parser.add_argument("--dry-run", action="store_true", help="Show the pairing, and write nothing.")
    add_flags(parser, Settings, "faces", only=FINDING)
    add_flags(parser, ModelSettings, "the model that judges")


def run(arguments: argparse.Namespace) -> int:
    return run_folder(arguments, read_flags(arguments, Settings), load, lambda *_: "audit", arguments.after)
