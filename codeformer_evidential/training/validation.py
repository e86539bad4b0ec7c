"""A stage's figures on held-out faces."""

from collections import defaultdict

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from ..evaluation.metrics import spearman
from .data import Batch, Faces
from .losses import cell_errors, psnr
from .stage import Stage

_SHEET_FACES = 4
_SEED = 2**32
"""Beyond any config's seed, so that all runs validate alike and none has trained on this damage."""


@torch.no_grad()
def validate(
    stage: Stage, faces: Faces, at_once: int, device: torch.device
) -> tuple[dict[str, float], np.ndarray]:
    """The figures, and an RGB sheet with a face a row: the stage's pictures, then the clean one."""
    found: dict[str, list[Tensor]] = defaultdict(list)
    rows = []
    for start in range(0, len(faces), at_once):
        part = slice(start, start + at_once)
        batch = Batch.of(faces[part], range(len(faces))[part], _SEED, device)
        pictures, seen = stage.infer(batch)
        target = pictures.pop("target")
        for name, picture in pictures.items():
            seen["psnr" if name == "output" else f"psnr_{name}"] = psnr(picture, target)
        output = pictures["output"].float().clamp(-1, 1)
        seen["cells"] = cell_errors(output, target)
        if stage.image_loss and (distance := stage.image_loss.perceptual(output, target)) is not None:
            seen["perceptual"] = distance
        for name, values in seen.items():
            found[name].append(values.cpu())
        if start < _SHEET_FACES:
            rows.append(torch.cat([x.float() for x in (*pictures.values(), target)], 3).cpu())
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
