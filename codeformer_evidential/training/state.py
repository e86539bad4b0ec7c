"""The file from which a run resumes, and how a run writes its other files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..core.console import say
from ..core.errors import CheckpointError, SettingsError, check_version
from ..core.files import PRIVATE, hash_of, may_replace, new_file, write_file

FORMAT_VERSION = 1
STATE_FILE = "state.safetensors"
_METADATA_KEY = "codeformer_evidential_training"

_MAY_CHANGE = {"steps", "minutes", "micro_batch", "precision", "compile", "check_every", "check_minutes"}


@dataclass(kw_only=True, slots=True)
class Progress:
    run: dict[str, Any]
    """The config, and hashes of the data's names and of the starting weights, as JSON values."""

    step: int = 0
    seconds: float = 0.0
    best: float | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)


@contextmanager
def run_file(path: Path) -> Iterator[Path]:
    """`new_file` for a run's folder. What the user has put or changed there is kept, and stops no run."""
    unproven = None if may_replace(path, "training") else hash_of(path)
    with new_file(path, "training", aside=True) as partial:
        yield partial
    if unproven not in (None, hash_of(path)):
        say(
            f"The earlier {path} may not be this run's, and is kept as {path.stem}_kept-N{path.suffix}.",
            stderr=True,
        )


def save_state(path: Path, progress: Progress, tensors: Mapping[str, Tensor]) -> None:
    metadata = json.dumps({"format_version": FORMAT_VERSION} | asdict(progress))
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # A state that is there has been loaded, which shows it to be this run's.
    write_file(path, save(stored, {_METADATA_KEY: metadata}), PRIVATE)


@torch.no_grad()
def load_state(path: Path, run: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Progress:
    """Fill `tensors` from the file, which must belong to the same `run`."""
    try:
        with safe_open(path, "pt") as file:
            values = json.loads(file.metadata()[_METADATA_KEY])
            check_version(values.pop("format_version"), FORMAT_VERSION, path)
            progress = Progress(**values)
            for name, old, new in differences(progress.run, run):
                raise SettingsError(
                    f"{path.parent} holds another run: its {name} was {old}, and is now {new}. "
                    "Choose a new output folder; --init can name this one."
                )
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
    except (OSError, SafetensorError, LookupError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise CheckpointError(f"{path} is damaged, so the run cannot resume.") from error
    progress.run = dict(run)
    return progress


def differences(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Keys that a later release adds are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (key for key in old if key not in _MAY_CHANGE):
            yield from differences(old[key], new.get(key), f"{name}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for one, other in zip(old, new, strict=True):
            yield from differences(one, other, name)
    elif old != new:
        yield name, old, new
