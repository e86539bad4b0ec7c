"""Uncertainty-guided code selection."""

import torch
from torch import Tensor

from .opinion import Opinion


def blend_codes(opinion: Opinion, codebook: Tensor, top_t: int, threshold: float | Tensor) -> Tensor:
    """GRED's Eq. 27: the best code where vacuity ≤ threshold, else the belief-weighted mean of the top t.

    Args:
        opinion: over K codes, at positions of any shape (...).
        codebook: (K, D).

    Returns:
        (..., D), in the opinion's precision.
    """
    log_top, indices = opinion.log_evidence.topk(min(top_t, len(codebook)), -1)
    log_top = log_top.clamp(min=torch.finfo(log_top.dtype).min)
    weights = torch.zeros_like(opinion.log_evidence).scatter(-1, indices, log_top.softmax(-1))
    codebook = codebook.to(weights.dtype)
    with torch.autocast(weights.device.type, enabled=False):
        blended = weights @ codebook
    # True vacuity is never 0, so a threshold of 0 blends everywhere even where it underflows.
    confident = opinion.vacuity.clamp(min=torch.finfo(weights.dtype).tiny) <= threshold
    return torch.where(confident[..., None], codebook[indices[..., 0]], blended)
