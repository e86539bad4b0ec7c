"""`restore`: a photo, a video or a folder."""

import argparse
from pathlib import Path
from typing import Any

from ..batch import OutputSettings
from ..batch.settings import VideoSettings, is_video
from ..restore.settings import ModelSettings, Settings
from .flags import add_flags, read_flags
from .jobs import add_paths, run_folder


def configure(parser: argparse.ArgumentParser) -> None:
    default_output = "results/<folder or video>_<w>, or results/test_img_<w> for one photo"
    add_paths(parser, "A photo, a video", "inputs/whole_imgs", default_output)
    add_flags(parser, Settings, "restoration")
    add_flags(parser, VideoSettings, "video")
    add_flags(parser, OutputSettings, "output files")
    add_flags(parser, ModelSettings, "model")


def run(arguments: argparse.Namespace) -> int:
    return run_folder(arguments, read_flags(arguments, Settings), load, _folder_name)


def load(**model: Any) -> Any:
    from ..restore.restorer import Restorer

    return Restorer(**model)


def _folder_name(source: Path, settings: Settings) -> str:
    name = source.resolve().name if source.is_dir() else source.stem if is_video(source) else "test_img"
    return f"{name}_{settings.fidelity_weight}"
