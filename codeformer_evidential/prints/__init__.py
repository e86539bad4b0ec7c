"""Finding the prints on a scanner's bed or an album page, and the picture inside a print's border."""

from .border import picture_in
from .finding import find_prints
from .outline import Outline

__all__ = ["Outline", "find_prints", "picture_in"]
