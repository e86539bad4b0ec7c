import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from codeformer_evidential import Restorer
from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.faces.preparation import PreparationNetwork
from codeformer_evidential.models import TINY, Checkpoint, CodeFormer, save_checkpoint
from codeformer_evidential.risk import Calibration
from codeformer_evidential.risk.head import RiskHead
from codeformer_evidential.risk.ood import OodNetwork
from codeformer_evidential.runtime import Decoding, ModelInfo
from codeformer_evidential.runtime.kernels import int8, onednn
from codeformer_evidential.runtime.kernels.int8 import Int8Convolution, measure_ranges, quantised
from codeformer_evidential.runtime.pytorch import TorchRuntime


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


@pytest.fixture(params=["kernel", "emulated"])
def either_way(request, monkeypatch):
    if request.param == "emulated":
        monkeypatch.setenv(onednn.OFF_VARIABLE, "1")
    elif not onednn.is_usable(torch.float32):
        pytest.skip("needs x86")
    assert int8.has_kernel() == (request.param == "kernel")


def whole_numbers():
    """A map and a layer that 8 bits hold exactly, with steps of 1, and a zero point of 40."""
    torch.manual_seed(0)
    largest = 63 if int8.has_kernel() and not int8.has_vnni() else 127
    weight = torch.randint(-largest, largest, (8, 32, 3, 3)).float()
    weight[:, 0, 0, 0] = largest
    ranges = torch.tensor([[-40.0], [215.0]]).expand(2, 40)
    return torch.randint(-40, 216, (2, 32, 13, 9)).float(), weight, torch.arange(8.0), ranges


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_rounds_to_the_nearest_level_and_clips_what_is_out_of_range(
    either_way, monkeypatch, stride
):
    monkeypatch.setattr(onednn, "_STRIP_VALUES", 5 * 9 * 32)
    x, weight, bias, ranges = whole_numbers()
    given = x + 0.9 * (torch.rand_like(x) - 0.5)
    given[x == 215], given[x == -40] = 1e9, -300
    expected = F.conv2d(x.double(), weight.double(), bias.double(), stride, int(stride == 1))
    assert torch.equal(Int8Convolution(weight, bias, stride, ranges=ranges)(given).double(), expected)


def test_a_convolution_normalises_each_face_by_itself(either_way):
    x, weight, bias, ranges = whole_numbers()
    x[1] = 3 * x[1] - 500
    norm, layer = (
        torch.nn.GroupNorm(4, 32).requires_grad_(False),
        Int8Convolution(weight, bias, ranges=ranges),
    )
    norm.weight.uniform_(20, 80), norm.bias.uniform_(-9, 9)
    layer.norm = onednn.FusedGroupNorm(norm, silu=True)
    expected = F.conv2d(F.silu(norm(x)), weight, bias, padding=1)
    assert (layer(x) - expected).std() < 0.01 * expected.std()


def test_a_torch_without_the_kernel_is_not_given_int8_by_default(ranged, monkeypatch):
    monkeypatch.setattr(int8, "_gives_exact_sums", int8._gives_exact_sums.__wrapped__)
    monkeypatch.setattr(torch.ops.onednn, "qconv_prepack", None, raising=False)
    assert not int8.has_kernel()
    assert "int8" not in TorchRuntime(ranged(0.01), "cpu", "auto", 1).description


@pytest.mark.slow
@pytest.mark.skipif(not int8.has_kernel(), reason="needs x86")
def test_without_vnni_the_sums_do_not_overflow():
    script = """
import torch
from codeformer_evidential.runtime.kernels import int8
ones = torch.ones(32, 32, 3, 3)
layer = int8.Int8Convolution(ones, torch.zeros(32), ranges=torch.tensor([[0.0], [1]]).expand(2, 64))
assert layer.native and not int8.is_quickest()
torch.testing.assert_close(layer(ones)[:, :, 1, 1], torch.full((32, 32), 288.0))
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True
    )


@pytest.mark.skipif(not int8.has_kernel(), reason="needs x86")
def test_the_face_does_not_depend_on_the_threads_or_the_batch(ranged, crops):
    def face(threads, batch):
        torch.set_num_threads(threads)
        return next(TorchRuntime(ranged(), "cpu", "int8", batch).run(crops[:batch], Decoding())).face

    usual = torch.get_num_threads()
    try:
        assert np.array_equal(face(1, 1), face(3, 1))
        assert cv2.PSNR(face(1, 1), face(1, 2)) > 45
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize(("fast", "cost", "chosen"), [(1, 0.05, 1), (1, 0.2, 0), (1, None, 0), (0, 0.05, 0)])
def test_auto_takes_int8_where_it_is_quicker_and_costs_little(ranged, monkeypatch, fast, cost, chosen):
    monkeypatch.setattr(int8, "is_quickest", lambda: fast)
    assert ("int8" in TorchRuntime(ranged(cost), "cpu", "auto", 1).description) == chosen


def test_loaded_ranges_do_not_depend_on_their_file(ranged, tmp_path):
    save_checkpoint(ranged(), path := tmp_path / "ranged.safetensors")
    loaded = Restorer(path, device="cpu", precision="float32").pipeline.calibration.ranges
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    torch.testing.assert_close(loaded, ModelInfo.of(ranged(), "").calibration.ranges)


@pytest.mark.parametrize("name", ["encoder.blocks.0", "encoder.blocks.99"])
def test_ranges_of_another_network_count_as_none(ranged, monkeypatch, name):
    monkeypatch.setattr(int8, "is_quickest", lambda: True)
    checkpoint = ranged(0.01)
    checkpoint.calibration_tensors[f"ranges.{name}"] = torch.ones(2, 1000)
    assert "int8" not in TorchRuntime(checkpoint, "cpu", "auto", 1).description
    with pytest.raises(SettingsError, match="no ranges for int8"):
        TorchRuntime(checkpoint, "cpu", "int8", 1)


def test_weights_without_ranges_say_how_to_get_them(small):
    with pytest.raises(SettingsError, match=r"no ranges for int8.*calibrate --weights"):
        TorchRuntime(small, "cpu", "int8", 1)


@pytest.mark.slow
def test_the_bundled_model_gives_the_same_face_in_int8(portrait, either_way):
    exact, quick = (
        Restorer(device="cpu", precision=p).restore(portrait).faces[0] for p in ("float32", "int8")
    )
    assert 45 < cv2.PSNR(quick.restored, exact.restored) < 70
    assert quick.risk_score == pytest.approx(exact.risk_score, rel=0.03)
