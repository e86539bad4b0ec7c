"""A step changes the whole photo before faces are sought in it, and says what it changed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.console import Monitor
from ..core.errors import RestorationError
from ..media import Picture
from .plan import Plan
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


def stepped(plan: Plan, steps: Iterable[Step], monitor: Monitor) -> Plan:
    """With the picture that the steps make, and the record of what they changed."""
    for step in steps:
        before = plan.picture.pixels
        with monitor.stage(step.name):
            change = step.apply(plan.picture, plan.settings, monitor)
        picture = change.picture
        if (picture.pixels.shape, picture.pixels.dtype) != (before.shape, before.dtype):
            raise RestorationError(f"The step {step.name} changed the picture's size or depth.")
        if plan.protected is not None and picture.pixels is not before:
            picture = replace(picture, pixels=np.where(plan.protected[..., None], before, picture.pixels))
        changed = picture.pixels is not before and not np.array_equal(picture.pixels, before)
        plan = replace(
            plan,
            picture=picture,
            invented=_joined(plan.invented, change.filled, plan.protected),
            doubted=_joined(plan.doubted, change.doubtful, plan.protected),
            repairs=plan.repairs + (step.name,) * changed,
            retoned=plan.retoned or (changed and change.retoned),
            notes=plan.notes + change.notes,
        )
    return plan


def _joined(
    old: np.ndarray | None, new: np.ndarray | None, protected: np.ndarray | None
) -> np.ndarray | None:
    if new is None:
        return old
    new = np.asarray(new, bool) if protected is None else np.asarray(new, bool) & ~protected
    return new if old is None else old | new
