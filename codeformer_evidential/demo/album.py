"""Many uploads through the folder job, into one zip. A job belongs to its visitor, and outlives the page."""

import logging
import shutil
import threading
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePath

from ..batch import Outcome, OutputSettings, VideoSettings
from ..batch.context import Context
from ..batch.job import run_job
from ..batch.layout import LOCK, REPORT
from ..batch.manifest import INTERRUPTED, Record, records
from ..batch.naming import folded
from ..batch.report import write_report
from ..core.distributed import Processes
from ..core.errors import CodeFormerError, InputError, first_line
from ..media import PICTURE_SUFFIXES
from .scratch import ExpiredError, file_name
from .state import Upload
from .workspace import Choices, Workspace

ARCHIVE, _PHOTOS, RESULTS = "restored-photos.zip", "photos", "results"


@dataclass(kw_only=True, slots=True)
class Job:
    number: int
    folder: Path
    choices: Choices

    files: dict[str, Path]
    """The uploads, by their names in the job."""

    remarks: list[str]
    """On those that were left out."""

    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    done: int = 0
    under_way: dict[str, str] = field(default_factory=dict)
    """Each photo's stage."""

    error: str = ""
    lines: list[Record] = field(default_factory=list)
    """Of the photos that were finished when it last ended."""

    @property
    def photos(self) -> list[str]:
        return [name for name in self.files if _is_picture(name)]

    @property
    def unfinished(self) -> list[str]:
        finished = {line["input"] for line in self.lines}
        return [name for name in self.photos if name not in finished]


class Albums:
    """Each visitor's jobs, of which one runs at a time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._jobs: dict[str, dict[str, Job]] = {}

    def of(self, visitor: str) -> list[Job]:
        """The latest first."""
        return list(self._jobs.get(visitor, {}).values())[::-1]

    def job(self, visitor: str, entry: str) -> Job:
        if (job := self._jobs.get(visitor, {}).get(entry)) is None:
            raise InputError("There is no such album. Add the photos, and restore them again.")
        return job

    def start(self, visitor: str, entry: str, uploads: Sequence[Upload], choices: Choices) -> None:
        """A request that comes twice, with the same `entry`, starts one job."""
        paths, remarks = [], []
        for upload in uploads:
            if not (_is_picture(name := file_name(upload.name)) or name.lower().endswith(".xmp")):
                remarks.append(f"{upload.name}: passed over, as it is not named as a picture.")
                continue
            try:
                paths.append(self._workspace.path(visitor, upload))
            except ExpiredError as error:
                remarks.append(f"{error} Add it again.")
        if not any(_is_picture(path.name) for path in paths):
            raise InputError(" ".join(["There is no picture to restore.", *remarks[:5]]))
        with self._lock:
            if entry not in (own := self._jobs.setdefault(visitor, {})):
                files = dict(zip(distinct([path.name for path in paths]), paths, strict=True))
                folder = self._workspace.scratch.root / visitor / entry
                job = Job(number=len(own) + 1, folder=folder, choices=choices, files=files, remarks=remarks)
                self._begin(visitor, job)
                own[entry] = job

    def go_on(self, visitor: str, entry: str) -> None:
        with self._lock:
            if (job := self.job(visitor, entry)).ended.is_set():
                self._begin(visitor, job)

    def _begin(self, visitor: str, job: Job) -> None:
        if not all(other.ended.is_set() for other in self.of(visitor)):
            raise InputError("Another album of yours is under way. Wait for it, or stop it.")
        job.done, job.error, job.under_way = 0, "", {}
        job.stop.clear()
        job.ended.clear()
        threading.Thread(target=self._run, args=[visitor, job]).start()

    def _run(self, visitor: str, job: Job) -> None:
        try:
            with self._workspace.scratch.holding(visitor, job.folder.name):
                try:
                    with suppress(CancelledError):
                        self._restore(job)
                finally:
                    if not self._workspace.scratch.closing.is_set():
                        _pack(job)
        except CodeFormerError as error:
            job.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("An album failed.")
            job.error = f"Unexpected {type(error).__name__}: {first_line(error)}"
        finally:
            job.ended.set()

    def _restore(self, job: Job) -> None:
        def carry_on() -> None:
            if job.stop.is_set() or workspace.scratch.closing.is_set():
                raise CancelledError

        def within(name: str, stage: str, done: int, total: int | None) -> None:
            job.under_way[name] = stage
            carry_on()

        def finished(outcome: Outcome, done: int, total: int) -> None:
            job.under_way.pop(outcome.input, None)
            job.done = done
            carry_on()

        workspace, source = self._workspace, job.folder / _PHOTOS
        _gather(job.files, source)
        restorer, settings = workspace.restorers[job.choices.weights], workspace.settings(job.choices)
        context = Context(restorer, job.folder / RESULTS, settings, OutputSettings(), VideoSettings())
        context.on_progress = within
        run_job(context, source, Processes(), finished, dry_run=False)


def distinct(names: Sequence[str]) -> list[str]:
    """The second of two namesakes becomes `name (2).jpg`, unless another upload has that name."""
    own, taken, chosen = {folded(PurePath(name).stem) for name in names}, set[str](), []
    for path in map(PurePath, names):
        stems = (stem for n in count(2) if folded(stem := f"{path.stem} ({n})") not in own)
        name = path.name
        while folded(name) in taken:
            name = next(stems) + path.suffix
        taken.add(folded(name))
        chosen.append(name)
    return chosen


def _is_picture(name: str) -> bool:
    return PurePath(name).suffix.lower() in PICTURE_SUFFIXES and not name.startswith(".")


def _gather(files: Mapping[str, Path], folder: Path) -> None:
    """The job keeps its own links to the uploads, which may expire before it ends."""
    folder.mkdir(exist_ok=True)
    for name, path in files.items():
        if not (own := folder / name).exists():
            try:
                own.hardlink_to(path)
            except OSError:
                shutil.copyfile(path, own)


def _pack(job: Job) -> None:
    """Stored, since the pictures are compressed already. The earlier zip stays until this one is whole."""
    output = job.folder / RESULTS
    lines = list(records(output))
    files = {p.relative_to(output).as_posix(): p for p in output.rglob("*") if p.is_file() and p.name != LOCK}
    if waiting := set(job.photos) - {line["input"] for line in lines}:
        write_report(job.folder, lines, waiting)
        files[REPORT] = job.folder / REPORT
    with zipfile.ZipFile(partial := job.folder / "partial.zip", "w", strict_timestamps=False) as archive:
        for name in sorted(files):
            archive.write(files[name], name)
    partial.replace(job.folder / ARCHIVE)
    job.lines = [line for line in lines if line["error"] != INTERRUPTED]
