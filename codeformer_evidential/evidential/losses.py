"""Losses for any classifier. Equation numbers are those of the GRED paper.

Logits are (..., K) in any precision. As in `cross_entropy`, targets are (...) class indices, of which −100 is
ignored, or (..., K) probabilities. Each loss is (...), in float32 or wider, with no mean taken.

Logits are never clamped: that would stop the gradient that GRED exists to keep.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .gamma import digamma_remainder, lgamma_remainder, trigamma_remainder
from .opinion import Activation, Opinion, at_least_float32, log_evidence

Fit = Literal["likelihood", "cross_entropy", "squared_error"]
"""Type-II likelihood, or the Bayes risk of cross-entropy or of squared error."""

_IGNORED = -100


def evidential_loss(
    logits: Tensor,
    target: Tensor,
    activation: Activation = "exp",
    *,
    fit: Fit = "likelihood",
    kl_weight: float | Tensor = 0.0,
    correct_evidence: bool = True,
) -> Tensor:
    """GRED's objective (Eq. 26). Without `correct_evidence` it is the plain evidential loss.

    Args:
        kl_weight: η, the weight of the incorrect-evidence term; see `annealed`.
    """
    if correct_evidence and activation == "relu":
        raise ValueError("The correct-evidence term is not defined for relu: set correct_evidence to false.")
    opinion, labels = Opinion.from_logits(logits, activation), _Labels(logits, target)
    loss = _fit(opinion, labels, fit)
    if isinstance(kl_weight, Tensor) or kl_weight:
        loss = loss + kl_weight * _DivergenceFromUniform.apply(labels.wrong(opinion.log_evidence))
    if correct_evidence:  # Eq. 22
        loss = loss + opinion.vacuity.detach() * labels.mean(at_least_float32(logits), lambda o: F.relu(-o))
    return labels.kept(loss)


def annealed(kl_weight: float, epoch: float, ramp: float = 10) -> float:
    """η = λ₁ · min(1, epoch / ramp)."""
    return kl_weight if epoch >= ramp else kl_weight * epoch / ramp


def softmax_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy, the baseline."""
    labels = _Labels(logits, target)
    return labels.kept(labels.mean(at_least_float32(logits).log_softmax(-1), torch.neg))


def vacuity_loss(logits: Tensor, error: Tensor) -> Tensor:
    """Binary cross-entropy between the vacuity of exp evidence and `error`, (...) in [0, 1].

    It is least where vacuity equals the expected error. It sees only the sum of the evidence and
    `softmax_loss` sees only the shares, so the two can be added without pulling against each other.
    """
    log_odds = math.log(logits.shape[-1]) - log_evidence(logits, "exp").logsumexp(-1)
    return F.binary_cross_entropy_with_logits(log_odds, error.detach().to(log_odds.dtype), reduction="none")


class _Labels:
    def __init__(self, logits: Tensor, target: Tensor) -> None:
        self.soft = target.is_floating_point()
        if target.shape != (logits.shape if self.soft else logits.shape[:-1]):
            raise ValueError(
                f"target is {target.dtype} of shape {tuple(target.shape)}, but must be classes of shape "
                f"{tuple(logits.shape[:-1])} or probabilities of shape {tuple(logits.shape)}."
            )
        self.target = target if self.soft else target.long()[..., None]

    def mean(self, values: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of the true class's value; for probabilities, its expectation."""
        if self.soft:
            return (self.target * function(values.where(self.target != 0, 0))).sum(-1)
        return function(values.gather(-1, self.target.where(self.target != _IGNORED, 0))[..., 0])

    def wrong(self, log_evidence: Tensor) -> Tensor:
        """log (1 − y) e: the evidence that the label does not bear out."""
        if self.soft:
            return log_evidence + (-self.target.detach()).log1p()
        return log_evidence.scatter(-1, self.target.where(self.target != _IGNORED, 0), -torch.inf)

    def kept(self, loss: Tensor) -> Tensor:
        return loss if self.soft else loss.where(self.target[..., 0] != _IGNORED, 0)


def _log1p_exp(x: Tensor) -> Tensor:
    return F.softplus(x, threshold=40)


def _fit(opinion: Opinion, labels: _Labels, fit: Fit) -> Tensor:
    log_strength = opinion.log_strength
    match fit:
        case "likelihood":
            return log_strength - labels.mean(opinion.log_evidence, _log1p_exp)
        case "cross_entropy":
            return _digamma(log_strength) - labels.mean(
                opinion.log_evidence, lambda x: _digamma(_log1p_exp(x))
            )
        case "squared_error":  # Eq. 6
            mean = opinion.probability
            squares = mean.square().sum(-1)
            return (
                labels.mean(mean, lambda p: 1 - 2 * p) + squares + (1 - squares) * (-log_strength).sigmoid()
            )
    raise ValueError(f"fit is {fit!r}, but must be one of {', '.join(get_args(Fit))}.")


def _digamma(log_x: Tensor) -> Tensor:
    return log_x - digamma_remainder(log_x) * (-log_x).exp()


def _potential(log_e: Tensor, prior: int) -> Tensor:
    """e ψ(x) − e − lnΓ(x) + lnΓ(prior), where x = prior + e."""
    log_prior = math.log(prior)
    log_ratio = _log1p_exp(log_e - log_prior)
    log_x = log_ratio + log_prior
    stirling = lgamma_remainder(log_x) - lgamma_remainder(log_x.new_full((), log_prior))
    return (0.5 - prior) * log_ratio - (log_e - log_prior).sigmoid() * digamma_remainder(log_x) - stirling


class _DivergenceFromUniform(torch.autograd.Function):
    """KL(Dir(e + 1) ‖ Dir(1)) from log e, with its gradient in closed form."""

    @staticmethod
    def forward(context: Any, log_e: Tensor) -> Tensor:
        log_total = log_e.logsumexp(-1)
        context.save_for_backward(log_e, log_total)
        return _potential(log_e, 1).sum(-1) - _potential(log_total, log_e.shape[-1])

    @staticmethod
    @once_differentiable
    def backward(context: Any, upstream: Tensor) -> Tensor:
        """e_k (e_k ψ′(α_k) − (S − K) ψ′(S)), rearranged so that every factor is bounded."""
        log_e, log_total = context.saved_tensors
        classes = log_e.shape[-1]
        log_odds = log_total[..., None] - math.log(classes)
        log_strength = _log1p_exp(log_odds) + math.log(classes)
        shared = (log_e - log_strength).exp() * (
            classes - trigamma_remainder(log_strength) * log_odds.sigmoid()
        )
        share = log_e.sigmoid()
        return upstream[..., None] * (shared - share * (1 - trigamma_remainder(_log1p_exp(log_e)) * share))
