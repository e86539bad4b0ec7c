"""The work of a kit's run. Each job has a process of its own."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, Self

from ...core.config import from_json
from ...core.console import Item, Track, say, untracked
from ...core.distributed import Processes
from ...core.files import sha256_of
from ...core.weights import MODEL_FILE
from ...evaluation.evaluator import evaluate
from ...evaluation.settings import EvaluationSettings
from ...models import Checkpoint, resolve_weights, save_checkpoint
from ...restore.restorer import Restorer
from ...risk.conformal import faces_needed
from ..assembly import Sources
from ..calibration.job import calibrate
from ..calibration.settings import CalibrationSettings
from ..calibration.split import Split, split_faces
from ..config import Config
from ..losses import VGG_FILE
from ..trainer import train_stage

_KINDS = "heavy", "mild", "light", "mixed"
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 24, 3000
_REFIT_SHARE = 0.6
"""Of the time after training. The comparison takes whatever the refit leaves."""


def fewest_bounding_faces() -> int:
    """With just the number that the level needs, the bound may miss no pixel at all."""
    return math.ceil(1.5 * faces_needed(CalibrationSettings().level))


@dataclass(frozen=True, kw_only=True, slots=True)
class Finisher:
    """What follows training: the refit of all that depends on the weights, and the comparison."""

    data: Path
    validation: Path
    lpips: Path | None
    device: str

    @classmethod
    def of_kit(cls, kit: Path, device: str) -> Self:
        lpips = next((kit / "backbones").glob(VGG_FILE), None)
        return cls(data=kit / "faces", validation=kit / "validation", lpips=lpips, device=device)

    def refit(self, weights: Path, scale: float | None = None, track: Track = untracked) -> Checkpoint:
        """Its time grows no faster than `scale`, from 1 up. Without one, it is `calibrate` in full."""
        options = CalibrationSettings()
        if scale is None:
            faces = split_faces(self.validation, self.data, options.level, options.seed, track)
        else:
            examples = min(int(_FEWEST_EXAMPLES * scale), _MOST_EXAMPLES)
            # Packing has read each face, and left out those that are in both folders.
            fitting, bounding = (sorted(folder.iterdir()) for folder in (self.data, self.validation))
            faces = Split(fitting[: examples // 4], bounding[: int(fewest_bounding_faces() * scale)], [])
            options = replace(options, examples=examples)
            say(f"Calibrating on {examples} restorations, with a bound from {len(faces.bounding)} faces.")
        return calibrate(Restorer(str(weights), device=self.device), faces, None, options, track)

    def compare(self, weights: Path, deadline: float = math.inf) -> dict[str, Any]:
        """With the bundled model, on the held-out faces that there is time for, and at least on one."""
        paths = {"new": weights, "old": resolve_weights("bundled")}
        restorers = {side: Restorer(str(path), device=self.device) for side, path in paths.items()}
        if self.lpips:
            import_module("lpips")  # Threads that import it at once can find it half made.

        def in_time(items: Sequence[Item], title: str) -> Iterator[Item]:
            return (item for number, item in enumerate(items) if not number or time.time() < deadline)

        def measure(side: str, kind: Any) -> dict[str, Any]:
            options = EvaluationSettings(damage=kind, lpips=str(self.lpips or ""))
            return evaluate(restorers[side], self.validation, None, options, in_time)

        with ThreadPoolExecutor(len(paths) * len(_KINDS)) as pool:
            futures = {job: pool.submit(measure, *job) for job in product(paths, _KINDS)}
        found: dict[str, Any] = {x: {"sha256": sha256_of(paths[x]), "scores": {}, "failed": 0} for x in paths}
        for (side, kind), future in futures.items():
            found[side]["failed"] += len(future.result()["failed"])
            found[side]["scores"][kind] = {
                face["name"]: {x: face[x] for x in ("psnr", "ssim", "lpips") if x in face}
                for face in future.result()["faces"]
            }
        return found


def measure(kit: Path, device: str) -> dict[str, float]:
    """Time the least that follows training, on the bundled model. It also shows that it works here."""
    finisher, weights, times = Finisher.of_kit(kit, device), resolve_weights("bundled"), [time.time()]
    finisher.compare(weights, 0)
    times.append(time.time())
    finisher.refit(weights, 1)
    return {"compare": times[1] - times[0], "refit": time.time() - times[1]}


def train(kit: Path, device: str, attempt: int, earlier: Path | None, deadline: float) -> None:
    """Each later attempt starts from the `earlier` checkpoint, and is more careful in every way."""
    config: Config = from_json(Config, json.loads((kit / "config.json").read_bytes()))
    config = replace(
        config, minutes=max(1e-3, (deadline - time.time()) / 60), check_minutes=config.check_minutes or 3
    )
    if attempt:
        optimiser = replace(config.optimiser, rate=config.optimiser.rate / 2**attempt)
        micro_batch = max(1, config.micro_batch // 2**attempt)
        config = replace(config, compile=False, micro_batch=micro_batch, optimiser=optimiser)
    start = kit / "start" / MODEL_FILE
    init = earlier or (start if start.exists() else resolve_weights("bundled"))
    sources = Sources(
        data=kit / "faces", validation=kit / "validation", init=init, backbones=kit / "backbones"
    )
    train_stage(config, sources, kit / "run" / f"attempt-{attempt}", Processes(device), deadline)


def finish(kit: Path, device: str, trained: Path, costs: dict[str, float], deadline: float) -> dict[str, Any]:
    finisher, model = Finisher.of_kit(kit, device), kit / "run" / MODEL_FILE
    deadline -= costs["compare"]
    if not model.exists():
        scale = _REFIT_SHARE * (deadline - time.time()) / costs["refit"]
        save_checkpoint(finisher.refit(trained, max(1, scale)), model)
    return finisher.compare(model, deadline)
