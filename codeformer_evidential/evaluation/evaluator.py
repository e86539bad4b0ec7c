"""Evaluating a folder: every measurement of each face, and their summary."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from .. import __version__
from ..core.console import Track, untracked
from ..core.errors import CheckpointError, InputError, RestorationError, SettingsError
from ..core.files import sha256_of
from ..data.pairs import damaged_pair, list_faces, pair_up, read_face, seed_of
from ..models import VQGAN, load_checkpoint, resolve_weights
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from ..runtime.wrappers import Cached
from .codes import CodeTally, Sweep
from .metrics import means, pixel_metrics
from .perceptual import Metric, cached_vgg, load_identity, load_lpips
from .probes import EyeProbe, OodProbe, with_eyes_spoiled
from .risk_quality import RiskTally
from .settings import EvaluationSettings


class Evaluator:
    def __init__(self, restorer: Restorer, settings: Settings, options: EvaluationSettings) -> None:
        self.restorer, self.settings = restorer, settings
        self.hashes = {"weights": restorer.weights_sha256}
        self.perceptual: dict[str, Metric] = {}
        stages = restorer.runtime.stages
        device = stages.network.codebook.device if stages else "cpu"
        given: tuple[tuple[str, Any, Callable[[Path], Metric]], ...] = (
            ("lpips", options.lpips or cached_vgg(), partial(load_lpips, device=device)),
            ("identity", options.identity, load_identity),
        )
        for name, file, load in given:
            if file:
                path = Path(file).expanduser()
                self.perceptual[name], self.hashes[name] = load(path), sha256_of(path)

        if not stages and (options.sweep or options.teacher):
            raise SettingsError("--sweep and --teacher need the logits, which only a checkpoint gives.")
        if options.non_faces and not restorer.pipeline.calibration:
            raise SettingsError("--non-faces needs calibrated weights: others give no warning.")
        self.risk = RiskTally(restorer.pipeline.calibration.level if restorer.pipeline.calibration else None)
        self.codes = CodeTally(self._teacher(stages.network.codebook, options)) if stages else None
        self.sweep = Sweep(restorer, settings) if options.sweep else None
        self.eyes = EyeProbe(restorer, settings) if options.probes else None
        self.ood = None
        if restorer.pipeline.calibration and (options.probes or options.non_faces):
            self.ood = OodProbe(restorer.pipeline.calibration)
            if options.non_faces:
                self.ood.add_non_faces(Path(options.non_faces).expanduser())
        self.outputs: list[dict[str, float]] = []
        self.inputs: list[dict[str, float]] = []

    def add(self, crop: np.ndarray, clean: np.ndarray) -> dict[str, Any]:
        """Restore `crop` as `restore --has-aligned` does. Returns the face's own figures."""
        runtime = Cached(self.restorer.runtime)
        (face,) = replace(self.restorer.pipeline, runtime=runtime).restore(crop, self.settings).faces
        scores = self._compare(face.restored, clean)
        if self.codes and face.vacuity is not None:
            scores["code_accuracy"] = self.codes.add(
                next(iter(runtime.encodings.values())), face.vacuity, clean
            )
        if self.sweep:
            self.sweep.add(crop, clean, runtime.encodings)
        if self.eyes:
            self.eyes.add(crop, face)
        if self.ood:
            self.ood.add("faces", crop)
            self.ood.add("upside_down", np.ascontiguousarray(crop[::-1, ::-1]))
            self.ood.add("eyes_covered", with_eyes_spoiled(crop)["eyes_covered"])
        self.outputs.append(scores)
        self.inputs.append(self._compare(crop, clean))
        return scores | self.risk.add(face, clean)

    def figures(self) -> dict[str, Any]:
        return means(self.outputs) | {
            "input": means(self.inputs),
            "calibrated": self.restorer.calibrated,
            "vacuity_trained": self.restorer.vacuity_trained,
            "risk": self.risk.figures(),
            "codes": self.codes.figures() if self.codes else None,
            "sweep": self.sweep.figures() if self.sweep else None,
            "risk_raised": means(self.eyes.raised) if self.eyes else None,
            "strangers": self.ood.figures() if self.ood else None,
        }

    def _compare(self, picture: np.ndarray, clean: np.ndarray) -> dict[str, float]:
        return pixel_metrics(picture, clean) | {
            name: f(picture, clean) for name, f in self.perceptual.items()
        }

    def _teacher(self, own: Tensor, options: EvaluationSettings) -> VQGAN:
        path = resolve_weights(options.teacher or self.restorer.model_settings.weights)
        teacher = load_checkpoint(path).vqgan().to(own.device)
        if teacher.codebook.shape != own.shape or not teacher.codebook.allclose(own, 1e-2, 1e-3):
            raise CheckpointError(
                f"{path} has another codebook than the weights, so it cannot label for them."
            )
        self.hashes["teacher"] = sha256_of(path)
        return teacher


FORMAT_VERSION = 1


def evaluate(
    restorer: Restorer,
    clean: Path,
    settings: Settings | None = None,
    options: EvaluationSettings | None = None,
    track: Track = untracked,
) -> dict[str, Any]:
    """The JSON values of `evaluate --json`. A face that fails is listed, and left out of every figure."""
    options = options or EvaluationSettings()
    settings = restorer.resolve(replace(settings or Settings(), has_aligned=True))
    originals = list_faces(clean)
    pairs: list[tuple[Path, Path | None]] = [(path, None) for path in originals]
    if options.degraded:
        pairs = [*pair_up(clean, Path(options.degraded).expanduser())]
    evaluator, faces, failed = Evaluator(restorer, settings, options), [], []
    for original, copy in track(pairs[: options.limit], "Evaluating"):
        name = original.relative_to(clean).as_posix()
        try:
            face = read_face(original)
            seed = seed_of(options.seed, name)
            crop, face = (read_face(copy), face) if copy else damaged_pair(face, options.damage, seed)
            hashes = {"sha256": sha256_of(original), "degraded_sha256": sha256_of(copy) if copy else None}
            faces.append({"name": name} | evaluator.add(crop, face) | hashes)
        except (InputError, RestorationError) as error:
            failed.append({"name": name, "error": str(error)})
    if not faces:
        raise InputError(f"No face could be measured. {failed[0]['error']}")
    return evaluator.figures() | {
        "format_version": FORMAT_VERSION,
        "count": len(faces),
        "unpaired": len(originals) - len(pairs),
        "failed": failed,
        "run": {
            "clean": str(clean),
            "evaluation": asdict(options),
            "settings": asdict(settings),
            "model": asdict(restorer.model_settings),
            "runtime": restorer.runtime.description,
            "sha256": evaluator.hashes,
            "versions": {"codeformer-evidential": __version__} | {n: version(n) for n in ("torch", "numpy")},
        },
        "faces": faces,
    }
