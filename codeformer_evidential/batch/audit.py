"""An audit of two folders: each picture of one, with its namesake in the other."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..core.console import Monitor
from ..core.distributed import Processes
from ..core.errors import InputError, SettingsError
from ..core.folders import check_input
from ..media import Picture
from ..media.reading import stored_size
from ..restore.audit import audit
from ..restore.heatmaps import face_heatmap, photo_heatmap
from ..restore.restorer import Restorer
from ..restore.results import Result
from ..restore.settings import Settings
from .context import Context
from .discovery import Found, find_inputs
from .entry import Entry
from .job import Progress, run_job
from .layout import FINAL, RESTORED, UNCERTAINTY, holds_results
from .manifest import Record, records
from .naming import folded
from .ownership import Staging
from .photo import PhotoWork
from .settings import OutputSettings, VideoSettings, is_video
from .summary import Summary


def audit_folder(
    restorer: Restorer,
    before: str | os.PathLike[str],
    after: str | os.PathLike[str],
    output: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    progress: Progress | None = None,
) -> Summary:
    """Audit two folders, or two files, as the `audit` command does."""
    context = Context(
        restorer, Path(output), settings or Settings(), OutputSettings(), VideoSettings(), "audit"
    )
    return run_audit(context, Path(before), Path(after), Processes(), progress, dry_run=False)


def run_audit(
    context: Context,
    before: Path,
    after: Path,
    processes: Processes,
    progress: Progress | None,
    dry_run: bool,
) -> Summary:
    if any(line["settings"].get("task") != "audit" for line in records(context.output)):
        raise SettingsError(
            f"{context.output} holds restored pictures, which an audit would replace. Choose another -o."
        )
    pairs = Pairs(before, after, context.output)
    return run_job(context, pairs.found, processes, progress, dry_run, lambda *_: AuditWork(context, pairs))


class Pairs:
    """Partners have the same place in their folders and the same name, whatever their types."""

    def __init__(self, before: Path, after: Path, output: Path) -> None:
        check_input(after)
        if after.is_dir() and holds_results(after):
            after = after / FINAL if (after / FINAL).is_dir() else after / RESTORED
        if before.is_dir() and not after.is_dir():
            raise SettingsError(
                f"--before is a folder, so --after must be one too, and not the file {after}."
            )
        originals, self._results = find_inputs(before, output), find_inputs(after, output)
        for outer, inner in (originals, self._results), (self._results, originals):
            if before.is_dir() and inner.root != outer.root:
                inside = inner.root.is_relative_to(outer.root)
                outer.names = [
                    n for n in outer.names if not (inside and (outer.root / n).is_relative_to(inner.root))
                ]
        by_stem = defaultdict(list)
        for name in self._results.names:
            by_stem[_stem(name)].append(name)
        # Our own results for `a.jpg` and `a.png` are `a.png` and `a_png.png`.
        ours, twins = _our_results(self._results), Counter(map(_stem, originals.names))
        self._namesakes = {}
        for name in originals.names:
            typed = by_stem[folded(f"{_stem(name)}_{PurePosixPath(name).suffix[1:]}")] * (
                twins[_stem(name)] > 1
            )
            alike = ours.get(name) or typed or by_stem[_stem(name)]
            self._namesakes[name] = alike if after.is_dir() else self._results.names
        paired = {_stem(name) for names in self._namesakes.values() for name in names}
        orphans = [name for name in self._results.names if _stem(name) not in paired and before.is_dir()]
        self._before, self._after = before, after
        self.found: Found = replace(originals, names=sorted(originals.names + orphans))

    def partner(self, name: str) -> Path:
        if name not in self._namesakes:
            raise InputError(f"It is in {self._after}, and has no partner of its name in {self._before}.")
        if is_video(name):
            raise InputError("It is a video, and `audit` takes pictures.")
        namesakes = [name] if name in self._namesakes[name] else self._namesakes[name]
        if not namesakes:
            raise InputError(f"It has no partner of its name in {self._after}.")
        if len(namesakes) > 1:
            raise InputError(
                f"Its partner may be {' or '.join(namesakes)}. Keep one of them in {self._after}."
            )
        return self._results.root / namesakes[0]


def _our_results(results: Found) -> dict[str, list[str]]:
    """By input name, if the folder is the `final_results` or `restored_faces` of one of our jobs."""
    found, job = defaultdict(list), results.root.parent
    with suppress(InputError):
        for line in records(job) if results.root.name in (FINAL, RESTORED) else ():
            folder, _, name = (line.get("result") or "").partition("/")
            if folder == results.root.name and (results.root / name).is_file():
                found[line["input"]].append(name)
    return found


def _stem(name: str) -> str:
    return folded(str(PurePosixPath(name).with_suffix("")))


class AuditWork(PhotoWork):
    def __init__(self, context: Context, pairs: Pairs) -> None:
        super().__init__(context)
        self._pairs = pairs

    def companions(self, entry: Entry) -> list[Path]:
        return [self._pairs.partner(entry.name)]

    def result(self, entry: Entry) -> None:
        return None

    def admit(self, entry: Entry) -> int:
        paths = self._pairs.partner(entry.name), entry.path
        return 2 * sum(math.prod(stored_size(path, self.context.settings.max_megapixels)) for path in paths)

    def make(self, entry: Entry, staged: Staging, monitor: Monitor) -> Record:
        return super().make(entry, staged, monitor) | {"after": str(self._pairs.partner(entry.name))}

    def run(self, entry: Entry, monitor: Monitor) -> Result:
        pipeline = replace(self.context.pipeline, monitor=monitor)
        return audit(pipeline, entry.path, self._pairs.partner(entry.name), self.context.settings)

    def needs(self, result: Result) -> list[str]:
        return []

    def pictures(self, result: Result, stem: str, monitor: Monitor) -> Iterator[tuple[str, Picture]]:
        layout = self.context.layout
        if (result.faces or result.invented is not None) and not layout.aligned:
            yield layout.photo_heatmap(stem), Picture(photo_heatmap(result))
        for face in result.faces:
            yield layout.face(UNCERTAINTY, stem, face.number), Picture(face_heatmap(face))
