"""From logits to evidence e = A(o), and on to a subjective-logic opinion: belief, vacuity and dissonance."""

import math
from dataclasses import dataclass
from typing import Literal, Self, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

Activation = Literal["relu", "softplus", "exp", "selu"]
"""`selu` is the GRED paper's (o + 1 above 0, exp(o) below), not `torch.nn.SELU`."""

ReadOut = Literal[Activation, "softmax"]
"""How a network's logits were trained to be read."""

ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)

# Below this, softplus(o) equals exp(o) in float32 and float64 alike.
_SOFTPLUS_TAIL = -40.0


def at_least_float32(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def log_evidence(logits: Tensor, activation: Activation) -> Tensor:
    """log A(o), in float32 or wider. It neither overflows nor underflows; ReLU gives −inf at o ≤ 0."""
    o = at_least_float32(logits)
    # Each `where` branch is kept finite everywhere, or its gradient would be NaN where it is not taken.
    match activation:
        case "exp":
            return o
        case "selu":
            return torch.where(o > 0, o.clamp(min=0).log1p(), o)
        case "softplus":
            return torch.where(o > _SOFTPLUS_TAIL, F.softplus(o.clamp(min=_SOFTPLUS_TAIL)).log(), o)
        case "relu":
            return torch.where(o > 0, torch.where(o > 0, o, 1.0).log(), -torch.inf)
    raise ValueError(f"activation is {activation!r}, but must be one of {', '.join(ACTIVATIONS)}.")


def evidence(logits: Tensor, activation: Activation) -> Tensor:
    """A(o). With `exp` it overflows float32 above o = 88; prefer `log_evidence`."""
    return log_evidence(logits, activation).exp()


@dataclass(frozen=True, slots=True)
class Opinion:
    """With α = e + 1 and S = Σα: belief is e / S and vacuity is K / S, so together they sum to 1."""

    log_evidence: Tensor
    """(..., K), float32 or wider."""

    log_strength: Tensor
    """(...,): log S."""

    trained: bool = True
    """False for softmax logits, whose vacuity moves with any constant added to them."""

    @classmethod
    def from_logits(cls, logits: Tensor, read_out: ReadOut = "exp") -> Self:
        """Softmax logits are read as exp evidence, which makes their shares the softmax probabilities."""
        log_e = log_evidence(logits, "exp" if read_out == "softmax" else read_out)
        log_prior = torch.full_like(log_e[..., :1], math.log(log_e.shape[-1]))
        return cls(log_e, torch.cat([log_e, log_prior], -1).logsumexp(-1), read_out != "softmax")

    @property
    def vacuity(self) -> Tensor:
        """(...,) in [0, 1], where 1 means no evidence at all."""
        return (math.log(self.log_evidence.shape[-1]) - self.log_strength).exp().clamp(max=1)

    @property
    def belief(self) -> Tensor:
        """(..., K). For softmax logits, the probabilities."""
        return (self.log_evidence - self.log_strength[..., None]).exp() if self.trained else self.shares

    @property
    def probability(self) -> Tensor:
        """(..., K): the Dirichlet's mean, α / S. For softmax logits, the probabilities."""
        return self.belief + (-self.log_strength[..., None]).exp() if self.trained else self.shares

    @property
    def shares(self) -> Tensor:
        """(..., K): belief scaled to sum to 1; uniform where there is no evidence."""
        return self.log_evidence.clamp(min=torch.finfo(self.log_evidence.dtype).min).softmax(-1)

    def dissonance(self, top: int = 48) -> Tensor:
        """(...,) in [0, 1]: conflict between the `top` largest beliefs (Jøsang's measure)."""
        count = min(top, self.log_evidence.shape[-1])
        belief = self.belief.topk(count, -1).values
        own, other = belief[..., :, None], belief[..., None, :]
        tiny = torch.finfo(belief.dtype).tiny
        balance = 1 - (own - other).abs() / (own + other).clamp(min=tiny)
        rivals = other * (1 - torch.eye(count, dtype=belief.dtype, device=belief.device))
        return (belief * (rivals * balance).sum(-1) / rivals.sum(-1).clamp(min=tiny)).sum(-1)
