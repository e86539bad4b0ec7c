import math
from pathlib import Path

import mpmath
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, expit, gammaln, polygamma

from codeformer_evidential.evidential import (
    ACTIVATIONS,
    Opinion,
    annealed,
    evidential_loss,
    softmax_loss,
    vacuity_loss,
)

FITS = ("likelihood", "cross_entropy", "squared_error")

# Evidence and its derivative.
CLOSED_ACTIVATIONS = {
    "relu": lambda o: (np.maximum(o, 0), (o > 0) * 1.0),
    "softplus": lambda o: (np.logaddexp(0, o), expit(o)),
    "exp": lambda o: (np.exp(o), np.exp(o)),
    "selu": lambda o: (np.where(o > 0, o + 1, np.exp(o)), np.where(o > 0, 1, np.exp(o))),
}


def closed_fit(alpha, hot, fit):
    """The value and its gradient with respect to α."""
    strength, own = alpha.sum(), alpha @ hot
    if fit == "likelihood":
        return np.log(strength / own), 1 / strength - hot / own
    if fit == "cross_entropy":
        return digamma(strength) - digamma(own), polygamma(1, strength) - hot * polygamma(1, own)
    value = ((hot - alpha / strength) ** 2 + alpha * (strength - alpha) / strength**2 / (strength + 1)).sum()
    moment, scale = alpha @ (alpha + 1), strength * (strength + 1)
    slope = 2 * own / strength**2 - 2 * hot / strength + (2 * alpha + 1) / scale
    return value, slope - moment * (2 * strength + 1) / scale**2


def closed_divergence(alpha, hot):
    wrong, classes = np.where(hot, 1, alpha), len(alpha)
    total = wrong.sum()
    value = gammaln(total) - gammaln(classes) - gammaln(wrong).sum()
    value += (wrong - 1) @ (digamma(wrong) - digamma(total))
    return value, (1 - hot) * ((wrong - 1) * polygamma(1, wrong) - (total - classes) * polygamma(1, total))


def closed_form(logits, target, activation, fit, kl_weight, correct):
    evidence, derivative = CLOSED_ACTIVATIONS[activation](logits)
    alpha, hot = evidence + 1, np.eye(len(logits))[target]
    (value, slope), (divergence, pull) = closed_fit(alpha, hot, fit), closed_divergence(alpha, hot)
    lift = len(alpha) / alpha.sum() * (correct and logits[target] < 0)
    gradient = (slope + kl_weight * pull) * derivative - lift * hot
    return value + kl_weight * divergence - lift * logits[target], gradient


def value_and_gradient(logits, target, *arguments, **options):
    logits = logits.detach().requires_grad_()
    loss = evidential_loss(logits, torch.as_tensor(target), *arguments, **options)
    return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("classes", [2, 10, 1024])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 1e-4)])
def test_values_and_gradients_equal_the_closed_forms(fit, activation, classes, dtype, tolerance):
    generator = torch.Generator().manual_seed(classes)
    logits = (3 * torch.randn(6, classes, generator=generator) - torch.arange(6.0)[:, None]).to(dtype)
    target = torch.randint(classes, (6,), generator=generator)
    for kl_weight, correct in [(0.0, False), (0.7, activation != "relu")]:
        values, gradients = value_and_gradient(
            logits, target, activation, fit=fit, kl_weight=kl_weight, correct_evidence=correct
        )
        for row in range(6):
            value, gradient = closed_form(
                logits[row].double().numpy(), int(target[row]), activation, fit, kl_weight, correct
            )
            np.testing.assert_allclose(values[row], value, rtol=tolerance, atol=tolerance)
            np.testing.assert_allclose(gradients[row], gradient, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("logit", [30.0, 100.0, 300.0])
def test_evidence_beyond_float32_matches_arbitrary_precision(logit):
    logits = torch.zeros(1024)
    logits[1] = logit

    def exact(o):
        alpha = mpmath.exp(o) + 1
        total = alpha + 2 * 1022 + 1
        divergence = mpmath.loggamma(total) - mpmath.loggamma(1024) - mpmath.loggamma(alpha)
        divergence += (alpha - 1) * (mpmath.psi(0, alpha) - mpmath.psi(0, total))
        return mpmath.log((total + 1) / 2) + divergence + 1022 * (mpmath.psi(0, 2) - mpmath.psi(0, total))

    value, gradient = value_and_gradient(logits, 0, kl_weight=1.0)
    with mpmath.workdps(200):
        assert float(value) == pytest.approx(float(exact(logit)), rel=1e-5)
        assert float(gradient[1]) == pytest.approx(float(mpmath.diff(exact, logit)), rel=1e-4)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_at_zero_evidence_only_gred_has_a_gradient(activation, fit):
    logits = torch.full((1024,), -200.0)
    _, plain = value_and_gradient(logits, 3, activation, fit=fit, kl_weight=1.0, correct_evidence=False)
    assert not plain.any()
    if activation != "relu":
        _, gred = value_and_gradient(logits, 3, activation, fit=fit, kl_weight=1.0)
        torch.testing.assert_close(gred, -F.one_hot(torch.tensor(3), 1024).float())


@given(st.sampled_from(ACTIVATIONS), st.sampled_from(FITS), st.floats(0, 1e4), st.floats(-1e4, 1e4))
def test_bfloat16_autocast_changes_nothing_and_stays_finite(activation, fit, spread, shift):
    logits = (spread * torch.randn(3, 1024, generator=torch.Generator().manual_seed(0)) + shift).bfloat16()
    options = {"fit": fit, "kl_weight": 1.0, "correct_evidence": activation != "relu"}
    with torch.autocast("cpu", torch.bfloat16):
        value, gradient = value_and_gradient(logits, [0, 1, 2], activation, **options)
    expected, expected_gradient = value_and_gradient(logits.float(), [0, 1, 2], activation, **options)
    assert value.isfinite().all() and gradient.isfinite().all()
    torch.testing.assert_close(value, expected)
    torch.testing.assert_close(gradient.float(), expected_gradient, rtol=0.02, atol=0.01)


def test_softmax_loss_is_cross_entropy():
    logits, target = torch.randn(5, 7, generator=torch.Generator().manual_seed(0)), torch.arange(5)
    torch.testing.assert_close(
        softmax_loss(logits, target), F.cross_entropy(logits, target, reduction="none")
    )


def test_vacuity_loss_pulls_vacuity_to_the_error_along_the_shares():
    logits = torch.randn(4, 1024, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    error = torch.tensor([0, 0.2, 0.7, 1], dtype=torch.float64)
    vacuity = Opinion.from_logits(logits).vacuity
    loss = vacuity_loss(logits.requires_grad_(), error)
    torch.testing.assert_close(loss, -error * vacuity.log() - (1 - error) * (1 - vacuity).log())
    (gradient,) = torch.autograd.grad(loss.sum(), logits)
    torch.testing.assert_close(gradient, (error - vacuity)[:, None] * logits.softmax(-1))


def test_the_kl_weight_rises_over_ten_epochs():
    assert [annealed(2.0, epoch) for epoch in (0, 2.5, 10, math.inf)] == [0, 0.5, 2, 2]
    assert annealed(2.0, 0, ramp=0) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"activation": "relu"}, "not defined for relu"), ({"fit": "mse"}, "fit is 'mse'")],
)
def test_undefined_objectives_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        evidential_loss(torch.zeros(3), torch.tensor(0), **options)


def test_the_manuals_example_learns_and_doubts_its_mistakes():
    manual = (Path(__file__).parents[2] / "docs" / "gred.md").read_text(encoding="utf-8")
    torch.manual_seed(0)
    exec(manual.split("```python")[1].split("```")[0], names := {})
    right = names["guesses"] == names["labels"]
    assert right.float().mean() > 0.8
    assert names["vacuity"][~right].mean() > 1.5 * names["vacuity"][right].mean()


@pytest.mark.parametrize("loss", [evidential_loss, softmax_loss])
@pytest.mark.parametrize("target", [[1], 1, [[1]] * 4, [0.0, 1, 2, 1], [[0.5, 0.5, 0]], [[0, 1, 0]] * 4])
def test_a_target_of_another_shape_is_refused(loss, target):
    with pytest.raises(
        ValueError, match=r"must be classes of shape \(4,\) or probabilities of shape \(4, 3\)"
    ):
        loss(torch.zeros(4, 3), torch.tensor(target))


@pytest.mark.parametrize("fit", FITS)
def test_the_label_minus_100_costs_nothing_and_teaches_nothing(fit):
    logits, options = torch.randn(3, 4, generator=torch.manual_seed(0)) - 1, {"fit": fit, "kl_weight": 1.0}
    found = value_and_gradient(logits, [2, -100, 0], **options)
    for ours, plain in zip(found, value_and_gradient(logits, [2, 0, 0], **options), strict=True):
        assert torch.equal(ours[::2], plain[::2]) and not ours[1].any() and plain[1].any()


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_soft_labels_weigh_the_hard_ones_and_spare_their_share_of_the_evidence(activation, fit):
    logits, soft = np.array([1.5, -0.7, 0.3, -2.0]), np.array([0.5, 0.3, 0.2, 0.0])
    correct, (evidence, slope) = activation != "relu", CLOSED_ACTIVATIONS[activation](logits)
    values, gradients = zip(
        *(closed_form(logits, k, activation, fit, 0, correct) for k in range(4)), strict=True
    )
    divergence, pull = closed_divergence(1 + (1 - soft) * evidence, np.zeros(4))
    options = {"fit": fit, "kl_weight": 0.5, "correct_evidence": correct}
    value, gradient = value_and_gradient(torch.tensor(logits), soft, activation, **options)
    np.testing.assert_allclose(value, soft @ values + 0.5 * divergence, 1e-6)
    np.testing.assert_allclose(gradient, soft @ gradients + 0.5 * pull * (1 - soft) * slope, 1e-6, 1e-9)
    hard, hot = (
        value_and_gradient(torch.tensor(logits), x, activation, **options) for x in (1, np.eye(4)[1])
    )
    torch.testing.assert_close(hot, hard)


@pytest.mark.parametrize("target", [[2, -100], [[0.2, 0, 0.8], [0, 1.0, 0]]])
def test_softmax_loss_takes_what_cross_entropy_takes(target):
    logits, target = torch.randn(2, 3, generator=torch.manual_seed(0)), torch.tensor(target)
    torch.testing.assert_close(
        softmax_loss(logits, target), F.cross_entropy(logits, target, reduction="none")
    )
