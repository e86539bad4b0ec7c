"""What the trainer needs of a stage. Terms have the faces along their first dimension."""

from abc import ABC, abstractmethod

from torch import Tensor

from ..models import VQGAN, Checkpoint
from .compiler import Compiler
from .config import Config
from .data import Batch, Stream, random_for
from .loop import Clock, Terms
from .losses import ImageLoss


class Stage(ABC):
    def __init__(self, config: Config, network: VQGAN, image_loss: ImageLoss | None) -> None:
        self.config, self.network, self.image_loss = config, network, image_loss
        self.compiler = image_loss.compiler if image_loss else Compiler()
        self.gathered: tuple[Tensor, ...] = ()
        self.state: dict[str, Tensor] = {}
        """What a resumed run needs beside the learnt parameters."""

    @abstractmethod
    def loss(self, batch: Batch, clock: Clock) -> tuple[Tensor, Terms]:
        """The loss of each face, and the terms to log."""

    @abstractmethod
    def end_step(self, clock: Clock, finite: Tensor) -> None: ...

    @abstractmethod
    def infer(self, batch: Batch) -> tuple[Terms, Terms]:
        """For validation: the pictures, with `output` and `target` last, and what was seen of the codes."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint: ...

    def picture_loss(self, output: Tensor, batch: Batch, clock: Clock) -> tuple[Tensor, Terms]:
        assert self.image_loss is not None
        down, right = random_for(batch.seed, Stream.STEP, clock.step).integers(32, size=2).tolist()
        return self.image_loss(output, batch.clean, clock.progress, (down, right))
