"""Stage II, which predicts the clean face's codes from a damaged one, and Stage III, which also decodes."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ..core.distributed import Processes
from ..evidential import blend_codes
from ..models import VQGAN, Checkpoint, CodeFormer, InferenceDefaults, Prediction
from .augment import Samples, Stream
from .config import Config, Part, Phase
from .encodings import Encodings
from .etp import TuringObjective
from .losses import Critic
from .metrics import cell_errors
from .objective import code_loss, tracking_loss
from .stage import Moment, Stage, Terms

_PREFIXES: dict[Part, tuple[str, ...]] = {
    "encoder": ("encoder.",),
    "transformer": ("position_emb", "feat_emb.", "ft_layers."),
    "head": ("idx_pred_layer.",),
    "evidence": ("idx_pred_layer.1.parametrizations.weight.0.",),
    "fusion": ("fuse_convs_dict.",),
    "generator": ("generator.",),
}
_CODE_PARTS: tuple[Part, ...] = ("encoder", "transformer", "head")


class SharedRow(nn.Module):
    """Adds one vector to every row of a classifier: it moves the total evidence, but no code's share."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.row = nn.Parameter(torch.zeros_like(weight[0]))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.row


def learnt_parts(config: Config) -> tuple[Part, ...]:
    return config.learn or (_CODE_PARTS if config.stage == 2 else (*_CODE_PARTS, "fusion"))


class RestorerStage(Stage):
    network: CodeFormer

    def __init__(
        self,
        config: Config,
        network: CodeFormer,
        critic: Critic | None,
        teacher: VQGAN,
        defaults: InferenceDefaults,
        encodings: Encodings | None,
    ) -> None:
        super().__init__(config, network, critic)
        self.teacher, self.defaults, self.encodings = teacher.requires_grad_(False), defaults, encodings
        self.names = list(network.state_dict())
        parts = learnt_parts(config)
        if "evidence" in parts or config.objective.tracking:
            classifier = cast(nn.Linear, network.idx_pred_layer[1])
            parametrize.register_parametrization(classifier, "weight", SharedRow(classifier.weight))
        self.turing = TuringObjective(network, config) if config.objective.memory else None
        if self.turing:
            self.state = {"memory": self.turing.memory.cells}
        prefixes = tuple(prefix for part in parts for prefix in _PREFIXES[part])
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name.startswith(prefixes))

    @torch.no_grad()
    def _label(self, clean: Tensor) -> Tensor:
        return self.teacher.quantize.nearest(self.teacher.encoder(clean)[0])

    def loss(self, samples: Samples, moment: Moment) -> tuple[Tensor, Terms]:
        phase, objective = self.config.phase_at(moment.progress), self.config.objective
        decodes = self.config.stage == 3 and phase.picture_every and moment.step % phase.picture_every == 0
        presets = phase.damage if decodes or self.config.stage == 2 else ("heavy",)
        target, latent, features = self._encode(samples, presets)
        tokens = self.network.trunk(latent)
        prediction = self.network.classify(tokens, latent, features)
        terms = {
            "code": self.turing.loss(tokens, target, samples, moment)
            if self.turing
            else code_loss(objective, prediction.logits, target, moment.epoch),
            "feature": (prediction.latent.float() - self.network.quantize(target)).square().mean((1, 2, 3)),
        }
        loss = objective.weight * terms["code"] + objective.feature_weight * terms["feature"]
        if decodes:
            output = self._decode(prediction, samples, phase)
            on_pixels, more = self.picture_loss(output, samples, moment)
            loss, terms = loss + on_pixels, terms | more
        if objective.tracking:
            output = output if decodes else self._restore(prediction, self.defaults.fidelity_weight)
            terms["tracking"] = tracking_loss(prediction.logits, cell_errors(output, samples.clean))
            loss = loss + objective.weight * terms["tracking"]
        return loss, terms

    def _encode(self, samples: Samples, presets: Sequence[str]) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
        """The labels, and the damaged faces' latent and features."""
        if self.encodings is None:
            latent, features = self.network.encoder(samples.damaged(presets))
            return self._label(samples.clean), latent, features
        target, latent = self.encodings.recall(
            samples.numbers,
            lambda: (self._label(samples.clean), self.network.encoder(samples.damaged(presets))[0]),
        )
        return target, latent, {}

    @torch.no_grad()
    def _restore(self, prediction: Prediction, fidelity: float) -> Tensor:
        opinion, defaults = self.network.opinion(prediction), self.defaults
        codes = blend_codes(opinion, self.network.codebook, defaults.top_t, defaults.vacuity_threshold)
        return self.network.decode(codes, prediction, fidelity, defaults.adain)

    def _decode(self, prediction: Prediction, samples: Samples, phase: Phase) -> Tensor:
        with torch.no_grad():
            opinion, counts = self.network.opinion(prediction), samples.draw(Stream.TOP_T, phase.top_t)
            blends = {count: blend_codes(opinion, self.network.codebook, count, 0.0) for count in set(counts)}
            codes = torch.stack([blends[count][face] for face, count in enumerate(counts)])
        if not self.config.picture.reaches_encoder:
            prediction = replace(prediction, features={n: x.detach() for n, x in prediction.features.items()})
        fidelity = codes.new_tensor(
            samples.draw(Stream.FIDELITY, phase.fidelity), dtype=prediction.latent.dtype
        )
        return self.network.decode(codes, prediction, fidelity.view(-1, 1, 1, 1))

    def end_step(self, moment: Moment, processes: Processes, *, sound: bool) -> None:
        if self.turing:
            self.turing.end_step(processes, sound=sound)

    def examine(self, samples: Samples) -> tuple[Terms, Terms]:
        damaged = samples.damaged(self.config.phases[0].damage)
        prediction, fidelity = self.network.predict(damaged), self.defaults.fidelity_weight
        opinion = self.network.opinion(prediction)
        pictures = {"input": damaged} | ({"w0": self._restore(prediction, 0.0)} if fidelity else {})
        pictures["output"] = self._restore(prediction, fidelity)
        seen = {"right": prediction.logits.argmax(-1) == self._label(samples.clean)}
        return pictures, seen | ({"vacuity": opinion.vacuity} if opinion.trained else {})

    def checkpoint(self) -> Checkpoint:
        """It has no calibration: one fitted to the starting weights would be stale."""
        return Checkpoint(
            tensors={name: attrgetter(name)(self.network).detach() for name in self.names},
            architecture=self.network.architecture,
            read_out=self.network.read_out,
            defaults=self.defaults,
        )
