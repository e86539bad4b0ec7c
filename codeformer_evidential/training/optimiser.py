"""Adam or Muon with a schedule, and the weights' moving average. All state is tensors by name."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ..core.options import check_options, option, require

_SMALLEST_HIDDEN = 32
_NOT_HIDDEN = ("position_emb", "idx_pred_layer")


@dataclass(frozen=True, kw_only=True, slots=True)
class Optimisation:
    kind: Literal["adam", "muon"] = option("adam", "muon takes the hidden matrices and leaves Adam the rest.")
    rate: float = option(1e-4, "The peak learning rate.", low=0)
    momentum: float = option(0.9, "Adam's β₁, and Muon's momentum.", low=0, high=0.999)
    warm_up: int = option(0, "Steps over which the rate rises from 0.", low=0)
    final_rate: float | None = option(None, "Follow a cosine down to this rate.", low=0)
    decay_from: float = option(0.0, "Share of the budget after which the cosine starts.", low=0, high=0.99)
    halve_at: tuple[float, ...] = ()
    clip: float | None = option(None, "The largest gradient norm.", low=1e-6)

    def __post_init__(self) -> None:
        check_options(self)
        require(all(0 <= share <= 1 for share in self.halve_at), "halve_at must list shares from 0 to 1.")


def learning_rate(settings: Optimisation, step: int, progress: float) -> float:
    rate = settings.rate
    if settings.final_rate is not None:
        along = max(0.0, progress - settings.decay_from) / (1 - settings.decay_from)
        rate = settings.final_rate + (rate - settings.final_rate) * (1 + math.cos(math.pi * along)) / 2
    halvings = sum(progress >= share for share in settings.halve_at)
    return rate * min(1, (step + 1) / max(1, settings.warm_up)) / 2**halvings


def orthogonalise(matrices: Tensor) -> Tensor:
    """Muon's Newton–Schulz iteration on (N, rows, columns): every singular value goes to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    """Adam is torch's. Its Muon takes no convolutions, and one matrix at a time in bfloat16 on any device."""

    def __init__(self, module: nn.Module, settings: Optimisation, precision: torch.dtype) -> None:
        self.settings, self.precision = settings, precision
        self.parameters: dict[str, Tensor] = {
            name: p for name, p in module.named_parameters() if p.requires_grad
        }
        self.state = {f"mean/{name}": torch.zeros_like(p) for name, p in self.parameters.items()}
        rest = {name: p for name, p in self.parameters.items() if not self._for_muon(name)}
        self.adam = torch.optim.Adam([{"params": list(rest.values())}], betas=(settings.momentum, 0.99))
        for name, parameter in rest.items():
            self.adam.state[parameter] = {
                "exp_avg": self.state[f"mean/{name}"],
                "exp_avg_sq": self.state.setdefault(f"square/{name}", torch.zeros_like(parameter)),
                "step": self.state.setdefault(f"steps/{name}", torch.zeros(())),
            }

    def _for_muon(self, name: str) -> bool:
        shape = self.parameters[name].shape
        hidden = len(shape) > 1 and min(shape[:2]) >= _SMALLEST_HIDDEN and not name.startswith(_NOT_HIDDEN)
        return hidden and self.settings.kind == "muon"

    def gradients(self) -> dict[str, Tensor]:
        return {name: p.grad for name, p in self.parameters.items() if p.grad is not None}

    def clear(self) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None

    @torch.no_grad()
    def step(self, step: int, progress: float) -> None:
        """Parameters that got no gradient stay as they are."""
        rate, gradients = learning_rate(self.settings, step, progress), self.gradients()
        if self.settings.clip and gradients:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        for name in filter(self._for_muon, gradients):
            by_shape[gradients[name].shape][name] = gradients[name]
        for group in by_shape.values():
            self._muon(group, rate)

    def _muon(self, gradients: Mapping[str, Tensor], rate: float) -> None:
        keep, parameters = self.settings.momentum, [self.parameters[name] for name in gradients]
        means, latest = [self.state[f"mean/{name}"] for name in gradients], list(gradients.values())
        torch._foreach_lerp_(means, latest, 1 - keep)
        nesterov = torch.stack(torch._foreach_lerp(latest, means, keep))
        updates = orthogonalise(nesterov.flatten(2).to(self.precision))
        # This gives an update the size of Adam's, so that one rate serves both.
        scale = 0.2 * math.sqrt(max(updates.shape[1:]))
        torch._foreach_sub_(
            parameters, nesterov.copy_(updates.reshape_as(nesterov)).unbind(), alpha=rate * scale
        )


class EMA:
    def __init__(self, parameters: Mapping[str, Tensor], decay: float) -> None:
        self.parameters, self.decay = parameters, decay
        self.state = {name: parameter.detach().clone() for name, parameter in parameters.items()}

    @torch.no_grad()
    def update(self, step: int) -> None:
        # Young averages forget faster, or the starting weights would linger through a short run.
        decay = min(self.decay, step / (step + 9))
        torch._foreach_lerp_(list(self.state.values()), list(self.parameters.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block, the network holds the averaged weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for name, parameter in self.parameters.items():
            own = parameter.clone()
            parameter.copy_(self.state[name])
            self.state[name].copy_(own)
