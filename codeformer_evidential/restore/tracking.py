"""Following faces from frame to frame, and steadying their landmarks without making them lag."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

import cv2
import numpy as np

from ..faces import Detection, fit_alignment
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import chain, invert, shift, warp, zoom
from ..media import Picture, to_uint8

Item = TypeVar("Item")


def windows(items: Iterable[Item], reach: int) -> Iterator[dict[int, Item]]:
    """For each item, itself under 0 and those within `reach` under their offsets."""
    held: deque[Item] = deque()
    here = 0

    def advance() -> dict[int, Item]:
        nonlocal here
        window = dict(enumerate(held, -here))
        if here == reach:
            held.popleft()
        else:
            here += 1
        return window

    for item in items:
        held.append(item)
        if len(held) > here + reach:
            yield advance()
    while here < len(held):
        yield advance()


REACH = 4
"""Frames on each side that steady a face. A face that is missed for no longer than this stays restored."""

_PATCH = 96
_FACE = np.s_[28:84, 24:72]
_POINTS = np.mgrid[26:72:9, 30:80:8].reshape(2, -1).T.astype(np.float32)
_LEAST_LIKENESS = 0.85
_CUT_LEVELS = 16

Tracked = tuple[Picture, dict[int, Detection]]
"""A frame, and its faces by track number."""


@dataclass(frozen=True, slots=True)
class _Sighting:
    face: Detection
    detected: bool
    """Otherwise `face` is where the picture's motion has carried the last detection."""

    to_start: np.ndarray
    """The map that undoes the head's motion since the track began."""

    missed: int = 0


def track_faces(
    pictures: Iterable[Picture], detect: Callable[[Picture], Sequence[Detection]]
) -> Iterator[Tracked]:
    """Tracks are numbered as they appear. A cut ends all of them."""
    for window in windows(_follow(pictures, detect), REACH):
        picture, sightings = window[0]
        faces = {}
        for number, own in sightings.items():
            seen = {at: s[number] for at, (_, s) in window.items() if number in s and s[number].detected}
            if seen and min(seen) <= 0 <= max(seen):
                faces[number] = _steadied(own, list(seen.values()))
        yield picture, faces


def _steadied(own: _Sighting, seen: list[_Sighting]) -> Detection:
    """The mean of the detections, each moved with the head into this frame."""
    faces = [other.face.moved(chain(other.to_start, invert(own.to_start))) for other in seen]
    left, top, right, bottom = np.mean([face.box for face in faces], axis=0).tolist()
    score = float(np.mean([face.score for face in faces]))
    return Detection((left, top, right, bottom), score, np.mean([face.landmarks for face in faces], axis=0))


def _follow(
    pictures: Iterable[Picture], detect: Callable[[Picture], Sequence[Detection]]
) -> Iterator[tuple[Picture, dict[int, _Sighting]]]:
    numbers, before, sightings = count(), None, dict[int, _Sighting]()
    for picture in pictures:
        pixels, unclaimed = picture.pixels, list(detect(picture))
        earlier, sightings = sightings, {}
        if before is not None and not _is_cut(before, pixels):
            for number, last in sorted(earlier.items(), key=lambda pair: pair[1].missed):
                if sighting := _next_sighting(last, before, pixels, unclaimed):
                    sightings[number] = sighting
        sightings |= {next(numbers): _Sighting(face, True, shift(0, 0)) for face in unclaimed}
        before = pixels
        yield picture, sightings


def _next_sighting(
    last: _Sighting, before: np.ndarray, after: np.ndarray, unclaimed: list[Detection]
) -> _Sighting | None:
    """Takes its detection out of `unclaimed`."""
    near = [face for face in unclaimed if face.overlap(last.face) > 0.3]
    found = min(near, key=lambda face: float(np.linalg.norm(face.centre - last.face.centre)), default=None)
    if found is None and last.missed == REACH:
        return None
    motion = _motion(last.face, before, after, found.centre - last.face.centre if found else np.zeros(2))
    if motion is None:
        return None
    to_start = chain(invert(motion), last.to_start)
    if found is None:
        return _Sighting(last.face.moved(motion), False, to_start, last.missed + 1)
    unclaimed.remove(found)
    return _Sighting(found, True, to_start)


def _motion(face: Detection, before: np.ndarray, after: np.ndarray, step: np.ndarray) -> np.ndarray | None:
    """How the face moved, given a rough `step`. None if what is there now is not the same face."""
    to_patch = chain(fit_alignment(face.landmarks), zoom(_PATCH / CROP_SIZE))
    # A step this small is mostly the detector's jitter, and the flow needs no help with it.
    step = step if np.linalg.norm(step) > 0.08 * face.size else np.zeros(2)
    to_later = chain(shift(*-step), to_patch)
    old, new = _patch(before, to_patch), _patch(after, to_later)
    moved = cv2.calcOpticalFlowPyrLK(old, new, _POINTS, _POINTS.copy(), winSize=(19, 19), maxLevel=2)[0]
    # The median leaves out a mouth that moves by itself.
    within = cv2.estimateAffinePartial2D(_POINTS, moved, method=cv2.LMEDS)[0]
    if within is None:
        return None
    expected = cv2.warpAffine(old, within, (_PATCH, _PATCH), borderMode=cv2.BORDER_REPLICATE)
    likeness = cv2.matchTemplate(expected[_FACE], new[_FACE], cv2.TM_CCOEFF_NORMED).item()
    return chain(to_patch, within, invert(to_later)) if likeness > _LEAST_LIKENESS else None


def _patch(pixels: np.ndarray, to_patch: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(to_uint8(warp(pixels, to_patch, (_PATCH, _PATCH))), cv2.COLOR_RGB2GRAY)
    return cv2.GaussianBlur(grey, (0, 0), 1)


def _is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """By the sorted levels, which a pan hardly changes. A cut that keeps them is left to `_motion`."""
    samples = (to_uint8(cv2.resize(pixels, (48, 48))).reshape(-1, 3) for pixels in (before, after))
    old, new = (np.sort(sample, axis=0) for sample in samples)
    return bool(cv2.absdiff(old, new).mean() > _CUT_LEVELS)
