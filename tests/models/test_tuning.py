"""Each rewritten layer against torch's own, in float64."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from codeformer_evidential.models.layers import GroupNorm, Upsample
from codeformer_evidential.runtime.kernels import onednn
from codeformer_evidential.runtime.kernels.rewrite import ChannelsLastGroupNorm, _folded
from codeformer_evidential.runtime.kernels.winograd import WinogradConvolution

needs_onednn = pytest.mark.skipif(not onednn.is_usable(torch.float32), reason="needs an x86 CPU with AVX2")


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def feature_map(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def assert_matches(result, layer, x, atol=2e-5):
    torch.testing.assert_close(result.double(), copy.deepcopy(layer).double()(x.double()), atol=atol, rtol=0)


@pytest.mark.parametrize("packed", [False, pytest.param(True, marks=needs_onednn)])
def test_folded_upsampling(packed):
    block, x = Upsample(8), feature_map(2, 8, 5, 7)
    layer = onednn.PackedUpsample(_folded(block)) if packed else _folded(block)
    assert_matches(layer(x), block, x)


@needs_onednn
@pytest.mark.parametrize(("height", "width"), [(4, 4), (16, 16), (128, 128), (72, 256)])
def test_winograd_in_one_strip_in_several_and_with_a_short_last_one(height, width):
    layer, x = nn.Conv2d(8, 16, 3, padding=1), feature_map(2, 8, height, width)
    assert_matches(WinogradConvolution(layer.weight.data, layer.bias)(x), layer, x)


@needs_onednn
@pytest.mark.parametrize(("size", "stride", "padding"), [(1, 1, 0), (3, 1, 1), (3, 2, 0)])
def test_packed_weights_serve_other_batch_sizes_too(size, stride, padding):
    layer = nn.Conv2d(8, 16, size, stride, padding)
    packed = onednn.PackedConvolution(layer.weight.data, layer.bias, stride)
    for x in (feature_map(1, 8, 9, 9), feature_map(3, 8, 9, 9)):
        assert_matches(packed(x), layer, x)


@needs_onednn
@pytest.mark.parametrize(("shape", "silu"), [((2, 96, 16, 16), False), ((1, 96, 128, 128), True)])
def test_group_norm(shape, silu):
    layer, x = GroupNorm(shape[1]), feature_map(*shape) * 3 + torch.linspace(0, 8, shape[2])[:, None]
    layer.weight.normal_(), layer.bias.normal_()
    assert_matches(
        onednn.FusedGroupNorm(layer, silu)(x), nn.Sequential(layer, nn.SiLU()) if silu else layer, x
    )


def test_the_bfloat16_group_norm_rounds_once_and_keeps_the_layout():
    layer, x = GroupNorm(96), (feature_map(2, 96, 64, 32) + 3 * torch.randn(2, 96, 1, 1)).bfloat16()
    layer.weight.normal_(), layer.bias.normal_()
    result = ChannelsLastGroupNorm(layer)(x)
    assert (result.dtype, result.stride()) == (x.dtype, x.stride())
    torch.testing.assert_close(result.double(), layer.double()(x.double()), rtol=2**-8, atol=1e-3)


def test_the_plain_group_norm_keeps_its_digits_on_large_maps():
    layer, x = GroupNorm(64), feature_map(1, 64, 256, 256) + 4
    assert_matches(layer(x), layer, x)


@needs_onednn
def test_group_norm_of_a_flat_map_is_its_bias():
    layer, x = GroupNorm(64), feature_map(1, 64, 16, 16).fill_(0.5)
    layer.bias.normal_()
    torch.testing.assert_close(
        onednn.FusedGroupNorm(layer)(x), F.group_norm(x, 32, None, layer.bias), atol=1e-3, rtol=0
    )
