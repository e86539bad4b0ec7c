"""Finding faces of any size and quarter turn with a detector that knows small, upright ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count, product

import cv2
import numpy as np

from ..core.console import UNHEARD, Monitor
from ..media import to_uint8
from .detection import Detection, Detector
from .geometry import chain, invert, quarter_turns, reduce, shift, warp

_SMALLEST_FACE = 10
_LARGE_PICTURE_PIXELS = 4_000_000
_SEEN_AT_HALF_SIZE = 48

_TILE, _TILE_OVERLAP, _LEVEL_STEP = 960, 128, 4
_OVERVIEW_SIDE = 480
_PATCH, _FACE_IN_PATCH = 160, 96

_CANDIDATE_SCORE = 0.5
# A face that a reduced scan leaves this small scores low there, however clear it is in the picture.
_FAINT_SIZE, _FAINT_SCORE = 24, 0.2
_CONFIDENT_SCORE = 0.85
_AGREEING_DEGREES = 50
# Four tries find more false faces than one, and the detector scores an upside-down face nearly as high as
# an upright one. So a turned face must be confident, and must beat its upright reading.
_TURNED_SCORE, _TURNED_MARGIN = 0.8, 0.01


def find_faces(
    pixels: np.ndarray,
    detector: Detector,
    min_score: float = 0.7,
    min_size: int | None = None,
    monitor: Monitor = UNHEARD,
) -> list[Detection]:
    """The faces in an RGB picture, left to right.

    A picture above 4 megapixels is scanned at half size, which saves three quarters of the work. It is
    scanned at full size too if that finds no face or a small one, or if `min_size` asks for small ones.
    """
    large = pixels.shape[0] * pixels.shape[1] > _LARGE_PICTURE_PIXELS
    halved = large if min_size is None else min_size >= _SEEN_AT_HALF_SIZE
    search = _Search(pixels, detector, min_score, 0.5 if halved else 1.0, monitor)
    search.scan(search.levels, [0])
    search.scan([reduce(pixels, min(1.0, _OVERVIEW_SIDE / max(pixels.shape[:2])))], [1, 2, 3])
    search.scan(search.levels, sorted((search.confident_turns or {1, 2, 3}) - {0}))
    if halved and min_size is None and min((f.size for f in search.faces), default=0) < _SEEN_AT_HALF_SIZE:
        search.scan([reduce(pixels, 1.0)], sorted(search.confident_turns or {0}))
    smallest = _SMALLEST_FACE if min_size is None else min_size
    faces = [face for face in _distinct(search.faces) if face.size >= smallest]
    return sorted(faces, key=lambda face: tuple(face.centre))


def face_in_box(pixels: np.ndarray, detector: Detector, box: tuple[float, float, float, float]) -> Detection:
    """The user's box, with the detector's landmarks if it sees a face there, else an average face's."""
    guess = Detection.upright_in(box)
    seen = _look_closer(pixels, detector, guess)
    return replace(guess, landmarks=seen.landmarks) if seen and seen.score >= _CANDIDATE_SCORE else guess


class _Search:
    """Scans for candidates, and keeps those that a closer look confirms."""

    def __init__(
        self, pixels: np.ndarray, detector: Detector, min_score: float, finest: float, monitor: Monitor
    ) -> None:
        self.pixels, self.detector, self.min_score = pixels, detector, min_score
        self._monitor, self._looks = monitor, count(1)
        self.faces: list[Detection] = []
        self.confident_turns: set[int] = set()
        self.levels = [reduce(pixels, finest)]
        self._halved = self.levels[0][0] if finest < 1 else None
        while max(self.levels[-1][0].shape[:2]) > 256:
            level, to_level = self.levels[-1]
            smaller, step = reduce(level, 1 / _LEVEL_STEP)
            self.levels.append((smaller, chain(to_level, step)))

    def scan(self, levels: Iterable[tuple[np.ndarray, np.ndarray]], turns: Iterable[int]) -> None:
        threshold = min(self.min_score, _CANDIDATE_SCORE)
        candidates = [
            face.moved(invert(chain(to_level, to_tile)))
            for (level, to_level), turn in product(levels, turns)
            for tile, to_tile in _tiles(level, turn)
            for face in self._look(tile, _FAINT_SCORE)
            if face.score >= threshold or (face.size < _FAINT_SIZE and level is self._halved)
        ]
        for candidate in sorted(candidates, key=lambda face: -face.score):
            if not any(_same(candidate, face) for face in self.faces):
                self._confirm(candidate)

    def _look(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        self._monitor.advance("detect", next(self._looks), None)
        return self.detector(rgb, min_score)

    def _confirm(self, candidate: Detection) -> None:
        face = _look_closer(self.pixels, self._look, candidate)
        if face is None:
            return
        if face.score >= _CONFIDENT_SCORE:
            self.confident_turns.add(face.turns)
        # Where the two looks disagree on which way is up, the scan in the right turn finds the face again.
        if abs((face.roll - candidate.roll + 180) % 360 - 180) > _AGREEING_DEGREES:
            return
        if face.score < _CONFIDENT_SCORE or candidate.score >= _CANDIDATE_SCORE:
            face = replace(face, score=max(candidate.score, (candidate.score + face.score) / 2))
        if face.score >= (max(self.min_score, _TURNED_SCORE) if face.turns else self.min_score):
            self.faces.append(face)


def _tiles(level: np.ndarray, turns: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Overlapping tiles, turned, with the map to each. A face too big for the overlap fits the next level."""
    starts = (range(0, max(1, side - _TILE_OVERLAP), _TILE - _TILE_OVERLAP) for side in level.shape[:2])
    for top, left in product(*starts):
        tile = to_uint8(level[top : top + _TILE, left : left + _TILE])
        to_tile = chain(shift(-left, -top), quarter_turns(turns, tile.shape[1], tile.shape[0]))
        yield np.ascontiguousarray(np.rot90(tile, turns)), to_tile


def _look_closer(
    pixels: np.ndarray, detector: Callable[[np.ndarray, float], list[Detection]], candidate: Detection
) -> Detection | None:
    """Detect again at the detector's best size: in four turns, then levelled, as it is and mirrored."""

    def patch_of(face: Detection, degrees: float) -> tuple[np.ndarray, np.ndarray]:
        to_patch = cv2.getRotationMatrix2D(face.centre.tolist(), degrees, _FACE_IN_PATCH / face.size)
        to_patch = chain(to_patch, shift(*((_PATCH - 1) / 2 - face.centre)))
        return to_uint8(warp(pixels, to_patch, (_PATCH, _PATCH))), to_patch

    def look(patch: np.ndarray, to_patch: np.ndarray, turns: int = 0) -> list[Detection]:
        back = invert(chain(to_patch, quarter_turns(turns, _PATCH, _PATCH)))
        seen = [face.moved(back) for face in detector(np.ascontiguousarray(np.rot90(patch, turns)), 0.3)]
        return [face for face in seen if _same(face, candidate)][:1]

    if candidate.area <= 0:
        return None
    upright = patch_of(candidate, 0)
    readings = [face for turns in range(4) for face in look(*upright, turns) if face.plausible]
    if not readings:
        return None
    best = max(readings, key=lambda face: face.score - _TURNED_MARGIN * bool(face.turns))
    patch, to_patch = patch_of(best, best.roll)
    mirror = np.array([[-1, 0, _PATCH - 1], [0, 1, 0]], float)
    landmarks = [face.landmarks for face in look(patch, to_patch)]
    landmarks += [face.landmarks[[1, 0, 2, 4, 3]] for face in look(patch[:, ::-1], chain(to_patch, mirror))]
    levelled = replace(best, landmarks=np.mean(landmarks, axis=0)) if landmarks else best
    return levelled if levelled.plausible else best


def _same(one: Detection, other: Detection) -> bool:
    return one.overlap(other) > 0.6 and max(one.size, other.size) < 2 * min(one.size, other.size)


def _distinct(faces: list[Detection]) -> list[Detection]:
    """Of boxes that coincide or nest, such as an eye inside a face, the most confident."""
    kept: list[Detection] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(face.overlap(other) < 0.7 for other in kept):
            kept.append(face)
    return kept
