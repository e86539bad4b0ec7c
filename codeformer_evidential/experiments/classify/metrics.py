"""From a classifier's outputs to accuracy, calibration and the parts of its uncertainty."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .classifier import Classifier

Readings = dict[str, np.ndarray]
"""A value for each label."""

SCORES = "entropy", "doubt", "vacuity"
"""Signs of unfamiliar input. Doubt is 1 less the largest probability."""

VARIANCES = "reducible", "irreducible", "data"
MOST_CONFIDENT = 10, 20, 50, 70, 80, 100
_BINS = 10


def variance_parts(probability: Tensor, strength: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Var[y | x] over the classes: between the draws, within each Dirichlet, and of the label itself.

    Args:
        probability: (draws, ..., K), each draw's mean.
        strength: (draws, ...), each draw's Σα; infinite for a softmax.
    """
    spread = (probability * (1 - probability)).sum(-1)
    within = spread / (strength + 1)
    return probability.var(0, correction=0).sum(-1), within.mean(0), (spread - within).mean(0)


@torch.no_grad()
def read(model: Classifier, batches: Iterable[tuple[Tensor, Tensor | None]]) -> Readings:
    parts = [_read(model, inputs, target) for inputs, target in batches]
    return {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}


def _read(model: Classifier, inputs: Tensor, target: Tensor | None) -> dict[str, Tensor]:
    features, draws = model.backbone(inputs), model.experiment.draws if model.is_random else 1
    logits = torch.stack([model.head(features).logits for _ in range(draws)]).cpu().double()
    opinion = model.opinion(logits)
    drawn = opinion.probability
    probability = drawn.mean(0)
    strength = (logits.logsumexp(-1) if model.is_random else opinion.log_strength).exp()
    parts = variance_parts(drawn, strength if model.is_dirichlet else torch.full_like(strength, torch.inf))
    readings = dict(zip(VARIANCES, parts, strict=True))
    readings |= {"entropy": torch.special.entr(probability).sum(-1), "doubt": 1 - probability.amax(-1)}
    if model.is_dirichlet:
        readings["vacuity"] = opinion.vacuity.mean(0)
    if target is not None:
        # By shares, since α / S rounds to a tie where the evidence is tiny.
        readings["right"] = opinion.shares.mean(0).argmax(-1) == target
        readings["nll"] = -probability.gather(-1, target[..., None])[..., 0].clamp(min=1e-300).log()
    return readings


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[tuple[float, float, float]]:
    """Mean confidence, accuracy and share of the samples, in each tenth of the scale that has any."""
    bins = np.ceil(confidence * _BINS).clip(1, _BINS)
    members = (bins == number for number in np.unique(bins))
    return [(float(confidence[x].mean()), float(right[x].mean()), float(x.mean())) for x in members]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    return sum(share * abs(mean - accuracy) for mean, accuracy, share in reliability(confidence, right))


def most_confident(score: np.ndarray, right: np.ndarray, percent: float) -> float:
    """The accuracy of the samples with the lowest scores. Equal scores share their accuracy."""
    _, group, counts = np.unique(score.ravel(), return_inverse=True, return_counts=True)
    ordered = np.repeat(np.bincount(group, right.ravel()) / counts, counts)
    return float(ordered[: max(1, round(len(ordered) * percent / 100))].mean())


def headline(readings: Readings) -> dict[str, float]:
    right = readings["right"]
    figures = {"accuracy": float(right.mean()), "ece": calibration_error(1 - readings["doubt"], right)}
    return figures | {name: float(readings[name].mean()) for name in ("nll", "vacuity") if name in readings}


def curves(readings: Readings) -> dict[str, Any]:
    """`by_vacuity` holds a threshold, and the accuracy and share of the samples at or below it."""
    right = readings["right"]
    found = {"reliability": reliability(1 - readings["doubt"], right)}
    if "vacuity" in readings:
        kept = {step / 20: readings["vacuity"] <= step / 20 for step in range(1, 21)}
        found["by_vacuity"] = [
            (t, float(right[x].mean()), float(x.mean())) for t, x in kept.items() if x.any()
        ]
    return found
