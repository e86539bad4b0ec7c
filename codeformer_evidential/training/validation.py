"""Figures and a sample sheet, on the same faces with the same damage every time."""

from collections import defaultdict

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from ..evaluation.ranking import spearman
from .augment import Samples
from .metrics import cell_errors, psnr
from .stage import Stage

_SHEET_FACES = 4
_SEED = 2**32
"""Beyond any config's seed, so that all runs validate alike and none has trained on this damage."""


@torch.no_grad()
def validate(stage: Stage, faces: Tensor, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
    """The figures, and an RGB sheet with a face a row: the stage's pictures, then the clean one."""
    found: dict[str, list[Tensor]] = defaultdict(list)
    rows = []
    for numbers in torch.arange(len(faces)).split(stage.config.micro_batch):
        samples = Samples.of(faces[numbers], numbers.tolist(), _SEED, device)
        pictures, seen = stage.examine(samples)
        for name, picture in pictures.items():
            seen["psnr" if name == "output" else f"psnr_{name}"] = psnr(picture, samples.clean)
        output = pictures["output"].float().clamp(-1, 1)
        seen["cells"] = cell_errors(output, samples.clean)
        if stage.critic and (distance := stage.critic.perceptual(output, samples.clean)) is not None:
            seen["perceptual"] = distance
        for name, values in seen.items():
            found[name].append(values.cpu())
        if numbers[0] < _SHEET_FACES:
            rows.append(torch.cat([x.float() for x in (*pictures.values(), samples.clean)], 3).cpu())
    sheet = rearrange(torch.cat(rows)[:_SHEET_FACES].nan_to_num(), "b c h w -> (b h) w c")
    levels = (sheet * 127.5 + 127.5).round().clamp(0, 255).byte().contiguous().numpy()
    return _figures({name: torch.cat(values) for name, values in found.items()}), levels


def _figures(found: dict[str, Tensor]) -> dict[str, float]:
    figures = {name: float(x.mean()) for name, x in found.items() if name.startswith(("psnr", "perceptual"))}
    if "used" in found:
        figures["codes_used"] = len(found["used"].unique())
    if "right" in found:
        figures["code_accuracy"] = float(found["right"].float().mean())
    if "vacuity" in found:
        figures["vacuity"] = float(found["vacuity"].mean())
        figures["vacuity_spearman"] = spearman(found["vacuity"].numpy(), found["cells"].numpy()) or 0.0
    return figures
