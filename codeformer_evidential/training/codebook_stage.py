"""Stage I: the VQGAN. Its codes are a moving-average k-means, and those that fall out of use start again."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ..data.draws import upload
from ..models import GRID_SIZE, VQGAN, Checkpoint
from ..models.vqgan import to_tokens
from .config import Config
from .data import Batch, Stream, random_for
from .loop import Clock, Terms
from .losses import ImageLoss
from .stage import Stage

_DECAY = 0.95
_DEAD = 0.1
"""Usage, as a multiple of an even share, below which a code starts again."""

_SEEDED = 0.25
"""The codes are seeded by this share of the budget at the latest, or a short run would leave none."""

_SETTLED = 0.9
"""No code starts again after this share of the budget, so that the generator gets to know them all."""


class CodebookStage(Stage):
    def __init__(self, config: Config, network: VQGAN, image_loss: ImageLoss, *, seeded: bool) -> None:
        super().__init__(config, network, image_loss)
        self.codes = network.codebook.requires_grad_(False)
        self.usage = torch.full_like(self.codes[:, 0], float(seeded))
        self.state = {"codes": self.codes, "usage": self.usage}
        self.counts = torch.zeros_like(self.usage)
        self.sums, self.candidates = torch.zeros_like(self.codes), torch.zeros_like(self.codes)
        self.gathered = self.counts, self.sums, self.candidates

    @cached_property
    def seeded(self) -> bool:
        """First asked after a resumed run has loaded its state."""
        return bool(self.usage.any())

    def loss(self, batch: Batch, clock: Clock) -> tuple[Tensor, Terms]:
        latent = self.compiler(self.network.encoder, batch.clean)[0].float()
        indices = self.network.quantize.nearest(latent.detach())
        self._gather(to_tokens(latent.detach()), indices, batch, clock)
        # The first latents seed the codes, and until then there is nothing to quantise to.
        quantised = self.network.quantize(indices) if self.seeded else latent.detach()
        output = self.compiler(self.network.generator, latent + (quantised - latent).detach())
        loss, terms = self.picture_loss(output, batch, clock)
        commitment = (latent - quantised).square().mean((1, 2, 3))
        return loss + self.config.codebook.commitment * commitment, terms | {"commitment": commitment}

    def _gather(self, tokens: Tensor, indices: Tensor, batch: Batch, clock: Clock) -> None:
        tokens, indices = tokens.flatten(0, 1), indices.flatten()
        self.counts.index_add_(0, indices, torch.ones_like(tokens[:, 0]))
        self.sums += torch.zeros_like(self.sums).index_add_(0, indices, tokens)
        # Each code has one token of the whole batch to restart from. Whoever holds that token supplies it.
        order = random_for(batch.seed, Stream.RESTART, clock.step).permutation(
            max(self.config.batch * GRID_SIZE**2, len(self.codes))
        )
        places = torch.from_numpy(order[: len(self.codes)] % (self.config.batch * GRID_SIZE**2))
        places = upload(places, tokens.device) - batch.numbers[0] % self.config.batch * GRID_SIZE**2
        here = (places >= 0) & (places < len(tokens))
        self.candidates += tokens[places.clamp(0, len(tokens) - 1)] * here[:, None]

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        codes, usage = self.codes, self.usage
        if self.seeded:
            weight = (1 - _DECAY) / self.counts.mean()
            usage = usage * _DECAY + weight * self.counts
            codes = codes + weight * (self.sums - self.counts[:, None] * codes) / usage[:, None].clamp(
                min=1e-9
            )
        elif clock.step < self.config.codebook.plain_steps and clock.progress < _SEEDED:
            return
        if not self.seeded or clock.progress <= _SETTLED:
            dead = usage < _DEAD
            codes, usage = self.candidates.where(dead[:, None], codes), usage.masked_fill(dead, 1)
        self.codes.copy_(codes.where(finite, self.codes))
        self.usage.copy_(usage.where(finite, self.usage))
        self.seeded = self.seeded or bool(finite)

    def infer(self, batch: Batch) -> tuple[Terms, Terms]:
        indices = self.network.quantize.nearest(self.network.encoder(batch.clean)[0])
        output = self.network.generator(self.network.quantize(indices))
        return {"output": output, "target": batch.clean}, {"used": indices}

    def checkpoint(self) -> Checkpoint:
        return vqgan_checkpoint(self.network)


def vqgan_checkpoint(network: VQGAN) -> Checkpoint:
    architecture = replace(network.architecture, layers=0, fusion=(), memory=False)
    return Checkpoint(tensors=network.state_dict(), architecture=architecture)
