"""From a value of `--weights` to a runtime."""

from pathlib import Path

from ..core.files import sha256_of
from ..core.weights import resolve_weights
from ..models.checkpoint import ForeignWeightsError, is_onnx, load_checkpoint
from .base import Runtime
from .onnx import OnnxRuntime
from .pytorch import TorchRuntime
from .spandrel import SpandrelRuntime


def load_runtime(
    weights: str | Path, device: str = "auto", precision: str = "auto", batch_size: int | None = None
) -> Runtime:
    if is_onnx(path := resolve_weights(weights)):
        return OnnxRuntime(path, device, precision, batch_size)
    try:
        checkpoint = load_checkpoint(path)
    except ForeignWeightsError:
        return SpandrelRuntime(path, device, precision)
    return TorchRuntime(checkpoint, device, precision, batch_size, sha256_of(path))
