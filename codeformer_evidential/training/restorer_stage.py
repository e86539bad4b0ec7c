"""Stage II, which predicts the clean face's codes from a damaged one, and Stage III, which also decodes."""

from collections.abc import Sequence
from operator import attrgetter
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ..data.draws import upload
from ..evidential import annealed, blend_codes
from ..evidential.memory import CONTEXT_SIZES, MemoryHead, etp_loss
from ..models import GRID_SIZE, VQGAN, Checkpoint, CodeFormer, InferenceDefaults, Prediction
from .config import Config, Part, Phase
from .data import Batch, Stream, random_for
from .loop import Clock, Terms
from .losses import ImageLoss, cell_errors, code_loss, tracking_loss
from .stage import Stage

_PREFIXES: dict[Part, tuple[str, ...]] = {
    "encoder": ("encoder.",),
    "transformer": ("position_emb", "feat_emb.", "ft_layers."),
    "head": ("idx_pred_layer.",),
    "evidence": ("idx_pred_layer.1.parametrizations.weight.0.",),
    "fusion": ("fuse_convs_dict.",),
    "generator": ("generator.",),
}
_CODE_PARTS: tuple[Part, ...] = ("encoder", "transformer", "head")
_CACHE_BYTES = 2**31


class SharedRow(nn.Module):
    """Adds one vector to every row of a classifier: it moves the total evidence, but no code's share."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.row = nn.Parameter(torch.zeros_like(weight[0]))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.row


class ETPObjective:
    """The draw and the written positions follow from the step, however its faces are shared out."""

    def __init__(self, network: CodeFormer, config: Config) -> None:
        self.embed, self.batch = network.idx_pred_layer[:-1], config.batch
        self.memory = cast(MemoryHead, network.idx_pred_layer[-1]).memory
        self.update = torch.zeros_like(self.memory.cells)

    def loss(self, tokens: Tensor, target: Tensor, batch: Batch, clock: Clock) -> Tensor:
        """(B,), the mean over positions."""
        rng = random_for(batch.seed, Stream.MEMORY, clock.step)
        drawn = self.memory.draw(torch.Generator().manual_seed(int(rng.integers(2**62))))
        written = torch.zeros(self.batch, GRID_SIZE**2, dtype=torch.bool)
        written.view(-1)[rng.choice(written.numel(), rng.integers(*CONTEXT_SIZES), replace=False)] = True
        own = written[[number % self.batch for number in batch.numbers]]
        here = upload(own.flatten().nonzero()[:, 0], tokens.device)
        with torch.autocast(tokens.device.type, enabled=False):
            embedding = self.embed(tokens)
            logits, read_out = self.memory(embedding, drawn)
            self.update += self.memory.update(embedding.flatten(0, 1)[here], target.flatten()[here], drawn)
            return etp_loss(logits, read_out, target).mean(-1)


class EncoderCache:
    """A frozen encoder's labels and latents for the first batches, shared by runs on the same samples."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}
        self._bytes = 0

    def get(self, numbers: Sequence[int]) -> tuple[Tensor, Tensor] | None:
        return self._known.get(tuple(numbers))

    def put(self, numbers: Sequence[int], labels: Tensor, latent: Tensor) -> None:
        self._bytes += labels.nbytes + latent.nbytes
        if self._bytes <= _CACHE_BYTES:
            self._known[tuple(numbers)] = labels, latent


def learnt_parts(config: Config) -> tuple[Part, ...]:
    return config.learn or (_CODE_PARTS if config.stage == 2 else (*_CODE_PARTS, "fusion"))


class RestorerStage(Stage):
    network: CodeFormer

    def __init__(
        self,
        config: Config,
        network: CodeFormer,
        image_loss: ImageLoss | None,
        teacher: VQGAN,
        defaults: InferenceDefaults,
        encodings: EncoderCache | None,
    ) -> None:
        super().__init__(config, network, image_loss)
        self.teacher, self.defaults, self.encodings = teacher.requires_grad_(False), defaults, encodings
        self.names = list(network.state_dict())
        parts = learnt_parts(config)
        if "evidence" in parts or config.objective.tracking:
            classifier = cast(nn.Linear, network.idx_pred_layer[1])
            parametrize.register_parametrization(classifier, "weight", SharedRow(classifier.weight))
        self.etp = ETPObjective(network, config) if config.objective.memory else None
        if self.etp:
            self.state, self.gathered = {"memory": self.etp.memory.cells}, (self.etp.update,)
        prefixes = tuple(prefix for part in parts for prefix in _PREFIXES[part])
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name.startswith(prefixes))

    @torch.no_grad()
    def _label(self, clean: Tensor) -> Tensor:
        return self.teacher.quantize.nearest(self.teacher.encoder(clean)[0])

    def loss(self, batch: Batch, clock: Clock) -> tuple[Tensor, Terms]:
        phase, objective, run = self.config.phase_at(clock.progress), self.config.objective, self.compiler
        decodes = self.config.stage == 3 and phase.picture_every and clock.step % phase.picture_every == 0
        presets = phase.damage if decodes or self.config.stage == 2 else ("heavy",)
        batch, target, latent, features = self._encode(batch, presets)
        if not self.config.picture.reaches_encoder:
            features = {size: x.detach() for size, x in features.items()}
        tokens = run(self.network.trunk, latent)
        prediction = self.network.classify(tokens, latent, features)
        kl_weight = tokens.new_full((), annealed(objective.kl_weight, clock.epoch, objective.kl_ramp))
        terms = {
            "code": self.etp.loss(tokens, target, batch, clock)
            if self.etp
            else run(code_loss, objective, prediction.logits, target, kl_weight),
            "feature": (latent.float() - self.network.quantize(target)).square().mean((1, 2, 3)),
        }
        loss = objective.weight * terms["code"] + objective.feature_weight * terms["feature"]
        if decodes:
            output = self._decode(prediction, batch, phase)
            on_pixels, more = self.picture_loss(output, batch, clock)
            loss, terms = loss + on_pixels, terms | more
        if objective.tracking:
            output = output if decodes else run(self._restore, prediction, self.defaults.fidelity_weight)
            terms["tracking"] = run(tracking_loss, prediction.logits, cell_errors(output, batch.clean))
            loss = loss + objective.weight * terms["tracking"]
        return loss, terms

    def _encode(
        self, batch: Batch, presets: Sequence[str]
    ) -> tuple[Batch, Tensor, Tensor, dict[int, Tensor]]:
        """The targets and their labels, and the damaged faces' latent and features."""
        if self.encodings is not None and (known := self.encodings.get(batch.numbers)):
            return batch, *known, {}
        damaged, batch = batch.damaged(presets, self.config.holes)
        labels, (latent, features) = (
            self.compiler(self._label, batch.clean),
            self.compiler(self.network.encoder, damaged),
        )
        if self.encodings is not None:
            self.encodings.put(batch.numbers, labels, latent)
        return batch, labels, latent, features

    @torch.no_grad()
    def _restore(self, prediction: Prediction, fidelity: float) -> Tensor:
        opinion, defaults = self.network.opinion(prediction), self.defaults
        codes = blend_codes(opinion, self.network.codebook, defaults.top_t, defaults.vacuity_threshold)
        return self.network.decode(codes, prediction, fidelity, defaults.adain)

    def _decode(self, prediction: Prediction, batch: Batch, phase: Phase) -> Tensor:
        with torch.no_grad():
            opinion, counts = self.network.opinion(prediction), batch.draw(Stream.TOP_T, phase.top_t)
            blends = {count: blend_codes(opinion, self.network.codebook, count, 0.0) for count in set(counts)}
            codes = torch.stack([blends[count][face] for face, count in enumerate(counts)])
        fidelity = upload(batch.draw(Stream.FIDELITY, phase.fidelity), codes.device, prediction.latent.dtype)
        return self.compiler(self.network.decode, codes, prediction, fidelity.view(-1, 1, 1, 1))

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        if self.etp:
            self.etp.memory.apply_update(self.etp.update.where(finite, self.etp.memory.cells))

    def infer(self, batch: Batch) -> tuple[Terms, Terms]:
        damaged, batch = batch.damaged(self.config.phases[0].damage)
        prediction, fidelity = self.network.predict(damaged), self.defaults.fidelity_weight
        opinion = self.network.opinion(prediction)
        pictures = {"input": damaged} | ({"w0": self._restore(prediction, 0.0)} if fidelity else {})
        pictures["output"] = self._restore(prediction, fidelity)
        seen = {"right": prediction.logits.argmax(-1) == self._label(batch.clean)}
        return pictures | {"target": batch.clean}, seen | (
            {"vacuity": opinion.vacuity} if opinion.trained else {}
        )

    def checkpoint(self) -> Checkpoint:
        """It has no calibration: one fitted to the starting weights would be stale."""
        return Checkpoint(
            tensors={name: attrgetter(name)(self.network).detach() for name in self.names},
            architecture=self.network.architecture,
            read_out=self.network.read_out,
            defaults=self.defaults,
        )
