import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Categorical, Dirichlet

from codeformer_evidential.experiments.classify import metrics as measures
from codeformer_evidential.experiments.classify.corruptions import CORRUPTIONS, corrupted
from codeformer_evidential.experiments.classify.trainer import as_input, attacked, augmented


def test_calibration_error_weighs_each_bin_by_its_share():
    confidence, right = np.array([0.95, 1.0, 0.96, 0.55]), np.array([True, False, False, True])
    assert measures.calibration_error(confidence, right) == pytest.approx(0.75 * (0.97 - 1 / 3) + 0.25 * 0.45)


def test_the_most_confident_get_no_credit_for_the_order_of_ties():
    score, right = np.array([0.5, 0.5, 0.1, 0.9]), np.array([True, False, True, False])
    assert [measures.most_confident(score, right, percent) for percent in (25, 50, 100)] == [1, 0.75, 0.5]


def test_the_vacuity_curve_keeps_what_is_at_or_below_each_threshold():
    readings = {"right": np.array([True, False]), "doubt": np.zeros(2), "vacuity": np.array([0.9, 1.0])}
    assert measures.curves(readings)["by_vacuity"] == [(0.9, 1, 0.5), (0.95, 1, 0.5), (1, 0.5, 1)]


def test_the_three_variances_agree_with_sampling():
    torch.manual_seed(0)
    alpha = torch.tensor([[1.0, 2.0, 0.5], [6.0, 1.0, 1.0]])
    parts = measures.variance_parts(alpha / alpha.sum(-1, keepdim=True), alpha.sum(-1))
    drawn = Dirichlet(alpha).sample((20_000,))
    labels = F.one_hot(Categorical(drawn).sample()).float()
    expected = (
        drawn.mean(0).var(0, correction=0),
        drawn.var(0).mean(0),
        (labels - drawn).square().mean((0, 1)),
    )
    assert [x.item() for x in parts] == pytest.approx([x.sum().item() for x in expected], abs=0.006)


def test_readings_of_known_logits(job):
    made = job(method=("exp",))
    model = made.trainer(made.experiment.settings()[0], 0).model
    model.backbone = model.dense = torch.nn.Sequential()
    logits = torch.tensor([[4.0, 2.0, 1.0], [1e-30, 1e-25, 1e-30]]).log()
    found = measures.read(model, [(logits, torch.tensor([1, 1]))])
    assert found["right"].tolist() == [False, True]
    np.testing.assert_allclose(found["vacuity"], [0.3, 1], 1e-6)
    np.testing.assert_allclose(found["nll"], -np.log([0.3, 1 / 3]), 1e-6)
    np.testing.assert_allclose(found["irreducible"], [0.62 / 11, 2 / 3 / 4], 1e-6)


@pytest.mark.parametrize("channels", [1, 3])
def test_each_corruption_grows_with_severity_and_is_repeatable(channels):
    coarse = torch.rand(4, channels, 7, 7, generator=torch.Generator().manual_seed(0))
    pictures = (F.interpolate(coarse, 28, mode="bilinear") * 255).byte()
    state = torch.get_rng_state()
    assert len(CORRUPTIONS) == 19
    for name in CORRUPTIONS:
        mild, middling, harsh = (
            (corrupted(pictures, name, x).float() - pictures).square().mean() for x in (1, 3, 5)
        )
        assert 0 < mild < middling < harsh, name
    assert torch.equal(corrupted(pictures, "snow", 2), corrupted(pictures, "snow", 2))
    assert torch.equal(state, torch.get_rng_state())


def test_augmentation_moves_each_picture_on_its_own():
    torch.manual_seed(0)
    pictures = torch.zeros(300, 2, 5, 9, dtype=torch.uint8)
    pictures[:, 1, 2, 1] = 255
    places = {tuple(place) for place in augmented(pictures, 1, True).nonzero()[:, 1:].tolist()}
    assert places == {(1, y, x) for y in (1, 2, 3) for x in (0, 1, 2, 6, 7, 8)}


def test_fgsm_stays_within_epsilon_and_raises_the_loss(job):
    made = job()
    model, test = made.trainer(made.experiment.settings()[0], 0).model, made.data.test
    clean = as_input(test.inputs, model)
    changed = attacked(model, clean, test.labels, 0.02)
    assert (changed - clean).abs().max().item() == pytest.approx(0.02, abs=1e-6)
    assert changed.min() >= 0
    before, after = (
        F.cross_entropy(model(x).logits, test.labels, reduction="none") for x in (clean, changed)
    )
    assert (after > before).all()
