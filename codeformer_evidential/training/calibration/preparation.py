"""Learning which preparation restores a face best, by trying them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.console import Track
from ...core.devices import has_native_bfloat16
from ...core.filters import as_planes
from ...evaluation.metrics import psnr
from ...faces.preparation import BLURS, LEAST_CONTRAST, Preparation, PreparationNetwork, full_contrast
from ...restore.pipeline import Pipeline
from ...restore.restoration import Restoration
from ...restore.settings import Settings
from .risk_map import optimise, widening
from .settings import CalibrationSettings

_BATCH, _WINDOW = 24, 192
_DIP = 0.4
"""In dB. Under camera shake, a slight blur may lose this much where a strong one gains."""

_FLOOR = -1.5
"""In dB. How much more than this a blur loses is of no interest."""


@dataclass(frozen=True, slots=True)
class Trial:
    grey: Tensor
    tone: Tensor
    gains: Tensor
    """As the network gives them. NaN where there is no contrast to be gained."""


def try_preparations(
    pipeline: Pipeline, crop: np.ndarray, target: np.ndarray, base: Settings, *, ordinary: bool
) -> Trial:
    """A stronger blur is tried until one clearly loses. `ordinary` damage is never to be blurred."""

    def score(blur: float, contrast: float) -> float:
        task = Restoration(pipeline.model, choose=lambda _: Preparation(blur, contrast))
        return psnr(replace(pipeline, task=task).draft(crop, base).blended(), target)

    contrast, stretch = float(full_contrast(as_planes(crop))), math.nan
    plain = score(0, 1) if contrast >= LEAST_CONTRAST or not ordinary else 0
    if contrast >= LEAST_CONTRAST:
        stretch = score(0, contrast) - plain
    contrast, plain = (contrast, plain + stretch) if stretch > 0 else (1, plain)
    gains = [0.0]
    for blur in BLURS:
        hopeful = not ordinary and gains[-1] >= max(gains) - _DIP
        gains.append(score(blur, contrast) - plain if hopeful else gains[-1] - 0.6)
    grey, tone = PreparationNetwork.inputs(as_planes(crop))
    return Trial(grey.half(), tone, torch.tensor([[*gains[1:], stretch]]).clamp(_FLOOR, 4))


def lent_to(trial: Trial, crop: np.ndarray) -> Trial:
    """For another face with the same damage: a blur's gain depends little on the face."""
    grey, tone = PreparationNetwork.inputs(as_planes(crop))
    return Trial(grey.half(), tone, F.pad(trial.gains[:, :-1], (0, 1), value=math.nan))


def fit_preparation(
    network: PreparationNetwork,
    trials: Sequence[Trial],
    options: CalibrationSettings,
    rng: np.random.Generator,
    track: Track,
    device: torch.device,
) -> None:
    size = _BATCH * widening(device)
    trials = [Trial(each.grey.to(device), each.tone.to(device), each.gains.to(device)) for each in trials]

    def window(grey: Tensor) -> Tensor:
        top, left = rng.integers(grey.shape[-1] - _WINDOW + 1, size=2)
        part = grey[..., top : top + _WINDOW, left : left + _WINDOW].float() * float(rng.lognormal(0, 0.1))
        part = part.flip([axis for axis in (-1, -2) if rng.random() < 0.5])
        return part.mT if rng.random() < 0.5 else part

    def loss() -> Tensor:
        batch = [trials[index] for index in rng.integers(len(trials), size=size)]
        bands = network.bands(torch.cat([window(each.grey) for each in batch]))
        with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device)):
            gains = network.gains(bands, torch.cat([each.tone for each in batch]))
        wanted = torch.cat([each.gains for each in batch])
        return F.huber_loss(gains, torch.where(wanted.isnan(), gains.detach(), wanted))

    rate = 3e-3 if options.fresh else 4e-4 * widening(device) ** 0.5
    steps = math.ceil(options.epochs / 2 * len(trials) / size)
    optimise(network, loss, steps, rate, track, "Learning to prepare faces", device)
