"""Making grey and sepia prints."""

import torch
from torch import Tensor

from .draws import upload

# Added to R, G and B at full sepia, on the [−1, 1] scale.
_SEPIA_SHADOWS = (0.30, 0.14, 0.0)
_SEPIA_HIGHLIGHTS = (0.0, -0.12, -0.38)


def luma(images: Tensor) -> Tensor:
    """(B, 3, H, W) RGB to (B, 1, H, W), by ITU-R BT.601."""
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def to_levels(images: Tensor) -> Tensor:
    """Round [−1, 1] values to those that an 8-bit file can hold."""
    return ((images + 1) * 127.5).round().clamp(0, 255) / 127.5 - 1


def tone(images: Tensor, probability: float, generator: torch.Generator) -> Tensor:
    """Turn each picture, with this probability, into a grey print or a sepia one (half each).

    Apply it to the clean face, before `degrade`, so that the target has the input's tone.
    `images` are (B, 3, H, W) RGB in [−1, 1]; `generator` is on the CPU.
    """
    return tone_by(images, probability, torch.rand(len(images), 2, generator=generator))


def tone_by(images: Tensor, probability: float, draws: Tensor) -> Tensor:
    """`tone`, given (B, 2) uniform draws on the CPU."""
    chosen = (draws[:, 0] < probability).nonzero()[:, 0]
    sepia = (2 * draws[chosen, 1:] - 1).clamp(min=0)
    shadows, highlights = (
        upload(sepia * torch.tensor(tint), images.device, images.dtype)[..., None, None]
        for tint in (_SEPIA_SHADOWS, _SEPIA_HIGHLIGHTS)
    )
    chosen = upload(chosen, images.device)
    grey = luma(images[chosen])
    return images.index_copy(0, chosen, to_levels(grey + torch.lerp(shadows, highlights, (grey + 1) / 2)))
