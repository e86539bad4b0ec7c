import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from codeformer_evidential.models import TINY, Architecture, CodeFormer
from codeformer_evidential.models.refiner import Refiner, damage_profile


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def pictures():
    return torch.rand(1, 3, 512, 512) * 2 - 1


def blurred():
    return F.interpolate(torch.rand(1, 3, 8, 8) * 2 - 1, 512, mode="bicubic")


def test_a_new_refiner_changes_nothing_and_an_open_gate_moves_w_of_the_way_to_the_input():
    plain, refined, damaged = CodeFormer(TINY), CodeFormer(replace(TINY, refiner=4)), blurred()
    refined.load_state_dict(plain.state_dict(), strict=False)
    assert Architecture.infer(refined.state_dict(), TINY.heads) == refined.architecture
    assert torch.equal(refined(damaged)[0], plain(damaged)[0])
    refined.refiner.gate.bias.fill_(1)
    for w in (0.0, 0.25, 1.0):
        torch.testing.assert_close(refined(damaged, w)[0], plain(damaged, w)[0].lerp(damaged, w))


def test_a_crop_gets_what_the_whole_face_gets_away_from_its_edges():
    refiner, damaged, decoded = Refiner(4), blurred(), pictures()
    refiner.detail.weight.normal_(), refiner.gate.weight.normal_()
    profile, crop = damage_profile(damaged, decoded), (..., slice(40, 296), slice(136, 392))
    whole, part = refiner(damaged, decoded, profile)[crop], refiner(damaged[crop], decoded[crop], profile)
    assert whole.std() > 0.1
    torch.testing.assert_close(part[..., 96:-96, 96:-96], whole[..., 96:-96, 96:-96], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("excess", "share"), [(0, 1), (0.15, 0.5), (0.3, 0), (2, 0)])
def test_the_correction_fades_out_as_the_input_gets_noisy(excess, share):
    refiner, decoded = Refiner(4), pictures()
    refiner.gate.bias.fill_(1)
    damaged = math.sqrt(math.expm1(excess)) * pictures()
    correction, change = refiner(damaged, decoded, damage_profile(damaged, decoded)), damaged - decoded
    assert float(correction.norm() / change.norm()) == pytest.approx(share, abs=0.02)


def test_the_profile_of_white_noise():
    """Taking away a 3×3 mean leaves 8/9 of its variance, and each halving a quarter."""
    decoded = (0.1 * torch.randn(8, 1, 512, 512)).expand(-1, 3, -1, -1)
    damaged = decoded + 0.2 * torch.randn(8, 3, 512, 512)
    own, given, changed, coloured = damage_profile(damaged, decoded).mean(0).view(4, 5).tolist()
    assert own == pytest.approx([math.log(0.01 * 8 / 9 / 4**n) + 8 for n in range(5)], abs=0.1)
    assert given == pytest.approx([math.log(1 + 4 / 3)] * 5, abs=0.1)
    assert changed == pytest.approx([math.log(4 / 3)] * 5, abs=0.1)
    assert coloured == pytest.approx([math.log(6) + 2] * 5, abs=0.1)


def test_the_profile_of_a_flat_picture_is_finite():
    assert damage_profile(*torch.ones(2, 1, 3, 512, 512)).isfinite().all()
