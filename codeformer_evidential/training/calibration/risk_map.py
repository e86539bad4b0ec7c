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
from ...risk.head import RiskHead, dissimilarity_in
from ...risk.likeness import distance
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
    mean, quantile = output[:, :2].clamp(max=6).exp().unbind(1)
    excess = pixel_errors - quantile[:, None]
    pinball = torch.maximum(level * excess, (level - 1) * excess).mean(1) / (mean.detach() + _ERROR_FLOOR)
    cells = (F.adaptive_avg_pool2d(x, GRID_SIZE) for x in (mean, mean_error))
    return _deviance(mean, mean_error) + _CELL_WEIGHT * _deviance(*cells) + pinball.mean()


def likeness_loss(expected: Tensor, found: Tensor) -> Tensor:
    """Of the whole face's likeness, and of each cell's, which gives many more labels."""

    def apart(pool: Callable[[Tensor], Tensor]) -> Tensor:
        return F.mse_loss((pool(expected) + 1e-4).sqrt(), (pool(found) + 1e-4).sqrt())

    return 20 * apart(distance) + 10 * apart(lambda maps: F.adaptive_avg_pool2d(maps, GRID_SIZE))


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
    signals = torch.cat([example.signals for example in examples])
    head.signal_mean.copy_(signals.mean((0, 2, 3))[:, None, None])
    head.signal_scale.copy_(options.signals / (signals.std((0, 2, 3))[:, None, None] + 1e-4))

    def loss() -> Tensor:
        batch = [examples[index] for index in rng.integers(len(examples), size=_BATCH)]
        mirrored = rng.random() < 0.5

        def stacked(name: str) -> Tensor:
            values = torch.cat([getattr(example, name) for example in batch])
            return (values.flip(-1) if mirrored and values.ndim > 2 else values).float()

        inputs = stacked("picture"), stacked("signals"), stacked("settings")
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16(torch.device("cpu"))):
            output = head(*inputs)
        error = risk_loss(output, stacked("mean_error"), stacked("pixel_errors"), options.level)
        return error + likeness_loss(dissimilarity_in(output), stacked("dissimilarity"))

    count = math.ceil(options.epochs * len(examples) / _BATCH)
    optimise(head, loss, count, 4e-3 if options.fresh else 5e-4, track, "Fitting the risk map")
