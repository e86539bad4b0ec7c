"""What the loop needs of a stage."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from ..core.distributed import Processes
from ..models import VQGAN, Checkpoint
from .augment import Samples, Stream, random_for
from .config import Config
from .losses import Critic

Terms = dict[str, Tensor]
"""Figures by name, with the faces along the first dimension."""


@dataclass(frozen=True, slots=True)
class Moment:
    step: int
    epoch: float
    progress: float
    """The share of the budget that is spent."""


class Stage(ABC):
    def __init__(self, config: Config, network: VQGAN, critic: Critic | None) -> None:
        self.config, self.network, self.critic = config, network, critic
        self.state: dict[str, Tensor] = {}
        """What a resumed run needs beside the learnt parameters."""

    @abstractmethod
    def loss(self, samples: Samples, moment: Moment) -> tuple[Tensor, Terms]:
        """The loss of each face, and the terms to log."""

    @abstractmethod
    def end_step(self, moment: Moment, processes: Processes, *, sound: bool) -> None:
        """Called after each step. It was not `sound`, and changed no weight, if a gradient was not finite."""

    @abstractmethod
    def examine(self, samples: Samples) -> tuple[Terms, Terms]:
        """For validation: the pictures, of which `output` is the result, and what was seen of the codes."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint: ...

    def picture_loss(self, output: Tensor, samples: Samples, moment: Moment) -> tuple[Tensor, Terms]:
        assert self.critic is not None
        down, right = random_for(samples.seed, Stream.STEP, moment.step).integers(32, size=2).tolist()
        return self.critic(output, samples.clean, moment.progress, (down, right))
