"""The repairs as steps of the pipeline."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic

import numpy as np

from ...core.errors import InputError
from ...core.files import sha256_of, shipped
from ...media import Picture
from ...models.repair import FadingEstimator, GrainNetworks, Inpainter, Network, ScratchFinder
from ..pipeline import Step
from ..plan import read_mask
from ..settings import HeldMask, Settings
from . import fading, grain, scratches
from .tiles import Bundled


@dataclass(frozen=True, kw_only=True, slots=True)
class MarkedPicture(Picture):
    """A picture on its way from the step that finds marks to the one that fills them."""

    marks: np.ndarray


class _Repair(Step, Generic[Network]):
    # Each frame would get its own curves, marks and noise levels.
    takes_video = False

    def __init__(self, name: str, network: Bundled[Network]) -> None:
        self.name, self.network = name, network

    def recipe(self, settings: Settings) -> Any:
        return self.network.sha256 if self.name in settings.repairs else None


class Retouch(_Repair[Network]):
    """Changes every pixel, and invents none."""

    def __init__(
        self,
        name: str,
        network: Bundled[Network],
        change: Callable[[Bundled[Network], np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(name, network)
        self.change = change

    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, None]:
        return replace(picture, pixels=self.change(self.network, picture.pixels)), None


class FindMarks(_Repair[ScratchFinder]):
    """Changes no pixel. It ignores the user's masks, so that a brush stroke need not run it again."""

    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, None]:
        marks = scratches.find(self.network, picture.pixels)
        if picture.alpha is not None:
            marks &= picture.alpha > 0
        return MarkedPicture(picture.pixels, picture.alpha, picture.grey, picture.metadata, marks=marks), None


class FillMarks(_Repair[Inpainter]):
    def recipe(self, settings: Settings) -> Any:
        found = "scratches" in settings.repairs
        if not (found or settings.scratch_mask):
            return None
        masks = {name: _digest(getattr(settings, name)) for name in ("scratch_mask", "keep_mask")}
        return {"weights": self.network.sha256, "found": found} | masks

    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, np.ndarray]:
        wanted = np.zeros(picture.pixels.shape[:2], np.uint8)
        if isinstance(picture, MarkedPicture):
            wanted[picture.marks] = scratches.MARK
        for path, kind in ((settings.scratch_mask, scratches.HOLE), (settings.keep_mask, 0)):
            if path:
                wanted[read_mask(path, picture, settings)] = kind
        if settings.scratch_mask and wanted.all():
            raise InputError(
                f"The mask {settings.scratch_mask} is white all over, which leaves nothing to fill it from."
            )
        pixels = scratches.fill(self.network, picture.pixels, wanted) if wanted.any() else picture.pixels
        return Picture(pixels, picture.alpha, picture.grey, picture.metadata), wanted > 0


def _digest(path: str) -> str:
    if isinstance(path, HeldMask):
        return str(path)
    try:
        return path and f"sha256:{sha256_of(Path(path))}"
    except OSError as error:
        raise InputError(f"Cannot read the mask {path}: {error.strerror}.") from error


class Repairs:
    """The networks of a folder, each read when it is first needed. Threads may share them."""

    def __init__(self, folder: str | Path | None = None, device: str = "cpu") -> None:
        folder = shipped("weights") / "repair" if folder is None else Path(folder).expanduser()
        self.finder = Bundled(ScratchFinder, folder / "scratches.safetensors", device)
        self.inpainter = Bundled(Inpainter, folder / "inpainting.safetensors", device)
        self.fading = Bundled(FadingEstimator, folder / "fading.safetensors", device)
        self.grain = Bundled(GrainNetworks, folder / "grain.safetensors", device)

    @property
    def steps(self) -> tuple[Step, ...]:
        """Marks go first, or they would pass for a print's whites. Grain goes last: curves raise it."""
        return (
            FindMarks("scratches", self.finder),
            FillMarks("inpainting", self.inpainter),
            Retouch("fading", self.fading, fading.unfade),
            Retouch("grain", self.grain, grain.denoise),
        )

    def enlarge(self, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """A new array of (width, height), from the pixels that the grain step gave."""
        return grain.enlarge(self.grain, pixels, size)

    def needs(self, picture: Picture, done: Collection[str] = ()) -> tuple[str, ...]:
        """The repairs, but those `done`, that a photo looks as if it needs. It reads only a sample."""
        looks = {
            "fading": partial(fading.looks_faded, self.fading),
            "scratches": partial(scratches.looks_scratched, self.finder),
            "grain": partial(grain.looks_grainy, self.grain),
        }
        return tuple(name for name, look in looks.items() if name not in done and look(picture.pixels))
