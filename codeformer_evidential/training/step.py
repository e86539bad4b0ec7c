"""One step of any stage: accumulate, add up over the processes, update."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from ..core.devices import choose_precision
from ..core.distributed import Processes
from .augment import Samples
from .optimiser import Average, Optimiser
from .stage import Moment, Stage


class Learner:
    def __init__(self, stage: Stage, processes: Processes) -> None:
        self.stage, self.processes, self.config = stage, processes, stage.config
        self.precision = choose_precision(self.config.precision, processes.device)
        self.optimisers = {"network": Optimiser(stage.network, self.config.optimiser, self.precision)}
        if stage.critic and stage.critic.discriminator:
            self.optimisers["discriminator"] = Optimiser(
                stage.critic.discriminator, self.config.discriminator_optimiser, self.precision
            )
        self.average = Average(self.optimisers["network"].parameters, self.config.ema)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.processes.device.type, torch.bfloat16, self.precision == torch.bfloat16)

    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training. Random numbers are not among it: they follow from the step."""
        groups = {"stage": self.stage.state, "average": self.average.state}
        for name, optimiser in self.optimisers.items():
            groups |= {f"{name}/weights": dict(optimiser.parameters), name: optimiser.state}
        return {f"{group}/{name}": x for group, tensors in groups.items() for name, x in tensors.items()}

    def share(self, step: int) -> Sequence[int]:
        """The numbers of the samples that this process takes in a step."""
        size = self.config.batch // self.processes.count
        start = step * self.config.batch + self.processes.rank * size
        numbers, distinct = range(start, start + size), self.config.samples
        return [number % distinct for number in numbers] if distinct else numbers

    def step(self, faces: Tensor, moment: Moment) -> dict[str, float] | None:
        """The mean of each term, or None, with nothing changed, if the loss or a gradient is not finite."""
        totals = self._accumulate(faces, moment)
        gradients = [g for optimiser in self.optimisers.values() for g in optimiser.gradients().values()]
        self.processes.add_up([*gradients, *totals.values()])
        totals["gradient"] = torch.nn.utils.get_total_norm(gradients)
        terms = dict(zip(totals, torch.stack(list(totals.values())).tolist(), strict=True))
        sound = all(map(math.isfinite, terms.values()))
        for optimiser in self.optimisers.values():
            if sound:
                optimiser.step(moment.step, moment.progress)
            optimiser.clear()
        if sound:
            self.average.update(moment.step)
        self.stage.end_step(moment, self.processes, sound=sound)
        return terms if sound else None

    def _accumulate(self, faces: Tensor, moment: Moment) -> dict[str, Tensor]:
        config, device, numbers = self.config, self.processes.device, self.share(moment.step)
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        for start in range(0, len(faces), config.micro_batch):
            part = slice(start, start + config.micro_batch)
            samples = Samples.of(faces[part], numbers[part], config.seed, device).augmented(config.augment)
            with self.autocast():
                loss, terms = self.stage.loss(samples, moment)
            (loss.sum() / config.batch).backward()
            for name, values in terms.items():
                totals[name] += values.detach().sum() / config.batch
        return totals
