"""Spoiling the input on purpose, to see whether the risk and the warning notice."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..data.pairs import list_faces
from ..faces.alignment import CROP_SIZE
from ..media import read_picture, to_uint8
from ..media.picture import resize
from ..restore.restorer import Restorer
from ..restore.results import Face
from ..restore.settings import Settings
from ..risk import Calibration
from ..risk.conformal import enlarged
from .metrics import auroc

_EYES = np.s_[208:272, 144:368]
_BLUR = 10


def with_eyes_spoiled(crop: np.ndarray) -> dict[str, np.ndarray]:
    blurred, covered = crop.copy(), crop.copy()
    blurred[_EYES], covered[_EYES] = cv2.GaussianBlur(crop, (0, 0), _BLUR)[_EYES], 128
    return {"eyes_blurred": blurred, "eyes_covered": covered}


class EyeProbe:
    def __init__(self, restorer: Restorer, settings: Settings) -> None:
        self.restorer, self.settings = restorer, settings
        self.raised: list[dict[str, float]] = []

    def add(self, crop: np.ndarray, restoration: Face) -> None:
        def eye_risk(face: Face) -> float:
            return float(enlarged(face.risk, CROP_SIZE)[_EYES].mean())

        def restored(spoiled: np.ndarray) -> Face:
            return self.restorer.restore(spoiled, self.settings).faces[0]

        spoiled = with_eyes_spoiled(crop)
        self.raised.append(
            {name: eye_risk(restored(x)) > eye_risk(restoration) for name, x in spoiled.items()}
        )


class OodProbe:
    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self.scores: dict[str, list[float]] = {}

    def add(self, kind: str, crop: np.ndarray) -> None:
        self.scores.setdefault(kind, []).append(self.calibration.inspect(crop)[0])

    def add_non_faces(self, folder: Path) -> None:
        for path in list_faces(folder):
            self.add("non_faces", to_uint8(resize(read_picture(path).pixels, (CROP_SIZE, CROP_SIZE))))

    def figures(self) -> dict[str, Any]:
        scores = {kind: np.array(values) for kind, values in self.scores.items()}
        return {
            kind: {
                "count": len(values),
                "warned": float((values > self.calibration.strange_above).mean()),
                "auroc": None if kind == "faces" else auroc(values, scores["faces"]),
            }
            for kind, values in scores.items()
        }
