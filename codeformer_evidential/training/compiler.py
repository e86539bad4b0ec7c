"""`torch.compile`, one function at a time, with a switch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


class Compiler:
    """Validation calls the same functions directly, so it compiles nothing."""

    def __init__(self) -> None:
        self.enabled = False
        self._compiled: dict[Any, Any] = {}

    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """A Python number among the arguments must not change from step to step: pass a tensor."""
        if not self.enabled:
            return function(*arguments)
        if function not in self._compiled:
            self._compiled[function] = torch.compile(function, fullgraph=True, dynamic=False)
        return self._compiled[function](*arguments)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Around the forward and backward passes."""
        if not self.enabled:
            yield
            return
        from torch._functorch import config

        # The image loss goes back through the backbones twice, and backward runs outside autocast.
        # Newer torch keeps these settings by thread, so backward stays on this one.
        settings = config.patch(donated_buffer=False, backward_pass_autocast="off")
        with settings, torch.autograd.set_multithreading_enabled(False):
            yield
