"""Running every setting and seed of an experiment."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor

from ...core.console import Track, untracked
from ...evaluation.metrics import auroc
from . import metrics as measures
from .backbones import backbone_maker
from .classifier import Classifier
from .config import Experiment, Setting
from .corruptions import CORRUPTIONS, SEVERITIES, corrupted
from .data import Data, Split, draw_training, load_data, spaced
from .trainer import Trainer, as_input, attacked

FORMAT_VERSION = 1


class Job:
    def __init__(self, experiment: Experiment, folders: Sequence[Path], device: torch.device) -> None:
        self.experiment, self.device = experiment, device
        self.data: Data
        self.start: dict[str, Tensor] | None = None
        if experiment.network.backbone == "codeformer":
            from .faces import load_faces

            self.data, self.start = load_faces(experiment, folders, device)
        else:
            self.data = load_data(experiment, folders)
        draw_training(self.data.train, max(experiment.shots), 1)  # Refuses too many shots before any run.
        self.make_backbone = backbone_maker(experiment.network, self.data.train.inputs)

    def trainer(self, setting: Setting, seed: int) -> Trainer:
        """At one seed, every method gets the same samples and starts from the same backbone."""
        torch.manual_seed(seed)
        train = draw_training(self.data.train, setting.shots, self.experiment.train_limit)
        backbone = self.make_backbone().to(self.device).eval()
        with torch.no_grad():
            sample = train.inputs[:1].to(self.device)
            features = backbone(sample / 255 if sample.ndim == 4 else sample).shape[-1]
        model = Classifier(backbone, features, self.data.classes, self.experiment, setting)
        if self.start:
            model.dense[-1].load_state_dict(self.start, strict=False)
        return Trainer(model.to(self.device).to(memory_format=torch.channels_last), train)

    def run(self, track: Track = untracked) -> dict[str, Any]:
        rows = [self._row(setting, track) for setting in self.experiment.settings()]
        return {
            "format_version": FORMAT_VERSION,
            "accuracy": rows[0]["mean"]["accuracy"],
            "source": str(self.data.source),
            "config": asdict(self.experiment),
            "rows": rows,
        }

    def _row(self, setting: Setting, track: Track) -> dict[str, Any]:
        runs: list[dict[str, Any]] = []
        for seed in self.experiment.seed:
            trainer = self.trainer(setting, seed)
            title = f"{setting.method}, λ₁ {setting.kl_weight:g}, seed {seed}"
            epochs = trainer.epochs()
            history = [next(epochs) for _ in track(range(self.experiment.epochs), title)]
            test = trainer.train if self.experiment.test_on == "train" else self.data.test
            counts = {"seed": seed, "trained_on": len(trainer.train), "tested_on": len(test)}
            runs.append(counts | self._test(trainer.model, test) | {"history": history})
        values = {name: [run["figures"][name] for run in runs] for name in runs[0]["figures"]}
        return asdict(setting) | {
            "mean": {name: fmean(each) for name, each in values.items()},
            "deviation": {name: stdev(each) for name, each in values.items()} if len(runs) > 1 else {},
            "runs": runs,
        }

    def _read(
        self,
        model: Classifier,
        inputs: Tensor,
        labels: Tensor | None = None,
        change: Callable[[Tensor, Any], Tensor] = lambda pictures, _: pictures,
    ) -> measures.Readings:
        parts = inputs.split(self.experiment.batch)
        targets = [None] * len(parts) if labels is None else labels.split(self.experiment.batch)
        return measures.read(
            model, ((change(as_input(x, model), y), y) for x, y in zip(parts, targets, strict=True))
        )

    def _test(self, model: Classifier, test: Split) -> dict[str, Any]:
        known = self._read(model, test.inputs, test.labels)
        figures = measures.headline(known)
        for percent in measures.MOST_CONFIDENT:
            score = known.get("vacuity", known["doubt"])
            figures[f"most_confident/{percent}"] = measures.most_confident(score, known["right"], percent)
        figures |= {f"variance/{part}": float(known[part].mean()) for part in measures.VARIANCES}
        for name, inputs in self.data.unfamiliar.items():
            other = self._read(model, inputs)
            for kind in filter(known.__contains__, measures.SCORES):
                # A face's score is the mean over its positions.
                scores = (x[kind].reshape(len(x[kind]), -1).mean(1) for x in (other, known))
                figures[f"auroc/{name}/{kind}"] = auroc(*scores)
            figures |= {f"variance/{name}/{part}": float(other[part].mean()) for part in measures.VARIANCES}
        for epsilon in self.experiment.attacks:
            figures |= self._under_attack(model, test, epsilon)
        if self.experiment.corrupted:
            figures |= self._under_corruption(model, test[spaced(len(test), self.experiment.corrupted)])
        return {"figures": figures, "curves": measures.curves(known)}

    def _under_attack(self, model: Classifier, test: Split, epsilon: float) -> dict[str, float]:
        readings = self._read(model, test.inputs, test.labels, lambda x, y: attacked(model, x, y, epsilon))
        return {f"fgsm/{epsilon:g}/{name}": value for name, value in measures.headline(readings).items()}

    def _under_corruption(self, model: Classifier, test: Split) -> dict[str, float]:
        figures = {}
        for severity in SEVERITIES:
            each = {
                name: measures.headline(
                    self._read(model, corrupted(test.inputs, name, severity), test.labels)
                )
                for name in CORRUPTIONS
            }
            for figure in ("accuracy", "ece"):
                figures[f"corrupted/{severity}/{figure}"] = fmean(x[figure] for x in each.values())
            figures |= {f"corrupted/{severity}/ece/{name}": x["ece"] for name, x in each.items()}
        return figures
