"""The predicted codes against the clean face's, and other ways to blend them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..core.tensors import to_batch
from ..models import VQGAN, Prediction
from ..restore.restorer import Restorer
from ..restore.settings import Settings
from ..runtime.wrappers import Cached, Encodings
from .metrics import SHARES, binned, means, pixel_metrics, sparsification

_TOP_TS = (1, 2, 5, 10, 20)
_SWEPT_TOP_T = 10
_THRESHOLDS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)


class CodeTally:
    def __init__(self, teacher: VQGAN) -> None:
        self.teacher = teacher
        self.hits: list[np.ndarray] = []
        self.vacuity: list[np.ndarray] = []

    @torch.inference_mode()
    def add(self, prediction: Prediction, vacuity: np.ndarray, clean: np.ndarray) -> float:
        """Returns the share of the face's positions whose best code is the clean face's."""
        latent, _ = self.teacher.encoder(to_batch([clean], self.teacher.codebook.device))
        hits = prediction.logits.argmax(-1) == self.teacher.quantize.nearest(latent)
        self.hits.append(hits.cpu().numpy().ravel())
        self.vacuity.append(vacuity.ravel())
        return float(self.hits[-1].mean())

    def figures(self) -> dict[str, Any]:
        hits, vacuity = np.array(self.hits, float), np.array(self.vacuity)
        return {
            "by_vacuity": binned(vacuity, hits),
            "least_vacuous": {
                "kept": (1 - SHARES).tolist(),
                "accuracy": sparsification(vacuity, hits).tolist(),
            },
        }


class Sweep:
    """Restores each face again with each blend. Only the decoder runs."""

    def __init__(self, restorer: Restorer, settings: Settings) -> None:
        self.restorer, self.settings = restorer, settings
        self.blends = [
            *((t, 0.0, "belief") for t in _TOP_TS),
            *((t, 0.0, "uniform") for t in _TOP_TS[1:]),
            *((_SWEPT_TOP_T, threshold, "belief") for threshold in _THRESHOLDS),
        ]
        self.scores: list[list[dict[str, float]]] = [[] for _ in self.blends]

    def add(self, crop: np.ndarray, clean: np.ndarray, memo: Encodings) -> None:
        for (top_t, threshold, weights), scores in zip(self.blends, self.scores, strict=True):
            known = memo if weights == "belief" else {k: _levelled(p, top_t) for k, p in memo.items()}
            settings = replace(self.settings, top_t=top_t, vacuity_threshold=threshold)
            draft = replace(self.restorer.pipeline, runtime=Cached(self.restorer.runtime, known)).draft(
                crop, settings
            )
            scores.append(pixel_metrics(draft.blended(), clean))

    def figures(self) -> list[dict[str, Any]]:
        return [
            {"top_t": top_t, "vacuity_threshold": threshold, "weights": weights} | means(scores)
            for (top_t, threshold, weights), scores in zip(self.blends, self.scores, strict=True)
        ]


def _levelled(prediction: Prediction, top_t: int) -> Prediction:
    """With equal evidence for the best codes, and less for all others."""
    best = prediction.logits.topk(min(top_t, prediction.logits.shape[-1]), -1).indices
    return replace(prediction, logits=torch.zeros_like(prediction.logits).scatter(-1, best, 1.0))
