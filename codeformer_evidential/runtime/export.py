"""From a checkpoint to one ONNX file. A graph's arguments name the file's inputs."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from ..core.files import new_file
from ..core.filters import luma
from ..evidential import blend_codes
from ..faces.preparation import prepared
from ..faces.sharpness import sharpness
from ..media import colour_guard
from ..models import FACE_SIZE, Checkpoint
from ..models.layers import adain as match_moments
from ..models.vqgan import to_grid, to_tokens
from ..risk import Calibration
from ..risk.draft import MAP_SIZE, SIGNALS, evidential_signals
from ..risk.features import contrast_of, head_inputs
from ..risk.likeness import invention, likeness_of
from .base import ModelInfo
from .onnx import PURPOSE, to_metadata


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


class AssessedGraph(nn.Module):
    """With all that `restore --has-aligned` does round the network, at its default settings."""

    outputs = (*StandardGraph.outputs, "face", "risk", "bound", "invented", "likeness")
    dynamic_shapes = (*StandardGraph.dynamic_shapes, None)

    def __init__(self, checkpoint: Checkpoint, calibration: Calibration) -> None:
        super().__init__()
        self.standard = StandardGraph(checkpoint)
        self.calibration, self.networks = calibration, calibration.networks().requires_grad_(False)

    def example(self) -> tuple[Tensor, ...]:
        return *self.standard.example(), torch.tensor(True)

    def forward(
        self,
        image: Tensor,
        w: Tensor,
        vacuity_threshold: Tensor,
        top_t: Tensor,
        adain: Tensor,
        prepare: Tensor,
    ) -> tuple[Tensor, ...]:
        assert self.calibration.preparation
        crops = ((image + 1) * 127.5).round().clamp(0, 255)
        monochrome = colour_guard.is_monochrome(crops)
        blur, contrast = self.calibration.preparation.choices(crops)
        blur, contrast = torch.where(prepare, blur, 0.0), torch.where(prepare, contrast, 1.0)
        shown, offset = prepared(torch.where(monochrome, luma(crops).round(), crops), blur, contrast)
        raw, *signals = self.standard(
            torch.where(prepare, shown / 127.5 - 1, image), w, vacuity_threshold, top_t, adain
        )
        restored = (((raw + 1) * 127.5).clamp(0, 255) - offset) / contrast
        matched = colour_guard.match_tone(restored, crops)
        full = torch.where(
            monochrome, colour_guard.retone(matched, crops), colour_guard.limit_colour_drift(matched, crops)
        )
        full = full.clamp(0, 255)
        amount = torch.where(blur > 0, 1.0, 1 - sharpness(crops, full))
        face = torch.lerp(crops, full, amount).round()
        settings = torch.stack(
            [each.float().expand(image.shape[0]) for each in (w, top_t, blur.flatten())], 1
        )
        inputs = head_inputs(
            crops, full, amount.expand(-1, 1, MAP_SIZE, MAP_SIZE), torch.stack(signals, 1), settings
        )
        risk, bound, distance = self.calibration.maps(self.calibration.head(*inputs), contrast_of(crops))
        assert distance is not None
        maps = (each[:, 0] for each in (risk, bound, invention(crops, face)))
        raw = torch.where(contrast > 1, restored / 127.5 - 1, raw)
        return raw, *signals, face / 127.5 - 1, *maps, likeness_of(distance)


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


_Graph = StandardGraph | AssessedGraph | CodeFormerGraph


def export_onnx(checkpoint: Checkpoint, path: Path, variant: str = "standard") -> None:
    calibration = ModelInfo.of(checkpoint, "").calibration
    graph: _Graph = StandardGraph(checkpoint) if variant == "standard" else CodeFormerGraph(checkpoint)
    if variant == "standard" and calibration and calibration.version > 1:
        graph = AssessedGraph(checkpoint, calibration)
    with new_file(path, PURPOSE) as partial, partial.open("wb") as file:
        model = _traced(graph)
        if isinstance(graph, AssessedGraph):
            # An input that has an initialiser need not be given.
            prepare = model.graph.inputs[-1]
            prepare.const_value = onnx_ir.tensor(np.array(True), name=prepare.name)
            model.graph.register_initializer(prepare)
        if variant == "standard":
            model.metadata_props.update(to_metadata(checkpoint))
        file.write(onnx_ir.to_proto(model).SerializeToString())


def _traced(graph: _Graph) -> onnx_ir.Model:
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
            # On the many small operators round the network that takes a minute, and a runtime does it anyway.
            optimize=not isinstance(graph, AssessedGraph),
        )
    assert program is not None
    # Each node carries a stack trace, with the paths of this machine.
    model = ClearMetadataAndDocStringPass()(program.model).model
    model.ir_version = _IR_VERSION
    return model
