"""The repairs as steps of the pipeline."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.console import UNHEARD, Monitor
from ...core.files import shipped
from ...media import Picture
from ...media.masks import read_mask
from ...models.repair import FadingEstimator, Filler, GrainNetworks, ScratchFinder
from ...prints import find_prints
from ..plan import result_size
from ..settings import Settings
from ..step import Change, Step
from . import fading, filling, grain, scratches
from .lines import feed_lines
from .tiles import Bundled

Area = tuple[slice, slice]


@dataclass(frozen=True, kw_only=True, slots=True)
class MarkedPicture(Picture):
    """A picture on its way from the step that finds marks to the one that fills them."""

    odds: tuple[tuple[Area, np.ndarray], ...]
    """For each print on it."""

    lines: np.ndarray


class FindMarks(Step):
    """Changes no pixel. It reads no masks and no sensitivity, so that a correction need not run it again."""

    # Each frame would get its own marks.
    name, takes_video = "scratches", False

    def __init__(self, finders: scratches.Finders) -> None:
        self.finders = finders

    def recipe(self, settings: Settings) -> Any:
        return "+".join(finder.sha256 for finder in self.finders) if self.name in settings.repairs else None

    def needed(self, picture: Picture, settings: Settings) -> bool:
        return scratches.looks_scratched(self.finders, picture.pixels) or bool(
            feed_lines(picture.pixels).any()
        )

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        pixels, advance = picture.pixels, partial(monitor.advance, self.name)
        areas = [_box(each.corners) for each in find_prints(pixels)]
        # What lies around a single print may be its own torn edge.
        areas = areas if len(areas) > 1 else [np.s_[:, :]]
        odds = tuple((area, scratches.log_odds(self.finders, pixels[area], advance)) for area in areas)
        return Change(
            MarkedPicture(
                pixels, picture.alpha, picture.grey, picture.metadata, odds=odds, lines=feed_lines(pixels)
            )
        )


def _box(corners: np.ndarray) -> Area:
    rows, columns = (slice(max(0, int(x.min())), int(x.max()) + 1) for x in (corners.imag, corners.real))
    return rows, columns


class FillMarks(Step):
    name, takes_video = "inpainting", False

    def __init__(self, network: Bundled[Filler]) -> None:
        self.network = network

    def recipe(self, settings: Settings) -> Any:
        found = "scratches" in settings.repairs
        if not (found or settings.scratch_mask):
            return None
        masks = {name: getattr(settings, name) for name in ("scratch_mask", "keep_mask")}
        recipe = {
            name: mask and read_mask(mask, settings.max_megapixels).digest for name, mask in masks.items()
        }
        return {"weights": self.network.sha256, "found": found and [settings.scratch_sensitivity]} | recipe

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        shape, notes = picture.pixels.shape[:2], list[str]()
        wanted, doubtful = np.zeros(shape, np.uint8), np.zeros(shape, bool)
        if isinstance(picture, MarkedPicture):
            for area, odds in picture.odds:
                marks, doubted = scratches.sort_marks(
                    odds, picture.pixels[area], settings.scratch_sensitivity
                )
                wanted[area], doubtful[area] = np.maximum(wanted[area], marks), doubtful[area] | doubted
            wanted[picture.lines] = filling.HOLE
            if picture.alpha is not None:
                wanted[picture.alpha == 0], doubtful[picture.alpha == 0] = 0, False
        for given, kind in ((settings.scratch_mask, filling.HOLE), (settings.keep_mask, 0)):
            if given:
                mask = read_mask(given, settings.max_megapixels)
                if kind:
                    mask.check_fillable()
                painted = mask.at(picture.size, result_size(picture.size, settings))
                wanted[painted], doubtful[painted] = kind, False
                notes += mask.notes
        pixels = picture.pixels
        if wanted.any():
            pixels = filling.fill(self.network, pixels, wanted, partial(monitor.advance, self.name))
        filled = Picture(pixels, picture.alpha, picture.grey, picture.metadata)
        return Change(filled, wanted > 0, doubtful & (wanted == 0), notes=tuple(notes))


class Repairs:
    """The networks of a folder, each read when it is first needed. Threads may share them."""

    def __init__(self, folder: str | Path | None = None, device: str = "cpu") -> None:
        folder = shipped("weights") / "repair" if folder is None else Path(folder).expanduser()
        finders = folder / "scratches.safetensors", *sorted(folder.glob("scratches-*.safetensors"))
        self.finders = [Bundled(ScratchFinder, path, device) for path in finders]
        self.filler = Bundled(Filler, folder / "inpainting.safetensors", device)
        self.fading = Bundled(FadingEstimator, folder / "fading.safetensors", device)
        self.grain = Bundled(GrainNetworks, folder / "grain.safetensors", device)

    @property
    def steps(self) -> tuple[Step, ...]:
        """Marks go first, or they would pass for a print's whites. Grain goes last: curves raise it."""
        return (
            FindMarks(self.finders),
            FillMarks(self.filler),
            fading.Unfade(self.fading),
            grain.Denoise(self.grain),
        )

    def enlarge(self, pixels: np.ndarray, size: tuple[int, int], monitor: Monitor = UNHEARD) -> np.ndarray:
        """A new array of (width, height), from the pixels that the grain step gave."""
        return grain.enlarge(self.grain, pixels, size, monitor)
