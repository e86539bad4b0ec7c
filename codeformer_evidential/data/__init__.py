"""Synthetic damage for training, calibration and evaluation."""

from importlib import import_module
from typing import Any

from .presets import PRESETS, RESTORATION_KINDS

__all__ = ["PRESETS", "RESTORATION_KINDS", "degrade", "tone"]

# These bring torch with them, which `--help` must not wait for.
_LAZY = {"degrade": ".degradation", "tone": ".toning"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)
