"""Many uploads through the folder job, into one zip."""

import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..batch import read_manifest, restore_folder
from ..batch.layout import LOCK
from ..batch.manifest import INTERRUPTED, Record
from ..batch.naming import folded
from ..batch.report.wording import riskiest_first
from ..core.errors import InputError
from ..media import PICTURE_SUFFIXES
from .scratch import Upload
from .workspace import Choices, Workspace

FACES_SHOWN = 6


class StoppedError(Exception):
    """Raised by the caller's `progress`, to end the job and keep what is done."""


@dataclass(frozen=True, slots=True)
class Album:
    archive: str
    records: list[Record]

    not_pictures: list[str]
    """The names of the uploads that were passed over."""

    unfinished: int

    doubtful: list[tuple[str, Record, bytes]]
    """The most doubtful faces: the photo's name, the face's record and its preview."""


def restore_album(
    workspace: Workspace, uploads: Sequence[Upload], choices: Choices, progress: Callable[[int, int], None]
) -> Album:
    pictures = [upload for upload in uploads if _is_picture(upload.file_name)]
    if not pictures:
        raise InputError("None of these files is named as a picture, such as .jpg, .png, .tif or .heic.")
    with workspace.scratch.workspace() as folder:
        source, output = folder / "photos", folder / "results"
        _gather(pictures, source)
        with suppress(StoppedError):
            restore_folder(
                workspace.restorers[choices.weights],
                source,
                output,
                workspace.limited(choices.settings),
                progress=lambda _, done, total: progress(done, total),
            )
        if workspace.scratch.closing.is_set():
            raise InputError("The demo is stopping.")
        records = [record for record in read_manifest(output) if record["error"] != INTERRUPTED]
        return Album(
            archive=workspace.scratch.publish(_zipped(output, folder / "restored-photos.zip")),
            records=records,
            not_pictures=[upload.name for upload in uploads if not _is_picture(upload.file_name)],
            unfinished=len(pictures) - len(records),
            doubtful=_most_doubtful(records, output),
        )


def _is_picture(name: str) -> bool:
    return Path(name).suffix.lower() in PICTURE_SUFFIXES and not name.startswith(".")


def _gather(uploads: Sequence[Upload], folder: Path) -> None:
    """Photos from two albums are often named alike: the second becomes `name (2).jpg`."""
    folder.mkdir()
    taken = set[str]()
    for upload in uploads:
        own = Path(upload.file_name)
        names = (f"{own.stem} ({n}){own.suffix}" if n > 1 else own.name for n in count(1))
        name = next(name for name in names if folded(name) not in taken)
        taken.add(folded(name))
        shutil.copyfile(upload.path, folder / name)


def _zipped(folder: Path, archive: Path) -> Path:
    """Stored, since the pictures are compressed already."""
    with zipfile.ZipFile(archive, "w") as file:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.name != LOCK:
                file.write(path, path.relative_to(folder))
    return archive


def _most_doubtful(records: Sequence[Record], output: Path) -> list[tuple[str, Record, bytes]]:
    faces = [
        (record["input"], face, strip)
        for record in records
        if record["faces"]
        for face, strip in zip(record["faces"], record["previews"]["faces"], strict=True)
    ]
    faces.sort(key=lambda entry: riskiest_first(entry[1]))
    return [(name, face, (output / strip).read_bytes()) for name, face, strip in faces[:FACES_SHOWN]]
