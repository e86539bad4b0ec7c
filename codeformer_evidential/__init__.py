"""Face restoration that shows where the result is a guess."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import CodeFormerError
from .restore.settings import Settings

if TYPE_CHECKING:
    from .restore.heatmaps import face_heatmap, photo_heatmap
    from .restore.restorer import Restorer
    from .restore.results import Face, Result

__version__ = "0.2.0"

__all__ = ["CodeFormerError", "Face", "Restorer", "Result", "Settings", "face_heatmap", "photo_heatmap"]

# These bring torch or OpenCV with them, which `--help` must not wait for.
_LAZY = {
    "Face": "results",
    "Result": "results",
    "Restorer": "restorer",
    "face_heatmap": "heatmaps",
    "photo_heatmap": "heatmaps",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".restore.{_LAZY[name]}", __name__), name)
