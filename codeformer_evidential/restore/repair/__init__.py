"""Repairs of the whole print: fading, scratches and grain."""

from .steps import Repairs

__all__ = ["Repairs"]
