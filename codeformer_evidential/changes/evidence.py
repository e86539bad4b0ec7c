"""Where two planes differ by more than the tool's own tone, sharpening, smoothing and grain explain.

At each octave, the result's detail is predicted from the original's by the filter and the regional gain that
fit best. What is left over is held against what the same tool leaves over elsewhere in the same picture.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ..media.picture import resize
from .tone import robust_fit, spread_over

_BAND = 1.2, 3.5
"""The two blurs, in pixels, between which detail is compared. Finer detail is mostly grain."""

_GAINS, _REGIONAL = (0.9, 1.5), (0.55, 4.0)
"""How far contrast may stray from that of its region, and a region's from the picture's."""

_ABOVE_USUAL, _OF_DETAIL, _VISIBLE = 4.4, 0.17, 1.2
"""A change must exceed the sum of: this times the usual leftover, this share of the detail, this energy."""

_SPREAD = 3
"""A tool's leftovers spread no wider about their median. Where they do, changes are among them."""

_FAINT = 0.45
"""The score down to which a change is followed outwards."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """Maps at half the size of the planes."""

    changed: np.ndarray
    """uint8: 1 over each change."""

    lost: np.ndarray
    """Over the changes, from -1 where only the result has detail to 1 where only the original has."""


def weigh(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> Evidence:
    """`before` already has the tones of `after`. Only the pixels that `known` marks count."""
    after, octaves, caution = bridged(before, after, known), list[Evidence](), 1
    while not octaves or np.count_nonzero(known) > 6000:
        if _only_sharper(before, after, known):
            half = cv2.pyrDown(before)
            found = Evidence(np.zeros_like(half, np.uint8), np.zeros_like(half))
        else:
            # Coarser octaves hold the lighting too, which a tool may even out.
            found, caution = _octave(before, after, known, caution), 2
        octaves.append(found)
        before, after, known = cv2.pyrDown(before), cv2.pyrDown(after), np.ascontiguousarray(known[::2, ::2])
        after = bridged(before, after, 1 - grown(found.changed, 1))
    total = octaves.pop()
    for finer in reversed(octaves):
        changed, lost = (resize(each, finer.lost.shape[::-1]) for each in (total.changed, total.lost))
        total = Evidence(changed | finer.changed, cv2.copyTo(finer.lost, finer.changed, lost))
    return total


def beyond_colour(before: np.ndarray, after: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """The patches of `changed` whose detail in the plane `after` is no mix of the channels of `before`.

    A red beside a blue of the same brightness becomes an edge when a tool weighs colours in another way.
    """
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(changed)
    kept = np.zeros(count, np.uint8)
    for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        at = np.s_[max(0, top - 9) : top + height + 9, max(0, left - 9) : left + width + 9]
        planes = np.dstack([before[at], after[at]])
        bands = (blurred(planes, _BAND[0]) - blurred(planes, _BAND[1]))[labels[at] == label]
        x, y = bands[:, :3], bands[:, 3]
        rest = y - x @ np.linalg.solve(x.T @ x + 0.3 * len(y) * np.eye(3), x.T @ y)
        kept[label] = rest @ rest > 0.2 * (y @ y) or y @ y < 0.6 * np.square(x.mean(-1)).sum()
    return kept[np.asarray(labels, np.int32)]


def bridged(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`after`, with `before` wherever it is not `known`, at the brightness of the surroundings."""
    if known.all():
        return after
    weight = known.astype(np.float32)
    total, count = (blurred(cv2.pyrDown(cv2.pyrDown(x)), 1) for x in ((after - before) * weight, weight))
    return cv2.copyTo(after, known, before + cv2.resize(total / (count + 1e-3), after.shape[::-1]))


def blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma)


def grown(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask, disc(radius))


def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def seeded(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """uint8: the patches of `mask` that hold one of `seeds`. Both are bool."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    chosen = np.zeros(count, np.uint8)
    chosen[labels[seeds & mask]] = 1
    return chosen[np.asarray(labels, np.int32)]


def _only_sharper(before: np.ndarray, after: np.ndarray, known: np.ndarray) -> bool:
    """Whether the original is too soft to have this octave, and the tool has drawn edges in it all over."""
    at, edges = spread_over(known), []
    for plane, sigmas in (before, _BAND), (after, _BAND), (before, (_BAND[1], 3 * _BAND[1])):
        energy = np.square(np.subtract(*(blurred(plane, sigma)[at] for sigma in sigmas)))
        # Of grain alone, the 90th percentile is six times the median.
        edges.append(np.quantile(energy, 0.9) - 4 * np.median(energy) if energy.size else 0)
    own, drawn, coarser = edges
    return bool(own < 0.5 * coarser and drawn > 2 * own + 4)


def _octave(before: np.ndarray, after: np.ndarray, known: np.ndarray, caution: float) -> Evidence:
    y = blurred(after, _BAND[0]) - blurred(after, _BAND[1])
    x, finest = _filtered(before, y, known)
    xx, yy, xy = _local(x * x), _local(y * y), _local(x * y)
    del x, y
    inside = cv2.erode(np.ascontiguousarray(known[::2, ::2]), disc(1), borderValue=0)
    regional = _regional_gain(xx, yy, xy, inside)
    # More local contrast lifts a region's texture, and leaves its strong edges as they were.
    gain = np.clip(xy / (xx + 1e-3), _GAINS[0] * np.minimum(regional, 1), _GAINS[1] * regional)
    left = np.maximum(yy - 2 * gain * xy + gain * gain * xx, 0) * inside
    xx *= regional * regional
    # A denoiser takes most where the finest detail is strong.
    detail = xx + 0.4 * finest * regional * regional
    score = left / (
        caution
        * (_ABOVE_USUAL * _usual(left, detail, inside) + _OF_DETAIL * (xx + yy + 0.05 * finest) + _VISIBLE)
    )
    # The blurs spread a strong change far beyond its outline.
    core = left > 0.06 * cv2.dilate(left, np.ones((9, 9), np.uint8))
    return Evidence(seeded((score > _FAINT) & core, score > 1), (xx - yy) / (xx + yy + 1))


def _local(product: np.ndarray) -> np.ndarray:
    return blurred(cv2.pyrDown(product), 1.2)


def _filtered(before: np.ndarray, band: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mix of `before`'s bands that is most like `band`, and the local energy of its finest."""
    at, sigmas = spread_over(known), (_BAND[0], 2, _BAND[1], 8)
    # Where the result is smooth, damage that was taken out would pull the weights towards nothing.
    lively = np.abs(band[at]) >= np.median(np.abs(band[at]))
    at = at[0][lively], at[1][lively]
    terms = -np.diff([before[at], *(blurred(before, sigma)[at] for sigma in sigmas)], axis=0).T
    weights = robust_fit(terms, band[at], np.array([0, 1, 1, 0.0]), 0.5 + 0.1 * np.abs(terms[:, :3]).sum(-1))
    finest = _local(np.square(before - blurred(before, _BAND[0])))
    # Each blur is made again, since a large scan's would not all fit in memory.
    mix = before * np.float32(weights[0])
    for sigma, weight in zip(sigmas, np.diff(weights, append=0), strict=True):
        cv2.scaleAdd(blurred(before, sigma), weight, mix, mix)
    return mix, finest


def _regional_gain(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The ratio of contrasts over some 50 pixels, where the two pictures show the same shapes."""
    alike = inside * np.square(np.square(np.maximum(xy, 0)) / (xx * yy + 0.1))
    ratio = np.log((yy + 0.3) / (xx + 0.3)) / 2
    total, count = (blurred(cv2.pyrDown(cv2.pyrDown(each)), 3) for each in (alike * ratio, alike))
    return cv2.resize(np.clip(np.exp(total / (count + 0.03)), *_REGIONAL), xx.shape[::-1])


def _usual(left: np.ndarray, detail: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """What is left over in four fifths of the places that have as much detail."""
    at = spread_over(inside)
    if len(at[0]) < 8:
        return np.zeros_like(left)
    sampled, energies = left[at], detail[at]
    bins = np.array_split(np.argsort(energies), 8)
    centres = np.array([np.median(energies[each]) for each in bins])
    quantiles = (np.quantile(sampled[each], [0.5, 0.8]) for each in bins)
    usual = np.maximum.accumulate([min(high, _SPREAD * middle + 0.5) for middle, high in quantiles])
    # A tool that redraws every edge must not hide behind its own habits.
    usual = np.minimum(usual, 4 * usual[2] + 1 + 0.15 * centres)
    return np.interp(detail, centres, usual).astype(np.float32)
