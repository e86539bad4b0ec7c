"""What the changes in a picture mean for the people in it."""

from collections.abc import Sequence

import cv2
import numpy as np

from .edits import FACE_ADDED, FACE_ALTERED, FACE_REMOVED, REMOVED, REPAIRED, Edit
from .evidence import disc

_SOME, _MOST = 0.12, 0.5
"""The share of a face that must have changed if the detector misses it in one picture, and if it does not."""


def with_face(
    edits: Sequence[Edit], content: np.ndarray, box: Sequence[float], in_before: bool, in_after: bool
) -> tuple[list[Edit], str | None]:
    """`edits` once a face is known to lie in `box`, and the kind of change to that face, if there is one.

    `content` is the mask of the changes, at the original's size. A little grain may hide a face
    from a detector, so that alone is no change.
    """
    low, high = np.reshape(box, (2, 2))
    (left, top), (right, bottom) = np.maximum(
        [low + 0.12 * (high - low), high - 0.12 * (high - low)], 0
    ).astype(int)
    if not (inner := content[top:bottom, left:right]).any():
        return list(edits), None
    share = cv2.morphologyEx(cv2.resize(inner, (40, 40)), cv2.MORPH_CLOSE, disc(4)).mean()
    own = [
        edit
        for edit in edits
        if edit.kind != REPAIRED
        and content[
            max(top, edit.box[1]) : min(bottom, edit.box[3]), max(left, edit.box[0]) : min(right, edit.box[2])
        ].any()
    ]
    if not own:
        return list(edits), None
    # A change that has taken a neighbour's face is not this face's to claim.
    rest = [edit for edit in edits if edit not in own or edit.kind in (FACE_REMOVED, FACE_ADDED)]
    weight = sum(edit.weight for edit in own)
    wiped = share > _MOST and max(own, key=lambda edit: edit.weight).kind == REMOVED
    if in_before and (wiped or (not in_after and share > _SOME)):
        kind = FACE_REMOVED
    elif not in_before and share > _SOME:
        kind = FACE_ADDED
    else:
        return rest + [
            Edit(edit.box, FACE_ALTERED, edit.weight) for edit in own if edit not in rest
        ], FACE_ALTERED
    corners = np.reshape([box, *(edit.box for edit in own if edit not in rest)], (-1, 2)).clip(
        0, content.shape[::-1]
    )
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    return [*rest, Edit((int(left), int(top), int(right), int(bottom)), kind, weight)], kind
