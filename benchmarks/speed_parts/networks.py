"""Time a face, from bytes to pixels at w = 0.5. The official size has random weights, the same for all."""

import logging
import statistics
import warnings
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from codeformer_evidential.cli import prefer_huge_pages
from codeformer_evidential.core.devices import choose_device, has_native_bfloat16
from codeformer_evidential.core.files import shipped
from codeformer_evidential.core.tensors import to_batch, to_pixels
from codeformer_evidential.models import (
    BUNDLED,
    FACE_SIZE,
    OFFICIAL,
    Architecture,
    CodeFormer,
    load_checkpoint,
    save_checkpoint,
)
from codeformer_evidential.runtime import Decoding
from codeformer_evidential.runtime.kernels.int8 import has_vnni, measure_ranges
from codeformer_evidential.runtime.loading import load_runtime
from codeformer_evidential.runtime.pytorch import TorchRuntime

from .measuring import Run, Stopwatch, alone, median_seconds, print_table, seconds, verdict

FIDELITY = 0.5
TARGETS: dict[str, dict[tuple[str, str], float]] = {
    "cpu": {
        ("official size", "bfloat16"): 3.5,
        ("official size", "float32"): 1.7,
        ("official size", "int8"): 3.5,
        ("bundled", "bfloat16"): 25,
        ("bundled", "float32"): 12,
    },
    "cuda": {("official size", "bfloat16"): 8},
}


@dataclass(frozen=True, slots=True)
class Timing:
    seconds: float
    encoding: float | None = None
    """The share of the time that is spent before the codes are chosen."""


def report(run: Run) -> bool:
    native = has_native_bfloat16(choose_device(run.device))
    precisions = ["float32", "bfloat16"] if native else ["float32"]
    official = official_file(run)
    sizes = {"official size": str(official), "bundled": "bundled"}
    results = {
        ("CodeFormer", precision): alone(_baseline, run, official, precision) for precision in precisions
    }
    if run.device == "cpu":
        alone(_export_baseline, official)
        results["CodeFormer in ONNX Runtime", "float32"] = alone(_baseline_in_onnx, run, official)
    for size, weights in sizes.items():
        results |= {(size, precision): alone(_ours, run, weights, precision) for precision in precisions}
    if run.device == "cpu":
        alone(_save_with_ranges, official, ranged := official.with_suffix(".safetensors"))
        for size, weights in (sizes | {"official size": str(ranged)}).items():
            results[size, "int8"] = alone(_ours, run, weights, "int8")
    limits = {precision: _multiply_limit(run.device, getattr(torch, precision)) for precision in precisions}
    ratios = {key: results["CodeFormer", "float32"][0].seconds / t.seconds for key, (t, _) in results.items()}
    work = {name: _operations(BUNDLED if name == "bundled" else OFFICIAL) for name, _ in results}
    print_table(
        "A face. The matrix-multiply limit is "
        + " and ".join(f"{limit / 1e9:.0f} GFLOP/s in {precision}" for precision, limit in limits.items()),
        ["Network", "Precision", "Seconds", "Speed-up", "Encoding", "Of the limit", "Peak GB"],
        [
            [
                f"Ours, {name}" if name in sizes else name,
                precision,
                f"{timing.seconds:.3g}",
                f"{ratios[name, precision]:.1f}×",
                f"{timing.encoding:.0%}" if timing.encoding else "",
                f"{work[name] / timing.seconds / limits[precision]:.0%}" if precision in limits else "",
                f"{memory:.2f}",
            ]
            for (name, precision), (timing, memory) in results.items()
        ],
    )
    verdicts = [
        verdict(f"{' in '.join(key)} at least {target}×", ratios[key] >= target)
        for key, target in TARGETS[run.device].items()
        if key in ratios and (key[1] != "int8" or has_vnni())
    ]
    return all(verdicts)


def official_file(run: Run) -> Path:
    path = run.scratch / "codeformer.pth"
    if not path.exists():
        torch.manual_seed(0)
        torch.save({"params_ema": CodeFormer(OFFICIAL).state_dict()}, path)
    return path


def _save_with_ranges(weights: Path, path: Path) -> None:
    checkpoint, calibration = (
        load_checkpoint(weights),
        load_runtime("bundled", "cpu", "float32").info.calibration,
    )
    assert calibration
    ranges = measure_ranges(checkpoint.network(), [crop()], checkpoint.defaults)
    save_checkpoint(replace(calibration, ranges=ranges).stored_in(checkpoint), path)


def crop() -> np.ndarray:
    portrait = np.asarray(cv2.imread(str(shipped("examples") / "grace-hopper.jpg"), cv2.IMREAD_COLOR_RGB))
    return cv2.resize(portrait, (FACE_SIZE, FACE_SIZE))


def _ours(run: Run, weights: str, precision: Any) -> Timing:
    prefer_huge_pages()
    runtime = load_runtime(weights, run.device, precision)
    decoding = replace(Decoding(**asdict(runtime.info.defaults)), fidelity_weight=FIDELITY)
    assert isinstance(runtime, TorchRuntime)
    crops, encoding = [crop()] * runtime.batch_size, Stopwatch(runtime, "encode", run.device)
    repeats = run.repeats * (4 if weights == "bundled" else 1)
    total = median_seconds(lambda: list(runtime.run(crops, decoding)), repeats)
    return Timing(total / len(crops), statistics.median(encoding.laps[1:]) / total)


def _oracle(weights: Path) -> torch.nn.Module:
    from spandrel_extra_arches.architectures import CodeFormer as oracle

    with torch.device("meta"):
        network = oracle.CodeFormer()
    network.load_state_dict(torch.load(weights, weights_only=True)["params_ema"], assign=True)
    return network.eval().requires_grad_(False)


@torch.inference_mode()
def _baseline(run: Run, weights: Path, precision: str) -> Timing:
    """Float32 as CodeFormer runs it, a face at a time. Bfloat16 at its best: autocast and channels-last."""
    quick = precision == "bfloat16"
    layout = torch.channels_last if quick else torch.contiguous_format
    network, face = _oracle(weights).to(run.device).to(memory_format=layout), crop()

    def restore() -> np.ndarray:
        image = to_batch([face], run.device).contiguous(memory_format=layout)
        return to_pixels(network(image, weight=FIDELITY)[0])

    with torch.autocast(run.device, torch.bfloat16, enabled=quick):
        return Timing(median_seconds(restore, run.repeats))


def _export_baseline(weights: Path) -> None:
    image = to_batch([crop()]).contiguous()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # ONNX Runtime optimises the graph when it opens the file.
        program = torch.onnx.export(
            _oracle(weights), (image,), input_names=["x"], optimize=False, verbose=False
        )
    assert program is not None
    program.save(weights.with_suffix(".onnx"))


def _baseline_in_onnx(run: Run, weights: Path) -> Timing:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(weights.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    inputs = {"x": to_batch([crop()]).contiguous().numpy()}
    return Timing(median_seconds(lambda: session.run(None, inputs), run.repeats))


@cache
def _operations(architecture: Architecture) -> int:
    """Of the plain network. Folded upsampling and Winograd's method need fewer, so a share may pass 100%."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = CodeFormer(architecture)
        features = network.encoder(torch.empty(1, 3, FACE_SIZE, FACE_SIZE))
        network.idx_pred_layer(network.trunk(features[0]))
        network.generator(features[0], lambda size, x: network.fuse_convs_dict[str(size)](x, x, FIDELITY))
    return counter.get_total_flops()


@torch.inference_mode()
def _multiply_limit(device: str, precision: torch.dtype) -> float:
    """Operations a second. A 1×1 convolution is the same product through another library; the best counts."""
    side = 8192 if device == "cuda" else 2048
    matrix = torch.randn(side, side, device=device).to(precision)
    image, kernel = matrix.view(1, 32, -1, side).permute(0, 3, 1, 2), matrix.view(side, 1, 1, side)
    products = [
        lambda: (matrix @ matrix)[0, 0].item(),
        lambda: torch.mkldnn_convolution(image, kernel.permute(0, 3, 1, 2), None, [0, 0], [1, 1], [1, 1], 1),
    ]
    usable = products if device == "cpu" and torch.backends.mkldnn.is_available() else products[:1]
    return 2 * side**3 / min(seconds(product) for product in usable for _ in range(5))
