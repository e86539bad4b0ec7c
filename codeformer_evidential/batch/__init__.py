"""Restoring a folder: mirrored, resumable, and shared between processes under torchrun."""

from typing import TYPE_CHECKING, Any

from .manifest import read_manifest
from .settings import OutputSettings, VideoSettings
from .summary import Outcome, Summary

if TYPE_CHECKING:
    from .job import restore_folder

__all__ = ["Outcome", "OutputSettings", "Summary", "VideoSettings", "read_manifest", "restore_folder"]


def __getattr__(name: str) -> Any:
    if name != "restore_folder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # It brings torch with it, which `--help` must not wait for.
    from .job import restore_folder

    return restore_folder
