"""Training the code classifier as an Evidential Turing Process."""

from typing import cast

import torch
from torch import Tensor

from ..core.distributed import Processes
from ..evidential.memory import CONTEXT_SIZES, MemoryHead, turing_loss
from ..models import GRID_SIZE, CodeFormer
from .augment import Samples, Stream, random_for
from .config import Config
from .stage import Moment


class TuringObjective:
    """The draw and the written positions follow from the step, however its faces are shared out."""

    def __init__(self, network: CodeFormer, config: Config) -> None:
        self.embed, self.batch = network.idx_pred_layer[:-1], config.batch
        self.memory = cast(MemoryHead, network.idx_pred_layer[-1]).memory
        self.news = torch.zeros_like(self.memory.cells)

    def loss(self, tokens: Tensor, target: Tensor, samples: Samples, moment: Moment) -> Tensor:
        """(B,), the mean over positions."""
        rng = random_for(samples.seed, Stream.MEMORY, moment.step)
        drawn = self.memory.draw(torch.Generator().manual_seed(int(rng.integers(2**62))))
        written = torch.zeros(self.batch, GRID_SIZE**2, dtype=torch.bool)
        written.view(-1)[rng.choice(written.numel(), rng.integers(*CONTEXT_SIZES), replace=False)] = True
        here = written[[number % self.batch for number in samples.numbers]].to(tokens.device)
        with torch.autocast(tokens.device.type, enabled=False):
            embedding = self.embed(tokens)
            logits, read_out = self.memory(embedding, drawn)
            self.news += self.memory.news(embedding[here], logits[here].softmax(-1), target[here], drawn)
            return turing_loss(logits, read_out, target).mean(-1)

    def end_step(self, processes: Processes, *, sound: bool) -> None:
        processes.add_up([self.news])
        if sound:
            self.memory.take_in(self.news)
        self.news.zero_()
