"""Whether the risk map and the bound tell the truth, beside their cheap rivals."""

from typing import Any

import numpy as np

from ..media.tone import luma
from ..models import GRID_SIZE
from ..restore.results import Face
from ..risk.conformal import enlarged
from ..risk.draft import SIGNALS, edge_strength, pixel_error, pooled
from ..risk.grades import face_score
from .metrics import SHARES, ause, binned, sparsification, spearman

# A pixel's error is a whole number of thirds.
_ERROR_STEPS = 3 * 255 + 1


class RiskTally:
    """Keeps 16×16 cells of each face, and a histogram of all pixel errors."""

    def __init__(self, level: float | None) -> None:
        self.level = level
        self.cells: list[dict[str, np.ndarray]] = []
        self.covered: list[np.ndarray] = []
        self.faces: list[dict[str, Any]] = []
        self.histogram = np.zeros(_ERROR_STEPS, np.int64)

    def add(self, restored: Face, clean: np.ndarray) -> dict[str, Any]:
        """Returns the face's own figures."""
        error = pixel_error(restored.restored, clean)
        maps = {"error": error, "risk": restored.risk, "edges": edge_strength(luma(restored.restored))}
        cells = {name: pooled(values, GRID_SIZE) for name, values in maps.items()}
        self.cells.append(
            cells | ({} if restored.signals is None else dict(zip(SIGNALS, restored.signals, strict=True)))
        )
        self.histogram += np.bincount(np.rint(3 * error).astype(int).ravel(), minlength=_ERROR_STEPS)
        face = {"score": restored.risk_score, "scored_error": face_score(error), "grade": restored.grade}
        if restored.bound is not None:
            covered = (error <= enlarged(restored.bound, len(error))).astype(np.float32)
            self.covered.append(pooled(covered, GRID_SIZE))
            face["coverage"] = float(covered.mean())
            face["width"] = float(restored.bound.mean())
        self.faces.append(face)
        return face

    def figures(self) -> dict[str, Any]:
        signals = {name: np.stack([cells[name] for cells in self.cells]) for name in self.cells[0]}
        error = signals.pop("error").astype(np.float64)
        if len(error) > 1:
            # Made from the very faces that are measured, each leaving itself out: the rival at its best.
            signals["fixed_map"] = (error.sum(0) - error) / (len(error) - 1)
        curves = {name: sparsification(values, error).tolist() for name, values in signals.items()}
        return {
            "signals": {
                name: _ranking(values, error, name != "fixed_map") for name, values in signals.items()
            },
            "score_spearman": spearman(self._column("score"), self._column("scored_error")),
            "bound": self._bound(signals["risk"]) if self.level else None,
            "reliability": binned(signals["risk"], error),
            "sparsification": {"removed": SHARES.tolist(), "best": sparsification(error, error).tolist()}
            | curves,
        }

    def _column(self, name: str) -> np.ndarray:
        return np.array([face[name] for face in self.faces])

    def _bound(self, risk: np.ndarray) -> dict[str, Any]:
        coverage, width = float(self._column("coverage").mean()), float(self._column("width").mean())
        covered = self.histogram.cumsum() / self.histogram.sum()
        constant = float(np.abs(covered - coverage).argmin() / 3)
        return {
            "level": self.level,
            "coverage": coverage,
            "coverage_by_risk": binned(risk, np.array(self.covered)),
            "lowest_face_coverage": float(self._column("coverage").min()),
            "width": width,
            "constant_width": constant,
        }


def _ranking(score: np.ndarray, error: np.ndarray, varies_by_face: bool) -> dict[str, float | None]:
    return {
        "cell_spearman": spearman(score, error),
        "face_spearman": spearman(score.mean((1, 2)), error.mean((1, 2))) if varies_by_face else None,
        "ause": ause(score, error),
    }
