"""The old place, for `experiments.ablation`."""

from .loop import train_stage

__all__ = ["train_stage"]
