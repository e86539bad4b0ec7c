"""Which faces fit the map, and which set the bound. No face may do both."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.console import Track
from ...core.errors import InputError
from ...data.pairs import list_faces, read_face
from ...risk.conformal import faces_needed

MOST_FITTING, MOST_BOUNDING = 3000, 500


@dataclass(frozen=True, slots=True)
class Split:
    fitting: list[Path]
    bounding: list[Path]
    skipped: list[str]
    """Why each file that was tried is in neither."""


def split_faces(clean: Path, fit: Path | None, level: float, seed: int, track: Track) -> Split:
    """With no `fit` folder, half of `clean` fits."""
    needed = faces_needed(level) * (1 if fit else 2)
    seen: dict[bytes, Path] = {}
    skipped: list[str] = []

    def require(faces: Sequence[Path]) -> None:
        if len(faces) < needed:
            halves = "" if fit else " (half of them fit the map)"
            cause = f" Skipped {len(skipped)}, such as {skipped[0]}" if skipped else ""
            raise InputError(
                f"A level of {level:g} needs at least {needed} different faces{halves}, "
                f"but {clean} has {len(faces)}.{cause}"
            )

    def usable(paths: Sequence[Path], most: int) -> list[Path]:
        kept = []
        for index in track(np.random.default_rng(seed).permutation(len(paths))[:most].tolist(), "Reading"):
            path = paths[index]
            try:
                key = hashlib.sha256(read_face(path).tobytes()).digest()
                if key in seen:
                    raise InputError(f"{path}: It is the same picture as {seen[key]}.")
            except InputError as error:
                skipped.append(str(error))
            else:
                seen[key] = path
                kept.append(path)
        return kept

    paths, others = list_faces(clean), list_faces(fit) if fit else []
    require(paths)
    most = max(MOST_BOUNDING, faces_needed(level))
    faces = usable(paths, most if fit else most + MOST_FITTING)
    require(faces)
    if not fit:
        count = min(most, len(faces) // 2)
        return Split(faces[count:], faces[:count], skipped)
    if not (fitting := usable(others, MOST_FITTING)):
        raise InputError(f"{fit} has no usable face that is not also in {clean}. Skipped {skipped[-1]}")
    return Split(fitting, faces, skipped)
