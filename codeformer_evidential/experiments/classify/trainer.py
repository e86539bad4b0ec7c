"""A classifier's training, with its augmentation and FGSM attack."""

from collections.abc import Generator, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...training.loop import Budget, Clock, Lesson, Terms, stretches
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


class Trainer(Lesson):
    def __init__(self, model: Classifier, train: Split) -> None:
        self.model, self.train, self.experiment = model, train, model.experiment
        self.epoch_steps = steps = -(-len(train) // self.experiment.batch)
        super().__init__(model, self.experiment.optimiser, Budget(steps * self.experiment.epochs, steps))

    def epochs(self) -> Iterator[dict[str, Any]]:
        """The means of each epoch's steps, and the total evidence of the first samples after it."""
        for means in stretches(self):
            record: dict[str, Any] = {name: means[name] for name in ("loss", "accuracy")}
            self.model.eval()
            if self.model.is_dirichlet and self.train.labels.ndim == 1:
                with torch.no_grad():
                    logits = self.model(as_input(self.train.inputs[:_FOLLOWED], self.model)).logits
                total = self.model.opinion(logits).log_evidence.logsumexp(-1)
                record["evidence"] = total.clamp(max=80).exp().tolist()
            yield record

    def batches(self, first: int) -> Generator[Split]:
        while True:
            self.model.train()
            for rows in torch.randperm(len(self.train)).tensor_split(self.budget.check_every):
                yield self.train[rows]

    def backward(self, batch: Split, clock: Clock) -> Terms:
        model, experiment = self.model, self.experiment
        inputs = as_input(augmented(batch.inputs, experiment.shift, experiment.mirror), model)
        target = batch.labels.to(inputs.device)
        if experiment.adversarial:
            inputs = attacked(model, inputs, target, experiment.adversarial)
        output = model(inputs)
        loss = model.loss(output, target, clock.epoch, self.train.labels.numel())
        loss.backward()
        self.latest = output.embedding.detach().flatten(0, -2), target.flatten()
        for name, parameter in model.named_parameters() if experiment.weight_decay else ():
            if parameter.grad is not None and not name.endswith("log_variance"):
                parameter.grad.add_(parameter.detach(), alpha=experiment.weight_decay)
        right = model.opinion(output.logits.detach()).log_evidence.argmax(-1) == target
        return {"loss": loss, "accuracy": right.float().mean()}

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        if self.model.memory:
            self.model.memory.write(*self.latest)
