"""Running an exported file with ONNX Runtime, and what the file says of itself."""

import base64
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from ..core.devices import default_batch_size, import_onnxruntime, parse_device
from ..core.errors import (
    CheckpointError,
    RestorationError,
    SettingsError,
    check_version,
    first_line,
    require_extra,
)
from ..core.files import sha256_of
from ..core.tensors import require_finite, to_batch, to_pixels
from ..models import Checkpoint
from ..models.checkpoint import assemble, disassemble
from ..risk.draft import SIGNALS
from .base import Decoded, Decoding, ModelInfo, Runtime

FORMAT_VERSION, PURPOSE = 2, "ONNX export"
_VERSION, _VALUES, _TENSORS = (f"codeformer_evidential.{key}" for key in ("version", "values", "tensors"))


def to_metadata(checkpoint: Checkpoint) -> dict[str, str]:
    tensors, values = disassemble(replace(checkpoint, tensors={}))
    return {
        _VERSION: str(FORMAT_VERSION),
        _VALUES: json.dumps(values),
        _TENSORS: base64.b64encode(safetensors.torch.save(tensors)).decode(),
    }


def from_metadata(metadata: Mapping[str, str], path: Path) -> Checkpoint:
    """A checkpoint whose `tensors` are empty."""
    if _VERSION not in metadata:
        raise CheckpointError(
            f"{path} is not a standard export of codeformer-evidential. Make one from a checkpoint with "
            "`codeformer-evidential export`, without --variant."
        )
    try:
        check_version(int(metadata[_VERSION]), FORMAT_VERSION, path)
        tensors = safetensors.torch.load(base64.b64decode(metadata[_TENSORS]))
        return assemble(tensors, json.loads(metadata[_VALUES]), str(path))
    except (LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise CheckpointError(
            f"{path} has damaged metadata ({first_line(error)}). Export it again."
        ) from error


_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4
"""A log level. Errors reach us as exceptions."""


class OnnxRuntime(Runtime):
    """The graph is one piece, so it has no `stages`."""

    def __init__(self, path: Path, device: str, precision: str, batch_size: int | None) -> None:
        if precision in ("bfloat16", "int8"):
            raise SettingsError(f"{path} runs in float32 only. For {precision}, give its checkpoint.")
        self._session, self.device = _open_session(path, device)
        self.metadata = from_metadata(self._session.get_modelmeta().custom_metadata_map, path)
        self.info = ModelInfo.of(self.metadata, sha256_of(path))
        self.batch_size = batch_size or default_batch_size(self.device)
        self.description = f"{self.device}, float32, ONNX Runtime"
        self._lock = threading.Lock()

    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        settings: dict[str, np.ndarray] = {
            "w": np.array(decoding.fidelity_weight, np.float32),
            "vacuity_threshold": np.array(decoding.vacuity_threshold, np.float32),
            "top_t": np.array(min(decoding.top_t, self.metadata.architecture.codes), np.int64),
            "adain": np.array(decoding.adain),
        }
        # The pipeline has prepared the crops already, as its own settings say.
        settings |= {each.name: np.array(False) for each in self._session.get_overridable_initializers()}
        for start in range(0, len(crops), self.batch_size):
            images = to_batch(crops[start : start + self.batch_size]).numpy()
            restored, *maps = self._outputs({"image": images} | settings)
            signals = np.stack(maps, 1)
            require_finite(torch.from_numpy(signals))
            yield from map(Decoded, to_pixels(torch.from_numpy(restored)), signals)

    def _outputs(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        try:
            with self._lock:
                return self._session.run(["restored", *SIGNALS], inputs)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise RestorationError(
                f"ONNX Runtime failed ({first_line(error)}). If memory ran out, lower --batch-size."
            ) from error


def _open_session(path: Path, name: str) -> tuple[Any, torch.device]:
    require_extra(f"Running {path}", "onnx", "onnxruntime")
    onnxruntime = import_onnxruntime()

    has_cuda = _CUDA in onnxruntime.get_available_providers()
    device = parse_device(name, has_cuda)
    if device.type == "mps":
        raise SettingsError(f"device is 'mps', but {path} runs on cpu or cuda only.")
    on_gpu = device.type == "cuda" and has_cuda
    providers = [(_CUDA, {"device_id": device.index or 0})] if on_gpu else []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _FATAL_ONLY
    # Its idle threads would spin on the cores that reading and pasting need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:
        raise CheckpointError(
            f"{path} is damaged or is not an ONNX file ({type(error).__name__}). Export or copy it again."
        ) from error
    # ONNX Runtime falls back to the CPU when CUDA does not start.
    if _CUDA in session.get_providers():
        return session, device
    if name.startswith("cuda"):
        raise SettingsError(
            f"device is {name!r}, but ONNX Runtime cannot use it. Install NVIDIA's driver, and "
            "onnxruntime-gpu in place of onnxruntime, or use --device cpu."
        )
    return session, torch.device("cpu")
