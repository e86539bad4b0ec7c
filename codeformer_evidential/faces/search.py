"""Finding faces of any size and quarter turn with a detector that knows small, upright ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress, count, product, repeat

import cv2
import numpy as np

from ..core.console import UNHEARD, Monitor
from ..media import to_uint8
from .detection import Detection, Detector
from .detectors import YuNet, YuNetFile
from .geometry import chain, invert, quarter_turns, reduce, scale_of, shift, smoothstep, warp
from .verifier import SIDE, face_odds, thumbnail

Level = tuple[np.ndarray, np.ndarray]
"""A reduced copy of the picture, and the map to it."""

_SMALLEST_FACE = 10
_LARGE_PICTURE_PIXELS = 4_000_000
_SEEN_AT_HALF_SIZE = 48

_TILE, _TILE_OVERLAP, _SMALLEST_LEVEL = 960, 64, 96
_OVERVIEW_SIDE = 480
_PATCH, _FACE_IN_PATCH = 160, 96

_BLURS = 0, 1.5, 2.5
"""Tried in turn on a patch, until the detector is confident: coarse grain and halftone dots hide a face."""

_FAINT_SCORE, _CANDIDATE_SCORE = 0.2, 0.5

_USUAL_ODDS = 3.0
"""The verifier's log-odds that leave a frontal face's score as it is. It knows profiles less, and needs 0."""

_BEYOND_DOUBT = 0.86, 0.9
"""Between these scores, rejection fades out: false faces hardly reach them, and half-covered ones do."""

_WORTH_A_LOOK = -2.5
_SCORE_PER_ODDS, _SCORE_PER_ODDS_OF_A_TURN, _MOST_VOUCHED = 0.05, 0.02, 0.8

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
    levels = _pyramid(pixels, 0.5 if halved else 1.0)
    search = _Search([reduce(pixels, 1.0), *levels], detector, min_score, monitor)
    search.scan(levels, [0])
    level, to_level = search.level_for(overview := min(1.0, _OVERVIEW_SIDE / max(pixels.shape[:2])))
    level, step = reduce(level, overview / scale_of(to_level))
    search.scan([(level, chain(to_level, step))], [1, 2, 3])
    search.scan(levels, sorted((search.confident_turns or {1, 2, 3}) - {0}))
    if halved and min_size is None and min((f.size for f in search.faces), default=0) < _SEEN_AT_HALF_SIZE:
        search.scan([reduce(pixels, 1.0)], sorted(search.confident_turns or {0}))
    smallest = _SMALLEST_FACE if min_size is None else min_size
    faces = [face for face in _distinct(search.faces) if face.size >= smallest]
    return sorted(faces, key=lambda face: tuple(face.centre))


def face_in_box(pixels: np.ndarray, detector: Detector, box: tuple[float, float, float, float]) -> Detection:
    """The user's box, with the detector's landmarks if it sees a face there, else an average face's."""
    guess = Detection.upright_in(box)
    seen = _Search([reduce(pixels, 1.0)], detector, _CANDIDATE_SCORE, UNHEARD).closer_look(guess)
    return (
        replace(guess, landmarks=seen[0].landmarks) if seen and seen[0].score >= _CANDIDATE_SCORE else guess
    )


class _Search:
    """Scans for candidates, and keeps those that a closer look and the verifier confirm."""

    def __init__(self, levels: list[Level], detector: Detector, min_score: float, monitor: Monitor) -> None:
        self._levels, self.detector, self.min_score = levels, detector, min_score
        self._monitor, self._looks = monitor, count(1)
        self.faces: list[Detection] = []
        self.confident_turns: set[int] = set()

    def scan(self, levels: Iterable[Level], turns: Iterable[int]) -> None:
        candidates = []
        for (level, to_level), turn in product(levels, turns):
            for tile, to_tile in _tiles(level, turn):
                seen = [f.moved(invert(chain(to_level, to_tile))) for f in self._look(tile, _FAINT_SCORE)]
                faint = [face for face in seen if face.score < min(self.min_score, _CANDIDATE_SCORE)]
                candidates += [face for face in seen if face not in faint]
                faint = [face for face in faint if face.plausible and self._is_new(face)]
                candidates += compress(faint, self._odds(faint) > _WORTH_A_LOOK)
        for candidate in sorted(candidates, key=lambda face: -face.score):
            if self._is_new(candidate):
                self._confirm(candidate)

    def level_for(self, scale: float) -> Level:
        """The smallest level that is still sharp at this scale."""
        return next((each for each in self._levels[::-1] if scale_of(each[1]) > 1.4 * scale), self._levels[0])

    def closer_look(self, candidate: Detection) -> tuple[Detection, float] | None:
        """The best of a candidate's four turns, read again levelled and mirrored, and its log-odds."""
        if candidate.area <= 0:
            return None
        patch, to_patch = self._patch(candidate, 0)
        readings: list[tuple[Detection, float, float]] = []
        for blur in _BLURS:
            soft = _blurred(patch, blur)
            seen = [face for turns in range(4) for face in self._read(soft, to_patch, candidate, turns)]
            seen = [face for face in seen if face.plausible]
            readings += zip(seen, self._odds(seen).tolist(), repeat(blur))
            if candidate.size < _SEEN_AT_HALF_SIZE or any(face.score >= _CONFIDENT_SCORE for face in seen):
                break
        if not readings:
            return None
        best, odds, blur = max(
            readings,
            key=lambda each: (
                each[0].score + _SCORE_PER_ODDS_OF_A_TURN * each[1] - _TURNED_MARGIN * bool(each[0].turns)
            ),
        )
        patch, to_patch = self._patch(best, best.roll)
        patch, mirror = _blurred(patch, blur), np.array([[-1, 0, _PATCH - 1], [0, 1, 0]], float)
        landmarks = [face.landmarks for face in self._read(patch, to_patch, candidate)]
        mirrored = self._read(patch[:, ::-1], chain(to_patch, mirror), candidate)
        landmarks += [face.landmarks[[1, 0, 2, 4, 3]] for face in mirrored]
        if landmarks and (levelled := replace(best, landmarks=np.mean(landmarks, axis=0))).plausible:
            return levelled, (odds + self._odds([levelled]).item()) / 2
        return best, odds

    def _confirm(self, candidate: Detection) -> None:
        if not (seen := self.closer_look(candidate)):
            return
        face, odds = seen
        if _verified(face.score, odds) >= _CONFIDENT_SCORE:
            self.confident_turns.add(face.turns)
        # Where the two looks disagree on which way is up, the scan in the right turn finds the face again.
        if abs((face.roll - candidate.roll + 180) % 360 - 180) > _AGREEING_DEGREES:
            return
        if face.score < _CONFIDENT_SCORE or candidate.score >= _CANDIDATE_SCORE:
            face = replace(face, score=max(candidate.score, (candidate.score + face.score) / 2))
        face = replace(face, score=_verified(face.score, odds))
        if face.score >= (max(self.min_score, _TURNED_SCORE) if face.turns else self.min_score):
            self.faces.append(face)

    def _is_new(self, candidate: Detection) -> bool:
        return not any(_same(candidate, face) for face in self.faces)

    def _look(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        self._monitor.advance("detect", next(self._looks), None)
        return self.detector(rgb, min_score)

    def _odds(self, faces: list[Detection]) -> np.ndarray:
        """Above the usual. The verifier knows YuNet's mistakes, so any other detector has the last word."""
        if not (faces and isinstance(self.detector, YuNet | YuNetFile)):
            return np.zeros(len(faces))
        sources = ((face, *self.level_for(SIDE / face.size)) for face in faces)
        odds = face_odds([thumbnail(level, face.moved(to_level)) for face, level, to_level in sources])
        return odds - _USUAL_ODDS * smoothstep(np.array([face.frontality for face in faces]), 0.4, 0.7)

    def _patch(self, face: Detection, degrees: float) -> tuple[np.ndarray, np.ndarray]:
        to_patch = cv2.getRotationMatrix2D(face.centre.tolist(), degrees, _FACE_IN_PATCH / face.size)
        to_patch = chain(to_patch, shift(*((_PATCH - 1) / 2 - face.centre)))
        level, to_level = self.level_for(scale_of(to_patch))
        return to_uint8(warp(level, chain(invert(to_level), to_patch), (_PATCH, _PATCH))), to_patch

    def _read(
        self, patch: np.ndarray, to_patch: np.ndarray, like: Detection, turns: int = 0
    ) -> list[Detection]:
        """What the detector makes of the face `like` in a patch: one reading or none."""
        back = invert(chain(to_patch, quarter_turns(turns, _PATCH, _PATCH)))
        seen = (face.moved(back) for face in self._look(np.ascontiguousarray(np.rot90(patch, turns)), 0.3))
        return [face for face in seen if _same(face, like)][:1]


def _verified(score: float, odds: float) -> float:
    """The detector's score, moved by the verifier. A lower `min_score` can overrule a rejection."""
    if odds < 0:
        odds *= 1 - float(smoothstep(score, *_BEYOND_DOUBT))
    return float(np.clip(score + _SCORE_PER_ODDS * odds, score / 2, max(score, _MOST_VOUCHED)))


def _blurred(patch: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(patch, (0, 0), sigma) if sigma else patch


def _pyramid(pixels: np.ndarray, finest: float) -> list[Level]:
    """Each level is low-passed before it is halved, so grain and halftone dots fade and leave no moiré."""
    levels = [reduce(pixels, finest)]
    while max(levels[-1][0].shape[:2]) > _SMALLEST_LEVEL:
        level, to_level = levels[-1]
        levels.append((cv2.pyrDown(level), to_level / 2))
    return levels


def _tiles(level: np.ndarray, turns: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Overlapping tiles, turned, with the map to each. A face too big for the overlap fits the next level."""
    starts = (range(0, max(1, side - _TILE_OVERLAP), _TILE - _TILE_OVERLAP) for side in level.shape[:2])
    for top, left in product(*starts):
        tile = to_uint8(level[top : top + _TILE, left : left + _TILE])
        to_tile = chain(shift(-left, -top), quarter_turns(turns, tile.shape[1], tile.shape[0]))
        yield np.ascontiguousarray(np.rot90(tile, turns)), to_tile


def _same(one: Detection, other: Detection) -> bool:
    return one.overlap(other) > 0.6 and max(one.size, other.size) < 2 * min(one.size, other.size)


def _distinct(faces: list[Detection]) -> list[Detection]:
    """Of boxes that coincide or nest, such as an eye inside a face, the most confident."""
    kept: list[Detection] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(face.overlap(other) < 0.7 for other in kept):
            kept.append(face)
    return kept
