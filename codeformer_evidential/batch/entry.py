"""One input of any kind: skip it or work on it, and keep the journal true at every moment."""

import errno
import hashlib
import json
import os
import stat
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .. import __version__
from ..core.console import Monitor
from ..core.errors import CodeFormerError, InputError, OutputError, first_line
from ..core.files import hash_of, sha256_of
from ..media.sidecars import sidecars_of
from ..restore import wording
from .context import Context
from .earlier import fates, holds
from .manifest import FORMAT_VERSION, INTERRUPTED, Journal, Record, files_of
from .ownership import Placement, Staging, check_still_there, intact, staging
from .summary import Outcome

# Any other error of writing, such as a locked file or a path that is too long, concerns one name.
_WHOLE_DISK = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EEXIST, errno.ENOTDIR}
_UNSETTLED = "started", "pending", "earlier_status"
"""A line's fields while its input is under way, or after that has failed."""


@dataclass(kw_only=True)
class Entry:
    """One input of a job."""

    root: Path
    name: str
    stem: str = ""

    packed: bytes = b""
    """Its line from an earlier run. That of every input is in memory at once."""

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
        return json.loads(zlib.decompress(self.packed)) | {"root": str(self.root)} if self.packed else None


class Work(ABC):
    """What a job does with one kind of input."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def companions(self, entry: Entry) -> list[Path]:
        """Further files that decide the result."""
        return sidecars_of(entry.path)

    @abstractmethod
    def result(self, entry: Entry) -> str | None:
        """The name of its final picture or film, if it has one."""

    @abstractmethod
    def admit(self, entry: Entry) -> int:
        """The pixels that it holds in memory, or the refusal that its name and header call for."""

    def rehearse(self, entry: Entry) -> None:
        """A dry run's checks."""
        self.admit(entry)

    @abstractmethod
    def make(self, entry: Entry, staged: Staging, monitor: Monitor) -> Record:
        """Write its files, and return `faces`, `previews`, `notes` and any further fields of its line."""


WorkFor = Callable[[Context, str], Work]


def foresee(context: Context, work_for: WorkFor, entry: Entry) -> Outcome:
    """What `handle` would do, as far as that is known without restoring."""
    try:
        work, earlier = _work(context, work_for, entry), entry.earlier_line()
        if earlier and (done := _done(work, entry, earlier, restamp=False)):
            return _outcome(done | {"status": "skipped"})
        work.rehearse(entry)
    except CodeFormerError as error:
        return Outcome(input=entry.name, status="failed", error=str(error))
    notes = tuple(note for mask in work.context.masks.values() for note in mask.notes)
    return Outcome(input=entry.name, status="planned", result=work.result(entry), notes=notes)


def handle(context: Context, work_for: WorkFor, journal: Journal, entry: Entry) -> Outcome:
    """Raises only what must stop the whole job. Until it succeeds, the line describes the earlier result."""
    earlier = entry.earlier_line()
    line = earlier if earlier and files_of(earlier) else _blank(context, entry)
    try:
        work = _work(context, work_for, entry)
        context = work.context
        if earlier and (done := _done(work, entry, earlier, restamp=True)):
            if done != earlier:
                journal.add(done)
            return _outcome(done | {"status": "skipped"})
        with context.room_for(work.admit(entry)):
            check_still_there(context.output)
            now = _blank(context, entry) | _input_hashes(work, entry)
            line = line if files_of(line) else now
            now = now | {"result": work.result(entry)}
            journal.add(line | {"started": True})
            with staging(context.output) as staged:
                now |= work.make(entry, staged, context.monitor(entry.name))
                fate = fates(line, now, context.saving)
                placement = staged.plan(line, fate.staying, fate.expendable, context.mask_files)
                # Whenever a kill comes, each file has one of the hashes that this line gives it.
                pending = {file: [sha256] for file, sha256 in placement.hashes.items()}
                for file, older in (line.get("pending") or {}).items():
                    pending[file] = [*older, *pending.get(file, ())]
                journal.add(unsettled := failed(line, INTERRUPTED) | {"pending": pending})
                described, line = _settled(line), unsettled
                aside = staged.place(placement, described)
        journal.add(line := _finished(now, line, placement))
        return replace(
            _outcome(line),
            kept=tuple(placement.kept),
            set_aside=aside and f"{aside}{fate.reason and ', since '}{fate.reason}",
            staying=tuple(placement.staying.get(context.saving.suffix, ())),
        )
    except Exception as error:
        if isinstance(error, OutputError | CancelledError):
            check_still_there(context.output)
        if isinstance(error, CancelledError) or _of_the_disk(error):
            raise
        # A result outlives its input, and so does its line.
        if not files_of(line) or os.path.lexists(entry.path):
            journal.add(failed(line, _cause(error)))
        return Outcome(input=entry.name, status="failed", error=_cause(error))


def failed(line: Record, cause: str) -> Record:
    """An earlier result stays in the line: if its input is now damaged, it may be the only copy."""
    good = {} if line["status"] == "failed" else {"earlier_status": line["status"]}
    return (
        {name: line[name] for name in line if name != "started"} | good | {"status": "failed", "error": cause}
    )


def _work(context: Context, work_for: WorkFor, entry: Entry) -> Work:
    if os.path.isdir(entry.path):  # noqa: PTH112 (`Path.is_dir` raises where access is denied)
        raise InputError(f"Cannot read {entry.path.name}: the folder cannot be listed.")
    return work_for(context.for_input(entry.path), entry.name)


def _settled(line: Record) -> Record:
    """As it was before anything failed."""
    fields = {name: value for name, value in line.items() if name not in _UNSETTLED}
    return fields | {"status": line.get("earlier_status") or line["status"], "error": None}


def _done(work: Work, entry: Entry, line: Record, restamp: bool) -> Record | None:
    """The line of an earlier result that still holds, whatever has failed since."""
    context, settled, hashes = work.context, _settled(line), line.get("hashes") or {}
    if line.get("pending") or settled["status"] == "failed" or line["stem"] != entry.stem:
        return None
    now = context.origin(entry.name) | _input_hashes(work, entry)
    if not (
        holds(line, now, context)
        and all(
            intact(f"{context.output}{os.sep}{file}", hashes.get(file), restamp) for file in line["files"]
        )
        # Once the user's file has gone, ours takes its usual name.
        and all(os.path.lexists(context.output / file) for file in line.get("in_the_way") or ())
    ):
        return None
    return (
        settled if line.get("recipe") == now["recipe"] else settled | {"recipe": now["recipe"], "own": True}
    )


def _input_hashes(work: Work, entry: Entry) -> Record:
    others = "".join(hash_of(path) or "" for path in work.companions(entry))
    return {
        "input_sha256": entry.sha256,
        "companions_sha256": hashlib.sha256(others.encode()).hexdigest() if others else None,
    }


def _blank(context: Context, entry: Entry) -> Record:
    return {
        "format_version": FORMAT_VERSION,
        "input": entry.name,
        "status": "failed",
        "error": INTERRUPTED,
        "faces": [],
        "filled": 0.0,
        "doubtful": [],
        "result": None,
        "notes": [],
        "needs": [],
        "root": str(entry.root),
        "input_sha256": (entry.earlier_line() or {}).get("input_sha256"),
        "companions_sha256": None,
        **context.origin(entry.name),
        "stem": entry.stem,
        "files": [],
        "hashes": {},
        "in_the_way": [],
        "other_suffixes": {},
        "previews": None,
    }


def _finished(line: Record, earlier: Record, placement: Placement) -> Record:
    names, previews = placement.names, line["previews"]
    line = line | {
        "status": "restored" if line["faces"] else "no_faces",
        "error": None,
        "result": names.get(line["result"]),
        "files": list(names.values()),
        "in_the_way": [usual for usual, name in names.items() if usual != name],
        "other_suffixes": placement.staying,
        "previews": {key: list(map(names.get, files)) for key, files in previews.items()}
        | {"photo": {view: names[file] for view, file in previews["photo"].items()}},
    }
    hashes = (earlier.get("hashes") or {}) | placement.hashes
    return line | {"hashes": {file: hashes[file] for file in files_of(line) if file in hashes}}


def _outcome(line: Record) -> Outcome:
    repaired, older = line.get("repairs") or line.get("doubtful"), line.get("version") != __version__
    return Outcome(
        input=line["input"],
        status=line["status"],
        result=line["result"],
        faces=len(line["faces"]),
        untouched=sum(bool(face["untouched"]) for face in line["faces"]),
        doubtful=tuple(face["number"] for face in line["faces"] if wording.kind_of(face) == wording.GUESS),
        filled=line.get("filled") or 0,
        sentence=line.get("sentence") or (wording.summary(line) if repaired else ""),
        changes=sum(change["kind"] != "repaired" for change in line.get("changes") or ()),
        notes=tuple(line.get("notes") or ()),
        needs=() if older else tuple(line.get("needs") or ()),
        kept=tuple(line.get("in_the_way") or ()),
        recipe=bool(line.get("recipe")),
        older=older,
    )


def _of_the_disk(error: Exception) -> bool:
    return isinstance(error, OutputError) and getattr(error.__cause__, "errno", None) in _WHOLE_DISK


def _cause(error: Exception) -> str:
    if isinstance(error, CodeFormerError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is too little memory for it. Try a lower -s."
    return f"Unexpected {type(error).__name__}: {first_line(error)}"
