"""Running the network on crops: device, precision, batches and retries."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from ..core.devices import (
    DeviceFullError,
    choose_device,
    choose_precision,
    default_batch_size,
    device_lock,
    running_on,
)
from ..core.errors import SettingsError
from ..core.tensors import NotFiniteError, require_finite, to_batch, to_pixels
from ..evidential import blend_codes
from ..evidential.sampling import draw_classes
from ..models import Checkpoint, CodeFormer, Prediction
from ..risk import Calibration
from ..risk.draft import evidential_signals
from .base import Decoded, Decoding, ModelInfo, Runtime
from .kernels import int8, tune

_MOST_INT8_COST = 0.1
"""In dB. Weights that lose more run in int8 only when asked to."""


class TorchRuntime(Runtime):
    """`run` is `encode` and then `decode`, in batches and with retries."""

    def __init__(
        self, checkpoint: Checkpoint, device: str, precision: str, batch_size: int | None, sha256: str = ""
    ) -> None:
        self.info, self.device = ModelInfo.of(checkpoint, sha256), choose_device(device)
        self.batch_size = batch_size or default_batch_size(self.device)
        ranges = _int8_ranges(checkpoint, self.info.calibration, self.device, precision)
        self.precision = torch.float32 if ranges else choose_precision(precision, self.device)
        with running_on(self.device), torch.inference_mode(False):
            self.network: CodeFormer = tune(checkpoint.network(), self.device, self.precision, ranges)
        self.description = (
            f"{self.device}, {'int8' if ranges else str(self.precision).removeprefix('torch.')}"
        )
        self.stages, self.shares_batches = self, self.device.type != "cpu"
        self._for_retry = None if self.precision == torch.float32 else checkpoint
        # One batch at a time bounds the memory; the device is fully used by it anyway.
        self._lock = device_lock(self.device)

    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        """One result a crop, in order. The batch halves, for good, when the GPU's memory runs out."""
        done = 0
        while done < len(crops):
            batch = crops[done : done + self.batch_size]
            try:
                results = self._run_batch(batch, decoding)
            except DeviceFullError:
                if len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
            else:
                done += len(batch)
                yield from results

    def encode(self, crops: Sequence[np.ndarray]) -> Prediction:
        """Encode one batch of RGB uint8 crops and predict its codes."""
        with self._lock, running_on(self.device), self._autocast():
            return self.network.predict(to_batch(crops, self.device))

    def decode(self, prediction: Prediction, decoding: Decoding) -> list[Decoded]:
        """Raises `NotFiniteError` rather than return a face with NaN in it."""
        with self._lock, running_on(self.device):
            return self._decoded(prediction, decoding)

    def _decoded(self, prediction: Prediction, decoding: Decoding) -> list[Decoded]:
        network = self.network
        opinion = network.opinion(prediction)
        signals = evidential_signals(opinion, network.codebook, prediction.latent)
        require_finite(signals)
        codes = blend_codes(opinion, network.codebook, decoding.top_t, decoding.vacuity_threshold)
        with self._autocast():
            faces = [network.decode(codes, prediction, decoding.fidelity_weight, decoding.adain)]
            # Fusion would paint the input over every draw, and hide what the codes leave open.
            for drawn in (
                draw_classes(opinion, count, decoding.seed) if (count := decoding.alternatives) else ()
            ):
                faces.append(network.decode(network.codebook[drawn], prediction, 0.0, decoding.adain))
        first, *others = map(to_pixels, faces)
        return [
            Decoded(face, own, tuple(drawn))
            for face, own, *drawn in zip(first, signals.cpu().numpy(), *others, strict=True)
        ]

    def _run_batch(self, crops: Sequence[np.ndarray], decoding: Decoding) -> list[Decoded]:
        with self._lock:
            try:
                return self.decode(self.encode(crops), decoding)
            except NotFiniteError:
                if (exact := self._in_float32) is None:
                    raise
            return exact.decode(exact.encode(crops), decoding)

    @cached_property
    def _in_float32(self) -> "TorchRuntime | None":
        if self._for_retry is None:
            return None
        return TorchRuntime(self._for_retry, str(self.device), "float32", self.batch_size)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == torch.bfloat16)


def _int8_ranges(
    checkpoint: Checkpoint, calibration: Calibration | None, device: torch.device, precision: str
) -> int8.Ranges:
    """Empty unless the network is to run in int8."""
    ranges = calibration.ranges if calibration and int8.fit(calibration.ranges, checkpoint.tensors) else {}
    if precision == "auto" and calibration and calibration.int8_cost is not None:
        quicker = device.type == "cpu" and int8.is_quickest()
        return ranges if quicker and calibration.int8_cost <= _MOST_INT8_COST else {}
    if precision != "int8":
        return {}
    if device.type != "cpu":
        raise SettingsError(f"int8 runs on the CPU, not on {device}. Add --device cpu.")
    if not ranges:
        raise SettingsError(
            f"{checkpoint.name} has no ranges for int8. To get them, run "
            "`codeformer-evidential calibrate --weights THAT --clean FACES -o NEW.safetensors`."
        )
    return ranges
