"""Restoring a folder: mirrored, resumable, and shared between processes under torchrun."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .manifest import read_manifest
from .settings import OutputSettings, VideoSettings
from .summary import Outcome, Summary

if TYPE_CHECKING:
    from .audit import audit_folder
    from .job import restore_folder

__all__ = [
    "Outcome",
    "OutputSettings",
    "Summary",
    "VideoSettings",
    "audit_folder",
    "read_manifest",
    "restore_folder",
]


# These bring torch with them, which `--help` must not wait for.
_LAZY = {"audit_folder": ".audit", "restore_folder": ".job"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
