"""What each fast path costs the bundled model, on the CelebA faces."""

import os
from contextlib import AbstractContextManager, nullcontext
from math import nan
from statistics import fmean
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from codeformer_evidential import Restorer
from codeformer_evidential.data.pairs import pair_up, read_face
from codeformer_evidential.evaluation.metrics import psnr
from codeformer_evidential.evaluation.perceptual import Metric, cached_vgg, load_lpips
from codeformer_evidential.evaluation.risk_quality import RiskTally
from codeformer_evidential.models import load_checkpoint, resolve_weights
from codeformer_evidential.runtime.export import export_onnx
from codeformer_evidential.runtime.kernels import int8, onednn

from .measuring import DATA, Run, print_table, verdict

FACES, DAMAGE = DATA / "celeba", ("mild", "heavy")


class EmulatedBfloat16(TorchDispatchMode):
    """Adds products in float32 and rounds the sum, as hardware does. Torch's own fallback is far slower."""

    PRODUCTS = ("conv2d", "conv_transpose2d", "linear")

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.overloadpacket.__name__ in self.PRODUCTS and args[0].dtype == torch.bfloat16:
            wide = (one.float() if isinstance(one, torch.Tensor) else one for one in args)
            return operator(*wide, **kwargs or {}).bfloat16()
        return operator(*args, **kwargs or {})


def report(run: Run) -> bool:
    if not FACES.is_dir():
        return verdict("quality can be measured, which needs ../shared/data", False)
    quick = Restorer(device=run.device, precision="bfloat16")
    emulate = run.device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    export_onnx(load_checkpoint(resolve_weights()), exported := run.scratch / "bundled.onnx")
    paths: dict[str, tuple[Restorer, AbstractContextManager[Any]]] = {
        "float32": (Restorer(device=run.device, precision="float32"), nullcontext()),
        "bfloat16, emulated" if emulate else "bfloat16": (
            quick,
            EmulatedBfloat16() if emulate else nullcontext(),
        ),
        **{name: (restorer, nullcontext()) for name, restorer in _int8_paths().items()},
        "ONNX": (Restorer(exported, device=run.device), nullcontext()),
    }
    lpips = load_lpips(vgg, run.device) if (vgg := cached_vgg()) else None
    figures = {
        (name, damage): _measure(*path, damage, run.faces, lpips)
        for damage in DAMAGE
        for name, path in paths.items()
    }
    print_table(
        f"The bundled model at its defaults, on {run.faces} faces",
        ["Path", "Damage", "PSNR", "Coverage", "LPIPS"],
        [[*key, *map(format, found, (".3f", ".2%", ".4f"))] for key, found in figures.items()],
    )
    pairs = [(figures["float32", damage], found) for (_, damage), found in figures.items()]
    verdicts = [
        verdict("within 0.1 dB", all(abs(exact[0] - found[0]) <= 0.1 for exact, found in pairs)),
        verdict("coverage within a point", all(abs(exact[1] - found[1]) <= 0.01 for exact, found in pairs)),
        verdict(
            "LPIPS within 0.005" + ("" if lpips else ", which needs VGG-16 in torch's cache"),
            all(abs(exact[2] - found[2]) <= 0.005 for exact, found in pairs),
        ),
    ]
    return all(verdicts)


def _int8_paths() -> dict[str, Restorer]:
    """Without VNNI the kernel's weights have 7 bits. Plain torch then stands in for a CPU that has it."""
    own = Restorer(device="cpu", precision="int8")
    if int8.has_vnni() or not int8.has_kernel():
        return {"int8": own}
    with mock.patch.dict(os.environ, {onednn.OFF_VARIABLE: "1"}):
        return {"int8, emulated": Restorer(device="cpu", precision="int8"), "int8 without VNNI": own}


def _measure(
    restorer: Restorer, mode: AbstractContextManager[Any], damage: str, count: int, lpips: Metric | None
) -> list[float]:
    """PSNR, the share of pixels within the bound, and LPIPS. What cannot be measured is NaN."""
    faces = []
    for original, copy in pair_up(FACES / "clean", FACES / damage)[:count]:
        with mode:
            (found,) = restorer.restore(read_face(copy), has_aligned=True).faces
        clean, face = read_face(original), found.restored
        coverage = RiskTally(None).add(found, clean).get("coverage", nan)
        faces.append((psnr(face, clean), coverage, lpips(face, clean) if lpips else nan))
    return [fmean(column) for column in zip(*faces, strict=True)]
