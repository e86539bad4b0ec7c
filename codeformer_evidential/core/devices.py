"""Choosing the device and the precision, and sharing a GPU between threads."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import torch

from .console import say
from .errors import RestorationError, SettingsError

_GPU_LOCKS: dict[tuple[str, int], "threading.RLock"] = {}
# Only torch's own CUDA allocator raises `torch.OutOfMemoryError`. The driver, MPS, cuBLAS, cuDNN and the
# CPU's allocator raise a `RuntimeError` that says so.
_NO_MEMORY = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED|DefaultCPUAllocator: (can't|not enough)")


class DeviceFullError(RestorationError):
    """A smaller batch or tile may fit."""


def parse_device(name: str, has_cuda: bool) -> torch.device:
    """`auto` never picks MPS, where the results have not been compared with the CPU's."""
    if name == "auto":
        name = "cuda" if has_cuda else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise SettingsError(f"device is {name!r}, but must be auto, cpu, cuda, cuda:N or mps.")
    return torch.device(name)


def choose_device(name: str) -> torch.device:
    """A device that torch can use."""
    device = parse_device(name, torch.cuda.is_available())
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"device is {name!r}, but torch sees {torch.cuda.device_count()} CUDA devices. Install NVIDIA's "
            "driver and a CUDA build of torch (pytorch.org/get-started), or use --device cpu."
        )
    if device.type == "cuda" and not _has_kernels(device):
        cause = f"This build of torch has no kernels for the {torch.cuda.get_device_name(device)}"
        remedy = "Install one that has (pytorch.org/get-started)"
        if name != "auto":
            raise SettingsError(f"{cause}. {remedy}, or use --device cpu.")
        _say_once(f"{cause}, so the CPU is used. {remedy} to use the card.")
        return torch.device("cpu")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SettingsError("device is 'mps', which needs a Mac with Apple silicon. Use --device cpu.")
    return device


def _has_kernels(device: torch.device) -> bool:
    """A binary serves later cards of its generation, and PTX all later cards. ROCm lists neither."""
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built
    )


@cache
def _say_once(note: str) -> None:
    say(note, stderr=True)


def device_lock(device: torch.device) -> "threading.RLock":
    """All networks on a GPU share one: MPS aborts under two threads, and two passes need twice the memory."""
    lock = threading.RLock()
    return lock if device.type == "cpu" else _GPU_LOCKS.setdefault((device.type, device.index or 0), lock)


@contextmanager
def running_on(device: torch.device, remedy: str = "") -> Iterator[None]:
    """For all work on a device's tensors, from their way there to their way back. It may be nested.

    The block runs in inference mode, and has a GPU to itself. Too little memory is a `DeviceFullError`.
    """
    with device_lock(device), torch.inference_mode():
        try:
            yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            # cuBLAS and cuDNN cannot use what torch holds in reserve.
            torch.cuda.empty_cache()
            remedy = remedy or "Close other programs" + (
                "." if device.type == "cpu" else ", or use --device cpu."
            )
            raise DeviceFullError(f"{device} has too little memory. {remedy}") from error


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))


def cpu_has(feature: str) -> bool:
    """A torch that cannot be asked, such as an older one in ComfyUI, counts as saying no."""
    return bool(getattr(torch.cpu, "get_capabilities", dict[str, bool])().get(feature))


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and cpu_has("avx512_bf16")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """Never float16: its range is too small for these networks."""
    bfloat16 = has_native_bfloat16(device) if name == "auto" else name == "bfloat16"
    return torch.bfloat16 if bfloat16 else torch.float32


def default_batch_size(device: torch.device) -> int:
    """One face fills a CPU, and its maps then fit the cache best."""
    return 1 if device.type == "cpu" else 16


def import_onnxruntime() -> Any:
    # It reports to Microsoft unless this is set before it loads; no call can prevent that.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")
