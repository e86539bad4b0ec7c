"""Training the face model: one stage, or all three."""

import gc
import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.console import say
from ..core.devices import is_out_of_memory
from ..core.distributed import Processes
from ..core.errors import OutputError, SettingsError, first_line
from ..core.files import sha256_of
from ..core.folders import check_outside
from ..core.options import require
from ..core.weights import MODEL_FILE
from ..models import Checkpoint, save_checkpoint
from .assembly import TEACHER_FILE, Sources, build_stage
from .codebook_stage import vqgan_checkpoint
from .config import Config
from .data import Batch, FaceDataset, Faces
from .loop import Budget, Clock, Terms
from .losses import ImageLoss
from .optimiser import EMA, Optimiser
from .restorer_stage import RestorerStage
from .run import Course, run
from .state import Progress, run_file
from .validation import validate

BEST_FILE = "best.safetensors"
# Compiling takes about three minutes.
_COMPILED_STEPS, _COMPILED_MINUTES = 2000, 8


class Trainer(Course):
    """Making one checks the config against its sources, and writes nothing."""

    patience = 5
    results = MODEL_FILE, BEST_FILE, TEACHER_FILE

    def __init__(self, config: Config, sources: Sources, processes: Processes) -> None:
        if config.batch % processes.count:
            raise SettingsError(f"batch is {config.batch}, which {processes.count} processes cannot share.")
        self.config, self.micro_batch, self.faces = config, config.micro_batch, FaceDataset(sources.data)
        init = sources.start()
        self.stage = stage = build_stage(config, sources, init, processes.device)
        budget = Budget(config.steps, config.check_every, config.minutes, config.check_minutes)
        super().__init__(stage.network, config.optimiser, budget, config.precision, processes)
        if stage.image_loss and (discriminator := stage.image_loss.discriminator):
            settings = config.discriminator_optimiser
            self.optimisers["discriminator"] = Optimiser(discriminator, settings, self.precision)
        self.ema, self.gathered = EMA(self.optimisers["network"].parameters, config.ema), stage.gathered
        long = (config.steps or math.inf) >= _COMPILED_STEPS and (
            config.minutes or math.inf
        ) >= _COMPILED_MINUTES
        stage.compiler.enabled = (
            self.device.type == "cuda" and long if config.compile is None else config.compile
        )

        validation = FaceDataset(sources.validation) if sources.validation else None
        if validation:
            self.faces.leave_out(validation.folder)
            self.held_out = validation.first(config.validation_faces)
        else:
            self.held_out = self.faces.hold_out(config.validation_faces)
        self.faces.first(1)
        self.epoch_steps, self.lineage = len(self.faces.names) / config.batch, init and init.provenance
        self.title = (
            f"Stage {config.stage}, with {len(self.faces.names)} faces and {len(self.held_out)} to validate"
        )
        self.identity = asdict(config) | {
            "list of faces": self.faces.fingerprint(),
            "list of validation faces": validation and validation.fingerprint(),
            "--init": sources.init and sha256_of(sources.init),
            "--teacher": sources.teacher and sha256_of(sources.teacher),
        }

    def tensors(self) -> dict[str, Tensor]:
        groups = {"stage": self.stage.state, "average": self.ema.state}
        for name, optimiser in self.optimisers.items():
            groups |= {f"{name}/weights": optimiser.parameters, name: optimiser.state}
        return {f"{group}/{name}": x for group, tensors in groups.items() for name, x in tensors.items()}

    def skipped(self) -> dict[str, str]:
        return self.faces.skipped

    def _share(self, step: int) -> Sequence[int]:
        """The numbers of the samples that this process takes in a step."""
        size = self.config.batch // self.processes.count
        start = step * self.config.batch + self.processes.rank * size
        numbers, distinct = range(start, start + size), self.config.samples
        return [number % distinct for number in numbers] if distinct else numbers

    def batches(self, first: int) -> Generator[Faces]:
        return self.faces.stream(map(self._share, count(first)), self.config.seed, self.processes)

    def backward(self, faces: Faces, clock: Clock) -> Terms:
        """With fewer faces at once, or without compiling, if it must. Neither changes the result."""
        compiler = self.stage.compiler
        while True:
            try:
                with compiler.active():
                    return self._accumulate(faces, clock)
            # Dynamo's, Inductor's, Triton's and the C compiler's errors have no common base.
            except Exception as error:
                if is_out_of_memory(error) and (at_once := min(self.micro_batch, len(faces))) > 1:
                    self.micro_batch = -(-at_once // 2)
                    say(f"Out of memory: going on with micro_batch {self.micro_batch}.", stderr=True)
                elif compiler.enabled:
                    compiler.enabled = False
                    say(f"Compiling failed ({first_line(error)}): going on without.", stderr=True)
                else:
                    raise
            torch.compiler.reset()
            self.clear()
            gc.collect()  # The failed pass's tensors hang on its traceback.
            torch.cuda.empty_cache()

    def _accumulate(self, faces: Faces, clock: Clock) -> Terms:
        config, numbers = self.config, self._share(clock.step)
        totals: Terms = defaultdict(lambda: torch.zeros((), device=self.device))
        for start in range(0, len(faces), self.micro_batch):
            part = slice(start, start + self.micro_batch)
            batch = Batch.of(faces[part], numbers[part], config.seed, self.device).augmented(config.augment)
            with self.autocast():
                loss, terms = self.stage.loss(batch, clock)
            (loss.sum() / config.batch).backward()
            for name, values in terms.items():
                totals[name] += values.detach().sum() / config.batch
        return totals

    def end_step(self, clock: Clock, finite: Tensor) -> None:
        self.ema.update(clock.step)
        self.stage.end_step(clock, finite)

    def validate(self) -> tuple[dict[str, float], np.ndarray]:
        with self.ema.applied(), self.autocast():
            return validate(self.stage, self.held_out, self.micro_batch, self.device)

    def save(self, folder: Path, progress: Progress) -> None:
        config, figures, teacher = self.config, progress.history[-1]["validation"], folder / TEACHER_FILE
        if isinstance(self.stage, RestorerStage) and not teacher.exists():
            _save(vqgan_checkpoint(self.stage.teacher), teacher)
        provenance = {
            "stage": config.stage,
            "step": progress.step,
            "faces": len(self.faces.names),
            "config": asdict(config),
            "validation": figures,
            "teacher_sha256": sha256_of(teacher) if teacher.exists() else None,
            "init_sha256": self.identity["--init"],
            "init": self.lineage,
        }
        with self.ema.applied():
            checkpoint, precision = self.stage.checkpoint(), getattr(torch, config.save_as)
            tensors = {name: x.to("cpu", precision, copy=True) for name, x in checkpoint.tensors.items()}
        checkpoint = replace(checkpoint, tensors=tensors, provenance=provenance)
        score = -figures["perceptual"] if config.best_by == "perceptual" else figures[config.best_by]
        if progress.best is None or score > progress.best:
            progress.best = score
            _save(checkpoint, folder / BEST_FILE)
        if progress.step:
            _save(checkpoint, folder / MODEL_FILE)


def _save(checkpoint: Checkpoint, path: Path) -> None:
    with run_file(path) as partial:
        save_checkpoint(checkpoint, partial)


def train(configs: Sequence[Config], sources: Sources, folder: Path, processes: Processes) -> Path:
    """The trained checkpoint. Several stages get a subfolder each, and the last one's result is copied up."""
    if len(configs) == 1:
        return train_stage(configs[0], sources, folder, processes)
    require([x.stage for x in configs] == [1, 2, 3], "stage1.yaml to stage3.yaml must say stage: 1, 2 and 3.")
    for name in (MODEL_FILE, TEACHER_FILE):
        if (folder / name).exists() and not (folder / "stage3" / name).exists():
            raise OutputError(f"{folder / name} exists, and is not of these stages. Choose another folder.")
    for config in configs[1:]:
        # Weights that a later stage lacks must not come to light only after hours of the first.
        ImageLoss(config.picture, sources.backbones, torch.device("cpu"))
    for config in configs:
        latest = train_stage(config, sources, folder / f"stage{config.stage}", processes)
        sources = replace(sources, init=latest)
    if processes.leads:
        for name in (TEACHER_FILE, MODEL_FILE):
            with run_file(folder / name) as partial:
                partial.write_bytes(latest.with_name(name).read_bytes())
    return folder / MODEL_FILE


def train_stage(
    config: Config, sources: Sources, folder: Path, processes: Processes, deadline: float | None = None
) -> Path:
    check_outside(folder, sources.data, sources.validation)
    for weights in filter(None, (sources.init, sources.teacher)):
        if weights.resolve() in ((folder / name).resolve() for name in Trainer.results):
            raise SettingsError(f"Training would overwrite its input {weights}. Choose another folder.")
    if processes.device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    try:
        return run(Trainer(config, sources, processes), folder, deadline)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        cause = f"Training does not fit in the memory of {processes.device} ({first_line(error)})."
        raise SettingsError(cause) from error
