"""Repairs of the whole print: fading, scratches and grain."""

from .steps import Repairs, default_enlarger, default_steps, needs

__all__ = ["Repairs", "default_enlarger", "default_steps", "needs"]
