"""What a folder job tells its caller."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True, slots=True)
class Outcome:
    """What became of one input."""

    input: str
    status: Literal["restored", "no_faces", "failed", "skipped", "planned"]
    """`skipped`: an earlier run's result still holds. `planned`: a dry run would restore it."""

    result: str | None = None
    """The final picture, relative to the output folder."""

    error: str | None = None
    faces: int = 0

    untouched: int = 0
    """How many of the faces were left as they are."""

    doubtful: tuple[int, ...] = ()
    """The numbers of the restored faces that are largely a guess."""

    notes: tuple[str, ...] = ()
    """What the user should know about how the input was read and repaired."""

    kept: tuple[str, ...] = ()
    """Files that would have been replaced or deleted, had they still been as we wrote them."""

    set_aside: str = ""
    """Where its earlier result was moved, and why, if that cannot be made again."""

    staying: tuple[str, ...] = ()
    """Its earlier results in other formats."""

    filled: float = 0
    """The share of the photo."""

    changes: int = 0
    """In an audit: how many changes of content there are."""

    sentence: str = ""
    """What was done to a photo that was repaired, or what an audit found."""

    recipe: bool = False
    older: bool = False
    """Its result is from an earlier release."""

    needs: tuple[str, ...] = ()
    """The repairs that it looks as if it needs, and did not get."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Summary:
    outcomes: tuple[Outcome, ...]
    """One an input, sorted."""

    passed_over: dict[str, int] = field(default_factory=dict)
    """How many files of each other type the input folder has."""

    left_out: dict[str, int] = field(default_factory=dict)
    """By folder: the pictures and videos that lie among some run's results, and are not that run's."""

    notes: tuple[str, ...] = ()
    """About the output folder as a whole."""

    seconds: dict[str, float] = field(default_factory=dict)
    """For how long each stage was busy. Stages overlap."""

    def having(self, status: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == status]
