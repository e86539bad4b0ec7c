"""`manifest.jsonl`, and the journals that hold a running job's lines until they are folded into it."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from ..core.errors import InputError, OutputError, check_version
from ..core.files import atomic_path, writing
from .layout import FOLDERS, MANIFEST

FORMAT_VERSION = 1

Record = dict[str, Any]

INTERRUPTED = "The run stopped before it was finished. Run the command again."

_JOURNALS = ".journal-*.jsonl"
# A dictionary has fields, and those that end in ? may be absent or null. The key `str` is any name.
_NUMBER = int | float
_TRACK = dict.fromkeys(("start", "end", "peak_risk", "peak_time"), _NUMBER)
_FACE = {"number": int, "risk": _NUMBER, "grade": str, "untouched": str | None, "warnings": [str]}
_LINE = {
    **dict.fromkeys(("input", "root", "stem", "status", "weights_sha256"), str),
    **dict.fromkeys(("input_sha256", "error", "result"), str | None),
    "faces": [_FACE | {"likeness?": _NUMBER, "track?": _TRACK}],
    "settings": {"suffix?": str},
    "previews?": {"photo": {str: str}, "faces": [str | None]},
    "files": [str],
    "other_suffixes": {str: [str]},
    "hashes?": {str: str},
    "pending?": {str: [str]},
    "in_the_way?": [str],
    "notes?": [str],
    "needs?": [str],
    "earlier_status?": str,
}
_STATUSES = "restored", "no_faces", "failed"
# Those of `risk.grades`, which would import torch.
KNOWN_GRADES = "close to the photo", "partly a guess", "largely a guess", "uncalibrated"
_NESTING, _MOST_NESTED = (dict, list), 16


def read_manifest(folder: str | os.PathLike[str]) -> list[Record]:
    """The lines of an output folder's manifest, with those of a run that is unfinished or was killed."""
    folder = Path(folder).parent if Path(folder).name == MANIFEST else Path(folder)
    if not _sources(folder):
        raise InputError(f"There is no {MANIFEST} in {folder}.")
    return list(records(folder))


def records(folder: Path) -> Iterator[Record]:
    """The latest line of each input, sorted by input. Only their positions are held in memory."""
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
                    record = _parsed(line, f"Line {number} of {path}")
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
    lines = filter(None, map(edit, records(folder))) if edit else records(folder)
    with atomic_path(folder / MANIFEST) as partial, partial.open("wb") as file:
        file.writelines(map(_line, lines))
    with writing(folder):
        for journal in folder.glob(_JOURNALS):
            journal.unlink()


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
                with writing(self._path), self._path.open("ab") as file:
                    file.write(_line(record))
                    file.flush()
                    os.fsync(file.fileno())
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


def _parsed(line: bytes, place: str) -> Record:
    try:
        return _checked(json.loads(line), place)
    except (ValueError, RecursionError) as error:
        fault = error if isinstance(error, _Fault) else "it is not one JSON object of our form"
        raise InputError(
            f"{place} is damaged or is not ours: {fault}. Delete that line, or use another folder."
        ) from error


class _Fault(ValueError):
    pass


def _checked(record: Record, place: str) -> Record:
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise _Fault("it has no 'format_version'")
    check_version(record["format_version"], FORMAT_VERSION, place, InputError)
    _require(record, _LINE, "line", 0)
    faces, previews = record["faces"], record.get("previews") or {"photo": {}, "faces": []}
    if not {record["status"], record.get("earlier_status") or "failed"} <= {*_STATUSES}:
        raise _Fault(f"its 'status' is none of {', '.join(_STATUSES)}")
    if len(previews["faces"]) > len(faces) or not all(face["grade"] in KNOWN_GRADES for face in faces):
        raise _Fault("its 'faces' have an unknown grade, or are fewer than their previews")
    # Files named here get replaced, removed and linked to, so none may lie elsewhere.
    linked = filter(None, (record["result"], *previews["photo"].values(), *previews["faces"]))
    files = {
        f"{FOLDERS[0]}/{record['stem']}.png",
        *files_of(record),
        *linked,
        *(record.get("in_the_way") or ()),
    }
    for file in files:
        folder, *below = file.replace(os.sep, "/").split("/")
        ours = (folder in FOLDERS and below) or (file.endswith(".mp4") and not Path(file).anchor)
        if not ours or ".." in (folder, *below):
            raise _Fault(f"{file!r} is outside the results")
    if b"\0" in os.fsencode("".join((record["input"], record["root"], *files))):
        raise _Fault("it names an impossible file")
    return record


def _require(value: Any, shape: Any, name: str, depth: int) -> None:
    """A `shape` of None admits any value that can be written back."""
    kind: Any = type(value)
    if kind not in _NESTING:
        if type(shape) in _NESTING or not isinstance(value, shape or object):
            raise _Fault(f"its {name!r} is of the wrong type")
        if shape is _NUMBER and not -1e15 < cast(float, value) < 1e15:
            raise _Fault(f"its {name!r} is no usable number")
        return
    if depth == _MOST_NESTED or not (shape is None or type(shape) is kind):
        raise _Fault(f"its {name!r} is of the wrong type, or nested too deeply")
    if kind is list or str in (shape or ()):
        alike = shape and shape[0 if kind is list else str]
        for inner in value if kind is list else value.values():
            if type(inner) is not str or alike is not str:
                _require(inner, alike, name, depth + 1)
        return
    for key, expected in (shape or {}).items():
        if key[-1] != "?" and key not in value:
            raise _Fault(f"its {key!r} is missing")
        if key in value or value.get(key := key[:-1]) is not None:
            _require(value[key], expected, key, depth + 1)
    for key, inner in value.items():
        if type(inner) in _NESTING and not (shape and (key in shape or f"{key}?" in shape)):
            _require(inner, None, key, depth + 1)
