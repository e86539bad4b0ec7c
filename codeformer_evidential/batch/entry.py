"""One input of any kind: skip it or restore it, and keep the journal true at every moment."""

import errno
import os
from concurrent.futures import CancelledError
from pathlib import Path

from ..core.errors import CodeFormerError, InputError, OutputError, first_line
from ..media import count_pixels
from .clip import admit_video, restore_video
from .context import Context
from .manifest import FORMAT_VERSION, INTERRUPTED, Journal, Record, files_of, writing
from .photo import restore_photo
from .schedule import Task, outcome_of
from .settings import is_video
from .summary import Outcome

# The disk is fine, and refuses only this name.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)


def foresee(context: Context, task: Task) -> Outcome:
    """What `handle` would do, as far as that is known without decoding."""
    try:
        if done := task.done_in(context.output):
            return done
        _admit(context, task)
    except CodeFormerError as error:
        return Outcome(input=task.name, status="failed", error=str(error))
    result = context.layout.video if is_video(task.name) else context.layout.result
    return Outcome(input=task.name, status="planned", result=result(task.stem))


def handle(context: Context, journal: Journal, task: Task) -> Outcome:
    """Raises only what must stop the whole job."""
    record = _unfinished(context, task)

    def announce(files: list[str]) -> None:
        # From here on the earlier result no longer counts, and a later run knows every file to tidy.
        record["files"] = sorted({*record["files"], *files})
        journal.add(record)

    try:
        if done := task.done_in(context.output):
            return done
        with context.room_for(_admit(context, task)):
            record["input_sha256"] = task.sha256
            announce([])
            restore = restore_video if is_video(task.name) else restore_photo
            finished = record | {"error": None} | restore(context, task, announce)
        _remove(context.output, set(record["files"]) - set(files_of(finished)))
    except Exception as error:
        if _stops_the_job(error):
            raise
        # An earlier result stays: if its input is now damaged, it may be the only copy.
        left = [file for file in record["files"] if os.access(context.output / file, os.F_OK)]
        finished = record | {"error": _cause(error), "files": left}
    journal.add(finished)
    return outcome_of(finished)


def _admit(context: Context, task: Task) -> int:
    """The number of pixels, or the refusal that name and header call for."""
    if os.path.isdir(task.path):  # noqa: PTH112 (`Path.is_dir` raises where access is denied)
        raise InputError(f"Cannot read {task.path.name}: the folder cannot be listed.")
    if is_video(task.name):
        return admit_video(context, task)
    return count_pixels(task.path, context.settings.max_megapixels)


def _unfinished(context: Context, task: Task) -> Record:
    replaced, kept = task.inherited(context.saving.suffix)
    return {
        "format_version": FORMAT_VERSION,
        "input": task.name,
        "status": "failed",
        "error": INTERRUPTED,
        "faces": [],
        "result": None,
        "root": str(task.root),
        "input_sha256": task.earlier and task.earlier.sha256,
        **context.recipe(task.name),
        "stem": task.stem,
        "files": replaced,
        "other_suffixes": kept,
        "previews": None,
    }


def _stops_the_job(error: Exception) -> bool:
    if isinstance(error, OutputError):
        return getattr(error.__cause__, "errno", None) not in _BAD_NAME
    return isinstance(error, CancelledError)


def _cause(error: Exception) -> str:
    if isinstance(error, CodeFormerError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is too little memory for it. Try a lower -s."
    return f"Unexpected {type(error).__name__}: {first_line(error)}"


def _remove(output: Path, files: set[str]) -> None:
    for file in files:
        with writing(output / file):
            (output / file).unlink(missing_ok=True)
