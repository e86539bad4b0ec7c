"""A training step, with no GPU: `python benchmarks/step.py [CONFIG] [--backbones DIR] [--set KEY=VALUE]`.

The real loop runs on torch's `meta` device, which takes an accelerator's code paths and computes nothing.
Counted is all that makes CUDA wait: a value read back, a copy that is not asynchronous, and an operator whose
output's size depends on values. Then one face is compiled with `fullgraph=True`, where a graph break is an
error. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from PIL import Image
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from codeformer_evidential.core.distributed import Processes
from codeformer_evidential.models import resolve_weights
from codeformer_evidential.training.assembly import Sources
from codeformer_evidential.training.config import Config, find_configs, read_config
from codeformer_evidential.training.loop import Clock, stretches
from codeformer_evidential.training.trainer import Trainer

PORTRAIT = Path(__file__).parents[1] / "examples" / "grace-hopper.jpg"
MOST_TRANSFERS = 2
aten = torch.ops.aten
SIZED_BY_VALUES = aten.nonzero, aten.masked_select, aten.bincount, aten._unique2, aten.unique_dim
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class Operators(TorchDispatchMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, operator = kwargs or {}, function.overloadpacket
        tensors = [x for x in tree_leaves(args) if isinstance(x, Tensor)]
        inside, target = any(x.is_meta for x in tensors), str(kwargs.get("device", ""))
        self.counts["operators"] += (inside or target == "meta") and not function.is_view
        if inside and operator is aten._local_scalar_dense:
            self.counts["blocking"] += 1
            return torch.ones((), dtype=args[0].dtype).item()
        if inside and operator is aten._to_copy and target == "cpu":
            self.counts["blocking"] += 1
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        if operator is aten._to_copy and target == "meta" and not inside:
            self.counts["asynchronous" if kwargs.get("non_blocking") else "blocking"] += 1
        elif inside and operator is aten.copy_:
            self.counts["blocking"] += args[0].device != args[1].device
        elif inside and operator in INDEXING:
            self.counts["blocking"] += any(
                x.is_cpu or x.dtype == torch.bool for x in tree_leaves(args[1]) if x is not None
            )
        elif inside and operator in SIZED_BY_VALUES:
            self.counts["blocking"] += 1
        return function(*args, **kwargs)


class Constructors(TorchFunctionMode):
    """These copy Python's numbers to the device without passing the dispatcher."""

    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if function in (torch.tensor, torch.as_tensor, Tensor.new_tensor) and result.is_meta:
            self.counts["blocking"] += result is not args[0]
        elif function in (Tensor.__getitem__, Tensor.__setitem__) and args[0].is_meta:
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            self.counts["blocking"] += any(isinstance(index, list) for index in indices)
        return result


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """`meta` has neither autocast nor generators, and torch would not give it a GPU's `foreach` operators."""
    import_module("torch._dynamo")  # A dispatch mode would import it amid the patches.
    counts, generator = Counter[str](), torch.Generator
    with ExitStack() as stack:
        stack.enter_context(patch("torch.autocast", lambda *_, **__: nullcontext()))
        stack.enter_context(patch("torch.Generator", lambda *_: generator()))
        stack.enter_context(patch("torch.nn.utils.clip_grad._has_foreach_support", lambda *_: True))
        stack.enter_context(Operators(counts))
        stack.enter_context(Constructors(counts))
        yield counts


class OnMeta(Processes):
    device = torch.device("meta")


def count_steps(config: Config, sources: Sources, steps: int) -> list[Counter[str]]:
    """What each step does, from taking its faces to reading its losses. A validation follows the last."""
    config = replace(config, steps=steps, minutes=None, check_minutes=None, check_every=steps, compile=False)
    trainer, totals = Trainer(config, sources, OnMeta()), []
    stream = trainer.faces.stream

    def marked(*arguments: Any) -> Iterator[Any]:
        batches = stream(*arguments)
        while True:
            totals.append(counts.copy())
            yield next(batches)

    with patch.object(trainer.faces, "stream", marked), counting() as counts:
        list(stretches(trainer))
    return [after - before for before, after in zip(totals, [*totals[1:], counts], strict=True)]


def count_graphs(config: Config, sources: Sources, backend: str) -> tuple[int, int]:
    """The graphs of a first step, and those that a second one adds. 0 if compiling failed."""
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend(backend)
    trainer, found = Trainer(replace(config, batch=1, compile=True), sources, Processes()), []
    with patch("torch.compile", partial(torch.compile, backend=counter)):
        for step in (0, 1):
            trainer.step(trainer.faces.first(1), Clock(step, 0.1 + step / 10, 0.99))
            found.append(counter.frame_count)
    return (found[0], found[1] - found[0]) if trainer.stage.compiler.enabled else (0, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="bundled/continue")
    parser.add_argument("--init", default="bundled")
    parser.add_argument("--backbones", type=Path)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--backend", default="aot_eager", help="inductor also generates the CPU's code.")
    arguments = parser.parse_args()
    config = read_config(find_configs(arguments.config)[0], arguments.set)
    with tempfile.TemporaryDirectory() as data:
        for name in "ab":
            Image.open(PORTRAIT).resize((512, 512)).save(Path(data, f"{name}.jpg"))
        sources = Sources(
            data=Path(data), init=resolve_weights(arguments.init), backbones=arguments.backbones
        )
        *between, last = count_steps(config, sources, 6)
        graphs, again = count_graphs(config, sources, arguments.backend)
    most = {name: max(step[name] for step in between) for name in ("blocking", "asynchronous", "operators")}
    print(f"Blocking transfers in a step: {most['blocking']} (target: at most {MOST_TRANSFERS})")
    print(f"In a step that also reads the losses: {last['blocking']}")
    print(f"Asynchronous copies: {most['asynchronous']}. Operator calls, uncompiled: {most['operators']}")
    print(f"Compiled with no break: {graphs} graphs. Compiled again in the second step: {again}")
    return int(max(most["blocking"], last["blocking"]) > MOST_TRANSFERS or not graphs or again > 0)


if __name__ == "__main__":
    sys.exit(main())
