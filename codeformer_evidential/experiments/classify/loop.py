"""The training loop, with its augmentation and FGSM attack."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.errors import SettingsError
from ...training.optimiser import Optimiser
from .classifier import Classifier
from .data import Split

_FOLLOWED = 4
"""Training samples whose evidence is recorded after each epoch."""


def as_input(inputs: Tensor, model: torch.nn.Module) -> Tensor:
    """On the model's device, with pictures in [0, 1]."""
    inputs = inputs.to(next(model.parameters()).device)
    return inputs.contiguous(memory_format=torch.channels_last) / 255 if inputs.ndim == 4 else inputs


def augmented(pictures: Tensor, shift: int, mirror: bool) -> Tensor:
    if mirror:
        pictures = torch.where(torch.rand(len(pictures), 1, 1, 1) < 0.5, pictures.flip(3), pictures)
    if shift:
        windows = (
            F.pad(pictures, (shift,) * 4).unfold(2, pictures.shape[2], 1).unfold(3, pictures.shape[3], 1)
        )
        down, across = torch.randint(2 * shift + 1, (2, len(pictures)))
        pictures = windows[torch.arange(len(pictures)), :, down, across]
    return pictures


@torch.enable_grad()
def attacked(model: Classifier, pictures: Tensor, target: Tensor, epsilon: float) -> Tensor:
    """FGSM: each pixel moves by ε against the true class's share of the evidence.

    The evidential losses themselves have no gradient where there is no evidence, and would hide the attack.
    """
    pictures = pictures.detach().requires_grad_()
    loss = F.cross_entropy(model(pictures).logits, target.to(pictures.device), reduction="sum")
    return (pictures.detach() + epsilon * torch.autograd.grad(loss, pictures)[0].sign()).clamp(0, 1)


class Trainer:
    def __init__(self, model: Classifier, train: Split) -> None:
        self.model, self.train, self.experiment = model, train, model.experiment
        self.optimiser = Optimiser(model, self.experiment.optimiser, torch.float32)
        self.batches = -(-len(train) // self.experiment.batch)
        self.steps = 0

    def epoch(self) -> dict[str, Any]:
        """The means of the epoch's steps, and the total evidence of the first samples after it."""
        self.model.train()
        batches = torch.randperm(len(self.train)).tensor_split(self.batches)
        means = torch.stack([self._step(self.train[rows]) for rows in batches]).mean(0)
        if not means.isfinite().all():
            raise SettingsError(
                f"{self.model.setting.method} diverged in epoch {self.steps // self.batches}. "
                "Lower optimiser.rate, or set optimiser.clip."
            )
        record = dict(zip(("loss", "accuracy"), means.tolist(), strict=True))
        self.model.eval()
        if self.model.is_dirichlet and self.train.labels.ndim == 1:
            with torch.no_grad():
                logits = self.model(as_input(self.train.inputs[:_FOLLOWED], self.model)).logits
            total = self.model.opinion(logits).log_evidence.logsumexp(-1)
            record["evidence"] = total.clamp(max=80).exp().tolist()
        return record

    def _step(self, batch: Split) -> Tensor:
        model, experiment, epoch = self.model, self.experiment, self.steps / self.batches
        inputs = as_input(augmented(batch.inputs, experiment.shift, experiment.mirror), model)
        target = batch.labels.to(inputs.device)
        if experiment.adversarial:
            inputs = attacked(model, inputs, target, experiment.adversarial)
        output = model(inputs)
        loss = model.loss(output, target, epoch, self.train.labels.numel())
        self.optimiser.clear()
        loss.backward()
        with torch.no_grad():
            for name, gradient in self.optimiser.gradients().items() if experiment.weight_decay else ():
                if not name.endswith("log_variance"):
                    gradient.add_(self.optimiser.parameters[name], alpha=experiment.weight_decay)
            self.optimiser.step(self.steps, epoch / experiment.epochs)
            model.write_memory(output, target)
            self.steps += 1
            right = model.opinion(output.logits).log_evidence.argmax(-1) == target
            return torch.stack([loss, right.float().mean()])
