"""Undoing fading, print by print: a curve for each dye of a colour print, and levels for a toned one."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import cv2
import numpy as np
import torch

from ...core.console import Monitor
from ...core.devices import running_on
from ...core.tensors import require_finite
from ...media import Picture, to_uint8
from ...models.repair import FadingEstimator, apply_curves
from ...prints import Outline, find_prints, picture_in
from ..settings import Settings
from ..step import Change, Step
from . import tone
from .tiles import Bundled
from .tone import LEVELS, Levels, ramp

_SIDE = 3 * FadingEstimator.SIDE
_STRIP = 2**17

_VISIBLE, _PLAIN = 1.5, 9
"""Mean changes, as ΔE: below the first a print is left as it is, and above the second it needs the repair."""

_DOUBTFUL, _SURE = (1.5, 3.5), 4.2
"""Log-odds that a print is in colour. Between the first two, its curves take over from its levels."""

_KEPT = "Its cast was left, since it may be meant. If it is a faded colour print, use --tone colour."
_CAST_STAYS = "Little could be done about its colour cast. --tone neutral makes it grey."
_TOO_FAINT = "It has faded too far for all its contrast to come back."


@dataclass(frozen=True, slots=True)
class Correction:
    levels: Levels

    curves: np.ndarray
    """(3, 256)."""

    in_colour: float
    """From 0, for the levels alone, to 1, for the curves alone."""

    palest: float = 255
    """The picture's lightest pixels, in their darkest channel. What is paler is bare paper, with no dye."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(H, W, 3) float32, from 0 to 255."""
        if not self.in_colour:
            return self.levels(values)
        channels = cv2.split(values)
        dyes = list(map(tone.looked_up, self.curves, channels))
        if (bare := ((reduce(np.minimum, channels) - self.palest) / 10).clip(0, 1)).any():
            white = reduce(np.maximum, dyes)
            dyes = [dye + bare * (white - dye) for dye in dyes]
        curved = cv2.merge(dyes)
        if self.in_colour == 1:
            return curved
        return self.in_colour * curved + (1 - self.in_colour) * self.levels(values)


class Unfade(Step):
    name, takes_video = "fading", False

    def __init__(self, network: Bundled[FadingEstimator]) -> None:
        self.network = network

    def recipe(self, settings: Settings) -> Any:
        if self.name not in settings.repairs:
            return None
        return {"weights": self.network.sha256, "strength": settings.fading_strength, "tone": settings.tone}

    def needed(self, picture: Picture, settings: Settings) -> bool:
        samples = (sample_of(picture, outline) for outline in find_prints(picture.pixels))
        least = _VISIBLE if settings.tone in ("neutral", "colour") else _PLAIN
        return any(self.judge(sample, settings.tone)[1] > least for sample in samples)

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        pixels, notes, outlines = picture.pixels, [], find_prints(picture.pixels)
        for number, outline in enumerate(outlines, 1):
            correction, change, note = self.judge(sample_of(picture, outline), settings.tone)
            if settings.fading_strength and (change > _VISIBLE or settings.tone == "neutral"):
                pixels = pixels.copy() if pixels is picture.pixels else pixels
                inside = outline.grown(*[0.2] * 4).mask(pixels.shape)
                self._correct(pixels, inside, correction, settings.fading_strength, monitor)
            if note:
                notes.append(f"Print {number}: {note}" if len(outlines) > 1 else note)
        return Change(replace(picture, pixels=pixels), retoned=True, notes=tuple(notes))

    def judge(self, sample: np.ndarray, wanted: str) -> tuple[Correction, float, str]:
        """The correction, how much it changes, and what the user should know."""
        values, before = sample.astype(np.float32), tone.lab_of(sample)
        curves, faded, odds = self._estimate(sample, before)
        if tone.is_blank(sample):
            return Correction(Levels(LEVELS, np.full_like(LEVELS, wanted != "neutral")), curves, 0), 0, ""
        in_colour = ramp(odds, *_DOUBTFUL) if wanted == "auto" else float(wanted == "colour")
        in_colour *= not np.array_equal(sample[..., :2], sample[..., 1:])
        faded = faded if wanted == "auto" and in_colour else 1
        levels = tone.levels_for(sample, faded, wanted)
        curves = LEVELS + faded * (curves - LEVELS)
        if in_colour and faded:
            curves = tone.without_magenta(curves, tone.lab_of(Correction(levels, curves, 1)(values)), faded)
        hue = tone.cast_of(before)[1]
        # What may be a sepia or a tinted print is corrected only as far as it does not turn towards green.
        guarded = wanted == "auto" and odds < _SURE and tone.TONED_HUES[0] < hue < tone.TONED_HUES[1]
        palest = float(np.quantile(sample.min(2), 0.99))
        for share in np.linspace(in_colour, 0, 5).tolist():
            correction = Correction(levels, curves, share, palest)
            after = tone.lab_of(correction(values))
            if not (guarded and tone.cast_of(after)[1] > hue + 10):
                break
        change, note = float(np.linalg.norm(after - before, axis=1).mean()), ""
        if (in_colour or (wanted == "auto" and odds > 0.5)) and tone.has_cast(after, faded * in_colour > 0):
            note = _CAST_STAYS if faded * share == 1 else _KEPT
        elif change > _VISIBLE and np.ptp(after[:, 0]) < 55:
            note = _TOO_FAINT
        return correction, change, note

    def _estimate(self, sample: np.ndarray, lab: np.ndarray) -> tuple[np.ndarray, float, float]:
        """A colour print's curves; how surely it is faded, from 0 to 1; and the log-odds that it is one."""
        grids = np.array([sample[start::3, start::3] for start in range(3)])
        with running_on(self.network.device):
            outputs = self.network.network(self.network.tensor(np.vstack([grids, grids[:, :, ::-1]])))
            knots, logits = (each.mean(0).cpu() for each in outputs)
        require_finite(knots)
        inputs = knots[:3, :1] + (knots[:3, 1:2] - knots[:3, :1]) * torch.linspace(0, 1, 17)
        heights = apply_curves(knots[None, :3], inputs[None])[0]
        curves = np.array(
            list(map(tone.anchored, *(127.5 * (each.numpy() + 1) for each in (inputs, heights))))
        )
        faded, toned = logits.tolist()
        # An unfaded photo has a black in it somewhere, whatever its colours.
        black = float(np.quantile(np.maximum.reduce(cv2.split(sample)), 0.003))
        odds = tone.colour_odds(lab) - 0.44 * max(toned, -10) + 2 * ramp(faded, 4, 8) * ramp(black, 55, 70)
        return curves, max(ramp(faded, 2.5, 4.5), tone.magenta_in(lab)) * ramp(black, 38, 48), odds

    def _correct(
        self,
        pixels: np.ndarray,
        inside: np.ndarray,
        correction: Correction,
        strength: float,
        monitor: Monitor,
    ) -> None:
        """In place."""
        left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
        white, rows = np.iinfo(pixels.dtype).max, max(1, _STRIP // width)
        for start in range(top, top + height, rows):
            monitor.advance(self.name, start - top, height)
            strip = np.s_[start : start + rows, left : left + width]
            values = pixels[strip] / np.float32(scale := white // 255)
            new = cv2.addWeighted(correction(values), scale * strength, values, scale * (1 - strength), 0.5)
            cv2.copyTo(new.clip(0, white).astype(pixels.dtype), inside[strip].view(np.uint8), pixels[strip])


def sample_of(picture: Picture, outline: Outline) -> np.ndarray:
    """Of the picture inside any border. What is transparent does not count."""
    inner = picture_in(picture.pixels, outline)
    sample = to_uint8(inner.cut(picture.pixels, (_SIDE, _SIDE), cv2.INTER_NEAREST))
    if picture.alpha is not None:
        clear = inner.cut(picture.alpha, (_SIDE, _SIDE), cv2.INTER_NEAREST) == 0
        sample[clear] = np.resize(sample[~clear], (clear.sum(), 3))
    return sample
