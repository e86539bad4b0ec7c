"""What the changes in a picture mean for the people in it."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..faces.geometry import reduce, reduce_to
from ..media import to_uint8
from ..media.tone import luma
from .edits import FACE_ADDED, FACE_ALTERED, FACE_REMOVED, REMOVED, REPAIRED, Edit
from .evidence import blurred, disc

_SOME, _MOST = 0.12, 0.5
"""Shares of a face. Until some of it has changed, a detector's word does not count: grain can sway that."""


def is_wiped(before: np.ndarray, after: np.ndarray, box: Sequence[float]) -> bool:
    """Whether the features of the face in `box` have melted away. A detector still finds such a face."""
    shares = []
    for pixels in before, after:
        inner = pixels[_inner(box)]
        face = luma(to_uint8(reduce(inner, min(0.5, 32 / max(inner.shape)))[0]))
        contrast = to_uint8(reduce_to(pixels[::2, ::2], 128)[0]).std((0, 1)).mean() + 1
        shares.append((blurred(face, 0.7) - blurred(face, 2)).std() / contrast)
    return bool(shares[1] < min(0.5 * shares[0], 0.09))


def with_face(
    edits: Sequence[Edit], content: np.ndarray, box: Sequence[float], seen: tuple[bool, bool], wiped: bool
) -> tuple[list[Edit], str | None]:
    """`edits` once a face is known to lie in `box`, and the kind of change to that face, if there is one.

    `content` is their mask, at the original's size. `seen` is whether a detector finds it in each picture.
    """
    rows, columns = _inner(box)

    def touches(edit: Edit) -> bool:
        left, top, right, bottom = edit.box
        part = content[max(top, rows.start) : min(bottom, rows.stop)]
        return bool(part[:, max(left, columns.start) : min(right, columns.stop)].any())

    # A change that has taken a neighbour's face is not this face's to claim.
    own = [edit for edit in edits if edit.kind not in (REPAIRED, FACE_REMOVED, FACE_ADDED) and touches(edit)]
    rest, inner = [edit for edit in edits if edit not in own], content[rows, columns]
    share = cv2.morphologyEx(cv2.resize(inner, (40, 40)), cv2.MORPH_CLOSE, disc(4)).mean()
    wiped |= share > _MOST and {edit.kind for edit in own} == {REMOVED}
    if seen[0] and (wiped or (share > _SOME and not seen[1])):
        kind = FACE_REMOVED
    elif share > _SOME and not seen[0]:
        kind = FACE_ADDED
    else:
        return rest + [
            Edit(edit.box, FACE_ALTERED, edit.weight) for edit in own
        ], FACE_ALTERED if own else None
    corners = np.reshape([box, *(edit.box for edit in own)], (-1, 2)).clip(0, content.shape[::-1]).astype(int)
    (left, top), (right, bottom) = corners.min(0).tolist(), corners.max(0).tolist()
    # Its wrinkles were no cracks.
    rest = [
        edit for edit in rest if edit.kind != REPAIRED or not _within(edit.box, (left, top, right, bottom))
    ]
    return [*rest, Edit((left, top, right, bottom), kind, (right - left) * (bottom - top))], kind


def _within(box: Sequence[int], outer: Sequence[int]) -> bool:
    return outer[0] <= box[0] and outer[1] <= box[1] and box[2] <= outer[2] and box[3] <= outer[3]


def _inner(box: Sequence[float]) -> tuple[slice, slice]:
    """From the brows to the lips. A face's centre lies in its picture, so this is never empty."""
    low, high = np.reshape(box, (2, 2))
    start, end = low + (high - low) * (0.14, 0.22), high - (high - low) * 0.12
    (left, top), (right, bottom) = np.maximum([start, end], 0).astype(int)
    return slice(top, bottom + 1), slice(left, right + 1)
