"""Our `.safetensors` format, and CodeFormer's `.pth` files as they are."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from ..core.errors import CheckpointError, check_version, first_line
from ..core.files import write_file
from ..core.options import check_options, option
from ..evidential import ACTIVATIONS, ReadOut
from .architecture import Architecture
from .network import CodeFormer
from .vqgan import VQGAN

FORMAT_VERSION = 1
_METADATA_KEY = "codeformer_evidential"
_CALIBRATION_PREFIX = "calibration."
_VQGAN_PARTS = ("encoder.", "quantize.", "generator.")

Network = TypeVar("Network", bound=VQGAN)


class ForeignWeightsError(CheckpointError):
    """The file holds tensors, but of some other network."""


@dataclass(frozen=True, kw_only=True, slots=True)
class InferenceDefaults:
    """What a checkpoint is run with unless the user says otherwise."""

    fidelity_weight: float = option(1.0, "Fusion strength w.", low=0, high=1)
    top_t: int = option(10, "Codes to blend.", low=1)
    vacuity_threshold: float = option(0.0, "Blend where vacuity is above this.", low=0, high=1)
    adain: bool = option(False, "Match the codes' moments to the input's latent.")

    def __post_init__(self) -> None:
        check_options(self)


OFFICIAL_DEFAULTS = InferenceDefaults(fidelity_weight=0.5, top_t=1, adain=True)


@dataclass(frozen=True, kw_only=True, slots=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    """The network's weights, under CodeFormer's names."""

    architecture: Architecture
    read_out: ReadOut = "exp"
    defaults: InferenceDefaults = field(default_factory=InferenceDefaults)

    calibration: dict[str, Any] | None = None
    """JSON values that belong to `risk.Calibration`; None when uncalibrated."""

    calibration_tensors: dict[str, Tensor] = field(default_factory=dict)

    provenance: dict[str, Any] = field(default_factory=dict)
    """JSON values that say how it was trained."""

    name: str = "the checkpoint"
    """What error messages call it. Not saved."""

    @property
    def draws_holes(self) -> bool:
        """It was trained to draw whatever is painted in `data.holes.HOLE_COLOUR`."""
        config = self.provenance.get("config")
        return isinstance(config, dict) and bool(config.get("holes"))

    def network(self) -> CodeFormer:
        """The restorer, in float32 and evaluation mode, on the CPU."""
        if not self.architecture.layers:
            raise CheckpointError(
                f"{self.name} is a VQGAN (Stage I) and cannot restore. Train Stage II first."
            )
        with torch.device("meta"):
            network = CodeFormer(self.architecture, self.read_out)
        return self._fill(network, self.tensors)

    def vqgan(self) -> VQGAN:
        """The encoder, codebook and generator alone."""
        with torch.device("meta"):
            network = VQGAN(self.architecture)
        return self._fill(network, {n: t for n, t in self.tensors.items() if n.startswith(_VQGAN_PARTS)})

    def _fill(self, network: Network, tensors: Mapping[str, Tensor]) -> Network:
        expected = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        for name in sorted(expected | found):
            if expected.get(name) != found.get(name):
                raise CheckpointError(
                    f"{self.name} does not fit the network: {name} is {found.get(name, 'missing')}, "
                    f"but should be {expected.get(name, 'absent')}."
                )
        network.load_state_dict({n: t.to(torch.float32, copy=True) for n, t in tensors.items()}, assign=True)
        return network.eval()


def save_checkpoint(checkpoint: Checkpoint, path: Path, purpose: str = "checkpoint") -> None:
    """Write atomically. Tensors keep their precision; non-finite ones are refused."""
    tensors, metadata = disassemble(checkpoint)
    _require_finite(tensors, f"The checkpoint for {path}")
    write_file(path, save(tensors, {_METADATA_KEY: json.dumps(metadata)}), purpose)


def disassemble(checkpoint: Checkpoint) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the JSON values that a file holds."""
    extra = {_CALIBRATION_PREFIX + name: tensor for name, tensor in checkpoint.calibration_tensors.items()}
    tensors = {name: t.detach().cpu().contiguous() for name, t in (checkpoint.tensors | extra).items()}
    return tensors, {
        "format_version": FORMAT_VERSION,
        "architecture": asdict(checkpoint.architecture),
        "evidential": {"read_out": checkpoint.read_out},
        "defaults": asdict(checkpoint.defaults),
        "calibration": checkpoint.calibration,
        "provenance": checkpoint.provenance,
    }


def load_checkpoint(path: Path | str) -> Checkpoint:
    """Read ours, or a file without our metadata, which is taken for a softmax CodeFormer."""
    path = Path(path)
    if not path.is_file():
        raise CheckpointError(f"The weights file {path} does not exist.")
    if is_onnx(path):
        raise CheckpointError(f"{path} can only restore. Give the checkpoint that it was exported from.")
    try:
        tensors, metadata = (
            _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_pth(path)
        )
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise CheckpointError(
            f"{path} is damaged or is not a checkpoint ({type(error).__name__}). Download or copy it again."
        ) from error
    if metadata is None and not any(str(name).startswith("encoder.blocks.") for name in tensors):
        raise ForeignWeightsError(f"{path} is not a CodeFormer checkpoint (it has no encoder.blocks).")
    try:
        _require_finite(tensors, str(path))
        return assemble(tensors, metadata, str(path))
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise CheckpointError(f"{path} is not a CodeFormer checkpoint ({first_line(error)}).") from error


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    with safe_open(path, "pt") as file:
        names, metadata = file.keys(), file.metadata() or {}
        return {name: file.get_tensor(name) for name in names}, json.loads(
            metadata.get(_METADATA_KEY, "null")
        )


def _read_pth(path: Path) -> tuple[dict[str, Tensor], None]:
    stored = torch.load(path, map_location="cpu", weights_only=True)
    return dict(stored.get("params_ema") or stored.get("params") or stored), None


def _require_finite(tensors: Mapping[str, Tensor], owner: str) -> None:
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and not torch.stack(torch.aminmax(tensor)).isfinite().all():
            raise CheckpointError(f"{owner} is damaged: {name} holds NaN or infinite values.")


def assemble(tensors: dict[str, Tensor], metadata: dict[str, Any] | None, name: str) -> Checkpoint:
    """The inverse of `disassemble`."""
    if metadata is None:
        return Checkpoint(
            tensors=tensors,
            architecture=Architecture.infer(tensors),
            read_out="softmax",
            defaults=OFFICIAL_DEFAULTS,
            name=name,
        )
    check_version(metadata["format_version"], FORMAT_VERSION, name)
    read_out = metadata["evidential"]["read_out"]
    if read_out not in (*ACTIVATIONS, "softmax"):
        raise ValueError(f"unknown read-out {read_out!r}")
    if not (isinstance(metadata["calibration"], dict | None) and isinstance(metadata["provenance"], dict)):
        raise ValueError("its calibration or provenance is not a JSON object")
    extra = [n for n in tensors if n.startswith(_CALIBRATION_PREFIX)]
    calibration_tensors = {n.removeprefix(_CALIBRATION_PREFIX): tensors.pop(n) for n in extra}
    return Checkpoint(
        tensors=tensors,
        architecture=Architecture(**metadata["architecture"]),
        read_out=read_out,
        defaults=InferenceDefaults(**metadata["defaults"]),
        calibration=metadata["calibration"],
        calibration_tensors=calibration_tensors,
        provenance=metadata["provenance"],
        name=name,
    )
