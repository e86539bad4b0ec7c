"""Running a network on aligned crops."""

from .base import Decoded, Decoding, ModelInfo, Runtime, Stages
from .loading import load_runtime

__all__ = ["Decoded", "Decoding", "ModelInfo", "Runtime", "Stages", "load_runtime"]
