"""One input of any kind: skip it or work on it, and keep the journal true at every moment."""

import errno
import hashlib
import os
from abc import ABC, abstractmethod
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

from ..core.console import Monitor
from ..core.errors import CodeFormerError, InputError, OutputError, first_line
from ..media.metadata import sidecars_of
from ..risk.grades import GRADES
from .context import Context
from .layout import PREVIEWS
from .manifest import FORMAT_VERSION, INTERRUPTED, Journal, Record, files_of, hashes_of
from .ownership import Placement, Staging, check_still_there, hash_of, intact, staging
from .schedule import Task
from .summary import Outcome

# The disk is fine, and refuses only this name.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
_DOUBTFUL = list(GRADES)[-1]
_UNSETTLED = "started", "pending", "earlier_status"
"""A line's fields while its input is under way, or after that has failed."""


class Work(ABC):
    """What a job does with one kind of input."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def companions(self, task: Task) -> list[Path]:
        """Further files that decide the result."""
        return sidecars_of(task.path)

    @abstractmethod
    def result(self, task: Task) -> str | None:
        """The name of its final picture or film, if it has one."""

    @abstractmethod
    def admit(self, task: Task) -> int:
        """The pixels that it holds in memory, or the refusal that its name and header call for."""

    @abstractmethod
    def make(self, task: Task, staged: Staging, monitor: Monitor) -> Record:
        """Write its files, and return `faces`, `previews`, `notes` and any further fields of its line."""


def foresee(work: Work, task: Task) -> Outcome:
    """What `handle` would do, as far as that is known without decoding."""
    try:
        if done := _done(work, task, task.earlier_line(), restamp=False):
            return _outcome(done | {"status": "skipped"})
        _admit(work, task)
    except CodeFormerError as error:
        return Outcome(input=task.name, status="failed", error=str(error))
    return Outcome(input=task.name, status="planned", result=work.result(task))


def handle(work: Work, journal: Journal, task: Task) -> Outcome:
    """Raises only what must stop the whole job. Until it succeeds, the line describes the earlier result."""
    context, earlier = work.context, task.earlier_line()
    line = earlier if earlier and files_of(earlier) else _blank(context, task)
    try:
        if done := _done(work, task, earlier, restamp=True):
            if done != earlier:
                journal.add(done)
            return _outcome(done | {"status": "skipped"})
        with context.room_for(_admit(work, task)):
            check_still_there(context.output)
            hashes = _input_hashes(work, task)
            line = line if files_of(line) else line | hashes
            journal.add(line | {"started": True})
            with staging(context.output) as staged:
                made = work.make(task, staged, context.monitor(task.name))
                replaced, others = _inherited(line, context.saving.suffix)
                placement = staged.plan(hashes_of(line), replaced)
                # Whenever a kill comes, each file has one of the hashes that this line gives it.
                pending = {file: [sha256] for file, sha256 in placement.hashes.items()}
                for file, older in (line.get("pending") or {}).items():
                    pending[file] = [*older, *pending.get(file, ())]
                journal.add(line := failed(line, INTERRUPTED) | {"pending": pending})
                staged.place(placement)
        made |= hashes | {"result": work.result(task), "other_suffixes": others}
        journal.add(line := _finished(_settled(line) | _blank(context, task) | made, line, placement))
        return replace(_outcome(line), kept=tuple(placement.kept), set_aside=len(placement.unproven))
    except Exception as error:
        if _stops_the_job(error):
            check_still_there(context.output)
            raise
        # A result outlives its input, and so does its line.
        if not files_of(line) or os.path.lexists(task.path):
            journal.add(failed(line, _cause(error)))
        return Outcome(input=task.name, status="failed", error=_cause(error))


def failed(line: Record, cause: str) -> Record:
    """An earlier result stays in the line: if its input is now damaged, it may be the only copy."""
    good = {} if line["status"] == "failed" else {"earlier_status": line["status"]}
    return (
        {name: line[name] for name in line if name != "started"} | good | {"status": "failed", "error": cause}
    )


def _settled(line: Record) -> Record:
    return {name: value for name, value in line.items() if name not in _UNSETTLED}


def _done(work: Work, task: Task, line: Record | None, restamp: bool) -> Record | None:
    """The line of an earlier result that still holds, whatever has failed since."""
    if not (line and task.earlier and task.earlier.same_recipe) or line.get("pending"):
        return None
    status, output, hashes = (
        line.get("earlier_status") or line["status"],
        work.context.output,
        line.get("hashes") or {},
    )
    holds = (
        status != "failed"
        and line["stem"] == task.stem
        and all(line.get(name) == value for name, value in _input_hashes(work, task).items())
        and all(intact(f"{output}{os.sep}{file}", hashes.get(file), restamp) for file in line["files"])
        # Once the user's file has gone, ours takes its usual name.
        and all(os.path.lexists(output / file) for file in line.get("in_the_way") or ())
    )
    return _settled(line) | {"status": status, "error": None} if holds else None


def _input_hashes(work: Work, task: Task) -> Record:
    others = "".join(hash_of(path) or "" for path in work.companions(task))
    return {
        "input_sha256": task.sha256,
        "companions_sha256": hashlib.sha256(others.encode()).hexdigest() if others else None,
    }


def _admit(work: Work, task: Task) -> int:
    if os.path.isdir(task.path):  # noqa: PTH112 (`Path.is_dir` raises where access is denied)
        raise InputError(f"Cannot read {task.path.name}: the folder cannot be listed.")
    return work.admit(task)


def _blank(context: Context, task: Task) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "input": task.name,
        "status": "failed",
        "error": INTERRUPTED,
        "faces": [],
        "result": None,
        "notes": [],
        "needs": [],
        "root": str(task.root),
        "input_sha256": task.earlier and task.earlier.sha256,
        "companions_sha256": None,
        **context.recipe(task.name),
        "stem": task.stem,
        "files": [],
        "hashes": {},
        "in_the_way": [],
        "other_suffixes": {},
        "previews": None,
    }


def _inherited(line: Record, suffix: str) -> tuple[set[str], dict[str, list[str]]]:
    """The earlier files that a run with `suffix` replaces, and those that it keeps, by suffix."""
    latest = [file for file in line["files"] if not file.startswith(f"{PREVIEWS}/")]
    kept = line["other_suffixes"] | ({line["settings"].get("suffix") or "": latest} if latest else {})
    kept.pop(suffix, None)
    return set(files_of(line)).difference(*kept.values()), kept


def _finished(line: Record, earlier: Record, placement: Placement) -> Record:
    names, previews = placement.names, line["previews"]
    line = line | {
        "status": "restored" if line["faces"] else "no_faces",
        "error": None,
        "result": names.get(line["result"]),
        "files": list(names.values()),
        "in_the_way": [usual for usual, name in names.items() if usual != name],
        "previews": {
            "photo": {view: names[file] for view, file in previews["photo"].items()},
            "faces": [names.get(file) for file in previews["faces"]],
        },
    }
    hashes = (earlier.get("hashes") or {}) | placement.hashes
    return line | {"hashes": {file: hashes[file] for file in files_of(line) if file in hashes}}


def _outcome(line: Record) -> Outcome:
    changed = [face for face in line["faces"] if not face["untouched"]]
    return Outcome(
        input=line["input"],
        status=line["status"],
        result=line["result"],
        faces=len(line["faces"]),
        untouched=len(line["faces"]) - len(changed),
        doubtful=tuple(face["number"] for face in changed if face["grade"] == _DOUBTFUL),
        notes=tuple(line.get("notes") or ()),
        needs=tuple(line.get("needs") or ()),
        kept=tuple(line.get("in_the_way") or ()),
    )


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
