"""From a value of `--weights` to a runtime."""

from pathlib import Path

from ..core.files import sha256_of
from ..core.weights import resolve_weights
from ..models.checkpoint import is_onnx, load_checkpoint
from .base import ModelInfo, Runtime
from .onnx import OnnxRuntime
from .pytorch import TorchRuntime


def load_runtime(
    weights: str | Path, device: str = "auto", precision: str = "auto", batch_size: int | None = None
) -> Runtime:
    runtime: Runtime
    if is_onnx(path := resolve_weights(weights)):
        runtime = OnnxRuntime(path, device, precision, batch_size)
        checkpoint = runtime.metadata
    else:
        checkpoint = load_checkpoint(path)
        runtime = TorchRuntime(checkpoint, device, precision, batch_size)
    runtime.info = ModelInfo.of(checkpoint, sha256_of(path))
    return runtime
