"""From a checkpoint to one ONNX file. A graph's arguments name the file's inputs."""

import logging
import warnings
from pathlib import Path

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from ..core.files import atomic_path
from ..evidential import blend_codes
from ..models import FACE_SIZE, Checkpoint
from ..models.layers import adain as match_moments
from ..models.vqgan import to_grid, to_tokens
from ..risk.draft import SIGNALS, evidential_signals
from .onnx import to_metadata


class StandardGraph(nn.Module):
    outputs = ("restored", *SIGNALS)
    dynamic_shapes = ({0: "batch"}, None, None, None, None)

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.network = checkpoint.network().requires_grad_(False)

    def example(self) -> tuple[Tensor, ...]:
        # The exporter would take a batch of 1 for a constant.
        return torch.zeros(2, 3, FACE_SIZE, FACE_SIZE), *map(torch.tensor, (1.0, 0.0, 2, False))

    def forward(
        self, image: Tensor, w: Tensor, vacuity_threshold: Tensor, top_t: Tensor, adain: Tensor
    ) -> tuple[Tensor, ...]:
        network = self.network
        prediction = network.predict(image)
        opinion = network.opinion(prediction)
        count = top_t.item()
        torch._check(count >= 1)
        codes = blend_codes(opinion, network.codebook, count, vacuity_threshold)  # type: ignore[arg-type]
        codes = torch.where(adain, to_tokens(match_moments(to_grid(codes), prediction.latent)), codes)
        signals = evidential_signals(opinion, network.codebook, prediction.latent)
        return network.decode(codes, prediction, w), *signals.unbind(1)


class CodeFormerGraph(nn.Module):
    """For scripts written for CodeFormer's ONNX ports. The other settings are the checkpoint's defaults."""

    outputs = ("y", *SIGNALS)
    dynamic_shapes = None

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.standard, self.defaults = StandardGraph(checkpoint), checkpoint.defaults

    def example(self) -> tuple[Tensor, ...]:
        return torch.zeros(1, 3, FACE_SIZE, FACE_SIZE), torch.tensor(1.0, dtype=torch.float64)

    def forward(self, x: Tensor, w: Tensor) -> tuple[Tensor, ...]:
        fixed = float(self.defaults.vacuity_threshold), self.defaults.top_t, self.defaults.adain
        return self.standard(x, w.float(), *map(torch.tensor, fixed))


# The oldest that the exporter writes. Applications often ship an old ONNX Runtime.
_OPSET, _IR_VERSION = 18, 8


def export_onnx(checkpoint: Checkpoint, path: Path, variant: str = "standard") -> None:
    graph = StandardGraph(checkpoint) if variant == "standard" else CodeFormerGraph(checkpoint)
    with atomic_path(path) as partial, partial.open("wb") as file:
        model = _traced(graph)
        if variant == "standard":
            model.metadata_props.update(to_metadata(checkpoint))
        file.write(onnx_ir.to_proto(model).SerializeToString())


def _traced(graph: StandardGraph | CodeFormerGraph) -> onnx_ir.Model:
    # The exporter's notes on its own insides are nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph.eval(),
            graph.example(),
            output_names=graph.outputs,
            dynamic_shapes=graph.dynamic_shapes,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    # Each node carries a stack trace, with the paths of this machine.
    model = ClearMetadataAndDocStringPass()(program.model).model
    model.ir_version = _IR_VERSION
    return model
