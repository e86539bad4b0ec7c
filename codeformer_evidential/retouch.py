"""Inpainting and colouring."""

from .restore.restorer import Colorizer, Inpainter

__all__ = ["Colorizer", "Inpainter"]
