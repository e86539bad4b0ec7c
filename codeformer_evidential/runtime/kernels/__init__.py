"""Rewrites that make a network faster to run, and unfit to train or save."""

from .rewrite import tune

__all__ = ["tune"]
