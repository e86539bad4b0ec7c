"""Timing, peak memory and tables."""

import multiprocessing
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from codeformer_evidential.core.devices import choose_device, has_native_bfloat16

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Run:
    scratch: Path
    device: str
    repeats: int
    against: Path | None = None
    faces: int = 24


def machine(name: str) -> str:
    device = choose_device(name)
    hardware = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    )
    return (
        f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}, "
        f"{'with' if has_native_bfloat16(device) else 'without'} native bfloat16"
    )


def alone(work: Callable[..., Value], *arguments: Any) -> tuple[Value, float]:
    """The result of `work` in a fresh process, and that process's peak memory in GB."""
    # The server has only imported, so each child starts with an untouched allocator and a low peak.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["codeformer_evidential.restore.restorer"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(work, *arguments).result(), pool.submit(_peak_memory).result()


def _peak_memory() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


class Stopwatch:
    """Stands in for a method, and notes how long each call takes."""

    def __init__(self, owner: object, method: str, device: str) -> None:
        self.laps: list[float] = []
        self._method, self._device = getattr(owner, method), device
        setattr(owner, method, self)

    def __call__(self, *arguments: Any) -> Any:
        start = time.perf_counter()
        result = self._method(*arguments)
        if self._device == "cuda":
            torch.cuda.synchronize()
        self.laps.append(time.perf_counter() - start)
        return result


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def verdict(target: str, met: bool) -> bool:
    print(f"{'met' if met else 'MISSED'}: {target}", flush=True)
    return met
