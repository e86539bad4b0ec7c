"""All that a visitor has chosen. The page owns it, and sends it whole with every question.

The pictures, the command and the downloads are each a function of it, so they cannot disagree.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ..faces import Detection
from ..restore.results import Layer
from ..restore.settings import Box, Settings

EXAMPLES = {
    "grace-hopper.jpg": "Grace Hopper (US Navy)",
    "eileen-collins-sepia.jpg": "Eileen Collins (NASA)",
    "worn-print.jpg": "A faded and cracked print (NASA)",
}

_SAME_FACE = 0.5
_Share = Annotated[float, Field(ge=-10, le=10)]
_Pixel = Annotated[int, Field(ge=0, le=2**20)]


class Upload(BaseModel, frozen=True):
    entry: str
    name: str
    """As the visitor called it: any text at all."""

    drop: str = ""
    """The same for files that were added together. Empty for sidecars that came with no picture."""

    preview: str = ""
    """Of a print that was cut from a scan: a small JPEG, in base64."""

    @property
    def is_example(self) -> bool:
        return self.entry == self.name in EXAMPLES


class Stroke(BaseModel, frozen=True):
    """A line of the brush, a decision on doubtful marks, or the clearing of all before it."""

    tool: Literal["scratch_mask", "keep_mask", "protect_mask", "eraser", "clear"]
    width: Annotated[float, Field(ge=0, le=1)] = 0
    """As a share of the photo's width."""

    points: tuple[tuple[_Share, _Share], ...] = ()
    """As shares of its width and height."""

    outlines: tuple[Annotated[tuple[tuple[_Pixel, _Pixel], ...], Field(min_length=1)], ...] = ()
    """Of the marks, and of the holes in them."""


class Edits(BaseModel, frozen=True):
    """What belongs to one photo. A face is known by its box, because its number changes with the search."""

    ticks: tuple[tuple[Box, bool], ...] = ()
    """Each click on a face's checkbox, in order."""

    strokes: tuple[Stroke, ...] = ()
    beside: tuple[Upload, ...] = ()
    """What came with the photo: its sidecars, and its recipe with the masks."""

    alternatives_of: Box | None = None
    codes_of: Box | None = None

    def skipped(self, found: Sequence[Detection], own: Settings) -> list[int]:
        """Until a face is clicked, its recipe's settings decide."""
        ticked = {n: n in (own.chosen or [n]) and n not in own.skipped for n in range(len(found))}
        clicked = {number_at(box, found): on for box, on in self.ticks}
        return [number for number, on in ticked.items() if not clicked.get(number, on)]


class State(BaseModel, frozen=True):
    tab: Literal["photo", "album", "audit"] = "photo"
    controls: dict[str, Any] = {}
    """As the settings panel holds them, unchecked."""

    photo: Upload | None = None
    edits: Edits = Edits()
    album: tuple[Upload, ...] = ()
    before: Upload | None = None
    after: Upload | None = None

    view: Literal["compare", "heatmap", "brush", "codes"] = "compare"
    layer: Layer = "risk"
    opacity: Annotated[float, Field(ge=0, le=1)] = 0.75
    zoomed: bool = False


def number_at(box: Box | None, found: Sequence[Detection]) -> int | None:
    """The face that is where `box` was, if there still is one."""
    if box is None or not found:
        return None
    earlier = Detection.upright_in(box)
    shares = [
        earlier.overlap(face) * min(earlier.area, face.area) / max(earlier.area, face.area) for face in found
    ]
    return shares.index(max(shares)) if max(shares) > _SAME_FACE else None
