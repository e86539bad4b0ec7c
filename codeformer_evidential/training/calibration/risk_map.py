"""Training the risk head."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.console import Track
from ...core.devices import has_native_bfloat16
from ...models import GRID_SIZE
from ...risk.head import RiskHead, dissimilarity_in
from ...risk.likeness import distance
from ..loop import fit
from ..optimiser import Optimisation
from .examples import Example
from .settings import CalibrationSettings


def optimise(
    network: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    track: Track,
    title: str,
    device: torch.device | None = None,
) -> None:
    """The network is on `device` only while it learns."""
    schedule = Optimisation(kind="muon", rate=rate, warm_up=30, final_rate=0.0, decay_from=0.2, clip=1.0)
    fit(network.to(device).to(memory_format=torch.channels_last), loss, steps, schedule, track, title)
    network.cpu()


def widening(device: torch.device) -> int:
    """A GPU takes batches this many times as large in the same time. The rate grows by its root."""
    return 1 if device.type == "cpu" else 4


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
    track: Track,
    device: torch.device,
) -> None:
    signals = torch.cat([example.signals for example in examples])
    head.signal_mean.copy_(signals.mean((0, 2, 3))[:, None, None])
    head.signal_scale.copy_(options.signals / (signals.std((0, 2, 3))[:, None, None] + 1e-4))
    size = _BATCH * widening(device)
    held = [{name: getattr(each, name).to(device) for name in Example.__slots__} for each in examples]

    def loss() -> Tensor:
        batch = [held[index] for index in rng.integers(len(held), size=size)]
        mirrored = rng.random() < 0.5

        def stacked(name: str) -> Tensor:
            values = torch.cat([example[name] for example in batch])
            return (values.flip(-1) if mirrored and values.ndim > 2 else values).float()

        inputs = stacked("picture"), stacked("signals"), stacked("settings")
        with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device)):
            output = head(*inputs)
        error = risk_loss(output, stacked("mean_error"), stacked("pixel_errors"), options.level)
        return error + likeness_loss(dissimilarity_in(output), stacked("dissimilarity"))

    rate = 4e-3 if options.fresh else 7e-4 * widening(device) ** 0.5
    optimise(
        head, loss, math.ceil(options.epochs * len(held) / size), rate, track, "Fitting the risk map", device
    )
