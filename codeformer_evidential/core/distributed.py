"""One process, or several under torchrun."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

from .devices import choose_device
from .errors import CodeFormerError

Value = TypeVar("Value")


# A process that has finished waits for the slowest. torchrun ends all of them if one dies.
_PATIENCE = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Processes:
    device_name: str = "cpu"
    rank: int = 0
    count: int = 1

    @property
    def device(self) -> torch.device:
        return choose_device(self.device_name)

    @property
    def leads(self) -> bool:
        """Only the leader writes and prints."""
        return self.rank == 0

    @property
    def reading_threads(self) -> int:
        """A GPU leaves this process its share of the cores. On a CPU, the step needs them."""
        if self.device.type == "cpu":
            return min(4, torch.get_num_threads())
        share = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(16, max(2, share))

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all processes, in one exchange."""
        if self.count == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def gather(self, value: Any) -> list[Any]:
        """Every process's value. It returns only once all have called it."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)

    def each(self, work: Callable[[], Value]) -> list[Value]:
        """Run `work` in every process and give all of them every answer, or the first error."""
        if self.count == 1:
            return [work()]
        try:
            answer = work(), None
        except CodeFormerError as error:
            answer = None, str(error)  # type: ignore[assignment]
        answers = self.gather(answer)
        if errors := [error for _, error in answers if error]:
            raise CodeFormerError(errors[0])
        return [value for value, _ in answers]

    def leader(self, work: Callable[[], Value]) -> Value:
        """Run `work` in the first process only, and give all of them its answer."""
        answers: list[Any] = self.each(work if self.leads else lambda: None)
        return answers[0]


@contextmanager
def join_processes(device_name: str, *, gradients: bool = True) -> Iterator[Processes]:
    """Each process takes its own GPU. Those that exchange no `gradients` may share one, or name one."""
    if not distributed.is_available() or not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        yield Processes(device_name)
        return
    own, backend = int(os.environ.get("LOCAL_RANK", 0)), "gloo"
    if gradients and choose_device(device_name).type == "cuda":
        device_name, backend = f"cuda:{own}", "nccl"
        torch.cuda.set_device(choose_device(device_name))
    elif device_name in ("auto", "cuda") and torch.cuda.is_available():
        device_name = f"cuda:{own % torch.cuda.device_count()}"
    distributed.init_process_group(backend, timeout=None if gradients else _PATIENCE)
    try:
        yield Processes(device_name, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
