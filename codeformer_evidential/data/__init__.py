"""Synthetic damage for training, calibration and evaluation."""

from .degradation import degrade
from .presets import PRESETS
from .toning import tone

__all__ = ["PRESETS", "degrade", "tone"]
