"""Evidential deep learning for any classifier. Depends on torch alone."""

from .blending import blend_codes
from .losses import annealed, evidential_loss, softmax_loss, vacuity_loss
from .opinion import ACTIVATIONS, Activation, Opinion, ReadOut, evidence, log_evidence

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Opinion",
    "ReadOut",
    "annealed",
    "blend_codes",
    "evidence",
    "evidential_loss",
    "log_evidence",
    "softmax_loss",
    "vacuity_loss",
]
