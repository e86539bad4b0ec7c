"""The short training run that both small networks share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ...core.console import Track
from ..config import Optimisation
from ..optimiser import Optimiser


def optimise(
    network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, track: Track, title: str
) -> None:
    network.train().to(memory_format=torch.channels_last)
    schedule = Optimisation(kind="muon", rate=rate, warm_up=30, final_rate=0.0, decay_from=0.2, clip=1.0)
    optimiser = Optimiser(network, schedule, torch.float32)
    for step in track(range(steps), title):
        optimiser.clear()
        loss().backward()
        optimiser.step(step, step / steps)
    network.eval()
