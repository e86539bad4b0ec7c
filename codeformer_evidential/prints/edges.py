"""From a piece's rough outline to the edges of its paper, without its shadow."""

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from .ground import Ground, largest
from .outline import Outline

_PARTS = 24
"""An edge is looked for in this many parts of each side."""

_ALONG = (np.arange(_PARTS) + 0.5) / _PARTS * 0.94 - 0.47

_SHADOW = 0.012
"""The widest shadow, as a share of the scan's longer side."""


@dataclass(frozen=True, slots=True)
class Bed:
    pixels: np.ndarray
    ground: Ground

    factor: int
    """How many times smaller the ground's map is than the pixels."""

    @property
    def step(self) -> float:
        """Edges are read at this spacing, at which a paper's is sharp and a shadow's is not."""
        return max(1, max(self.pixels.shape) / 3000)


def fit_edges(bed: Bed, rough: Outline, taken: np.ndarray) -> tuple[Outline, np.ndarray]:
    """The paper, and how much of each of its sides is a straight edge. `taken` is other prints' ground."""
    shorter = min(rough.width, rough.height)
    near, slack = 0.004 * max(bed.pixels.shape), 0.7 * bed.step + shorter / 400
    sides = [rough.turned(quarters) for quarters in range(4)]
    found = np.array([_crossings(bed, side, taken, (near, near + 0.25 * shorter)) for side in sides])
    # The crossings vote for one angle, and for two lines on each side.
    slopes = np.radians(np.arange(-1.5, 1.51, 0.04))
    offsets = found + slopes[:, None, None, None] * np.array([side.width * _ALONG for side in sides])[:, None]
    votes = np.nan_to_num(np.exp(-(((offsets[..., None] - offsets[..., None, :]) / slack) ** 2) / 2)).sum(-1)
    best = (votes.max(-1) ** 2).sum((1, 2)).argmax()
    lines, support = np.zeros((2, 4, 2))
    for at in np.ndindex(4, 2):
        own = offsets[best][at]
        agreeing = own[np.abs(own - own[votes[best][at].argmax()]) < 2.5 * slack]
        if len(agreeing) > 3:
            lines[at] = max(agreeing.mean(), np.quantile(agreeing, 0.85) - bed.step / 2)
            support[at] = len(agreeing) / max(
                _PARTS / 2, np.isfinite(found[at[0], 0]).sum(), np.isfinite(own).sum()
            )
    # A border of the lid's own white shows only as a faint line, some way out.
    border = (lines[:, 1] - lines[:, 0]) * (support[:, 1] > 0.55)
    # Unlike a page's edge or a ruled line, it is as far out on another side.
    matched = (np.abs(border - border[:, None]) < 0.3 * border).sum(0) > 1
    farther = (border > 0) & (matched | (support[:, 0] < 0.55))
    paper = replace(rough, angle=rough.angle + float(np.degrees(slopes[best])))
    paper = paper.grown(*np.where(farther, lines[:, 1], lines[:, 0]))
    paper = paper.grown(*(_deckle(bed, paper.turned(side)) for side in range(4)))
    return _with_whole_border(bed, paper), support.max(1)


def _deckle(bed: Bed, side: Outline) -> float:
    """How far the tips of a wavy edge reach beyond the outline's top."""
    rows = int(0.005 * max(bed.pixels.shape) / bed.step) + 1
    view = _strip(bed, side, rows, rows).cut(bed.pixels, (int(side.width / bed.step), 2 * rows))[..., 1]
    view = view * np.float32(255 / np.iinfo(view.dtype).max)
    waves = np.quantile(np.abs(cv2.blur(view, (3, 1)) - cv2.blur(view, (3 * rows, 1))), 0.8, axis=1)
    # Plain ground lies outside the waves, and a plain border inside them.
    plain = max(waves[0], waves[-1], 0.3)
    wavy = np.flatnonzero(waves > max(1.6 * plain, waves.max() / 3.3))
    deckled = len(wavy) > 2 and waves.max() > max(3 * plain, 0.15 * np.ptp(view.mean(1)))
    return max(0, rows - wavy[0] - 0.5) * bed.step if deckled else 0


def _with_whole_border(bed: Bed, paper: Outline) -> Outline:
    """A border is as wide all round, though on some sides it may not show against the lid."""
    rim, depth = (int(share * max(bed.pixels.shape) / bed.step) + 1 for share in (0.002, 0.04))
    views = np.array([_across(bed, paper.turned(side), depth, depth) for side in range(4)])
    colours = np.median(views[:, depth + rim : depth + 2 * rim], (1, 2))
    colour = colours[colours.sum(1).argmax()]
    apart = np.quantile(largest(views - colour), 0.7, axis=2)
    bare = apart < 2 * bed.ground.tolerance + 3
    _, _, second, first = np.sort(bare[:, depth + rim :].argmin(1))
    if second <= max(1.5 * rim, 0.8 * first) or colour.mean() < -25:
        return paper
    lacking = np.median(apart[:, depth : depth + second], 1) > 25
    room = bare[:, depth - second : depth].mean(1) > 0.6
    return paper.grown(*((second + rim) * bed.step * (lacking & room)))


def _strip(bed: Bed, side: Outline, above: int, below: int) -> Outline:
    ends = -0.03 * side.width
    return side.grown(above * bed.step, ends, below * bed.step - side.height, ends)


def _across(bed: Bed, side: Outline, above: int, below: int) -> np.ndarray:
    """(above + below, _PARTS, 3): the scan less the ground, in steps across the outline's top."""
    strip, rows = _strip(bed, side, above, below), above + below
    view = np.sort(strip.cut(bed.pixels, (16 * _PARTS, rows)).reshape(rows, _PARTS, 16, 3), 2)
    view = view * np.float32(255 / np.iinfo(view.dtype).max)
    view = view[:, :, 3:-3].mean(2)  # Without dust.
    ground = strip.scaled(1 / bed.factor).cut(bed.ground.colour, (_PARTS, rows))
    # Scaled so that a shadow is grey on a ground of any colour.
    view = (view - ground) * ((ground[0, 0].mean() + 20) / (ground[0, 0] + 20))
    points = strip.points((_PARTS, rows))
    height, width = bed.pixels.shape[:2]
    view[(points.real < 0) | (points.imag < 0) | (points.real > width) | (points.imag > height)] = 0
    return view


def _crossings(bed: Bed, side: Outline, taken: np.ndarray, reaches: tuple[float, float]) -> np.ndarray:
    """(2, _PARTS): how far above the outline's top the paper begins, looking in from either reach."""
    shadow = int(_SHADOW * max(bed.pixels.shape) / bed.step) + 4
    above = int(reaches[1] / bed.step) + 3
    view = _across(bed, side, above, 2 * shadow)
    closed = _strip(bed, side, above, 0).scaled(1 / bed.factor).cut(taken, (_PARTS, above), cv2.INTER_NEAREST)
    tolerance = max(bed.ground.tolerance, 5 * float(np.median(largest(view[2:above] - view[: above - 2]))))
    deepest = -0.47 * float(bed.ground.colour[::50, ::50].mean())
    found = np.full((2, _PARTS), np.nan)
    # Where a neighbour is very close, its edge could pass for this one's.
    clear = np.flatnonzero(~closed[-int(1.5 * reaches[0] / bed.step) :].any(0))
    for which, part in product(range(2), clear if len(clear) > _PARTS / 4 else np.arange(_PARTS)):
        start = np.flatnonzero(closed[:, part]).max(initial=above - int(reaches[which] / bed.step))
        found[which, part] = above - start - _paper_start(view[start:, part], tolerance, shadow, deepest)
    return found * bed.step


def _paper_start(profile: np.ndarray, tolerance: float, shadow: int, deepest: float) -> float:
    """`profile` is (N, 3), less the ground. A shadow only darkens, and does so softly."""
    padded = profile[np.arange(-3, len(profile) + 3).clip(0, len(profile) - 1)]
    slope = padded[2:] - padded[:-2]
    steep, bend = largest(slope[2:-2]), largest(slope[2:-2] - (slope[:-4] + slope[4:]) / 2)
    # A JPEG rings for some way before a strong edge.
    ringing = 0.04 * cv2.dilate(steep[:, None], np.ones((10, 1)), anchor=(0, 0))[:, 0]
    least, apart = np.maximum(tolerance, ringing), largest(profile)
    sharp = (bend > 0.8 * least) & (bend > 0.6 * steep) & (steep > 0.6 * bend)
    sharp[1:-1] &= (steep[1:-1] >= steep[:-2]) & (steep[1:-1] >= steep[2:])
    # It may start on a neighbour's last pixels.
    left = np.minimum.accumulate(apart) < max(25, apart[0] / 2)
    first = (
        int((left[:-1] & (apart[1:] >= apart[:-1])).argmax())
        if not deepest - 20 < profile[0].mean() < 25
        else 0
    )
    begun = first + np.flatnonzero((sharp | ((apart > least) & (steep > least / 3)))[first:])
    if not len(begun):
        return np.nan
    tolerance = least[begun[0]]
    ahead = profile[begun[0] : begun[0] + shadow]
    level = ahead.mean(1)
    darkest = np.minimum.accumulate(level)
    risen = (level > tolerance) | (level - darkest > tolerance / 2 - darkest / 3)
    ended = risen | (largest(ahead - level[:, None]) > 1.5 * tolerance - level / 20)
    end = int(ended.argmax()) if ended.any() else len(level) - 1
    window = np.arange(begun[0], min(len(steep), begun[0] + end + 3))
    edges = window[sharp[window]]
    # The foot of a narrow shadow can look sharp too, but it is not followed by flat paper.
    sure = [at for at in edges if steep[at + 3 : at + 7].max(initial=0) < 0.15 * steep[at]]
    sure += list(edges[steep[edges] > 4 * steep[(edges - 2).clip(0)] + tolerance])
    if risen[end] and darkest[end] > deepest:
        # White paper begins where the shadow ends: at once, or at the tips of a deckled edge.
        rise = window[np.flatnonzero(level[: end + 1] < darkest[end] + tolerance / 2)[-1] :]
        steepest = rise[slope[2:-2][rise].sum(1).argmax()]
        at = min([*(at for at in sure if at < steepest - 4), steepest if steepest < rise[0] + 3 else rise[0]])
    else:
        at = min([*sure, *edges[bend[edges] > 0.35 * bend[window].max()], window[steep[window].argmax()]])
    return at + 0.5 if steep[window].max() > 0.7 * tolerance else np.nan
