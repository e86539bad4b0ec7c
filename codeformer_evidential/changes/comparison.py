"""Comparing a photo with what a tool made of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.console import UNHEARD, Monitor
from ..faces.geometry import chain, reduce, reduce_to, scale_of, warp
from ..media import to_uint8
from ..media.picture import resize
from ..media.tone import luma
from .alignment import align, covered, turn_of
from .damage import blemishes, cracks
from .edits import Edit, edits_in, gravest_first
from .evidence import Evidence, beyond_colour, blurred, bridged, disc, grown, seeded, weigh
from .tone import spread_over, toned

_MOST_PIXELS, _OUTLINED = 12e6, 1400
"""The pixels in which changes are sought, and the longer side at which they are outlined and named."""

Finder = Callable[[np.ndarray], np.ndarray]
"""From RGB pixels to (H, W) bool: what looks like damage."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Comparison:
    to_before: np.ndarray
    """The map from the result's pixels to the original's."""

    edits: tuple[Edit, ...]
    overall: tuple[str, ...]
    """What differs all over: any of tone, sharpness, grain, framing and size."""

    content: np.ndarray
    repairs: np.ndarray
    """uint8, maybe smaller than the original: 1 where content was changed, and where damage was repaired."""


def compare(
    before: np.ndarray, after: np.ndarray, finder: Finder | None = None, monitor: Monitor = UNHEARD
) -> Comparison:
    """Both are RGB, of any size and depth. Raises `InputError` if they do not belong together."""
    size, to_before = (before.shape[1], before.shape[0]), align(before, after)
    given, scale = (after.shape[1], after.shape[0]), scale_of(to_before)
    before, to_frame = reduce(before, min(1, 1 / scale, math.sqrt(_MOST_PIXELS / math.prod(size))))
    before, frame, matrix = to_uint8(before), before.shape[1::-1], chain(to_before, to_frame)
    after, known = to_uint8(warp(after, matrix, frame, cv2.INTER_CUBIC)), covered(given, matrix, frame)
    framing = known.mean() < 0.99 or abs(turn_of(to_before)) > 0.2
    known = cv2.erode(known, disc(1))
    retoned, expected = _retoned(before, after, known), toned(before, after, known)
    found = bridged(expected, luma(after), known)
    del after
    photo, old, new = (reduce_to(each, _OUTLINED)[0] for each in (before, expected, found))
    small = photo.shape[1::-1]
    marks = repairs = np.zeros(old.shape, np.uint8)

    def weighed(plane: np.ndarray) -> Evidence:
        """Without the repairs: they set no standard for the rest, and may cross a badge that is gone."""
        monitor.advance("compare", 0, None)
        mended = scaled(grown(repairs, 2 + max(small) // 500), frame)
        return weigh(bridged(found, plane, 1 - mended), found, known)

    evidence = weighed(expected)
    if evidence.changed.any():
        marks = finder(photo).view(np.uint8) if finder else marks
        repairs = cracks(old, new, scaled(evidence.changed, small), marks)
        evidence = weighed(expected) if repairs.any() else evidence
    changed = evidence.changed
    overall = {"tone": retoned, **_texture(expected, found, known & ~scaled(changed, frame))}
    overall |= {"framing": framing, "size": abs(scale - 1) > 0.005}
    if changed.any():
        # Where a tool worked locally or replaced much, a curve for the whole picture may fit worse than none.
        expected = luma(before)
        expected *= (old.std() + 1) / (luma(photo).std() + 1)
        changed = seeded(changed > 0, weighed(expected).changed > 0)

    changed = beyond_colour(photo, new, scaled(changed, small)) if retoned else scaled(changed, small)
    content, difference = _outlined(old, new, changed, repairs)
    repairs = repairs | blemishes(content, difference, repairs, marks, size[0] / small[0])
    content &= ~repairs
    # A line that went with the content round it was no crack.
    repairs = seeded(repairs > 0, grown(content, 12) == 0)
    contrast, lost = cv2.absdiff(old, new), resize(evidence.lost, small)
    return Comparison(
        to_before=to_before,
        edits=gravest_first(edits_in(content, contrast, size, lost) + edits_in(repairs, contrast, size)),
        overall=tuple(name for name, differs in overall.items() if differs),
        content=content,
        repairs=repairs,
    )


def scaled(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A mask of 0 and 1 at (width, height). A line thinner than a pixel stays."""
    return (resize(mask * np.uint8(255), (size[0], size[1])) > 20).view(np.uint8)


def _outlined(
    old: np.ndarray, new: np.ndarray, changed: np.ndarray, repairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of `changed` that do differ, and by how much. A coarse octave knows only roughly where."""
    rest = changed & ~grown(repairs, 2)
    difference = (bridged(old, new, 1 - grown(changed | repairs, 2)) - new) * rest
    strength, reach = blurred(np.abs(difference), 1.5), 2 * max(12, max(old.shape) // 40) + 1
    near, far = (cv2.dilate(strength, np.ones((side, side))) for side in (reach // 2 | 1, 2 * reach + 1))
    content = seeded((strength > 0.3 * near) & (rest > 0), strength > np.maximum(0.3 * far, 2))
    return content, difference * content


def _retoned(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> bool:
    """Brightness or colour has moved by over 4 levels in a quarter of the picture."""
    at = spread_over(known)
    first, second = (cv2.blur(each, (15, 15))[at].astype(int) for each in (before, after))
    return bool((np.abs(first - second).max(-1) > 4).sum() > len(first) / 4)


def _texture(expected: np.ndarray, found: np.ndarray, known: np.ndarray) -> dict[str, bool]:
    """Whether the finest detail differs in strength: at the edges, and where the picture is smooth."""
    at = spread_over(known)
    if len(at[0]) < 100:
        return {}
    (x, x_wide), (y, y_wide) = (
        (plane[at] - (soft := blurred(plane, 1)[at]), soft - blurred(plane, 3)[at])
        for plane in (expected, found)
    )
    order = np.argsort(np.abs(x_wide + y_wide))
    smooth, edges = order[: len(order) // 3], order[-len(order) // 10 :]
    # Against the wider band, so that more contrast is not taken for more sharpness.
    steepness = [
        (fine[edges] @ wide[edges] + 1) / (wide[edges] @ wide[edges] + 1)
        for fine, wide in ((x, x_wide), (y, y_wide))
    ]
    grain = [np.median(np.abs(fine[smooth])) + 0.5 for fine in (x, y)]
    return {"sharpness": min(steepness) < 0.9 * max(steepness), "grain": min(grain) < 0.75 * max(grain)}
