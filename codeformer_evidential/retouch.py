"""Inpainting and colouring."""

from .restore.retouching import Colorizer, Inpainter

__all__ = ["Colorizer", "Inpainter"]
