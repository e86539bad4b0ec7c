"""The one loop: step, validate, save, resume."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch

from ..core.distributed import Processes
from ..core.errors import CodeFormerError, OutputError, SettingsError, first_line
from ..core.files import PARTIAL_SUFFIX, sha256_of, write_atomically
from ..core.folders import check_outside
from ..core.locks import only_writer
from ..core.weights import MODEL_FILE
from ..models import Checkpoint, save_checkpoint
from .assembly import TEACHER_FILE, Sources, build_stage
from .codebook_stage import vqgan_checkpoint
from .config import Config
from .data import FaceDataset
from .logger import Logger
from .losses import ImageLoss
from .optimiser import learning_rate
from .restorer_stage import RestorerStage
from .stage import Clock, Terms
from .state import STATE_FILE, Progress, load_state, save_state
from .trainer import Trainer, validate

BEST_FILE = "best.safetensors"
_PATIENCE = 5
"""Steps in a row whose loss may fail to be finite."""

_READ_EVERY = 50
"""Steps between readings of the losses, on a device that has to be waited for."""

_NAMED_SKIPS = 20


class DivergedError(CodeFormerError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"The {what} is not finite at step {step}. Earlier checkpoints are untouched. "
            "Start again from them with --init and a lower optimiser.rate."
        )


def check_folder(folder: Path, sources: Sources) -> None:
    check_outside(folder, sources.data, sources.validation)
    ours = [folder / name for name in (MODEL_FILE, BEST_FILE, TEACHER_FILE)]
    for weights in filter(None, (sources.init, sources.teacher)):
        if weights.resolve() in map(Path.resolve, ours):
            raise SettingsError(
                f"Training would overwrite its input {weights}. Choose another output folder."
            )
    for path in ours:
        if path.exists() and not (folder / STATE_FILE).exists():
            raise OutputError(f"{path} exists, and is not of a run that can resume. Choose another folder.")


class Run:
    """Making one checks everything and writes nothing."""

    def __init__(self, config: Config, sources: Sources, folder: Path, processes: Processes) -> None:
        self.config, self.folder, self.processes = config, folder, processes
        check_folder(folder, sources)
        if config.batch % processes.count:
            raise SettingsError(f"batch is {config.batch}, which {processes.count} processes cannot share.")
        self.faces = FaceDataset(sources.data)
        init = sources.start()
        self.trainer = Trainer(build_stage(config, sources, init, processes.device), processes)
        validation = FaceDataset(sources.validation) if sources.validation else None
        if validation:
            self.faces.leave_out(validation.folder)
            self.held_out = validation.first(config.validation_faces)
        else:
            self.held_out = self.faces.hold_out(config.validation_faces)
        self.faces.first(1)
        self.lineage = init.provenance if init else None
        run = asdict(config) | {
            "list of faces": self.faces.fingerprint(),
            "list of validation faces": validation and validation.fingerprint(),
            "--init": sources.init and sha256_of(sources.init),
            "--teacher": sources.teacher and sha256_of(sources.teacher),
        }
        self.progress = Progress(run=json.loads(json.dumps(run)))
        if (folder / STATE_FILE).exists():
            self.progress = load_state(folder / STATE_FILE, self.progress.run, self.trainer.tensors())
        self.logger: Logger | None = None
        self.minutes = config.minutes
        self.failures, self.validated_at = 0, self.progress.seconds

    @property
    def spent(self) -> float:
        steps, minutes = self.config.steps or math.inf, self.minutes or math.inf
        return max(self.progress.step / steps, self.progress.seconds / 60 / minutes)

    def train(self, deadline: float | None = None) -> None:
        """Until the budget is spent. The result is the folder's `model.safetensors`.

        A `deadline`, as `time.time` counts, replaces the config's minutes.
        """
        self.processes.wait()
        with ExitStack() as stack:
            self.processes.leader(lambda: self._open_folder(stack))
            started = time.time()
            if not self.progress.history:
                self._validate_and_save()
            if deadline:
                # The last validation will take about as long as the first.
                self.minutes = max(1e-3, (self.progress.seconds + deadline + started - 2 * time.time()) / 60)
            if self.spent < 1:
                self._steps()
            elif self.logger:
                self._save_missing()
            if self.logger and self.progress.skipped:
                self.logger.say(f"Unusable pictures skipped: {len(self.progress.skipped)}.")
        self.processes.wait()

    def _open_folder(self, stack: ExitStack) -> None:
        stack.enter_context(only_writer(self.folder))
        # The state comes first: it marks the folder as this run's.
        if not (self.folder / STATE_FILE).exists():
            save_state(self.folder / STATE_FILE, self.progress, self.trainer.tensors())
        for leftover in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        if isinstance(self.trainer.stage, RestorerStage) and not (self.folder / TEACHER_FILE).exists():
            save_checkpoint(vqgan_checkpoint(self.trainer.stage.teacher), self.folder / TEACHER_FILE)
        self.logger = stack.enter_context(Logger(self.folder, self.progress.step))
        verb = f"resuming at step {self.progress.step}" if self.progress.step else "starting"
        faces = f"{len(self.faces.names)} faces and {len(self.held_out)} to validate"
        self.logger.say(f"Stage {self.config.stage} in {self.folder}: {verb}, with {faces}.")

    def _save_missing(self) -> None:
        """The state holds a finished run's weights, whatever has become of their file."""
        if not (path := self.folder / MODEL_FILE).exists() or not path.stat().st_size:
            with self.trainer.ema.applied():
                save_checkpoint(self._checkpoint(self.progress.history[-1]["validation"]), path)

    def _steps(self) -> None:
        config, progress, processes = self.config, self.progress, self.processes
        batches = self.faces.stream(map(self.trainer.share, count(progress.step)), config.seed, processes)
        origin, first = time.monotonic() - progress.seconds, progress.step
        read_every = 1 if processes.device.type == "cpu" else _READ_EVERY
        unread: list[tuple[Terms, dict[str, float]]] = []
        with closing(batches):
            while self.spent < 1:
                epoch = progress.step * config.batch / len(self.faces.names)
                clock, started = Clock(progress.step, epoch, self.spent), time.monotonic()
                faces = next(batches)
                known = {"data_seconds": time.monotonic() - started}
                terms = self.trainer.step(faces, clock)
                known["step_seconds"] = time.monotonic() - started
                unread.append(
                    (terms, known | {"rate": learning_rate(config.optimiser, clock.step, clock.progress)})
                )
                progress.step += 1
                if processes.count == 1 or progress.step % read_every == 0:
                    # All processes go by the leader's clock, or they would stop at different steps.
                    progress.seconds = processes.gather(time.monotonic() - origin)[0]
                if (due := self._validation_due()) or progress.step % read_every == 0:
                    self._read(unread)
                if self.failures >= (min(_PATIENCE, progress.step - first) if self.spent >= 1 else _PATIENCE):
                    raise DivergedError("loss", progress.step)
                if due and (not self.failures or self.spent >= 1):
                    self._validate_and_save()

    def _validation_due(self) -> bool:
        config, progress = self.config, self.progress
        late = progress.seconds - self.validated_at >= 60 * (config.check_minutes or math.inf)
        return late or self.spent >= 1 or progress.step % config.check_every == 0

    def _read(self, unread: list[tuple[Terms, dict[str, float]]]) -> None:
        """The latest steps' terms, in one transfer."""
        values = iter(torch.stack([x for terms, _ in unread for x in terms.values()]).tolist())
        for step, (names, known) in enumerate(unread, self.progress.step - len(unread) + 1):
            terms = {name: next(values) for name in names}
            self.failures = 0 if all(map(math.isfinite, terms.values())) else self.failures + 1
            if self.logger and not self.failures:
                self.logger.stepped(step, self.spent, terms | known)
            elif self.logger and self.failures <= _PATIENCE:
                self.logger.say(f"step {step}: the loss is not finite, so its gradients are left out.")
        unread.clear()

    def _validate_and_save(self) -> None:
        skipped = {k: v for each in self.processes.gather(self.faces.skipped.copy()) for k, v in each.items()}
        self.validated_at = self.progress.seconds
        if self.logger is None:
            return
        progress, config = self.progress, self.config
        for name in sorted(skipped.keys() - progress.skipped.keys()):
            progress.skipped[name] = skipped[name]
            if len(progress.skipped) <= _NAMED_SKIPS:
                self.logger.say(f"Skipped {name}: {skipped[name]}")
        with self.trainer.ema.applied():
            with self.trainer.autocast():
                figures, sheet = validate(self.trainer, self.held_out)
            if not all(map(math.isfinite, figures.values())):
                raise DivergedError("validation result", progress.step)
            checkpoint = self._checkpoint(figures)
        score = -figures["perceptual"] if config.best_by == "perceptual" else figures[config.best_by]
        if progress.best is None or score > progress.best:
            progress.best = score
            save_checkpoint(checkpoint, self.folder / BEST_FILE)
        if progress.step:
            save_checkpoint(checkpoint, self.folder / MODEL_FILE)
        record = {"step": progress.step, "seconds": progress.seconds, "skipped": len(progress.skipped)}
        progress.history.append(record | {"train": self.logger.take_means(), "validation": figures})
        self.logger.validated(progress.history, sheet)
        # Last, so that a run killed in between does this step again and leaves nothing out.
        save_state(self.folder / STATE_FILE, progress, self.trainer.tensors())

    def _checkpoint(self, figures: dict[str, float]) -> Checkpoint:
        checkpoint, teacher = self.trainer.stage.checkpoint(), self.folder / TEACHER_FILE
        precision = getattr(torch, self.config.save_as)
        provenance: dict[str, Any] = {
            "stage": self.config.stage,
            "step": self.progress.step,
            "faces": len(self.faces.names),
            "config": asdict(self.config),
            "validation": figures,
            "teacher_sha256": sha256_of(teacher) if teacher.exists() else None,
            "init_sha256": self.progress.run["--init"],
            "init": self.lineage,
        }
        tensors = {name: x.to("cpu", precision, copy=True) for name, x in checkpoint.tensors.items()}
        return replace(checkpoint, tensors=tensors, provenance=provenance)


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
        ImageLoss(config.picture, sources.backbones, torch.device("cpu"))
    for config in configs:
        latest = folder / f"stage{config.stage}"
        train_stage(config, sources, latest, processes)
        sources = replace(sources, init=latest / MODEL_FILE)
    if processes.leads:
        for name in (TEACHER_FILE, MODEL_FILE):
            write_atomically(folder / name, (latest / name).read_bytes())
    return folder / MODEL_FILE


def train_stage(
    config: Config, sources: Sources, folder: Path, processes: Processes, deadline: float | None = None
) -> None:
    if processes.device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    try:
        Run(config, sources, folder, processes).train(deadline)
    except torch.OutOfMemoryError as error:
        raise SettingsError(
            f"Training does not fit in the memory of {processes.device} ({first_line(error)})."
        ) from error
