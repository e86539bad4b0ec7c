"""The network at every size, and its checkpoints."""

from ..core.weights import resolve_weights
from .architecture import BUNDLED, FACE_SIZE, GRID_SIZE, OFFICIAL, TINY, Architecture
from .checkpoint import Checkpoint, InferenceDefaults, load_checkpoint, save_checkpoint
from .network import CodeFormer, Prediction
from .vqgan import VQGAN

__all__ = [
    "BUNDLED",
    "FACE_SIZE",
    "GRID_SIZE",
    "OFFICIAL",
    "TINY",
    "VQGAN",
    "Architecture",
    "Checkpoint",
    "CodeFormer",
    "InferenceDefaults",
    "Prediction",
    "load_checkpoint",
    "resolve_weights",
    "save_checkpoint",
]
