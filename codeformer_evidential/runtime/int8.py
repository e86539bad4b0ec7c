"""The network with int8 convolutions, in ONNX Runtime. Its graph is built from the layers: nothing is traced.

Maps are (1, H, W, C), as the int8 kernels want them. Attention, normalisation, the first and last
convolutions and the evidence stay in float32.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from ..core.devices import import_onnxruntime
from ..models import FACE_SIZE, GRID_SIZE, CodeFormer, Prediction
from ..models.layers import Downsample, Residual, SpatialAttention, Upsample
from ..models.layers import adain as match_moments
from ..models.vqgan import to_grid
from .quantisation import Ranges, quantised

_MS = "com.microsoft"
_ONE, _MIDDLE = np.float32(1), np.uint8(128)


class Int8CodeFormer(CodeFormer):
    def __init__(self, network: CodeFormer, ranges: Ranges) -> None:
        nn.Module.__init__(self)
        self.architecture, self.read_out = network.architecture, network.read_out
        self.quantize, self.idx_pred_layer = network.quantize, network.idx_pred_layer
        network.requires_grad_(False)
        self._sizes = sorted(network.architecture.fusion)
        # The encoder judges the blur by the finest detail, and would take rounding noise in these for that.
        stem = nn.Sequential(*list(network.encoder.blocks)[: min([2, *network.encoder.taps])])
        self._stem = stem.to(memory_format=torch.channels_last)
        self._encoder, self._generator = (
            _Graph(network, ranges).encoder(len(stem)),
            _Graph(network, ranges).generator(),
        )

    def predict(self, images: Tensor) -> Prediction:
        faces = []
        for image in F.pixel_unshuffle(images, self.architecture.patch).split(1):
            x = self._stem(image.contiguous(memory_format=torch.channels_last))
            tokens, *maps = map(torch.from_numpy, _run(self._encoder, [x]))
            latent, *features = (x.permute(0, 3, 1, 2) for x in maps)
            faces.append(
                self.classify(tokens[None], latent, dict(zip(self._sizes[::-1], features, strict=True)))
            )
        return faces[0] if len(faces) == 1 else Prediction.join(faces)

    def decode(
        self, codes: Tensor, prediction: Prediction, fidelity: float | Tensor, adain: bool = False
    ) -> Tensor:
        grids = match_moments(to_grid(codes), prediction.latent) if adain else to_grid(codes)
        w = torch.full((1, 1, 1, 1), float(fidelity))
        folded = [
            _run(self._generator, [grid, w, *(face.features[size] for size in self._sizes)])[0]
            for grid, face in zip(grids.split(1), prediction.split(), strict=True)
        ]
        return F.pixel_shuffle(
            torch.from_numpy(np.concatenate(folded)).permute(0, 3, 1, 2), self.architecture.patch
        )


def _run(session: Any, maps: Sequence[Tensor]) -> list[np.ndarray]:
    return session.run(
        None, {f"in{n}": x.permute(0, 2, 3, 1).contiguous().numpy() for n, x in enumerate(maps)}
    )


@dataclass(frozen=True, slots=True)
class _Map:
    """The node's values times `scale`, plus `shift`. A GroupNorm that follows takes those in at no cost."""

    node: str
    side: int
    scale: Tensor | None = None
    shift: Tensor | None = None


class _Graph:
    def __init__(self, network: CodeFormer, ranges: Ranges) -> None:
        self._network = network
        self._ranges = {network.get_submodule(name): values.float() for name, values in ranges.items()}
        self._nodes, self._constants, self._inputs = list[Any](), list[Any](), list[Any]()
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
        self._largest = 127 if torch.cpu._is_vnni_supported() else 63

    def encoder(self, first: int) -> Any:
        """From the input of block `first` to the transformer's tokens, the latent and the features."""
        network, patch = self._network, self._network.architecture.patch
        width = network.encoder.blocks[0].get_parameter("weight").shape[0]
        x, features = self._input(FACE_SIZE // patch, width), []
        for index, block in list(enumerate(network.encoder.blocks))[first:]:
            x = self._layer(block, x)
            features += [x.node] * (index in network.encoder.taps)
        tokens = self._linear(self._reshaped(x.node, GRID_SIZE**2, -1), network.feat_emb)
        for layer in network.ft_layers:
            tokens = self._transformer(layer, tokens)
        return self._session([tokens, x.node, *features])

    def generator(self) -> Any:
        """From the codes, w and the features by rising size, to the folded image."""
        network, sizes, op = self._network, self._network.architecture, self._op
        x, w = self._input(GRID_SIZE, sizes.code_dim), self._input(1, 1).node
        for index, block in enumerate(network.generator.blocks):
            x = self._layer(block, x)
            if size := network.generator.taps.get(index):
                fusion, encoded = network.fuse_convs_dict[str(size)], self._input(size, sizes.width_at[size])
                joint = self._layer(fusion.encode_enc, _Map(op("Concat", encoded.node, x.node, axis=3), size))
                scale, shift = (self._layer(each, joint) for each in (fusion.scale, fusion.shift))
                scaled = op("Mul", x.node, self._plain(scale, w, 1))
                x = _Map(op("Add", scaled, self._plain(shift, w)), size)
        return self._session([self._plain(x)])

    def _layer(self, layer: Any, x: _Map) -> _Map:
        match layer:
            case nn.Conv2d():
                return self._convolution(layer, x, [1] * 4)
            case nn.GroupNorm():
                return self._group_norm(layer, x)
            case Downsample():
                return self._convolution(layer.conv, x, [0, 0, 1, 1])
            case Upsample():
                return self._upsampled(layer, x)
            case nn.Sequential():
                leaky = self._op(
                    "LeakyRelu", self._plain(self._layer(layer[0], x)), alpha=layer[1].negative_slope
                )
                return self._layer(layer[2], _Map(leaky, x.side))
            case Residual():
                hidden = x = _Map(self._plain(x), x.side)
                for norm, convolution in (layer.norm1, layer.conv1), (layer.norm2, layer.conv2):
                    silu = self._op("QuickGelu", self._group_norm(norm, hidden).node, alpha=1.0, domain=_MS)
                    hidden = self._layer(convolution, _Map(silu, x.side))
                skip = (
                    x.node
                    if isinstance(layer.conv_out, nn.Identity)
                    else self._linear(x.node, layer.conv_out)
                )
                return _Map(self._op("Add", self._plain(hidden), skip), x.side)
            case SpatialAttention():
                normed = self._group_norm(layer.norm, x).node
                q, k, v = (self._linear(normed, each) for each in (layer.q, layer.k, layer.v))
                attended = self._attention(q, k, v)
                change = self._linear(self._reshaped(attended, 1, x.side, x.side, -1), layer.proj_out)
                return _Map(self._op("Add", x.node, change), x.side)
        raise TypeError(f"There is no int8 graph for {type(layer).__name__}.")

    def _convolution(self, layer: Any, x: _Map, pads: list[int], weight: Tensor | None = None) -> _Map:
        """A `weight` stands in for the layer's, with four outputs for each of its own: see `_upsampled`."""
        op, side = self._op, x.side // layer.stride[0]
        if layer in (self._network.encoder.blocks[-1], self._network.generator.blocks[-1]):
            planes = op(
                "Conv", op("Transpose", x.node, perm=[0, 3, 1, 2]), layer.weight, layer.bias, pads=pads
            )
            return _Map(op("Transpose", planes, perm=[0, 2, 3, 1]), side)
        weight = layer.weight if weight is None else weight
        taken, given = self._ranges[layer].split([layer.in_channels, layer.out_channels], 1)
        steps, zero, integers, scales = quantised(weight, taken[0], taken[1], self._largest)
        rounded = op("QuantizeLinear", self._plain(x, 1 / steps), _ONE, zero)
        if layer is self._network.generator.blocks[-3].get_submodule("conv2"):
            # Rounding this one's output would leave more noise in the picture than all other rounding does.
            matrix = integers.permute(2, 3, 1, 0).flatten(0, 2), _ONE, scales, zero, np.int8(0), layer.bias
            y = op("MatMulIntegerToFloat", self._patches(rounded, side, zero), *matrix, domain=_MS)
            return _Map(self._reshaped(y, 1, side, side, -1), side)
        # The kernel rounds its output to 8 bits too, so each channel is fitted to its own range.
        out_steps, middle = ((given[1] - given[0]) / 255).clamp(min=1e-8), given.mean(0)
        copies = len(weight) // layer.out_channels
        bias = ((layer.bias - middle).repeat(copies) / scales).round().clamp(-(2**30), 2**30).int()
        kernel = (
            integers,
            scales / out_steps.repeat(copies),
            np.zeros(len(weight), np.int8),
            _ONE,
            _MIDDLE,
            bias,
        )
        y = op(
            "QLinearConv",
            rounded,
            _ONE,
            zero,
            *kernel,
            pads=pads,
            strides=layer.stride,
            channels_last=1,
            domain=_MS,
        )
        if copies > 1:
            y = op("Transpose", self._reshaped(y, side + 1, side + 1, 2, -1), perm=[0, 2, 1, 3])
            y = self._reshaped(y, 1, 2 * side + 2, 2 * side + 2, -1)
            y, side = op("Slice", y, np.array([1, 1]), np.array([-1, -1]), np.array([1, 2])), 2 * side
        return _Map(op("DequantizeLinear", y, _ONE, _MIDDLE), side, out_steps, middle)

    def _patches(self, x: str, side: int, zero: np.uint8) -> str:
        """A row for each position, with the nine pixels round it."""
        padded = self._reshaped(self._op("Pad", x, np.array([0, 1, 1, 0] * 2), zero), (side + 2) ** 2, -1)
        windows = sliding_window_view(
            np.arange((side + 2) ** 2, dtype=np.int32).reshape(side + 2, -1), (3, 3)
        )
        return self._reshaped(self._op("Gather", padded, windows.ravel()), side**2, -1)

    def _upsampled(self, layer: Upsample, x: _Map) -> _Map:
        """Each corner of a doubled pixel is a 2×2 convolution of the small map: 4/9 of the work."""
        rows = layer.conv.weight
        for axis in (3, 2):
            first, second, third = rows.unbind(axis)
            rows = torch.cat(
                [torch.stack(taps, axis) for taps in ((first + second, third), (first, second + third))]
            )
        return self._convolution(layer.conv, x, [1] * 4, rows)

    def _plain(self, x: _Map, factor: Tensor | str | None = None, offset: float = 0) -> str:
        """The map's values times `factor`, plus `offset`."""
        op = self._op
        if x.scale is None:
            return x.node if factor is None else op("Mul", x.node, factor)
        scale, shift = (each if factor is None else op("Mul", each, factor) for each in (x.scale, x.shift))
        return op("Add", op("Mul", x.node, scale), op("Add", shift, np.float32(offset)) if offset else shift)

    def _group_norm(self, layer: nn.GroupNorm, x: _Map) -> _Map:
        op, groups = self._op, layer.num_groups
        scale, shift = (
            (torch.ones_like(layer.bias), 0 * layer.bias) if x.scale is None else (x.scale, x.shift)
        )
        assert shift is not None
        scale, shift, weight, bias = (
            each.view(groups, -1) for each in (scale, shift, layer.weight, layer.bias)
        )

        def by_channel(node: str) -> str:
            columns = op("ReduceMean", self._reshaped(node, x.side, -1), axes=[0])
            return self._reshaped(op("ReduceMean", self._reshaped(columns, x.side, -1), axes=[0]), groups, -1)

        raw = by_channel(x.node)
        spread = op(
            "Mul", op("Sub", by_channel(op("Mul", x.node, x.node)), op("Mul", raw, raw)), scale.square()
        )
        means = op("Add", op("Mul", raw, scale), shift)
        mean = op("ReduceMean", means, axes=[1])
        apart = op("Sub", means, mean)
        variance = op("ReduceMean", op("Add", op("Relu", spread), op("Mul", apart, apart)), axes=[1])
        gain = op("Div", weight, op("Sqrt", op("Add", variance, np.float32(layer.eps))))
        factors = op("Mul", gain, scale), op("Add", op("Mul", gain, op("Sub", shift, mean)), bias)
        times, plus = (self._reshaped(each, -1) for each in factors)
        return _Map(op("Add", op("Mul", x.node, times), plus), x.side)

    def _transformer(self, layer: Any, tokens: str) -> str:
        op, attention = self._op, layer.self_attn
        normed = op("LayerNormalization", tokens, layer.norm1.weight, layer.norm1.bias)
        placed = op("Add", normed, self._network.position_emb)
        parts = (placed, placed, normed), attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        q, k, v = (op("Gemm", *each, transB=1) for each in zip(*parts, strict=True))
        tokens = op(
            "Add", tokens, self._linear(self._attention(q, k, v, attention.num_heads), attention.out_proj)
        )
        normed = op("LayerNormalization", tokens, layer.norm2.weight, layer.norm2.bias)
        return op(
            "Add",
            tokens,
            self._linear(op("Gelu", self._linear(normed, layer.linear1), domain=_MS), layer.linear2),
        )

    def _attention(self, q: str, k: str, v: str, heads: int = 1) -> str:
        q, k, v = (self._reshaped(x, 1, GRID_SIZE**2, -1) for x in (q, k, v))
        return self._reshaped(
            self._op("MultiHeadAttention", q, k, v, num_heads=heads, domain=_MS), GRID_SIZE**2, -1
        )

    def _linear(self, x: str, layer: Any) -> str:
        return self._op("Add", self._op("MatMul", x, layer.weight.flatten(1).T), layer.bias)

    def _reshaped(self, x: str, *shape: int) -> str:
        return self._op("Reshape", x, np.array(shape, np.int64))

    def _input(self, side: int, channels: int) -> _Map:
        name = f"in{len(self._inputs)}"
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, side, side, channels]))
        return _Map(name, side)

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input that is not the name of one is a constant."""
        names = [x if isinstance(x, str) else f"c{len(self._nodes)}.{at}" for at, x in enumerate(inputs)]
        constants = ((np.asarray(x), name) for x, name in zip(inputs, names, strict=True) if x is not name)
        self._constants += (numpy_helper.from_array(*each) for each in constants)
        self._nodes.append(helper.make_node(kind, names, [output := f"n{len(self._nodes)}"], **attributes))
        return output

    def _session(self, outputs: Sequence[str]) -> Any:
        onnxruntime = import_onnxruntime()
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "int8", self._inputs, declared, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_MS, 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Between runs, its idle threads would spin on the cores that reading and pasting need.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
