"""A step changes the whole photo before faces are sought in it, and says what it changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.console import Monitor
from ..media import Picture
from .settings import Settings


@dataclass(frozen=True, slots=True)
class Change:
    """What a step made of a picture. Masks are (H, W) bool, or None for nowhere."""

    picture: Picture
    """Of the same size and depth."""

    filled: np.ndarray | None = None
    """The pixels that it made up."""

    doubtful: np.ndarray | None = None
    """What may be damage, and was left as it is."""

    retoned: bool = False
    """It changed brightness or colour on purpose."""

    notes: tuple[str, ...] = ()
    """Sentences for the user."""


class Step:
    """Give it a `name`, and either a call or `apply`."""

    name: str
    takes_video = True

    def recipe(self, settings: Settings) -> Any:
        """A JSON value that decides its result, besides the picture. None if `settings` leave it off."""
        return True

    def needed(self, picture: Picture, settings: Settings) -> bool:
        """Whether the picture looks as if it needs the repair of this name. It must be quick."""
        return False

    def __call__(self, picture: Picture, settings: Settings) -> tuple[Picture, np.ndarray | None]:
        """The short form: the new picture, and the pixels that it made up."""
        raise NotImplementedError

    def apply(self, picture: Picture, settings: Settings, monitor: Monitor) -> Change:
        """The full form. A long step calls `monitor.advance` as it goes, which is where it can be stopped."""
        return Change(*self(picture, settings))
