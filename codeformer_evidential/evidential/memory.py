"""The external memory of an Evidential Turing Process (Kandemir et al. 2022), and its loss.

Embeddings and logits are (..., K). Here the Dirichlet's parameters are α = exp(logits), with no 1 added.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CONTEXT_SIZES = 3, 50
"""The samples of a batch that are written: from the first number, and fewer than the second."""

_CELLS = 20
_NOISE = 0.1
_KEPT = 0.99
_LARGEST_LOGIT = 15.0


class Memory(nn.Module):
    """Cells of K values that attention reads. A rule writes them, and no gradient does."""

    cells: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("cells", torch.zeros(_CELLS, classes))
        self.keys = nn.Linear(classes, classes)
        self.combine = nn.Linear(2 * classes, classes)
        # It starts by passing the embedding through, so it can be put on a trained classifier.
        nn.init.eye_(self.combine.weight)
        nn.init.zeros_(self.combine.bias)

    def draw(self, generator: torch.Generator | None = None) -> Tensor:
        """Z ~ N(M, 0.1²)."""
        return self.cells + self._noise(generator)

    def _noise(self, generator: torch.Generator | None) -> Tensor:
        return _NOISE * torch.randn(self.cells.shape, generator=generator).to(self.cells)

    def attention(self, embedding: Tensor, drawn: Tensor) -> Tensor:
        """(..., cells), summing to 1."""
        return (embedding @ self.keys(drawn).T / math.sqrt(drawn.shape[1])).softmax(-1)

    def forward(self, embedding: Tensor, drawn: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The logits, and the read-out, which is the log of the prior's parameters."""
        drawn = self.draw() if drawn is None else drawn
        read_out = self.attention(embedding, drawn) @ drawn
        return self.combine(torch.cat([embedding, read_out], -1)).clamp(max=_LARGEST_LOGIT), read_out

    @torch.no_grad()
    def write(self, embedding: Tensor, target: Tensor) -> None:
        """Take in 3 to 49 random samples of a batch: (N, K) and (N,)."""
        chosen = torch.randperm(len(target))[: int(torch.randint(*CONTEXT_SIZES, ()))]
        self.apply_update(self.update(embedding[chosen], target[chosen], self.draw()))

    @torch.no_grad()
    def update(self, embedding: Tensor, target: Tensor, drawn: Tensor) -> Tensor:
        """(cells, K): each sample's label and its embedding's softmax, summed by attention."""
        written = F.one_hot(target, self.cells.shape[1]) + embedding.softmax(-1)
        return self.attention(embedding, drawn).T @ written

    def apply_update(self, update: Tensor) -> None:
        self.cells.lerp_(update, 1 - _KEPT).tanh_()


class MemoryHead(nn.Module):
    """From logits to logits through a memory's mean, so that the same input always gives the same result."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.memory = Memory(classes)

    def forward(self, embedding: Tensor) -> Tensor:
        return self.memory(embedding, self.memory.cells)[0]


class Context(Memory):
    """A neural process's stand-in for the memory: labelled samples of the last batch, encoded by a layer."""

    labels: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.register_buffer("labels", torch.zeros_like(self.cells))
        self.encode = nn.Linear(2 * classes, classes)

    def draw(self, generator: torch.Generator | None = None) -> Tensor:
        return self.encode(torch.cat([self.cells, self.labels], -1)).tanh() + self._noise(generator)

    @torch.no_grad()
    def write(self, embedding: Tensor, target: Tensor) -> None:
        chosen = torch.randint(len(target), (_CELLS,))
        self.cells = embedding[chosen]
        self.labels = F.one_hot(target[chosen], self.cells.shape[1]).to(embedding.dtype)


def etp_loss(logits: Tensor, read_out: Tensor, target: Tensor, kl_weight: float = 1e-3) -> Tensor:
    """(...): the Bayes risk of cross-entropy, plus `kl_weight` · KL(Dir(α) ‖ Dir(exp(read_out)))."""
    if logits.device.type == "mps":  # It has no float64.
        return etp_loss(logits.cpu(), read_out.cpu(), target.cpu(), kl_weight).to(logits.device)
    # At α = exp(15) the log-gammas are near 5e7, and float32 keeps nothing of their difference.
    alpha, prior = logits.double().exp(), read_out.double().exp()
    strength = alpha.sum(-1)
    expected_log = alpha.digamma() - strength.digamma()[..., None]
    divergence = strength.lgamma() - prior.sum(-1).lgamma()
    divergence = divergence + (prior.lgamma() - alpha.lgamma() + (alpha - prior) * expected_log).sum(-1)
    return (kl_weight * divergence - expected_log.gather(-1, target[..., None])[..., 0]).to(logits.dtype)
