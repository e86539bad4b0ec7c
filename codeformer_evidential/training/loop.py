"""The one training loop. A `Lesson` gives it what differs: the network, the batches and the loss."""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from ..core.console import Track, say
from ..core.devices import choose_precision
from ..core.distributed import Processes
from ..core.errors import CodeFormerError
from .optimiser import Optimisation, Optimiser, learning_rate
from .state import Progress

Terms = dict[str, Tensor]

_READ_EVERY = 50
"""Steps between readings of the losses, on a device that has to be waited for."""


class DivergedError(CodeFormerError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"The {what} is not finite at step {step}. What was saved before is untouched. "
            "Train with a lower optimiser.rate, or set optimiser.clip."
        )


@dataclass(frozen=True, slots=True)
class Budget:
    steps: int | None
    check_every: int
    minutes: float | None = None
    check_minutes: float | None = None

    def spent(self, progress: Progress) -> float:
        return max(
            progress.step / (self.steps or math.inf), progress.seconds / 60 / (self.minutes or math.inf)
        )


@dataclass(frozen=True, slots=True)
class Clock:
    step: int
    epoch: float
    progress: float
    """The share of the budget that is spent."""


class Lesson(ABC):
    patience = 1
    """The loop ends at this many steps in a row whose loss is not finite."""

    epoch_steps = 1.0
    gathered: tuple[Tensor, ...] = ()
    """Sums that `backward` adds to. A step adds them up over the processes, and then zeroes them."""

    def __init__(
        self,
        network: nn.Module,
        settings: Optimisation,
        budget: Budget,
        precision: str = "float32",
        processes: Processes | None = None,
    ) -> None:
        self.budget, self.processes = budget, processes or Processes()
        self.device = next(network.parameters()).device
        self.precision = choose_precision(precision, self.device)
        self.optimisers = {"network": Optimiser(network, settings, self.precision)}

    def batches(self, first: int) -> Generator[Any]:
        """One for each step, from step `first` on."""
        yield from count(first)

    @abstractmethod
    def backward(self, batch: Any, clock: Clock) -> Terms:
        """Leave the loss's gradients on the parameters, and give the scalars to log."""

    def end_step(self, clock: Clock, finite: Tensor) -> None:  # noqa: B027
        """After the update. What a step gathered counts only if it was `finite`, a boolean tensor."""

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == torch.bfloat16)

    def step(self, batch: Any, clock: Clock) -> Terms:
        """It never waits for the device. If any term is not finite, the gradients count as zero."""
        terms = {name: value.detach().float() for name, value in self.backward(batch, clock).items()}
        gradients = [g for optimiser in self.optimisers.values() for g in optimiser.gradients().values()]
        self.processes.add_up([*gradients, *terms.values(), *self.gathered])
        terms["gradient"] = torch.nn.utils.get_total_norm(gradients)
        finite = torch.stack(list(terms.values())).isfinite().all()
        # As integers, since NaN times 0 is NaN.
        torch._foreach_mul_([gradient.view(torch.int32) for gradient in gradients], finite.int())
        for optimiser in self.optimisers.values():
            optimiser.step(clock.step, clock.progress)
        with torch.no_grad():
            self.end_step(clock, finite)
        self.clear()
        return terms

    def clear(self) -> None:
        for optimiser in self.optimisers.values():
            optimiser.clear()
        for tensor in self.gathered:
            tensor.zero_()


def stretches(
    lesson: Lesson,
    progress: Progress | None = None,
    stepped: Callable[[int, float, dict[str, float]], None] = lambda step, spent, terms: None,
) -> Iterator[dict[str, float]]:
    """Train until the budget is spent. Whenever a check is due, pause and give each term's mean."""
    progress = progress or Progress(run={})
    budget, processes, schedule = lesson.budget, lesson.processes, lesson.optimisers["network"].settings
    origin, first, checked_at = time.monotonic() - progress.seconds, progress.step, progress.seconds
    read_every, failures = 1 if lesson.device.type == "cpu" else _READ_EVERY, 0
    unread: list[tuple[Terms, dict[str, float]]] = []
    stretch: dict[str, list[float]] = defaultdict(list)
    with closing(lesson.batches(first)) as batches:
        while (spent := budget.spent(progress)) < 1:
            started, batch = time.monotonic(), next(batches)
            known = {"data_seconds": time.monotonic() - started}
            terms = lesson.step(batch, Clock(progress.step, progress.step / lesson.epoch_steps, spent))
            known["step_seconds"] = time.monotonic() - started
            unread.append((terms, known | {"rate": learning_rate(schedule, progress.step, spent)}))
            progress.step += 1
            if processes.count == 1 or progress.step % read_every == 0:
                # All processes go by the leader's clock, or they would stop at different steps.
                progress.seconds = processes.gather(time.monotonic() - origin)[0]
            late = progress.seconds - checked_at >= 60 * (budget.check_minutes or math.inf)
            done = budget.spent(progress) >= 1
            due = late or done or progress.step % budget.check_every == 0
            if not due and progress.step % read_every:
                continue
            for step, values in enumerate(_read(unread), progress.step - len(unread) + 1):
                failures = 0 if all(map(math.isfinite, values.values())) else failures + 1
                if failures >= lesson.patience or (done and failures == progress.step - first):
                    raise DivergedError("loss", step)
                if not failures:
                    stepped(step, budget.spent(progress), values)
                    for name, value in values.items():
                        stretch[name].append(value)
                elif processes.leads:
                    say(f"step {step}: the loss is not finite, so its gradients are left out.", stderr=True)
            unread.clear()
            if done or (due and not failures):
                checked_at = progress.seconds
                yield {name: fmean(values) for name, values in stretch.items()}
                stretch.clear()


def _read(steps: list[tuple[Terms, dict[str, float]]]) -> list[dict[str, float]]:
    """In one transfer from the device."""
    values = iter(torch.stack([x for terms, _ in steps for x in terms.values()]).tolist())
    return [{name: next(values) for name in terms} | known for terms, known in steps]


def fit(
    network: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    settings: Optimisation,
    track: Track,
    title: str,
) -> None:
    """A short training that saves nothing. `loss` draws its own batch."""

    class Fit(Lesson):
        def backward(self, batch: int, clock: Clock) -> Terms:
            (value := loss()).backward()
            return {"loss": value}

    lesson = Fit(network.train(), settings, Budget(steps, check_every=1))
    for _ in zip(track(range(steps), title), stretches(lesson) if steps else (), strict=True):
        pass
    network.eval()
