"""Undoing fading, print by print: a curve for each dye of a colour print, and levels for a toned one."""

from dataclasses import dataclass, replace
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

_CAST = 14

_KEPT = "Its tone was kept, as of a sepia or tinted print. If it is a colour print, use --tone colour."
_CAST_STAYS = "Little could be done about its colour cast. --tone neutral makes it grey."
_TOO_FAINT = "It has faded too far for all its contrast to come back."


@dataclass(frozen=True, slots=True)
class Correction:
    levels: Levels

    curves: np.ndarray
    """(3, 256)."""

    in_colour: float
    """From 0, for the levels alone, to 1, for the curves alone."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(H, W, 3) float32, from 0 to 255."""
        if not self.in_colour:
            return self.levels(values)
        curved = cv2.merge(list(map(tone.looked_up, self.curves, cv2.split(values))))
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
        levels, before = tone.levels_for(sample, wanted == "neutral", wanted == "auto"), tone.lab_of(sample)
        curves, faded, in_colour = self._estimate(sample, before)
        if wanted != "auto":
            faded, in_colour = 1, wanted == "colour"
        if np.array_equal(sample[..., :2], sample[..., 1:]):
            in_colour = 0
        elif in_colour and faded < 1:
            # What is not surely toned, and not faded if in colour, is a muted colour photo.
            levels = Levels(LEVELS + faded * (levels.brightness - LEVELS), 1 + faded * (levels.colour - 1))
        correction = Correction(levels, LEVELS + faded * (curves - LEVELS), in_colour)
        if tone.is_blank(sample):
            return Correction(Levels(LEVELS, np.full_like(LEVELS, wanted != "neutral")), curves, 0), 0, ""
        after = tone.lab_of(correction(sample.astype(np.float32)).clip(0, 255))
        change = float(np.linalg.norm(after - before, axis=1).mean())
        cast = tone.cast_of(after[after[:, 0] >= np.quantile(after[:, 0], 0.9)])[0] > _CAST
        if wanted == "auto" and cast and 0 < in_colour < 1:
            return correction, change, _KEPT
        if cast and in_colour == 1 and faded:
            return correction, change, _CAST_STAYS
        return correction, change, _TOO_FAINT if change > _VISIBLE and np.ptp(after[:, 0]) < 55 else ""

    def _estimate(self, sample: np.ndarray, lab: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The curves of a colour print; and, from 0 to 1, how surely it is faded and how surely in colour."""
        grids = [sample[start::3, start::3] for start in range(3)]
        with running_on(self.network.device):
            outputs = self.network.network(self.network.tensor(np.stack([*grids, *np.flip(grids, 2)])))
            knots, logits = (each.mean(0).cpu() for each in outputs)
        require_finite(knots)
        inputs = knots[:3, :1] + (knots[:3, 1:2] - knots[:3, :1]) * torch.linspace(0, 1, 17)
        points = (
            127.5 * (each.numpy() + 1) for each in (inputs, apply_curves(knots[None, :3], inputs[None])[0])
        )
        faded, toned = logits.tolist()
        black = np.quantile(np.maximum.reduce(cv2.split(sample)), 0.003)
        in_colour = 3.2 * np.log(tone.colourfulness(lab) + 0.3) - 0.44 * toned - 4.7
        sure = ramp(faded, 0, 3) * ramp(black, 40, 58)
        return np.array(list(map(tone.anchored, *points))), sure, ramp(in_colour, 1, 3.4)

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
