"""A backbone with one method's head and loss."""

import math
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...evidential import Activation, Opinion, ReadOut, annealed, evidential_loss, softmax_loss
from ...evidential.memory import Context, Memory, etp_loss
from .config import Experiment, Setting

_MEMORIES = {"np": Context, "enp": Context, "etp": Memory}
_PRIOR_VARIANCE = 0.1
_FIRST_LOG_VARIANCE = -9.0


class VariationalLinear(nn.Linear):
    """Independent Gaussian weights. The noise is drawn in the outputs (Kingma et al. 2015)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.log_variance = nn.Parameter(torch.full_like(self.weight, _FIRST_LOG_VARIANCE))

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = super().forward(x), F.linear(x * x, self.log_variance.exp())
        return mean + (variance + 1e-12).sqrt() * torch.randn_like(mean)

    def divergence(self) -> Tensor:
        """KL from the prior, N(0, 0.1) for each weight."""
        weights = self.weight.flatten()
        moments = (self.log_variance.exp().sum() + weights @ weights) / _PRIOR_VARIANCE
        return (moments - self.log_variance.sum() + len(weights) * (math.log(_PRIOR_VARIANCE) - 1)) / 2


class Output(NamedTuple):
    logits: Tensor
    embedding: Tensor
    read_out: Tensor | None


class Classifier(nn.Module):
    def __init__(
        self, backbone: nn.Module, features: int, classes: int, experiment: Experiment, setting: Setting
    ) -> None:
        super().__init__()
        self.backbone, self.experiment, self.setting = backbone, experiment, setting
        method = setting.method
        self.is_random = method == "bnn" or method in _MEMORIES
        self.is_dirichlet = method not in ("softmax", "bnn", "np")
        self.read_out = cast(ReadOut, "softmax" if self.is_random else method.removeprefix("gred-"))
        dense = VariationalLinear if self.is_random else nn.Linear
        self.dense = nn.Sequential(nn.Dropout(experiment.network.dropout))
        for width in experiment.network.hidden:
            self.dense.extend([dense(features, width), nn.ReLU()])
            features = width
        self.dense.append(dense(features, classes))
        self.memory = _MEMORIES[method](classes) if method in _MEMORIES else None

    def head(self, features: Tensor) -> Output:
        """One draw of the weights and the memory, where the method has any."""
        embedding = self.dense(features)
        logits, read_out = self.memory(embedding) if self.memory else (embedding, None)
        return Output(logits, embedding, read_out)

    def forward(self, inputs: Tensor) -> Output:
        return self.head(self.backbone(inputs))

    def opinion(self, logits: Tensor) -> Opinion:
        """With α = exp(logits), as in `etp` and `enp`, the Dirichlet's mean is the softmax."""
        return Opinion.from_logits(logits, self.read_out)

    def loss(self, output: Output, target: Tensor, epoch: float, samples: int) -> Tensor:
        """The mean over a batch, from a training set with `samples` labels."""
        experiment, setting = self.experiment, self.setting
        if not self.is_dirichlet:
            loss = softmax_loss(output.logits, target)
        elif output.read_out is not None:
            loss = etp_loss(output.logits, output.read_out, target, experiment.prior_weight)
        else:
            loss = evidential_loss(
                output.logits,
                target,
                cast(Activation, self.read_out),
                fit=setting.fit,
                kl_weight=annealed(setting.kl_weight, epoch, experiment.kl_ramp),
                correct_evidence=setting.method.startswith("gred-"),
            )
        divergence = sum(layer.divergence() for layer in self.dense if isinstance(layer, VariationalLinear))
        return loss.mean() + experiment.variational_weight * divergence / samples
