"""From the inputs and an earlier manifest to what is to be done."""

import stat
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os.path import lexists
from pathlib import Path

from ..core.errors import InputError
from ..core.files import sha256_of
from ..restore.settings import Settings
from ..risk.grades import DOUBTFUL_RISK, UNCALIBRATED
from .discovery import Found
from .layout import PREVIEWS, Layout
from .manifest import INTERRUPTED, Record, files_of, records
from .naming import Claims, assign_stems
from .settings import OutputSettings, VideoSettings, is_video
from .summary import Outcome

# Raising a limit for one large scan must not restore the whole archive again.
_LIMITS = {"max_megapixels": None, "max_faces": None}
_DEFAULTS = asdict(Settings()) | asdict(OutputSettings())


@dataclass(frozen=True, kw_only=True, slots=True)
class Earlier:
    """What an earlier run left of one input."""

    root: str
    stem: str
    sha256: str | None
    suffix: str
    files: list[str]
    other_suffixes: dict[str, list[str]]
    interrupted: bool

    still_valid: Outcome | None
    """Set if it succeeded with today's settings and weights."""


@dataclass(kw_only=True)
class Task:
    root: Path
    name: str
    stem: str = ""
    earlier: Earlier | None = None

    @property
    def path(self) -> Path:
        return self.root / self.name

    @cached_property
    def sha256(self) -> str:
        try:
            # Opening a named pipe would wait for ever.
            if stat.S_ISREG(self.path.stat().st_mode):
                return sha256_of(self.path)
            cause = "it is not a regular file"
        except OSError as error:
            cause = (error.strerror or str(error)).lower()
        raise InputError(f"Cannot read {self.path.name}: {cause}.")

    def done_in(self, output: Path) -> Outcome | None:
        earlier = self.earlier
        if earlier and earlier.still_valid and (earlier.stem, earlier.sha256) == (self.stem, self.sha256):
            return earlier.still_valid if all((output / file).is_file() for file in earlier.files) else None
        return None

    def inherited(self, suffix: str) -> tuple[list[str], dict[str, list[str]]]:
        """The earlier files that a run with `suffix` replaces, and those that it keeps, by suffix."""
        if self.earlier is None:
            return [], {}
        previews = [file for file in self.earlier.files if file.startswith(f"{PREVIEWS}/")]
        latest = [file for file in self.earlier.files if file not in previews]
        kept = self.earlier.other_suffixes | ({self.earlier.suffix: latest} if latest else {})
        return kept.pop(suffix, []) + previews, kept


@dataclass
class Schedule:
    tasks: list[Task]
    passed_over: dict[str, int] = field(default_factory=dict)

    @cached_property
    def _by_earlier_line(self) -> dict[tuple[str, str], Task]:
        return {(task.name, task.earlier.root): task for task in self.tasks if task.earlier}

    def updated(self, record: Record) -> Record | None:
        """A line follows its input to a new place. A failure that left nothing goes when its input does."""
        if task := self._by_earlier_line.get((record["input"], record["root"])):
            return record | {"root": str(task.root)}
        gone = not record["files"] and not lexists(Path(record["root"], record["input"]))
        return None if gone and not record["other_suffixes"] else record


def schedule(found: Found, output: Path, layout: Layout, recipe: Callable[[str], Record]) -> Schedule:
    claims, lines = Claims(layout), defaultdict(list)
    for record in records(output):
        claims.add_earlier((record["input"], record["root"]), record["stem"], files_of(record))
        lines[record["input"]].append(_earlier(record, recipe(record["input"])))
    tasks = [Task(root=found.root, name=name) for name in found.names]
    for task in tasks:
        task.earlier = _same_input(task, lines.get(task.name, []))
    owners = {task.name: (task.name, task.earlier.root if task.earlier else str(task.root)) for task in tasks}
    stems = assign_stems(owners, {task.name: task.earlier.stem for task in tasks if task.earlier}, claims)
    for task in tasks:
        task.stem = stems[task.name]
    # If one of them is what ended the last run, by filling the memory say, the others still get done.
    tasks.sort(key=lambda task: bool(task.earlier and task.earlier.interrupted))
    return Schedule(tasks, dict(found.passed_over))


def _same_input(task: Task, namesakes: list[Earlier]) -> Earlier | None:
    """In the same place, or moved with its content unchanged. Another folder's `001.jpg` is another photo."""
    here = [line for line in namesakes if line.root == str(task.root)]
    with suppress(InputError):
        return next(iter(here or [line for line in namesakes if line.sha256 == task.sha256]), None)
    return None


def _earlier(record: Record, recipe: Record) -> Earlier:
    # A setting that is newer than the line had its default value then.
    defaults = _DEFAULTS | (asdict(VideoSettings()) if is_video(record["input"]) else {})
    settings = defaults | record["settings"] | _LIMITS
    same = settings == recipe["settings"] | _LIMITS and record["weights_sha256"] == recipe["weights_sha256"]
    valid = same and record["status"] != "failed"
    return Earlier(
        root=record["root"],
        stem=record["stem"],
        sha256=record["input_sha256"],
        suffix=settings["suffix"],
        files=record["files"],
        other_suffixes=record["other_suffixes"],
        interrupted=record["error"] == INTERRUPTED,
        still_valid=outcome_of(record | {"status": "skipped"}) if valid else None,
    )


def outcome_of(record: Record) -> Outcome:
    guessed = [face for face in record["faces"] if face["grade"] != UNCALIBRATED and not face["untouched"]]
    return Outcome(
        input=record["input"],
        status=record["status"],
        result=record["result"],
        error=record["error"],
        faces=len(record["faces"]),
        doubtful=tuple(face["number"] for face in guessed if face["risk"] > DOUBTFUL_RISK),
    )
