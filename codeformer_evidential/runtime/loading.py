"""From `ModelSettings` to a network that is ready to run, with all that its file says of it."""

from dataclasses import dataclass

from ..core.files import sha256_of
from ..models import InferenceDefaults, load_checkpoint, resolve_weights
from ..models.checkpoint import is_onnx
from ..restore.settings import ModelSettings
from ..risk import Calibration
from .onnx import OnnxRuntime
from .pytorch import Runtime, TorchRuntime


@dataclass(frozen=True, kw_only=True, slots=True)
class LoadedModel:
    runtime: Runtime
    defaults: InferenceDefaults
    vacuity_trained: bool
    calibration: Calibration | None
    sha256: str


def load_model(settings: ModelSettings) -> LoadedModel:
    path = resolve_weights(settings.weights)
    hardware = settings.device, settings.precision, settings.batch_size
    runtime: Runtime
    if is_onnx(path):
        runtime = OnnxRuntime(path, *hardware)
        checkpoint = runtime.metadata
    else:
        checkpoint = load_checkpoint(path)
        runtime = TorchRuntime(checkpoint, *hardware)
    calibration = None
    if checkpoint.calibration is not None:
        calibration = Calibration.load(checkpoint.calibration, checkpoint.calibration_tensors, str(path))
    return LoadedModel(
        runtime=runtime,
        defaults=checkpoint.defaults,
        vacuity_trained=checkpoint.read_out != "softmax",
        calibration=calibration,
        sha256=sha256_of(path),
    )
