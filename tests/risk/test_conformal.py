import numpy as np
import pytest
import torch

from codeformer_evidential.core.errors import InputError
from codeformer_evidential.evidential import Opinion
from codeformer_evidential.risk.conformal import conformal_factor, faces_needed, miss_rates
from codeformer_evidential.risk.draft import SIGNALS, edge_strength, evidential_signals
from codeformer_evidential.risk.grades import face_score
from codeformer_evidential.training.calibration.risk_map import risk_loss

ONE = np.ones((1, 1))


def test_the_factor_pays_for_the_unseen_face():
    """With errors 1 to 100 in each of 19 faces, (19 m + 1) / 20 ≤ 0.1 allows 5 misses a face, not 10."""
    misses = [miss_rates(np.arange(1.0, 101).reshape(10, 10), ONE)] * 19
    assert conformal_factor(misses, 0.9) == pytest.approx(95, rel=0.002)


def test_the_guarantee_holds_when_a_face_misses_everywhere_or_nowhere():
    """Errors are uniform on [0, 1], so a factor equals its coverage: that of the largest of 14 draws."""
    rng = np.random.default_rng(0)
    factors = [
        conformal_factor([miss_rates(np.full((2, 2), size), ONE) for size in rng.random(14)], 0.9)
        for _ in range(200)
    ]
    assert np.mean(factors) == pytest.approx(14 / 15, abs=0.015)


@pytest.mark.parametrize(("level", "needed"), [(0.8, 5), (0.9, 10), (0.95, 20), (0.99, 100)])
def test_too_few_faces_are_refused_with_the_number(level, needed):
    misses = [miss_rates(ONE, ONE)] * needed
    assert faces_needed(level) == needed
    assert conformal_factor(misses, level) == pytest.approx(1, rel=0.002)
    with pytest.raises(InputError, match=f"needs {needed} faces"):
        conformal_factor(misses[1:], level)


def test_the_loss_is_least_at_the_mean_and_the_quantile():
    errors = torch.linspace(0, 10, 1001).square().view(-1, 1, 1)
    best = torch.tensor([errors.mean(), errors.quantile(0.9)]).log()

    def loss(shift):
        output = (best + torch.tensor(shift)).view(1, 2, 1, 1).expand(len(errors), -1, -1, -1)
        return risk_loss(output, errors, errors[:, None], 0.9)

    assert loss([0, 0.0]) < min(loss([0, 0.03]), loss([0, -0.03]))
    shift = torch.zeros(1, 2, 1, 1, requires_grad=True)
    risk_loss(
        (best.view(1, 2, 1, 1) + shift).expand(1001, -1, -1, -1), errors, errors[:, None], 0.9
    ).backward()
    assert shift.grad[0, 0].item() == pytest.approx(0, abs=1e-5)


def test_the_score_weighs_eyes_over_background():
    eye, corner = np.zeros((2, 16, 16))
    eye[7, 6] = corner[0, 0] = 1
    assert face_score(np.full((128, 128), 7.0)) == pytest.approx(7)
    assert face_score(eye) > 15 * face_score(corner)


def test_signals_by_hand():
    """Two of four unit codes, at right angles, have evidence 9 and 3; the latent is the first code."""
    codebook = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    opinion = Opinion.from_logits(torch.tensor([9.0, 3, 0, 0]).expand(1, 256, 4), "relu")
    signals = evidential_signals(opinion, codebook, codebook[0].view(1, 2, 1, 1).expand(1, 2, 16, 16))
    entropy = -(0.75 * np.log(0.75) + 0.25 * np.log(0.25)) / np.log(4)
    assert dict(zip(SIGNALS, signals[0, :, 3, 5].tolist(), strict=True)) == pytest.approx(
        {"vacuity": 1 / 4, "dissonance": 3 / 8, "entropy": entropy, "spread": 3 / 8, "mismatch": 1 / 8}
    )


def test_edge_strength_is_the_same_wherever_its_arrays_lie():
    grey, ballast = np.random.default_rng(0).uniform(0, 255, (128, 128)).astype(np.float32), []
    answers = {
        ballast.append(np.empty(65536 + 16 * n, np.uint8)) or edge_strength(grey).tobytes() for n in range(32)
    }
    assert len(answers) == 1
    np.testing.assert_allclose(
        edge_strength(np.float32(np.tensordot((3, 4), np.indices((8, 8)), 1)))[1:-1, 1:-1], 5
    )
