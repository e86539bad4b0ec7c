"""Stage III for the refiner alone. A CPU can afford it: each face is decoded once, and crops do the rest."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..evidential import blend_codes
from ..models import FACE_SIZE, CodeFormer
from ..models.refiner import REFINER_STRIDE, damage_profile
from ..models.tuning import tune
from ..restore.devices import choose_precision
from .augment import Samples, Stream
from .restorer_stage import RestorerStage
from .stage import Moment, Terms

Draft = tuple[Tensor, Tensor]
"""The damaged face over the generator's, (6, 512, 512) float16, and their `damage_profile`."""

_TYPICAL_L1, _LEAST_L1 = 0.05, 0.02


class RefinerStage(RestorerStage):
    @cached_property
    def _frozen(self) -> CodeFormer:
        network, device = deepcopy(self.network), self.network.codebook.device
        network.refiner = None
        return tune(network, device, choose_precision(self.config.precision, device))

    @cached_property
    def _drafts(self) -> dict[int, Draft]:
        """By sample. Only a run that goes round `samples` meets one again."""
        return {}

    def loss(self, samples: Samples, moment: Moment) -> tuple[Tensor, Terms]:
        assert self.network.refiner is not None
        count, device = self.config.refiner.crops, samples.clean.device
        pairs, cleans, profiles = [], [], []
        for clean, number in zip(samples.clean, samples.numbers, strict=True):
            pair, profile = self._draft(Samples(clean[None], [number], samples.seed))
            for rows, columns in self._windows(samples.seed, number, moment.step):
                pairs.append(pair[:, rows, columns].to(device, torch.float32))
                cleans.append(clean[:, rows, columns])
                profiles.append(profile)
        damaged, decoded = torch.stack(pairs).chunk(2, 1)
        fidelity = decoded.new_tensor(samples.draw(Stream.FIDELITY, self.config.phases[0].fidelity))
        correction = self.network.refiner(damaged, decoded, torch.stack(profiles))
        output = decoded + fidelity.repeat_interleave(count).view(-1, 1, 1, 1) * correction
        loss, terms = self.picture_loss(output, replace(samples, clean=torch.stack(cleans)), moment)
        # Or crops that nothing can mend would drown those with detail to gain.
        loss = loss * _TYPICAL_L1 / (terms["l1"].detach() + _LEAST_L1)
        return loss.view(-1, count).mean(1), {name: x.view(-1, count).mean(1) for name, x in terms.items()}

    def _windows(self, seed: int, number: int, step: int) -> list[tuple[slice, slice]]:
        side, rng = self.config.refiner.crop, np.random.default_rng([seed, Stream.CROP, number, step])
        places = rng.integers((FACE_SIZE - side) // REFINER_STRIDE + 1, size=(self.config.refiner.crops, 2))
        return [(slice(y, y + side), slice(x, x + side)) for y, x in (places * REFINER_STRIDE).tolist()]

    @torch.no_grad()
    def _draft(self, sample: Samples) -> Draft:
        if known := self._drafts.get(sample.numbers[0]):
            return known
        network, phase = self._frozen, self.config.phases[0]
        (top_t,), (fidelity,) = (
            sample.draw(Stream.TOP_T, phase.top_t),
            sample.draw(Stream.FIDELITY, phase.fidelity),
        )
        damaged = sample.damaged(phase.damage)
        prediction = network.predict(damaged)
        codes = blend_codes(network.opinion(prediction), network.codebook, top_t, 0.0)
        decoded = network.decode(codes, prediction, fidelity, self.defaults.adain).float()
        draft = (
            torch.cat([damaged[0], decoded[0]]).to("cpu", torch.float16),
            damage_profile(damaged, decoded)[0],
        )
        if self.config.samples:
            self._drafts[sample.numbers[0]] = draft
        return draft
