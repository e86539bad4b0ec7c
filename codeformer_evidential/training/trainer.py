"""One step of any stage (accumulate, add up over the processes, update), and its validation."""

import gc
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from ..core.console import say
from ..core.devices import choose_precision
from ..core.distributed import Processes
from ..core.errors import first_line
from ..evaluation.metrics import spearman
from .data import Batch, Faces
from .losses import cell_errors, psnr
from .optimiser import EMA, Optimiser
from .stage import Clock, Stage, Terms

# Compiling takes about three minutes.
_COMPILED_STEPS, _COMPILED_MINUTES = 2000, 8
_SHEET_FACES = 4
_SEED = 2**32
"""Beyond any config's seed, so that all runs validate alike and none has trained on this damage."""


class Trainer:
    """A step never waits for the device: no value comes back from it, and nothing branches on one."""

    def __init__(self, stage: Stage, processes: Processes) -> None:
        self.stage, self.processes, self.config = stage, processes, stage.config
        self.precision = choose_precision(self.config.precision, processes.device)
        self.optimisers = {"network": Optimiser(stage.network, self.config.optimiser, self.precision)}
        if stage.image_loss and stage.image_loss.discriminator:
            self.optimisers["discriminator"] = Optimiser(
                stage.image_loss.discriminator, self.config.discriminator_optimiser, self.precision
            )
        self.ema = EMA(self.optimisers["network"].parameters, self.config.ema)
        self.micro_batch = self.config.micro_batch
        repays = (self.config.steps or math.inf) >= _COMPILED_STEPS and (
            self.config.minutes or math.inf
        ) >= _COMPILED_MINUTES
        wanted = self.config.compile
        stage.compiler.enabled = processes.device.type == "cuda" and repays if wanted is None else wanted

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.processes.device.type, torch.bfloat16, self.precision == torch.bfloat16)

    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training. Random numbers are not among it: they follow from the step."""
        groups = {"stage": self.stage.state, "average": self.ema.state}
        for name, optimiser in self.optimisers.items():
            groups |= {f"{name}/weights": dict(optimiser.parameters), name: optimiser.state}
        return {f"{group}/{name}": x for group, tensors in groups.items() for name, x in tensors.items()}

    def share(self, step: int) -> Sequence[int]:
        """The numbers of the samples that this process takes in a step."""
        size = self.config.batch // self.processes.count
        start = step * self.config.batch + self.processes.rank * size
        numbers, distinct = range(start, start + size), self.config.samples
        return [number % distinct for number in numbers] if distinct else numbers

    def step(self, faces: Faces, clock: Clock) -> Terms:
        """The mean of each term, on the device. If any is not finite, the gradients count as zero."""
        totals = self._accumulate_somehow(faces, clock)
        gradients = [g for optimiser in self.optimisers.values() for g in optimiser.gradients().values()]
        self.processes.add_up([*gradients, *totals.values(), *self.stage.gathered])
        totals["gradient"] = torch.nn.utils.get_total_norm(gradients)
        finite = torch.stack(list(totals.values())).isfinite().all()
        # As integers, since NaN times 0 is NaN.
        torch._foreach_mul_([gradient.view(torch.int32) for gradient in gradients], finite.int())
        for optimiser in self.optimisers.values():
            optimiser.step(clock.step, clock.progress)
        self.ema.update(clock.step)
        self.stage.end_step(clock, finite)
        self._clear()
        return totals

    def _clear(self) -> None:
        for optimiser in self.optimisers.values():
            optimiser.clear()
        for tensor in self.stage.gathered:
            tensor.zero_()

    def _accumulate_somehow(self, faces: Faces, clock: Clock) -> Terms:
        """With fewer faces at once, or without compiling, if it must. Neither changes the result."""
        compiler = self.stage.compiler
        while True:
            try:
                with compiler.active():
                    return self._accumulate(faces, clock)
            except torch.OutOfMemoryError:
                if min(self.micro_batch, len(faces)) == 1:
                    raise
                self.micro_batch = -(-min(self.micro_batch, len(faces)) // 2)
                say(f"Out of memory: going on with micro_batch {self.micro_batch}.", stderr=True)
                if compiler.enabled:
                    torch.compiler.reset()
            except (
                Exception
            ) as error:  # Dynamo's, Inductor's, Triton's and the C compiler's have no common base.
                if not compiler.enabled:
                    raise
                compiler.enabled = False
                say(f"Compiling failed ({first_line(error)}): going on without.", stderr=True)
            self._clear()
            gc.collect()  # The failed pass's tensors hang on its traceback.

    def _accumulate(self, faces: Faces, clock: Clock) -> Terms:
        config, device, numbers = self.config, self.processes.device, self.share(clock.step)
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        for start in range(0, len(faces), self.micro_batch):
            part = slice(start, start + self.micro_batch)
            batch = Batch.of(faces[part], numbers[part], config.seed, device).augmented(config.augment)
            with self.autocast():
                loss, terms = self.stage.loss(batch, clock)
            (loss.sum() / config.batch).backward()
            for name, values in terms.items():
                totals[name] += values.detach().sum() / config.batch
        return totals


@torch.no_grad()
def validate(trainer: Trainer, faces: Faces) -> tuple[dict[str, float], np.ndarray]:
    """The figures, and an RGB sheet with a face a row: the stage's pictures, then the clean one."""
    found: dict[str, list[Tensor]] = defaultdict(list)
    stage, rows = trainer.stage, []
    for start in range(0, len(faces), trainer.micro_batch):
        part = slice(start, start + trainer.micro_batch)
        batch = Batch.of(faces[part], range(len(faces))[part], _SEED, trainer.processes.device)
        pictures, seen = stage.infer(batch)
        target = pictures.pop("target")
        for name, picture in pictures.items():
            seen["psnr" if name == "output" else f"psnr_{name}"] = psnr(picture, target)
        output = pictures["output"].float().clamp(-1, 1)
        seen["cells"] = cell_errors(output, target)
        if stage.image_loss and (distance := stage.image_loss.perceptual(output, target)) is not None:
            seen["perceptual"] = distance
        for name, values in seen.items():
            found[name].append(values.cpu())
        if start < _SHEET_FACES:
            rows.append(torch.cat([x.float() for x in (*pictures.values(), target)], 3).cpu())
    sheet = rearrange(torch.cat(rows)[:_SHEET_FACES].nan_to_num(), "b c h w -> (b h) w c")
    levels = (sheet * 127.5 + 127.5).round().clamp(0, 255).byte().contiguous().numpy()
    return _figures({name: torch.cat(values) for name, values in found.items()}), levels


def _figures(found: dict[str, Tensor]) -> dict[str, float]:
    figures = {name: float(x.mean()) for name, x in found.items() if name.startswith(("psnr", "perceptual"))}
    if "used" in found:
        figures["codes_used"] = len(found["used"].unique())
    if "right" in found:
        figures["code_accuracy"] = float(found["right"].float().mean())
    if "vacuity" in found:
        figures["vacuity"] = float(found["vacuity"].mean())
        figures["vacuity_spearman"] = spearman(found["vacuity"].numpy(), found["cells"].numpy()) or 0.0
    return figures
