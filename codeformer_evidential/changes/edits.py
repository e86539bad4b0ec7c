"""The local changes that an audit lists, and the sentence that sums them up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from .evidence import grown

FACE_REMOVED, FACE_ADDED, FACE_CROPPED, FACE_ALTERED = (
    f"face {verb}" for verb in ("removed", "added", "cropped off", "altered")
)
REMOVED, ADDED, ALTERED, REPAIRED = "removed", "added", "altered", "repaired"

LABELS = {
    FACE_REMOVED: "A face is gone",
    FACE_ADDED: "A face was added",
    FACE_CROPPED: "A face was cropped off",
    FACE_ALTERED: "A face was altered",
    REMOVED: "Something was removed",
    ADDED: "Something was added",
    ALTERED: "Something was altered",
    REPAIRED: "Damage was repaired",
}
"""By kind, the gravest first. Removed, added and altered rank alike."""

_ONE_SIDED = 0.3


@dataclass(frozen=True, slots=True)
class Edit:
    box: tuple[int, int, int, int]
    """Left, top, right and bottom in the original."""

    kind: str
    """A key of `LABELS`."""

    weight: float = 0.0
    """Its area times its contrast."""

    @property
    def label(self) -> str:
        return LABELS[self.kind]

    def record(self) -> dict[str, Any]:
        return {"box": list(self.box), "kind": self.kind}


def gravity(kind: str) -> int:
    """0 is the gravest."""
    return list(LABELS).index(REMOVED if kind in (ADDED, ALTERED) else kind)


def gravest_first(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    return tuple(sorted(edits, key=lambda edit: (gravity(edit.kind), -edit.weight)))


def edits_in(
    mask: np.ndarray, contrast: np.ndarray, size: tuple[int, int], lost: np.ndarray | None = None
) -> list[Edit]:
    """One for each cluster of `mask`, boxed for a picture of `size`. Without `lost` they are repairs."""
    reach = max(2, max(mask.shape) // (60 if lost is None else 100))
    count, labels = cv2.connectedComponents(grown(mask, reach))
    rows, columns = np.nonzero(mask)
    order = np.argsort(of := labels[rows, columns], kind="stable")
    across, down = np.divide(size, mask.shape[::-1])
    edits = []
    for members in np.split(order, np.searchsorted(of[order], range(2, count))) if count > 1 else ():
        at = y, x = rows[members], columns[members]
        kind, weights = REPAIRED, contrast[at] + 1e-3
        if lost is not None:
            balance = np.average(lost[at], weights=weights)
            kind = REMOVED if balance > _ONE_SIDED else ADDED if balance < -_ONE_SIDED else ALTERED
        left, top, right, bottom = (
            x.min() * across,
            y.min() * down,
            (x.max() + 1) * across,
            (y.max() + 1) * down,
        )
        edits.append(Edit((int(left), int(top), round(right), round(bottom)), kind, float(weights.sum())))
    return edits


def sentence(edits: Sequence[Edit], overall: Sequence[str], guessed: int = 0) -> str:
    """`overall` names what differs all over. In `guessed` further faces, the detail is the tool's."""
    counts = Counter(edit.kind for edit in edits)

    def places(kind: str) -> str:
        return f"in {counts[kind]} place{'s' * (counts[kind] > 1)}"

    def faces(number: int) -> str:
        return "one face" if number == 1 else f"{number} faces"

    parts = [
        f"{faces(counts[kind])} {'was' if counts[kind] == 1 else 'were'} {kind.removeprefix('face ')}"
        for kind in (FACE_REMOVED, FACE_ADDED, FACE_CROPPED)
        if counts[kind]
    ]
    parts += [f"a face was altered {places(FACE_ALTERED)}"] * bool(counts[FACE_ALTERED])
    if content := [f"{kind} {places(kind)}" for kind in (REMOVED, ADDED, ALTERED) if counts[kind]]:
        parts.append(f"{'other ' * bool(parts)}content was {_listed(content)}")
    parts = parts or ["nothing was found to be added, removed or altered"]
    if guessed:
        parts.append(f"the fine detail of {faces(guessed)} is the tool's guess")
    parts += [f"what looks like damage was repaired {places(REPAIRED)}"] * bool(counts[REPAIRED])
    if overall:
        parts.append(
            f"the picture {'also differs' if edits or guessed else 'differs only'} in {_listed(overall)}"
        )
    text = "; ".join(parts if edits or overall or guessed else [*parts, "the two pictures look the same"])
    return f"{text[0].upper()}{text[1:]}."


def _listed(parts: Sequence[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)}{' and ' * bool(others)}{last}"
