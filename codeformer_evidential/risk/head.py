"""The small network that predicts a restoration's error."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..models import GRID_SIZE
from .draft import SIGNALS
from .features import GLOBAL_FEATURES, PICTURE_FEATURES

_WIDTHS = (16, 32, 48)
_TYPICAL_LOG_ERROR = 2.0


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - 1) // 2
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, padding, dilation), nn.SiLU())


class _Block(nn.Module):
    """A residual step that also sees the whole face, since damage is mostly the same all over it."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.near = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.whole = nn.Sequential(_layer(width, width, 1), nn.Conv2d(width, width, 1))
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(F.silu(self.near(x) + self.whole(x.mean((2, 3), keepdim=True))))


class RiskHead(nn.Module):
    """A U-Net from 128×128 picture features down to the 16×16 grid, where the evidential signals join."""

    signal_mean: Tensor
    signal_scale: Tensor

    def __init__(self, maps: int = PICTURE_FEATURES, values: int = GLOBAL_FEATURES, outputs: int = 6) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.register_buffer("signal_mean", torch.zeros(len(SIGNALS), 1, 1))
        self.register_buffer("signal_scale", torch.ones(len(SIGNALS), 1, 1))
        self.to_64 = nn.Sequential(_layer(maps, middle, 2, 2), _layer(middle, fine))
        self.to_32 = nn.Sequential(_layer(fine, middle, 4, 2), _Block(middle))
        self.to_16 = _layer(middle, coarse, 4, 2)
        self.position = nn.Parameter(torch.zeros(coarse, GRID_SIZE, GRID_SIZE))
        self.join = nn.Conv2d(len(SIGNALS) + values, coarse, 3, padding=1)
        self.at_16 = nn.Sequential(
            _Block(coarse), _Block(coarse, 2), _Block(coarse), nn.Conv2d(coarse, middle, 1)
        )
        self.at_32 = nn.Sequential(_Block(middle), nn.Conv2d(middle, fine, 1))
        self.at_64 = nn.Sequential(_layer(fine, fine), nn.Conv2d(fine, outputs * 4, 1))
        self.direct = nn.Conv2d(maps, outputs, 1)

    def forward(self, picture: Tensor, signals: Tensor, settings: Tensor) -> Tensor:
        """(B, 3, 128, 128): the logs of the error's mean and upper quantile; the dissimilarity's logit."""

        def doubled(x: Tensor) -> Tensor:
            return F.interpolate(x, scale_factor=2.0, mode="bilinear")

        picture = picture.contiguous(memory_format=torch.channels_last)
        at_64 = self.to_64(picture)
        at_32 = self.to_32(at_64)
        signals = ((signals - self.signal_mean) * self.signal_scale).clamp(-5, 5)
        settings = settings[..., None, None].expand(-1, -1, GRID_SIZE, GRID_SIZE)
        x = self.at_16(self.to_16(at_32) + self.position + self.join(torch.cat([signals, settings], 1)))
        x = self.at_64(doubled(self.at_32(doubled(x) + at_32)) + at_64)
        output = (F.pixel_shuffle(x, 2) + self.direct(picture)).float() + _TYPICAL_LOG_ERROR
        if output.shape[1] < 6:
            return output
        # Fills have outputs of their own: a sharp face has no error at all outside them.
        return torch.lerp(output[:, :3], output[:, 3:], picture[:, -2:-1].clamp(max=1))


def dissimilarity_in(output: Tensor) -> Tensor:
    return (output[:, 2:] - 2 * _TYPICAL_LOG_ERROR).sigmoid()
