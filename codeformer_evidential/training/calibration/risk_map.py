"""Training the risk head."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.console import Track, untracked
from ...core.devices import has_native_bfloat16
from ...models import GRID_SIZE
from ...risk.head import RiskHead
from ..config import Optimisation
from ..optimiser import Optimiser
from .examples import Example
from .settings import CalibrationSettings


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


_BATCH = 16
# Keeps the loss finite on a face that was returned unharmed.
_ERROR_FLOOR = 0.5
_CELL_WEIGHT = 2.0


def risk_loss(output: Tensor, mean_error: Tensor, pixel_errors: Tensor, level: float) -> Tensor:
    """Gamma deviance, least at the error's mean, plus the pinball loss, least at its `level` quantile.

    Both weigh a misjudgement by its ratio to the error, so that light damage counts as much as heavy.
    """
    mean, quantile = output.clamp(max=6).exp().unbind(1)
    excess = pixel_errors - quantile[:, None]
    pinball = torch.maximum(level * excess, (level - 1) * excess).mean(1) / (mean.detach() + _ERROR_FLOOR)
    cells = (F.adaptive_avg_pool2d(x, GRID_SIZE) for x in (mean, mean_error))
    return _deviance(mean, mean_error) + _CELL_WEIGHT * _deviance(*cells) + pinball.mean()


def _deviance(mean: Tensor, error: Tensor) -> Tensor:
    ratio = (error + _ERROR_FLOOR) / (mean + _ERROR_FLOOR)
    return (ratio - ratio.log() - 1).mean()


def fit_head(
    head: RiskHead,
    examples: Sequence[Example],
    options: CalibrationSettings,
    rng: np.random.Generator,
    track: Track = untracked,
) -> None:
    signals = torch.from_numpy(np.stack([example.signals for example in examples]))
    head.signal_mean.copy_(signals.mean((0, 2, 3))[:, None, None])
    head.signal_scale.copy_(options.signals / (signals.std((0, 2, 3))[:, None, None] + 1e-4))
    bfloat16 = has_native_bfloat16(torch.device("cpu"))

    def loss() -> Tensor:
        batch = [examples[index] for index in rng.integers(len(examples), size=_BATCH)]
        mirrored = rng.random() < 0.5

        def stacked(name: str) -> Tensor:
            values = torch.from_numpy(np.stack([getattr(example, name) for example in batch]))
            return (values.flip(-1) if mirrored and values.ndim > 2 else values).float()

        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            output = head(stacked("picture"), stacked("signals"), stacked("settings"))
        return risk_loss(output, stacked("mean_error"), stacked("pixel_errors"), options.level)

    count = math.ceil(options.epochs * len(examples) / _BATCH)
    optimise(head, loss, count, 4e-3 if options.fresh else 5e-4, track, "Fitting the risk map")
