"""The assembled restorer: encode, predict codes, blend them, decode."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..evidential import Opinion, ReadOut, blend_codes
from ..evidential.memory import MemoryHead
from .architecture import GRID_SIZE, Architecture
from .layers import Fusion, TransformerLayer
from .layers import adain as match_moments
from .vqgan import VQGAN, to_grid, to_tokens


@dataclass(frozen=True, slots=True)
class Prediction:
    """All that the decoder needs, so that it can run again with other settings."""

    logits: Tensor
    """(B, 256, K), float32."""

    latent: Tensor
    """(B, D, 16, 16)."""

    features: dict[int, Tensor]
    """Encoder features by fusion size."""


class CodeFormer(VQGAN):
    """Pictures are (B, 3, 512, 512), RGB, in [−1, 1]. Outputs are not clamped."""

    def __init__(self, architecture: Architecture, read_out: ReadOut = "exp") -> None:
        super().__init__(architecture)
        self.read_out = read_out
        dim = architecture.dim
        self.position_emb = nn.Parameter(torch.zeros(GRID_SIZE**2, dim))
        self.feat_emb = nn.Linear(architecture.code_dim, dim)
        self.ft_layers = nn.ModuleList(
            TransformerLayer(dim, architecture.heads) for _ in range(architecture.layers)
        )
        self.idx_pred_layer = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, architecture.codes, bias=False))
        if architecture.memory:
            self.idx_pred_layer.append(MemoryHead(architecture.codes))
        self.fuse_convs_dict = nn.ModuleDict(
            {str(size): Fusion(architecture.width_at[size]) for size in architecture.fusion}
        )

    def trunk(self, latent: Tensor) -> Tensor:
        """The transformer's output before the classifier, (B, 256, dim)."""
        tokens = self.feat_emb(to_tokens(latent)).float()
        for layer in self.ft_layers:
            tokens = layer(tokens, self.position_emb)
        return tokens

    def predict(self, images: Tensor) -> Prediction:
        latent, features = self.encoder(images)
        return self.classify(self.trunk(latent), latent, features)

    def classify(self, tokens: Tensor, latent: Tensor, features: dict[int, Tensor]) -> Prediction:
        with torch.autocast(tokens.device.type, enabled=False):
            return Prediction(self.idx_pred_layer(tokens), latent, features)

    def opinion(self, prediction: Prediction) -> Opinion:
        return Opinion.from_logits(prediction.logits, self.read_out)

    def decode(
        self, codes: Tensor, prediction: Prediction, fidelity: float | Tensor, adain: bool = False
    ) -> Tensor:
        """Turn code vectors (B, 256, D) into pictures. A `fidelity` tensor is (), or (B, 1, 1, 1)."""
        grid = match_moments(to_grid(codes), prediction.latent) if adain else to_grid(codes)

        def fuse(size: int, decoded: Tensor) -> Tensor:
            return self.fuse_convs_dict[str(size)](prediction.features[size], decoded, fidelity)

        return self.generator(grid, fuse if isinstance(fidelity, Tensor) or fidelity > 0 else None)

    def forward(
        self,
        images: Tensor,
        fidelity: float | Tensor = 1.0,
        top_t: int = 1,
        vacuity_threshold: float | Tensor = 0.0,
        adain: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The restored pictures and the logits."""
        prediction = self.predict(images)
        codes = blend_codes(self.opinion(prediction), self.codebook, top_t, vacuity_threshold)
        return self.decode(codes, prediction, fidelity, adain), prediction.logits
