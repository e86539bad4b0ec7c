"""`manifest.jsonl`, and the journals that hold a running job's lines until they are folded into it."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..core.errors import InputError, OutputError, check_version
from ..core.files import PRIVATE, append, new_file, remove_file
from .layout import FOLDERS, MANIFEST

FORMAT_VERSION = 1

Record = dict[str, Any]

INTERRUPTED = "The run stopped before it was finished. Run the command again."

_JOURNALS = ".journal-*.jsonl"


def read_manifest(folder: str | os.PathLike[str]) -> list[Record]:
    """The lines of an output folder's manifest, with those of a run that is unfinished or was killed."""
    folder = Path(folder).parent if Path(folder).name == MANIFEST else Path(folder)
    if not _sources(folder):
        raise InputError(f"There is no {MANIFEST} in {folder}.")
    return list(records(folder))


def records(folder: Path, trusted: bool = False) -> Iterator[Record]:
    """The latest line of each input, sorted by input. Only their positions are held in memory.

    `trusted` is for a run that has checked them, and held the lock since.
    """
    with ExitStack() as stack:
        latest = {}
        for path in _sources(folder):
            try:
                file, at = stack.enter_context(path.open("rb")), 0
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from error
            for number, line in enumerate(file, 1):
                # A kill or a full disk may tear a journal's last line.
                if line.strip() and (line.endswith(b"\n") or path.name == MANIFEST):
                    record = _parsed(line, f"Line {number} of {path}", trusted)
                    latest[record["input"], record["root"]] = file, at
                at += len(line)
        for key in sorted(latest):
            file, at = latest[key]
            file.seek(at)
            yield json.loads(file.readline())


def has_journals(folder: Path) -> bool:
    return any(folder.glob(_JOURNALS))


def consolidate(folder: Path, edit: Callable[[Record], Record | None] | None = None) -> None:
    """Fold the journals into the manifest. `edit` may change a line, or drop it by returning None."""
    if not edit and not has_journals(folder):
        return
    lines = filter(None, map(edit or dict, records(folder, trusted=True)))
    with new_file(folder / MANIFEST, PRIVATE) as partial, partial.open("wb") as file:
        file.writelines(map(_line, lines))
    for journal in folder.glob(_JOURNALS):
        remove_file(journal, PRIVATE)


class Journal:
    """One process's lines. Threads may share it."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._path, self._lock = folder / _JOURNALS.replace("*", str(rank)), threading.Lock()
        self._failure: OutputError | None = None

    def add(self, record: Record) -> None:
        with self._lock:
            # Nothing may follow a torn line.
            if self._failure:
                raise self._failure
            try:
                append(self._path, _line(record))
            except OutputError as error:
                self._failure = error
                raise


def _sources(folder: Path) -> list[Path]:
    return [*folder.glob(MANIFEST), *sorted(folder.glob(_JOURNALS))]


def _line(record: Record) -> bytes:
    # The stray bytes of an undecodable file name become JSON's own escapes, and so read back unchanged.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def files_of(record: Record) -> list[str]:
    """All that an input owns, under any suffix, and what a stopped run was about to give it."""
    others = (file for files in record["other_suffixes"].values() for file in files)
    return [*record["files"], *others, *(record.get("pending") or ())]


def hashes_of(record: Record) -> dict[str, list[str]]:
    """For each of its files, the hashes that would show it to be ours. An early line has none."""
    hashes, pending = record.get("hashes") or {}, record.get("pending") or {}
    return {file: [*filter(None, [hashes.get(file)]), *pending.get(file, ())] for file in files_of(record)}


def _parsed(line: bytes, place: str, trusted: bool) -> Record:
    try:
        record = json.loads(line)
        fault = "" if trusted else _fault(record, place)
    except (ValueError, RecursionError):
        fault = "it is not one JSON object of our form"
    if fault:
        raise InputError(
            f"{place} is damaged or is not ours: {fault}. Delete that line, or use another folder."
        )
    return record


def _fault(record: Record, place: str) -> str:
    # Imported late: a first run has no line to check, and starts a tenth of a second sooner.
    from .schema import fault_of

    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        return "it has no 'format_version'"
    check_version(record["format_version"], FORMAT_VERSION, place, InputError)
    if fault := fault_of(record):
        return fault
    previews = record.get("previews") or {"photo": {}, "faces": []}
    if len(previews["faces"]) > len(record["faces"]):
        return "its 'faces' are fewer than their previews"
    # Files named here get replaced, removed and linked to, so none may lie elsewhere.
    linked = record["result"], *previews["photo"].values(), *previews["faces"], *previews.get("changes", ())
    files = {f"{FOLDERS[0]}/{record['stem']}.png", *files_of(record), *filter(None, linked)}
    for file in files.union(record.get("in_the_way") or ()):
        folder, *below = file.replace(os.sep, "/").split("/")
        ours = (folder in FOLDERS and below) or (file.endswith(".mp4") and not Path(file).anchor)
        if not ours or ".." in (folder, *below):
            return f"{file!r} is outside the results"
    if b"\0" in os.fsencode("".join((record["input"], record["root"], *files))):
        return "it names an impossible file"
    return ""
