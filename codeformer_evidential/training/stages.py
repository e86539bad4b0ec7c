"""One stage, or three in a row."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from ..core.distributed import Processes
from ..core.errors import OutputError, SettingsError
from ..core.files import write_atomically
from ..core.weights import MODEL_FILE
from .assembly import TEACHER_FILE, Sources
from .config import Config
from .loop import Run
from .losses import Critic


def train(configs: Sequence[Config], sources: Sources, folder: Path, processes: Processes) -> Path:
    """The trained checkpoint. Several stages get a subfolder each, and the last one's result is copied up."""
    if len(configs) == 1:
        train_stage(configs[0], sources, folder, processes)
        return folder / MODEL_FILE
    if [config.stage for config in configs] != [1, 2, 3]:
        raise SettingsError("stage1.yaml to stage3.yaml must say stage: 1, 2 and 3.")
    for name in (MODEL_FILE, TEACHER_FILE):
        if (folder / name).exists() and not (folder / "stage3" / name).exists():
            raise OutputError(f"{folder / name} exists, and is not of these stages. Choose another folder.")
    for config in configs[1:]:
        # Weights that a later stage lacks must not come to light only after hours of the first.
        Critic(config.picture, sources.backbones, torch.device("cpu"))
    for config in configs:
        latest = folder / f"stage{config.stage}"
        train_stage(config, sources, latest, processes)
        sources = replace(sources, init=latest / MODEL_FILE)
    if processes.leads:
        for name in (TEACHER_FILE, MODEL_FILE):
            write_atomically(folder / name, (latest / name).read_bytes())
    return folder / MODEL_FILE


def train_stage(config: Config, sources: Sources, folder: Path, processes: Processes) -> None:
    if processes.device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    try:
        Run(config, sources, folder, processes).train()
    except torch.OutOfMemoryError as error:
        raise SettingsError(
            f"{config.micro_batch} faces at once do not fit in memory. Lower it with --set micro_batch=N: "
            "the result stays the same."
        ) from error
