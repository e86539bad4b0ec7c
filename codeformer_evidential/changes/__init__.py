"""What a tool changed in a photo, told apart from its tone, sharpness and grain. It runs no network."""

from .comparison import Comparison, compare
from .edits import Edit

__all__ = ["Comparison", "Edit", "compare"]
