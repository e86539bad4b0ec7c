"""The sizes that define one member of the CodeFormer family."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from ..core.errors import SettingsError

FACE_SIZE = 512
GRID_SIZE = 16
NORM_GROUPS = 32


@dataclass(frozen=True, kw_only=True, slots=True)
class Architecture:
    patch: int = 1
    """Side of the pixel squares that are folded into channels at the input and unfolded at the output."""

    widths: tuple[int, ...] = (64, 128, 128, 256, 256, 512)
    """Channels at each resolution, from 512 / patch down to 16."""

    codes: int = 1024
    code_dim: int = 256
    dim: int = 512
    """Width of the transformer."""

    heads: int = 8
    layers: int = 9
    """Transformer layers. 0 is a VQGAN alone, as Stage I leaves it."""

    fusion: tuple[int, ...] = (32, 64, 128, 256)
    """Resolutions at which encoder features are fused into the generator."""

    memory: bool = False
    """The classifier ends in the memory of an Evidential Turing Process."""

    def __post_init__(self) -> None:
        # JSON and YAML give lists.
        object.__setattr__(self, "widths", tuple(self.widths))
        object.__setattr__(self, "fusion", tuple(self.fusion))
        if self.patch * GRID_SIZE * 2 ** (len(self.widths) - 1) != FACE_SIZE:
            raise SettingsError(
                f"patch {self.patch} and {len(self.widths)} widths do not lead from 512 to 16."
            )
        if any(width <= 0 or width % NORM_GROUPS for width in self.widths):
            raise SettingsError(f"widths are {self.widths}, but must be multiples of {NORM_GROUPS}.")
        if self.heads < 1 or self.dim % self.heads:
            raise SettingsError(f"dim {self.dim} is not a multiple of heads {self.heads}.")
        if not set(self.fusion) <= set(self.width_at) - {GRID_SIZE}:
            raise SettingsError(f"fusion is {self.fusion}, but must be among {list(self.width_at)[:-1]}.")

    @property
    def width_at(self) -> dict[int, int]:
        """Channels by resolution, finest first."""
        return {FACE_SIZE // self.patch >> level: width for level, width in enumerate(self.widths)}

    @classmethod
    def infer(cls, tensors: Mapping[str, Tensor], heads: int = 8) -> Self:
        """Read every size from the tensors' shapes. Only the number of heads leaves no trace in them."""

        def numbers(pattern: str) -> list[int]:
            return sorted(int(found[1]) for name in tensors if (found := re.fullmatch(pattern, name)))

        downs = numbers(r"encoder\.blocks\.(\d+)\.conv\.weight")
        last_block = numbers(r"encoder\.blocks\.(\d+)\.weight")[-1]
        widths = [tensors[f"encoder.blocks.{index}.conv.weight"].shape[0] for index in downs]
        codes, code_dim = tensors["quantize.embedding.weight"].shape
        layers = len(numbers(r"ft_layers\.(\d+)\.linear1\.weight"))
        return cls(
            patch=math.isqrt(tensors["encoder.blocks.0.weight"].shape[1] // 3),
            widths=(*widths, tensors[f"encoder.blocks.{last_block}.weight"].shape[1]),
            codes=codes,
            code_dim=code_dim,
            dim=tensors["position_emb"].shape[1] if layers else heads,
            heads=heads,
            layers=layers,
            fusion=tuple(numbers(r"fuse_convs_dict\.(\d+)\.scale\.0\.weight")),
        )


OFFICIAL = Architecture()
BUNDLED = Architecture(patch=4, widths=(96, 128, 192, 224), dim=256, layers=6, fusion=(32, 64, 128))
TINY = Architecture(patch=8, widths=(32, 32, 64), dim=64, heads=2, layers=2, fusion=(32, 64))
