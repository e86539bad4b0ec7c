"""Many uploads through the folder job, into one zip. A job belongs to its visitor, and outlives the page."""

import logging
import os
import threading
import zipfile
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..batch import Outcome, VideoSettings
from ..batch.context import Context
from ..batch.discovery import find_inputs
from ..batch.job import run_job
from ..batch.layout import MANIFEST, REPORT
from ..batch.manifest import INTERRUPTED, Record, records
from ..core.distributed import Processes
from ..core.errors import CodeFormerError, InputError, first_line
from ..core.files import PRIVATE, new_file, remove_file
from .scratch import ExpiredError
from .uploads import arranged, is_picture
from .workspace import Choices, Visit, Workspace

_PHOTOS, RESULTS = "photos", "results"


@dataclass(kw_only=True, slots=True, eq=False)
class Job:
    number: int
    folder: Path
    choices: Choices
    photos: list[str]
    remarks: list[str]
    """On the uploads that were left out."""

    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    done: int = 0
    under_way: dict[str, str] = field(default_factory=dict)
    """Each photo's stage."""

    failures: list[str] = field(default_factory=list)
    lines: list[Record] = field(default_factory=list)
    """Of the photos that were finished when it last ended."""

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    @property
    def archive(self) -> Path:
        return self.folder / "restored-photos.zip"

    @property
    def unfinished(self) -> list[str]:
        finished = {line["input"] for line in self.lines}
        return [name for name in self.photos if name not in finished]

    def use(self) -> bool:
        """Whether its files are still there. If so, they are young again."""
        with suppress(FileNotFoundError):
            os.utime(self.folder)
        return (self.folder / _PHOTOS).exists()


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

    def start(self, visit: Visit, entry: str, choices: Choices) -> None:
        """A request that comes twice, with the same `entry`, starts one job."""
        (placed, remarks), files = arranged(visit.state.album), dict[str, Path]()
        for name, upload in placed.items():
            try:
                files[f"{_PHOTOS}/{name}"] = visit.path(upload)
            except ExpiredError as error:
                remarks.append(f"{error} Add it again.")
        if not any(is_picture(path.name) for path in files.values()):
            raise InputError(" ".join(["There is no picture to restore.", *remarks[:5]]))
        folder = self._workspace.scratch.gather(visit.visitor, entry, files)
        photos = find_inputs(folder / _PHOTOS, folder / RESULTS).names
        with self._lock:
            if entry not in (own := self._jobs.setdefault(visit.visitor, {})):
                job = Job(number=len(own) + 1, folder=folder, choices=choices, photos=photos, remarks=remarks)
                self._begin(visit.visitor, job)
                own[entry] = job

    def go_on(self, visitor: str, entry: str) -> None:
        with self._lock:
            if not (job := self.job(visitor, entry)).running and job.use():
                self._begin(visitor, job)

    def archive(self, visitor: str, entry: str) -> Path:
        if (job := self.job(visitor, entry)).running:
            raise InputError(f"Album {job.number} is under way. Its zip is made when it ends or is stopped.")
        return self._workspace.scratch.find(visitor, entry, job.archive.name)

    def _begin(self, visitor: str, job: Job) -> None:
        if any(other.running for other in self.of(visitor)):
            raise InputError("Another album of yours is under way. Wait for it, or stop it.")
        job.done, job.failures, job.under_way = 0, [], {}
        remove_file(job.archive, PRIVATE)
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
                        self._pack(job)
        except CodeFormerError as error:
            job.failures.insert(0, str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("An album failed.")
            job.failures.insert(0, f"Unexpected {type(error).__name__}: {first_line(error)}")
        finally:
            job.failures = [*map(self._workspace.scratch.public, job.failures)]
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

        workspace, choices = self._workspace, job.choices
        restorer, settings = workspace.restorers[choices.weights], workspace.settings(choices)
        context = Context(restorer, job.folder / RESULTS, settings, choices.saving, VideoSettings())
        context.on_progress, context.confined = within, True
        run_job(context, job.folder / _PHOTOS, Processes(), finished, dry_run=False)

    def _pack(self, job: Job) -> None:
        """Stored, since the pictures are compressed already."""
        output = job.folder / RESULTS
        lines = list(records(output))
        files = {p.relative_to(output).as_posix(): p for p in output.rglob("[!.]*") if p.is_file()}
        with new_file(job.archive, PRIVATE) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, path in sorted(files.items()):
                if name in (MANIFEST, REPORT):
                    archive.writestr(name, self._workspace.scratch.public(path.read_bytes().decode()))
                else:
                    archive.write(path, name)
        job.lines = [line for line in lines if line["error"] != INTERRUPTED]
        errors = ((line["input"], line["error"]) for line in job.lines if line["error"])
        job.failures = [text if name in text else f"{name}: {text}" for name, text in errors]
        job.done = len(job.lines)
