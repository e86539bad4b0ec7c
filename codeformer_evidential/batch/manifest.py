"""`manifest.jsonl`, and the journals that hold a running job's lines until they are folded into it."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError, OutputError, check_version
from ..core.files import atomic_path
from .layout import FOLDERS, MANIFEST

FORMAT_VERSION = 1

Record = dict[str, Any]

INTERRUPTED = "The run stopped before it was finished. Run the command again."

_JOURNALS = ".journal-*.jsonl"
_FIELDS: dict[str, Any] = {
    "input": str,
    "root": str,
    "stem": str,
    "status": str,
    "faces": list,
    "files": list,
    "other_suffixes": dict,
    "settings": dict,
    "weights_sha256": str,
    "input_sha256": str | None,
    "error": str | None,
    "result": str | None,
}
_FACE_FIELDS = {"number": int, "risk": int | float, "grade": str, "untouched": str | None, "warnings": list}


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


def consolidate(folder: Path, edit: Callable[[Record], Record | None] | None = None) -> None:
    """Fold the journals into the manifest. `edit` may change a line, or drop it by returning None."""
    if not edit and not any(folder.glob(_JOURNALS)):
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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def files_of(record: Record) -> list[str]:
    """All that an input owns, under any suffix."""
    return [*record["files"], *(file for files in record["other_suffixes"].values() for file in files)]


def videos_in(folder: Path) -> set[Path]:
    """The results that lie outside an output folder's own subfolders."""
    return {folder / file for record in records(folder) for file in files_of(record) if file.endswith(".mp4")}


def _sources(folder: Path) -> list[Path]:
    return [*folder.glob(MANIFEST), *sorted(folder.glob(_JOURNALS))]


def _line(record: Record) -> bytes:
    # The stray bytes of an undecodable file name become JSON's own escapes, and so read back unchanged.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _parsed(line: bytes, place: str) -> Record:
    try:
        return _checked(json.loads(line), place)
    except (ValueError, TypeError) as error:
        fault = error if isinstance(error, _Fault) else "it is not one JSON object of our form"
        raise InputError(
            f"{place} is damaged or is not ours: {fault}. Delete that line, or use another folder."
        ) from error


class _Fault(ValueError):
    pass


def _checked(record: Record, place: str) -> Record:
    _require(record, {"format_version": int})
    check_version(record["format_version"], FORMAT_VERSION, place, InputError)
    _require(record, _FIELDS)
    for face in record["faces"]:
        _require(face, _FACE_FIELDS)
    # Files named here get replaced and removed, so none may lie elsewhere.
    for file in f"{FOLDERS[0]}/{record['stem']}.png", *files_of(record):
        folder, *below = str(file).replace(os.sep, "/").split("/")
        video = str(file).endswith(".mp4") and not Path(file).anchor
        if not (video or (folder in FOLDERS and below)) or ".." in (folder, *below):
            raise _Fault(f"{file!r} is outside the results")
    return record


def _require(values: Record, kinds: dict[str, Any]) -> None:
    for name, kind in kinds.items():
        if not isinstance(dict.get(values, name, ...), kind):
            raise _Fault(f"its {name!r} is missing or of the wrong type")
