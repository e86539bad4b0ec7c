from dataclasses import replace

import cv2
import pytest
import torch

from codeformer_evidential import Restorer
from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.faces.preparation import PreparationNetwork
from codeformer_evidential.models import TINY, Checkpoint, CodeFormer
from codeformer_evidential.risk import Calibration
from codeformer_evidential.risk.head import RiskHead
from codeformer_evidential.risk.ood import OodNetwork
from codeformer_evidential.runtime import pytorch
from codeformer_evidential.runtime.pytorch import TorchRuntime
from codeformer_evidential.runtime.quantisation import measure_ranges, quantised

pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def ranged(crops):
    torch.manual_seed(0)
    plain = Checkpoint(tensors=CodeFormer(TINY).state_dict(), architecture=TINY)
    networks = {"head": RiskHead(), "familiarity": OodNetwork(), "preparation": PreparationNetwork()}
    calibration = Calibration(**networks, ranges=measure_ranges(plain.network(), crops[:1], plain.defaults))
    return lambda cost=None: replace(calibration, int8_cost=cost).stored_in(plain)


def test_channels_of_any_scale_keep_eight_bits_each():
    generator = torch.manual_seed(0)
    scale = torch.logspace(-2, 2, 16)
    x = (torch.rand(1, 16, 12, 12, generator=generator) - 0.1) * scale.view(1, -1, 1, 1)
    weight = torch.randn(8, 16, 3, 3, generator=generator) / scale.view(1, -1, 1, 1)
    steps, zero, integers, scales = quantised(weight, -0.1 * scale, 0.9 * scale, 127)
    levels = (x / steps.view(1, -1, 1, 1)).round()
    assert zero in (24, 28) and -int(zero) <= levels.min() and levels.max() <= 255 - int(zero)
    exact, rounded = (
        torch.conv2d(x, weight),
        torch.conv2d(levels, integers.float()) * scales.view(1, -1, 1, 1),
    )
    assert (rounded - exact).std() < 0.01 * exact.std()


@pytest.mark.parametrize(("fast", "cost", "chosen"), [(1, 0.05, 1), (1, 0.2, 0), (1, None, 0), (0, 0.05, 0)])
def test_auto_takes_int8_where_it_is_quicker_and_costs_little(ranged, monkeypatch, fast, cost, chosen):
    monkeypatch.setattr(pytorch, "has_fast_int8", lambda: fast)
    assert ("int8" in TorchRuntime(ranged(cost), "cpu", "auto", 1).description) == chosen


def test_weights_without_ranges_say_how_to_get_them(small):
    with pytest.raises(SettingsError, match=r"no ranges for int8.*calibrate --weights"):
        TorchRuntime(small, "cpu", "int8", 1)


@pytest.mark.slow
@pytest.mark.parametrize("vnni", [True, False])
def test_the_bundled_model_gives_the_same_face_in_int8(portrait, monkeypatch, vnni):
    """Without VNNI the weights get 7 bits, or the kernels' sums would saturate."""
    real = torch.cpu._is_vnni_supported()
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: vnni and real)
    exact, quick = (
        Restorer(device="cpu", precision=p).restore(portrait).faces[0] for p in ("float32", "int8")
    )
    assert cv2.PSNR(quick.restored, exact.restored) > 42
    assert quick.risk_score == pytest.approx(exact.risk_score, rel=0.1)
