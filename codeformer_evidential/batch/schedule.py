"""From the inputs and an earlier manifest to what is to be done."""

import json
import stat
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from os.path import lexists
from pathlib import Path

from ..core.errors import InputError
from ..core.files import sha256_of
from ..faces.detectors import YuNet
from ..restore.settings import Settings
from .discovery import Found
from .layout import Layout
from .manifest import INTERRUPTED, Record, files_of, records
from .naming import Claims, assign_stems
from .settings import OutputSettings, VideoSettings, is_video

# Raising a limit for one large scan must not restore the whole archive again.
_LIMITS = {"max_megapixels": None, "max_faces": None}
_DEFAULTS = asdict(Settings()) | asdict(OutputSettings())
_VIDEO_DEFAULTS = _DEFAULTS | asdict(VideoSettings())
_EARLIER_YUNETS = "yuface", "face_detection_yunet_2023mar.onnx"


@dataclass(frozen=True, kw_only=True, slots=True)
class Earlier:
    """What an earlier run left of one input."""

    root: str
    stem: str
    sha256: str | None
    interrupted: bool

    same_recipe: bool
    """It was made with today's settings and weights."""

    packed: bytes
    """Its line. That of every input is in memory at once."""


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

    def earlier_line(self) -> Record | None:
        if self.earlier is None:
            return None
        return json.loads(zlib.decompress(self.earlier.packed)) | {"root": str(self.root)}


@dataclass
class Schedule:
    tasks: list[Task]
    passed_over: dict[str, int]
    left_out: dict[str, int]

    roots: dict[tuple[str, str], str | None]
    """The lines that change, by input and root: the folder that it has moved to, or None to drop the line."""

    def updated(self, record: Record) -> Record | None:
        root = self.roots.get((record["input"], record["root"]), record["root"])
        return None if root is None else record | {"root": root}


def schedule(found: Found, output: Path, layout: Layout, recipe: Callable[[str], Record]) -> Schedule:
    claims, lines, roots = Claims(layout), defaultdict(list), dict[tuple[str, str], str | None]()
    for record in records(output):
        owner, files = (record["input"], record["root"]), files_of(record)
        claims.add_earlier(owner, record["stem"], files)
        lines[record["input"]].append(_earlier(record, recipe(record["input"])))
        # A failure that left nothing goes when its input does.
        if not files and not lexists(Path(record["root"], record["input"])):
            roots[owner] = None
    tasks = [Task(root=found.root, name=name) for name in found.names]
    for task in tasks:
        task.earlier = _same_input(task, lines.get(task.name, []))
        if task.earlier and task.earlier.root != str(task.root):
            roots[task.name, task.earlier.root] = str(task.root)
    owners = {task.name: (task.name, task.earlier.root if task.earlier else str(task.root)) for task in tasks}
    stems = assign_stems(owners, {task.name: task.earlier.stem for task in tasks if task.earlier}, claims)
    for task in tasks:
        task.stem = stems[task.name]
    # If one of them is what ended the last run, by filling the memory say, the others still get done.
    tasks.sort(key=lambda task: bool(task.earlier and task.earlier.interrupted))
    return Schedule(tasks, dict(found.passed_over), found.left_out, roots)


def _same_input(task: Task, namesakes: list[Earlier]) -> Earlier | None:
    """In the same place, or moved with its content unchanged. Another folder's `001.jpg` is another photo."""
    here = [line for line in namesakes if line.root == str(task.root)]
    with suppress(InputError):
        return next(iter(here or [line for line in namesakes if line.sha256 == task.sha256]), None)
    return None


def _earlier(record: Record, recipe: Record) -> Earlier:
    # A setting that is newer than the line had its default value then.
    settings = (_VIDEO_DEFAULTS if is_video(record["input"]) else _DEFAULTS) | record["settings"] | _LIMITS
    if settings.get("detection_model") in _EARLIER_YUNETS:
        settings["detection_model"] = YuNet.name
    same = settings == recipe["settings"] | _LIMITS and record["weights_sha256"] == recipe["weights_sha256"]
    return Earlier(
        root=record["root"],
        stem=record["stem"],
        sha256=record["input_sha256"],
        interrupted=record["error"] == INTERRUPTED or "started" in record,
        same_recipe=same,
        packed=zlib.compress(json.dumps(record).encode(), 1),
    )
